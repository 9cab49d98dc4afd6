#include "converter/targets/release.h"

#include <algorithm>
#include <array>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "converter/core/roles.h"
#include "converter/core/weights.h"
#include "converter/normalize/normalize.h"
#include "graph/edit.h"
#include "graph/query.h"

namespace tflq {
namespace {

struct ReleaseRow {
  std::string_view name;
  std::string_view tensorflow;
};

// In the order of the enumeration.
constexpr ReleaseRow kReleases[] = {
    {"tflite-2.7", "2.7.0"},    {"tflite-2.8", "2.8.0"},   {"tflite-2.9", "2.9.0"},
    {"tflite-2.10", "2.10.0"},  {"tflite-2.11", "2.11.0"}, {"tflite-2.12", "2.12.0"},
    {"tflite-2.13", "2.13.0"},  {"tflite-2.14", "2.14.0"}, {"litert-1.0", "2.18.0"},
    {"litert-1.2", "2.19.0"},   {"litert-1.4", "2.20.0"},  {"litert-2.0", "2.21.0"},
    {"litert-2.1.3", "2.21.0"}, {"litert-2.3", "2.21.0"}};

// The line (0 for tflite, 1 for litert) and the three numbers.
std::optional<std::array<int, 4>> NumbersOf(std::string_view name) {
  if (!name.starts_with("tflite-") && !name.starts_with("litert-")) return std::nullopt;
  std::array<int, 4> numbers = {name.starts_with("litert-") ? 1 : 0};
  const std::vector<std::string> parts =
      absl::StrSplit(Piece(name.substr(name.find('-') + 1)), '.');
  if (parts.size() < 2 || parts.size() > 3) return std::nullopt;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (!absl::SimpleAtoi(parts[i], &numbers[i + 1]) || numbers[i + 1] < 0) return std::nullopt;
  }
  return numbers;
}

// Forms that older releases load, or whose version does not tell, but that they refuse or compute
// wrongly. tests/oracle/test_old_runtimes.py holds these against the releases.
Release FirstCorrect(const Subgraph& graph, const Node& node) {
  if (node.input(0) == kNoTensor || node.outputs.empty()) return Release::kTflite2_7;
  const Tensor& input = graph.tensors[node.inputs[0]];
  const Tensor& second = node.input(1) == kNoTensor ? input : graph.tensors[node.inputs[1]];
  const DType result = graph.tensors[node.outputs[0]].type;
  const bool wide = input.type == DType::kInt16 && input.quant.quantized();
  const bool narrow = second.type == DType::kInt4;
  switch (node.code) {
    case OpCode::kQuantize:
      if (input.type == DType::kInt8 && result == DType::kInt16) return Release::kLiteRt2_1_3;
      break;
    case OpCode::kFullyConnected:
      // XNNPACK in litert-2.0 takes it, and computes it wrongly.
      if (second.quant.blocks) return Release::kLiteRt2_1_3;
      if (narrow || (wide && input.shape.size() > 2)) return Release::kLiteRt1_2;
      // Until then, the reference kernel computes only the first row of each sample.
      if (second.quant.per_channel() && result == DType::kInt8 &&
          graph.tensors[node.outputs[0]].shape.size() > 2)
        return Release::kLiteRt1_2;
      if (second.quant.per_channel()) return Release::kTflite2_10;
      break;
    case OpCode::kEmbeddingLookup:
      if (second.quant.blocks) return narrow ? Release::kLiteRt2_0 : Release::kLiteRt2_3;
      break;
    case OpCode::kConv2D:
      if (narrow && input.type != DType::kInt8) return Release::kLiteRt1_2;
      break;
    case OpCode::kTransposeConv:
      if (result == DType::kFloat32 && second.type != DType::kFloat32) return Release::kLiteRt1_0;
      break;
    case OpCode::kUnidirectionalSequenceLstm:
      if (input.type == DType::kInt8) return Release::kTflite2_12;
      break;
    case OpCode::kGelu:
    case OpCode::kSum:
      if (wide) return Release::kLiteRt1_4;
      break;
    case OpCode::kTile:
      if (input.type == DType::kInt8) return Release::kTflite2_8;
      [[fallthrough]];
    case OpCode::kGreater:
    case OpCode::kLessEqual:
      if (wide) return Release::kLiteRt2_1_3;
      break;
    case OpCode::kBatchMatmul:
      if (wide && second.type == DType::kInt8) return Release::kLiteRt2_3;
      break;
    case OpCode::kPrelu:
      if (wide) return Release::kLiteRt2_0;
      break;
    default:
      break;
  }
  return Release::kTflite2_7;
}

// Gives a copy of a weight tensor the type and the kind of scales that a choice leads to.
void SketchWeights(const OpDef& def, const Choice& choice, Tensor& weights) {
  weights.type = WeightType(choice.weight_bits);
  weights.quant.scale.assign(choice.per_channel && def.weights.axis >= 0 ? 2 : 1, 1);
  if (choice.block_size > 0)
    weights.quant = {.blocks = BlockScales{.block_size = choice.block_size}};
}

}  // namespace

