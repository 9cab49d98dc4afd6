// TFLite_Detection_PostProcess: decodes SSD boxes against their anchors, and keeps the best.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "kernels/non_max_suppression.h"
#include "runtime/ops/special/checks.h"
#include "runtime/ops/special/special_ops.h"
#include "schema/model_file.h"

namespace tflq::special {
namespace {

enum DetectionInput { kEncodings, kScores, kAnchors };
enum DetectionOutput { kOutBoxes, kOutClasses, kOutScores, kOutCount };

struct DetectionOptions {
  int64_t detections, classes_per_detection, detections_per_class, classes;
  bool regular;
  float least_score, most_overlap;
  float y_scale, x_scale, h_scale, w_scale;
};

absl::StatusOr<DetectionOptions> ReadOptions(const Node& node) {
  TFLQ_ASSIGN_OR_RETURN(const Attributes map, ReadFlexOptions(node.custom_options));
  const DetectionOptions options{map.Int("max_detections"),
                                 map.Int("max_classes_per_detection"),
                                 map.Int("detections_per_class", 100),
                                 map.Int("num_classes"),
                                 map.Bool("use_regular_nms"),
                                 map.Float("nms_score_threshold"),
                                 map.Float("nms_iou_threshold"),
                                 map.Float("y_scale"),
                                 map.Float("x_scale"),
                                 map.Float("h_scale"),
                                 map.Float("w_scale")};
  constexpr int64_t kMost = std::numeric_limits<int32_t>::max();
  TFLQ_ENSURE(options.detections >= 0 && options.classes_per_detection > 0 &&
                  options.classes_per_detection <= kMost &&
                  options.detections <= kMost / options.classes_per_detection,
              "max_detections or max_classes_per_detection is out of range");
  TFLQ_ENSURE(options.classes > 0 && (!options.regular || options.detections_per_class > 0),
              "num_classes and detections_per_class must be positive");
  TFLQ_ENSURE(options.most_overlap > 0 && options.most_overlap <= 1,
              "nms_iou_threshold must be above 0 and at most 1");
  TFLQ_ENSURE(
      options.y_scale != 0 && options.x_scale != 0 && options.h_scale != 0 && options.w_scale != 0,
      "its box scales must not be zero");
  return options;
}

// Models that were quantized to uint8 throughout feed this operator directly.
const float* RealInput(const RunContext& context, int input) {
  const TensorView& view = context.input(input);
  if (view.type == DType::kFloat32) return view.As<float>();
  auto* values = context.Scratch<float>(view.size(), input);
  const Affine affine = view.affine();
  std::ranges::transform(view.Span<uint8_t>(), values, [&](uint8_t value) {
    return static_cast<float>(value - affine.zero_point) * affine.scale;
  });
  return values;
}

class Detector {
 public:
  Detector(const RunContext& context, const DetectionOptions& options)
      : context_(context),
        options_(options),
        scores_(RealInput(context, kScores)),
        columns_(context.input(kScores).dim(2)) {
    const float *code = RealInput(context, kEncodings), *anchor = RealInput(context, kAnchors);
    const TensorView& encodings = context.input(kEncodings);
    for (int32_t i = 0; i < encodings.dim(1); ++i, code += encodings.dim(2), anchor += 4) {
      const auto y = static_cast<float>(double{code[0]} / options.y_scale * anchor[2] + anchor[0]);
      const auto x = static_cast<float>(double{code[1]} / options.x_scale * anchor[3] + anchor[1]);
      const auto h =
          static_cast<float>(std::exp(double{code[2]} / options.h_scale) * anchor[2] / 2);
      const auto w =
          static_cast<float>(std::exp(double{code[3]} / options.w_scale) * anchor[3] / 2);
      boxes_.push_back({y - h, x - w, y + h, x + w});
    }
  }

  // Suppresses within each class, then keeps the best of all classes. Gives their number.
  int64_t Regular() const {
    std::vector<ScoredBox> ranking;
    std::vector<std::pair<int32_t, int32_t>> box_and_label;
    for (int32_t label = 0; label < options_.classes && !boxes_.empty(); ++label) {
      const auto score = [&](int32_t box) { return Score(box, label); };
      for (const ScoredBox& kept :
           Select(score, std::min(options_.detections_per_class, options_.detections))) {
        ranking.push_back({static_cast<int32_t>(ranking.size()), kept.score});
        box_and_label.emplace_back(kept.index, label);
      }
    }
    SortByScore(ranking);
    const int64_t count = std::min<int64_t>(std::ssize(ranking), options_.detections);
    for (int64_t i = 0; i < count; ++i) {
      const auto [box, label] = box_and_label[ranking[i].index];
      Emit(i, box, label);
    }
    return count;
  }

