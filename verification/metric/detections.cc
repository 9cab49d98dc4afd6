#include "verification/metric/detections.h"

#include <algorithm>
#include <cmath>

#include "kernels/non_max_suppression.h"

namespace tflq {
namespace {

// Far above what a trained detector gives the background, and below most coordinates and angles.
constexpr float kBackgroundScore = 0.1f;

// A YOLO output, whichever way it is turned.
struct BoxTable {
  const float* values;
  int64_t boxes;
  int64_t box_step;
  int64_t field_step;

  float At(int64_t box, int64_t field) const { return values[box * box_step + field * field_step]; }
};

BoxTable TableOf(const DetectorHead& head, const RealOutput& output) {
  const Shape& shape = output.shape;
  return head.layout == HeadLayout::kClassColumns
             ? BoxTable{output.values.data(), shape[2], 1, shape[2]}
             : BoxTable{output.values.data(), shape[1], shape[2], 1};
}

Rectangle FromCorners(double left, double top, double right, double bottom) {
  return {left, top, right - left, bottom - top};
}

// -1 for a value that is no class number.
int32_t ClassNumber(float value) {
  return value > -0.5f && value < 1e9f ? static_cast<int32_t>(std::lround(value)) : -1;
}

// Ultralytics' TFLite exports give fractions of the input, and other exporters give pixels. Only
// pixels can average more than 2 over all boxes. Rows of zeros are padding.
bool InPixels(const BoxTable& table) {
  double sum = 0;
  int64_t count = 0;
  for (int64_t box = 0; box < table.boxes; ++box) {
    const double mean = (table.At(box, 0) + table.At(box, 1) + table.At(box, 2)) / 3.0;
    if (mean == 0 || !std::isfinite(mean)) continue;
    sum += mean;
    ++count;
  }
  return sum > 2.0 * static_cast<double>(count);
}

std::vector<Detection> YoloCandidates(const DetectorHead& head, const BoxTable& table,
                                      const ImageShape& input) {
  const bool pixels = InPixels(table);
  const double x_unit = pixels ? 1.0 / input.width : 1;
  const double y_unit = pixels ? 1.0 / input.height : 1;
  const bool has_objectness = head.layout == HeadLayout::kObjectnessRows;
  const float least_score = head.suppression.least_score;
  std::vector<Detection> found;
  for (int64_t box = 0; box < table.boxes; ++box) {
    const double a = table.At(box, 0) * x_unit, b = table.At(box, 1) * y_unit;
    const double c = table.At(box, 2) * x_unit, d = table.At(box, 3) * y_unit;
    const Rectangle area = head.layout == HeadLayout::kFinishedRows
                               ? FromCorners(a, b, c, d)
                               : Rectangle{a - c / 2, b - d / 2, c, d};
    if (head.is_finished()) {
      found.push_back({area, ClassNumber(table.At(box, 5)), table.At(box, 4)});
      continue;
    }
    const float objectness = has_objectness ? table.At(box, 4) : 1;
    for (int32_t label = 0; objectness > least_score && label < head.classes; ++label) {
      const float score = objectness * table.At(box, (has_objectness ? 5 : 4) + label);
      if (score > least_score) found.push_back({area, label, score});
    }
  }
  return found;
}

absl::StatusOr<std::vector<Detection>> SsdDetections(const DetectorHead& head,
                                                     std::span<const RealOutput> outputs) {
  const std::vector<float>& boxes = outputs[head.outputs[0]].values;
  const std::vector<float>& classes = outputs[head.outputs[1]].values;
  const std::vector<float>& scores = outputs[head.outputs[2]].values;
  const std::vector<float>& count = outputs[head.outputs[3]].values;
  TFLQ_ENSURE(
      boxes.size() == 4 * scores.size() && classes.size() == scores.size() && !count.empty(),
      "the detector gave ", boxes.size(), " coordinates for ", classes.size(), " classes and ",
      scores.size(), " scores");
  std::vector<Detection> found;
  for (int64_t i = 0; i < std::min<int64_t>(std::ssize(scores), ClassNumber(count[0])); ++i) {
    const float* box = &boxes[4 * i];
    found.push_back(
        {FromCorners(box[1], box[0], box[3], box[2]), ClassNumber(classes[i]), scores[i]});
  }
  return found;
}

void KeepBest(std::vector<Detection>& found, float least_score, size_t most) {
  std::erase_if(found, [&](const Detection& d) {
    const double sum = d.area.x + d.area.y + d.area.width + d.area.height + d.score;
    return !std::isfinite(sum) || d.score <= least_score || d.label < 0;
  });
  std::ranges::stable_sort(found, std::greater(), &Detection::score);
  found.resize(std::min(found.size(), most));
}

Box CornersOf(const Rectangle& r) {
  return {static_cast<float>(r.y), static_cast<float>(r.x), static_cast<float>(r.y + r.height),
          static_cast<float>(r.x + r.width)};
}

// Greedy non-maximum suppression within each class.
std::vector<Detection> Suppress(const std::vector<Detection>& best_first, const Suppression& how) {
  std::vector<Detection> kept;
  for (const Detection& candidate : best_first) {
    const auto overlaps = [&](const Detection& better) {
      return better.label == candidate.label &&
             IntersectionOverUnion(CornersOf(better.area), CornersOf(candidate.area)) >
                 how.most_overlap;
    };
    if (std::ranges::none_of(kept, overlaps)) kept.push_back(candidate);
    if (kept.size() == how.most_detections) break;
  }
  return kept;
}

}  // namespace

absl::StatusOr<std::vector<Detection>> DecodeDetections(const DetectorHead& head,
                                                        std::span<const RealOutput> outputs,
                                                        const ImageShape& input) {
  const Suppression& how = head.suppression;
  if (head.layout == HeadLayout::kSsdLists) {
    TFLQ_ASSIGN_OR_RETURN(std::vector<Detection> found, SsdDetections(head, outputs));
    KeepBest(found, how.least_score, how.most_detections);
    return found;
  }
  const RealOutput& output = outputs[head.outputs[0]];
  const Shape& shape = output.shape;
  const bool columns = head.layout == HeadLayout::kClassColumns;
  const int32_t fields =
      head.is_finished() ? 6 : head.classes + (head.layout == HeadLayout::kObjectnessRows ? 5 : 4);
  TFLQ_ENSURE(shape.size() == 3 && shape[0] > 0 && shape[columns ? 1 : 2] >= fields &&
                  NumElements(shape) == std::ssize(output.values),
              head.description, ", cannot have the shape ", ShapeText(shape));
  std::vector<Detection> found = YoloCandidates(head, TableOf(head, output), input);
  const bool suppresses = head.needs_suppression();
  KeepBest(found, how.least_score, suppresses ? how.most_candidates : how.most_detections);
  return suppresses ? Suppress(found, how) : found;
}

std::string DoubtAboutLayout(const DetectorHead& head, std::span<const RealOutput> outputs,
                             std::span<const Detection> found) {
  if (head.layout == HeadLayout::kFinishedRows) {
    int64_t confident = 0;
    int64_t inside_out = 0;
    for (const Detection& one : found) {
      if (one.score < kConfidentScore) break;
      ++confident;
      inside_out += one.area.width < 0 || one.area.height < 0 ? 1 : 0;
    }
    // A centre and a size pass for two corners only where the box is wider than its centre is far
    // from the image's edge, which most are not.
    if (3 * inside_out < std::max<int64_t>(confident, 1)) return "";
    return "many of its boxes end before they begin. If they are a centre and a size, as RT-DETR's "
           "are, give " TFLQ_OPTION(decode) " rtdetr";
  }
  if (!head.needs_suppression() || head.fields_are_known) return "";
  // Most cells of an image show background, where a class has a score near 0. Behind an objectness
  // score, it may have any from 0 to 1.
  const bool has_objectness = head.layout == HeadLayout::kObjectnessRows;
  const float most_in_background = has_objectness ? 1 : kBackgroundScore;
  const BoxTable table = TableOf(head, outputs[head.outputs[0]]);
  const auto holds_scores = [&](int32_t label) {
    int64_t in_background = 0;
    for (int64_t box = 0; box < table.boxes; ++box)
      in_background +=
          std::abs(table.At(box, (has_objectness ? 5 : 4) + label)) <= most_in_background ? 1 : 0;
    return 2 * in_background >= table.boxes;
  };
  int32_t classes = 0;
  while (classes < head.classes && holds_scores(classes)) ++classes;
  if (classes == 0 || classes == head.classes) return "";
  return Cat(
      "only ", classes, " of the ", head.classes, " numbers after each box look like class ",
      "scores. If the others are a pose model's keypoints, give " TFLQ_OPTION(keypoint_values),
      " their number, or 0 if all are classes. If one is the angle of an oriented box, use ",
      TFLQ_OPTION(metric_program));
}

}  // namespace tflq
