// Tells from a model's graph and shapes how its outputs are to be decoded.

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

std::optional<HeadLayout> YoloLayout(int32_t rows, int32_t columns, const ImageShape& input,
                                     std::optional<Decoding> chosen) {
  const bool has_anchors =
      rows % kAnchorsPerCell == 0 && IsCellCount(rows / kAnchorsPerCell, input);
  const bool finished = columns == 6 && rows <= kMostFinishedRows && !IsCellCount(rows, input);
  if (chosen == Decoding::kYoloV5) return HeadLayout::kObjectnessRows;
  if (chosen == Decoding::kYoloV8) {
    if (IsCellCount(columns, input)) return HeadLayout::kClassColumns;
    if (finished) return HeadLayout::kFinishedRows;
    return rows < columns && !IsCellCount(rows, input) ? HeadLayout::kClassColumns
                                                       : HeadLayout::kClassRows;
  }
  if (has_anchors) return HeadLayout::kObjectnessRows;
  if (IsCellCount(columns, input)) return HeadLayout::kClassColumns;
  if (finished) return HeadLayout::kFinishedRows;
  return std::nullopt;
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
  const std::string name = Cat("output ", Quoted(setup.entry.outputs[output].name));
  const std::optional<HeadLayout> layout =
      YoloLayout(shape[1], shape[2], input, setup.options.decoding);
  if (!layout) {
    return Misuse("the shape ", ShapeText(shape), " of ", name, " does not tell how it holds its ",
                  "boxes; give " TFLQ_OPTION(decode) " yolov5 if each has an objectness score ",
                  "before its classes, or yolov8 if not");
  }
  const bool objectness = layout == HeadLayout::kObjectnessRows;
  DetectorHead head = {
      *layout, {output}, 0, Cat(name, ", decoded as ", objectness ? "yolov5" : "yolov8")};
  if (layout == HeadLayout::kFinishedRows) return head;
  head.classes = shape[layout == HeadLayout::kClassColumns ? 1 : 2] - (objectness ? 5 : 4);
  if (head.classes > kMaskCoefficients && HasMaskPrototypes(setup)) {
    head.classes -= kMaskCoefficients;
  }
  if (head.classes > 0 && (!objectness || shape[1] > 1)) return head;
  return Misuse(name, " has the shape ", ShapeText(shape), ", which leaves no room for class ",
                "scores; check " TFLQ_OPTION(decode));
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

}  // namespace

absl::StatusOr<DetectorHead> FindDetectorHead(const MetricSetup& setup) {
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

}  // namespace tflq