  // Suppresses once, by each box's best class.
  int64_t Fast() const {
    const auto best_score = [&](int32_t box) {
      float best = -kInfinity;
      for (int32_t label = 0; label < options_.classes; ++label) {
        best = std::max(best, Score(box, label));
      }
      return best;
    };
    const std::vector<ScoredBox> kept = Select(best_score, options_.detections);
    std::vector<ScoredBox> labels;
    for (int64_t i = 0; i < std::ssize(kept); ++i) {
      labels.clear();
      for (int32_t label = 0; label < options_.classes; ++label) {
        labels.push_back({label, Score(kept[i].index, label)});
      }
      SortByScore(labels);
      for (int64_t k = 0; k < std::min(options_.classes_per_detection, options_.classes); ++k) {
        Emit(i * options_.classes_per_detection + k, kept[i].index, labels[k].index);
      }
    }
    return std::ssize(kept);
  }

 private:
  // A background class, if there is one, comes first and does not count.
  float Score(int32_t box, int32_t label) const {
    const float score = scores_[(box + 1) * columns_ - options_.classes + label];
    return std::isnan(score) ? -kInfinity : score;
  }

  template <typename ScoreOf>
  std::vector<ScoredBox> Select(const ScoreOf& score_of, int64_t most) const {
    std::vector<ScoredBox> candidates;
    for (int32_t box = 0; box < std::ssize(boxes_); ++box) {
      const float score = score_of(box);
      if (score >= options_.least_score) candidates.push_back({box, score});
    }
    return SuppressOverlaps(boxes_, std::move(candidates), options_.most_overlap, most);
  }

  void Emit(int64_t place, int32_t box, int32_t label) const {
    const Box& corners = boxes_[box];
    std::ranges::copy(std::array{corners.top, corners.left, corners.bottom, corners.right},
                      context_.output(kOutBoxes).As<float>() + 4 * place);
    context_.output(kOutClasses).As<float>()[place] = static_cast<float>(label);
    context_.output(kOutScores).As<float>()[place] = Score(box, label);
  }

  const RunContext& context_;
  const DetectionOptions& options_;
  const float* scores_;
  const int64_t columns_;
  std::vector<Box> boxes_;
};

absl::StatusOr<Kernel> PrepareDetection(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(const DetectionOptions options, ReadOptions(context.node()));
  for (const int input : {kEncodings, kScores, kAnchors}) {
    const TensorView& view = context.input(input);
    const bool bytes = view.type == DType::kUint8;
    TFLQ_RETURN_IF_ERROR(CheckRank(view, "the input", bytes ? view.type : DType::kFloat32,
                                   input == kAnchors ? 2 : 3));
    if (bytes) TFLQ_RETURN_IF_ERROR(CheckAffine(*view.tensor, "the input"));
  }
  const TensorView &encodings = context.input(kEncodings), &scores = context.input(kScores);
  const TensorView& anchors = context.input(kAnchors);
  TFLQ_ENSURE(encodings.dim(0) == 1 && encodings.dim(2) >= 4,
              "its boxes must have shape [1, boxes, 4 or more], not ", ShapeText(encodings.shape));
  TFLQ_RETURN_IF_ERROR(CheckOperand(anchors, "the anchors", anchors.type, {encodings.dim(1), 4}));
  const int64_t background = scores.dim(2) - options.classes;
  TFLQ_ENSURE(
      scores.dim(0) == 1 && scores.dim(1) == encodings.dim(1) && background >= 0 && background <= 1,
      "its scores ", ShapeText(scores.shape), " do not fit ", encodings.dim(1), " boxes of ",
      options.classes, " classes");

  const auto places = static_cast<int32_t>(options.detections * options.classes_per_detection);
  const Shape shapes[] = {{1, places, 4}, {1, places}, {1, places}, {1}};
  for (int i = 0; i < 4; ++i)
    TFLQ_RETURN_IF_ERROR(SetOutput(context, i, DType::kFloat32, shapes[i]));
  return Kernel([options](const RunContext& run) {
    for (int i = 0; i < kOutCount; ++i) std::ranges::fill(run.output(i).Span<float>(), 0.0f);
    const Detector detector(run, options);
    *run.output(kOutCount).As<float>() =
        static_cast<float>(options.regular ? detector.Regular() : detector.Fast());
    return absl::OkStatus();
  });
}

}  // namespace

void AddDetection(OpList& ops) {
  ops.push_back({.custom_name = "TFLite_Detection_PostProcess",
                 .min_inputs = 3,
                 .max_inputs = 3,
                 .min_outputs = 4,
                 .max_outputs = 4,
                 .prepare = PrepareDetection,
                 .data_inputs = Inputs(kEncodings, kScores),
                 .selects = true});
}

}  // namespace tflq::special
