// Tells from a model's card, graph and shapes how its outputs are to be decoded.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "schema/model_file.h"
#include "verification/metric/metric.h"
#include "verification/model_pair.h"
#include "verification/wording.h"

namespace tflq {
namespace {

// A finished list is short; Ultralytics writes 300 rows.
constexpr int32_t kMostFinishedRows = 1000;
constexpr int32_t kAnchorsPerCell = 3;
// YOLO's segmentation models append this many mask coefficients to each box.
constexpr int32_t kMaskCoefficients = 32;
// What Ultralytics validates with.
constexpr Suppression kUltralyticsSuppression = {
    .most_overlap = 0.7f, .most_candidates = 30000, .most_detections = 300};

// Whether a YOLO head has this many grid cells on the input. The usual head has the strides 8, 16
// and 32; the P2, P6 and tiny variants start or end one step further.
bool IsCellCount(int64_t count, const ImageShape& input) {
  for (const auto& [finest, coarsest] : {std::pair(8, 32), {4, 32}, {8, 64}, {16, 32}}) {
    int64_t cells = 0;
    for (int64_t stride = finest; stride <= coarsest; stride *= 2) {
      cells += ((input.height + stride - 1) / stride) * ((input.width + stride - 1) / stride);
    }
    if (cells == count) return true;
  }
  return false;
}

// One output with a row or a column for each box, and what is known of its fields.
struct BoxOutput {
  int32_t rows = 0;
  int32_t columns = 0;
  ImageShape input;
  // 0 where the model does not name its classes.
  int64_t classes = 0;
  // The keypoints or mask coefficients that follow the scores.
  int64_t extras = 0;