std::string_view ReleaseName(Release release) { return kReleases[static_cast<int>(release)].name; }

std::string_view TensorFlowVersion(Release release) {
  return kReleases[static_cast<int>(release)].tensorflow;
}

absl::StatusOr<Release> ParseRelease(std::string_view name) {
  const auto wanted = NumbersOf(name);
  if (!wanted) return Misuse("'", name, "' is no release; write it as tflite-2.14 or litert-1.4");
  for (size_t i = std::size(kReleases); i-- > 0;) {
    if (*NumbersOf(kReleases[i].name) <= *wanted) return static_cast<Release>(i);
  }
  return Misuse("'", name, "' is older than ", kReleases[0].name,
                ", the oldest release that tflq knows");
}

Release OldestRelease(const Subgraph& graph, const Node& node) {
  return std::max(FirstWithVersion(node.code, node.version), FirstCorrect(graph, node));
}

Subgraph SketchInForm(const Subgraph& graph, const Node& node, const OpDef& def,
                      const Choice& choice) {
  const DType activation = ActivationType(choice.precision);
  const QuantParams scaled = IsInteger(choice.precision) ? QuantParams::Of({1, 0}) : QuantParams();
  Subgraph sketch;
  Node quantized = node;
  for (int i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] == kNoTensor) continue;
    Tensor operand = graph.tensors[node.inputs[i]];
    const Role role = RoleOf(graph, node, def, i, choice.precision);
    if (role == Role::kData) {
      const bool int8_matrix = i == def.weights.input && operand.is_constant() &&
                               def.weights.layout == WeightLayout::kMatrix;
      operand.type = int8_matrix && IsInteger(choice.precision) ? DType::kInt8 : activation;
      operand.quant = scaled;
    } else if ((role == Role::kWeights || role == Role::kPrivate) &&
               (IsInteger(choice.precision) || choice.precision == Precision::kDynamic)) {
      SketchWeights(def, choice, operand);
    }
    quantized.inputs[i] = AddTensor(sketch, std::move(operand));
  }
  for (int32_t& output : quantized.outputs) {
    const Tensor& real = graph.tensors[output];
    output =
        AddTensor(sketch, IsFloat(graph, output) ? TensorLike(real, "", activation, scaled) : real);
  }
  if (def.adjust_options != nullptr && choice.precision == Precision::kDynamic)
    def.adjust_options(sketch, quantized);
  quantized.version = VersionOf(sketch, quantized, def);
  sketch.nodes = {std::move(quantized)};
  return sketch;
}

Release OldestRelease(const Subgraph& graph, const Node& node, const OpDef& def,
                      const Choice& choice) {
  const Subgraph sketch = SketchInForm(graph, node, def, choice);
  const Release oldest = OldestRelease(sketch, sketch.nodes[0]);
  if (choice.precision != Precision::kWeightOnly || choice.weight_bits >= 8 ||
      def.weights.input < 0 ||
      RoleOf(graph, node, def, def.weights.input, choice.precision) != Role::kWeights)
    return oldest;
  return std::max(oldest, FirstWithVersion(OpCode::kDequantize, choice.weight_bits == 4 ? 6 : 7));
}

ReleaseNeed OldestRelease(const Model& finished) {
  ReleaseNeed need;
  for (const Subgraph& graph : finished.subgraphs) {
    for (const Node& node : graph.nodes) {
      const Release release = OldestRelease(graph, node);
      if (release > need.release) need = {release, Describe(graph, node)};
    }
  }
  return need;
}

}  // namespace tflq