  bool LooksFinished() const {
    return columns == 6 + extras && rows <= kMostFinishedRows && !IsCellCount(rows, input);
  }
};

std::optional<HeadLayout> LayoutFromCard(const BoxOutput& output, const ModelCard& card) {
  if (card.picks_boxes) return HeadLayout::kFinishedRows;
  if (!card.by_ultralytics || output.classes == 0 || output.LooksFinished()) return std::nullopt;
  const int64_t fields = 4 + output.classes + output.extras;
  if (output.columns == fields + 1 && card.task.empty()) return HeadLayout::kObjectnessRows;
  if (output.rows == fields) return HeadLayout::kClassColumns;
  return output.columns == fields ? std::optional(HeadLayout::kClassRows) : std::nullopt;
}

std::optional<HeadLayout> YoloLayout(const BoxOutput& output, const MetricOptions& options) {
  const auto& [rows, columns, input, classes, extras] = output;
  const std::optional<Decoding> chosen = options.decoding;
  if (chosen ? chosen == Decoding::kRtDetr : options.card.is_rt_detr) {
    // Six fields are also a box and the scores of two classes, as exports gave them before they
    // began to name their head.
    const bool is_early = !chosen && !options.card.picks_boxes && classes == 2;
    return columns == 6 && !is_early ? HeadLayout::kFinishedCentres : HeadLayout::kQueryRows;
  }
  if (chosen == Decoding::kYoloV5) return HeadLayout::kObjectnessRows;
  if (const std::optional<HeadLayout> stated = LayoutFromCard(output, options.card)) return stated;
  const bool has_anchors =
      rows % kAnchorsPerCell == 0 && IsCellCount(rows / kAnchorsPerCell, input);
  if (has_anchors && !chosen) return HeadLayout::kObjectnessRows;
  if (IsCellCount(columns, input)) return HeadLayout::kClassColumns;
  if (output.LooksFinished()) return HeadLayout::kFinishedRows;
  if (!chosen) return std::nullopt;
  return rows < columns && !IsCellCount(rows, input) ? HeadLayout::kClassColumns
                                                     : HeadLayout::kClassRows;
}

const char* DecodingWord(HeadLayout layout) {
  if (layout == HeadLayout::kObjectnessRows) return "yolov5";
  return layout == HeadLayout::kFinishedCentres || layout == HeadLayout::kQueryRows ? "rtdetr"
                                                                                    : "yolov8";
}

bool HasMaskPrototypes(const MetricSetup& setup) {
  for (size_t i = 0; i < setup.entry.outputs.size(); ++i) {
    const Shape& shape = setup.output(i).shape;
    if (shape.size() == 4 && (shape[1] == kMaskCoefficients || shape[3] == kMaskCoefficients)) {
      return true;
    }
  }
  return false;
}

absl::StatusOr<DetectorHead> FindYoloHead(const MetricSetup& setup, size_t output,
                                          const ImageShape& input) {
  const Shape& shape = setup.output(output).shape;
  const MetricOptions& options = setup.options;
  const ModelCard& card = options.card;
  const std::string name = Cat("output ", Quoted(setup.entry.outputs[output].name));
  const int64_t keypoint_values = options.keypoint_values.value_or(card.keypoint_values);
  const bool has_masks =
      card.task == "segment" ||
      (HasMaskPrototypes(setup) && std::min(shape[1], shape[2]) > 4 + kMaskCoefficients);
  const BoxOutput table = {shape[1], shape[2], input, std::ssize(card.classes),
                           keypoint_values + (has_masks ? kMaskCoefficients : 0)};
  const std::optional<HeadLayout> layout = YoloLayout(table, options);
  if (!layout) {
    return Misuse("the shape ", ShapeText(shape), " of ", name, " does not tell how it holds its ",
                  "boxes; give " TFLQ_OPTION(decode) " yolov5 if each has an objectness score ",
                  "before its classes, rtdetr if the model is one, or else yolov8");
  }
  DetectorHead head = {*layout, {output}, 0, Cat(name, ", decoded as ", DecodingWord(*layout))};
  head.has_keypoints = keypoint_values > 0 || card.task == "pose";
  if (head.has_keypoints || has_masks)
    head.description += has_masks ? " without its masks" : " without its keypoints";
  const int32_t named = card.by_ultralytics ? static_cast<int32_t>(table.classes) : 0;
  const int64_t fields = shape[layout == HeadLayout::kClassColumns ? 1 : 2];
  const bool objectness = layout == HeadLayout::kObjectnessRows;
  const int64_t room = fields - (head.is_finished() ? 6 : objectness ? 5 : 4) - table.extras;
  // The first exports of pose models do not say how many keypoints they have.
  const bool has_unstated_extras = (card.task == "pose" && keypoint_values == 0) || has_masks;
  const int64_t needed = head.is_finished() ? 0 : named;
  if (!head.is_finished() && (room <= 0 || (objectness && shape[1] == 1))) {
    return Misuse(name, " has the shape ", ShapeText(shape), ", which leaves no room for class ",
                  "scores; check " TFLQ_OPTION(decode));
  }
  if ((head.is_finished() || named > 0) && (has_unstated_extras ? room < needed : room != needed)) {
    return Misuse(name, " has the shape ", ShapeText(shape), ", which does not fit the model's ",
                  "metadata; check " TFLQ_OPTION(decode) " and " TFLQ_OPTION(keypoint_values));
  }
  head.classes = named > 0 || head.is_finished() ? named : static_cast<int32_t>(room);
  head.fields_are_known =
      named > 0 || keypoint_values > 0 || options.keypoint_values || room == table.classes;
  return head;
}

// Signatures list the four outputs in any order, so each is followed back to the operator.
std::optional<DetectorHead> SsdHeadFromGraph(const MetricSetup& setup) {
  const Subgraph& graph = setup.graph();
  const UseIndex uses(graph);
  DetectorHead head = {HeadLayout::kSsdLists, std::vector<size_t>(4)};
  unsigned found = 0;
  for (size_t i = 0; i < setup.entry.outputs.size(); ++i) {
    int32_t tensor = setup.entry.outputs[i].tensor;
    for (size_t step = 0; step < graph.nodes.size() && uses.producer[tensor] >= 0; ++step) {
      const Node& node = graph.nodes[uses.producer[tensor]];
      if (node.custom_name == "TFLite_Detection_PostProcess" && node.outputs.size() == 4) {
        const size_t place = std::ranges::find(node.outputs, tensor) - node.outputs.begin();
        head.outputs[place] = i;
        found |= 1u << place;
        const absl::StatusOr<Attributes> options = ReadFlexOptions(node.custom_options);
        if (options.ok()) head.classes = static_cast<int32_t>(options->Int("num_classes"));
      }
      tensor = node.input(0);
      const bool copies = node.code == OpCode::kQuantize || node.code == OpCode::kDequantize ||
                          node.code == OpCode::kReshape || node.code == OpCode::kCast;
      if (!copies || tensor == kNoTensor) break;
    }
  }
  return found == 0b1111 ? std::optional(head) : std::nullopt;
}

// For a model that does the same with other operators. Its classes come before its scores, unless
// their names say otherwise.
std::optional<DetectorHead> SsdHeadFromShapes(const MetricSetup& setup) {
  std::vector<size_t> boxes, lists, counts;
  for (size_t i = 0; i < setup.entry.outputs.size(); ++i) {
    const Tensor& tensor = setup.output(i);
    if (tensor.shape.size() == 3 && tensor.shape[2] == 4) boxes.push_back(i);
    if (tensor.shape.size() == 2) lists.push_back(i);
    if (tensor.shape.size() < 2 && tensor.size() == 1) counts.push_back(i);
  }
  if (boxes.size() != 1 || lists.size() != 2 || counts.size() != 1) return std::nullopt;
  const auto named = [&](size_t i, const char* word) {
    return absl::AsciiStrToLower(setup.entry.outputs[i].name).find(word) != std::string::npos;
  };
  if (named(lists[0], "score") || named(lists[1], "class")) std::swap(lists[0], lists[1]);
  return DetectorHead{HeadLayout::kSsdLists, {boxes[0], lists[0], lists[1], counts[0]}};
}

absl::StatusOr<DetectorHead> FindHeadAmongOutputs(const MetricSetup& setup) {
  const std::optional<Decoding> chosen = setup.options.decoding;
  const std::vector<NamedTensor>& inputs = setup.entry.inputs;
  const std::optional<ImageShape> input =
      inputs.empty() ? std::nullopt : AsImage(setup.graph().tensors[inputs[0].tensor].shape);
  if (!input) return Misuse(TFLQ_OPTION(metric) " map needs a model whose first input is an image");
  TFLQ_ASSIGN_OR_RETURN(const std::vector<size_t> outputs, setup.EligibleOutputs());

  std::optional<DetectorHead> ssd = SsdHeadFromGraph(setup);
  if (!ssd) ssd = SsdHeadFromShapes(setup);
  if (ssd && chosen.value_or(Decoding::kSsd) == Decoding::kSsd) {
    ssd->description = "the outputs, decoded as ssd";
    return *ssd;
  }
  std::string shapes;
  for (const size_t i : outputs) {
    const Tensor& tensor = setup.output(i);
    const bool table = HoldsReals(tensor) && tensor.shape.size() == 3 && tensor.shape[2] > 4;
    if (table && chosen != Decoding::kSsd) return FindYoloHead(setup, i, *input);
    shapes += Cat(shapes.empty() ? "" : ", ", ShapeText(tensor.shape));
  }
  return Misuse("the outputs (", shapes, ") do not fit ", chosen ? "this " : "any ",
                TFLQ_OPTION(decode), ": yolov5 takes [1, boxes, 5 + classes], yolov8 takes ",
                "[1, 4 + classes, boxes] or [1, boxes, 6], and ssd takes boxes, classes, scores ",
                "and their count. For other detectors, use ", TFLQ_OPTION(metric_program));
}

}  // namespace

absl::StatusOr<DetectorHead> FindDetectorHead(const MetricSetup& setup) {
  const ModelCard& card = setup.options.card;
  if (card.task == "obb") {
    return Misuse(
        "the model finds oriented boxes (its metadata has the task 'obb'), and " TFLQ_OPTION(
            metric),
        " map scores only upright ones; use " TFLQ_OPTION(metric_program));
  }
  if (!card.task.empty() && card.task != "detect" && card.task != "segment" &&
      card.task != "pose") {
    return Misuse(
        TFLQ_OPTION(metric) " map needs a detector, but the model's metadata has the task ",
        Quoted(card.task));
  }
  TFLQ_ASSIGN_OR_RETURN(DetectorHead head, FindHeadAmongOutputs(setup));
  const SuppressionChoice& chosen = setup.options.suppression;
  if (chosen.most_overlap && !head.needs_suppression())
    return Misuse(TFLQ_OPTION(nms_iou) " has no effect, since the model picks its boxes itself");
  Suppression& how = head.suppression;
  if (card.by_ultralytics) how = kUltralyticsSuppression;
  how.most_overlap = static_cast<float>(chosen.most_overlap.value_or(how.most_overlap));
  how.least_score = static_cast<float>(chosen.least_score.value_or(how.least_score));
  if (chosen.most_detections) how.most_detections = *chosen.most_detections;
  how.most_candidates = std::max(how.most_candidates, how.most_detections);
  head.description += Cat(", keeping up to ", how.most_detections, " boxes");
  if (head.needs_suppression()) head.description += Cat(" at an IoU of ", how.most_overlap);
  return head;
}

}  // namespace tflq
