#include "converter/targets/xnnpack.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "graph/query.h"

namespace tflq {
namespace {
namespace xnnpack {

// The type of the data that a node reads. In kStored, a DEQUANTIZE widens a constant.
enum Form : uint8_t { kOther = 0, kFloat = 1, kInt8 = 2, kUint8 = 4, kDynamic = 8, kStored = 16 };

// A node's operands, with the first in place of any that it lacks.
struct Operands {
  const Subgraph& graph;
  const Node& node;

  const Tensor& in(int i) const { return graph.tensors[node.inputs[node.input(i) < 0 ? 0 : i]]; }
  const Tensor& out() const { return graph.tensors[node.outputs[0]]; }
  // An input's step in steps of the output. It is 1 in float.
  float Step(int i) const {
    return out().quant.quantized() ? in(i).quant.affine().scale / out().quant.affine().scale : 1;
  }
  int64_t Option(std::string_view name) const { return node.options.Int(name); }
};

// Something about a node that must lie within limits. Where it has several values, all must.
struct Quantity {
  std::string_view name;
  std::vector<float> (*of)(const Operands&);
};

template <typename... T>
std::vector<float> Values(T... values) {
  return {static_cast<float>(values)...};
}

std::vector<float> Indices(const Tensor& tensor) {
  if (tensor.type == DType::kInt64)
    return {tensor.data.As<int64_t>().begin(), tensor.data.As<int64_t>().end()};
  if (tensor.type != DType::kInt32) return {};
  return {tensor.data.As<int32_t>().begin(), tensor.data.As<int32_t>().end()};
}

bool IsKnownAtLoading(const Subgraph& graph, int32_t tensor);

// clang-format off
using Of = const Operands&;
constexpr Quantity
    kInputs = {"number of inputs", [](Of n) { return Values(n.node.inputs.size()); }},
    kOutputs = {"number of outputs", [](Of n) { return Values(n.node.outputs.size()); }},
    kRank = {"rank", [](Of n) { return Values(n.in(0).shape.size(), n.out().shape.size()); }},
    kComputedInputs = {"number of inputs that it must compute or unpack", [](Of n) {
      return Values(std::ranges::count_if(
          n.node.inputs, [&](int32_t t) { return !IsKnownAtLoading(n.graph, t); })); }},
    kIndexBits = {"width of indices", [](Of n) { return Values(TypeBits(n.in(1).type)); }},
    kActivation = {"fused activation", [](Of n) { return Values(FusedActivation(n.node)); }},
    kInputStep = {"ratio of scales", [](Of n) { return Values(n.Step(0), n.Step(1)); }},
    kProductStep = {"ratio of scales", [](Of n) {
      return Values(n.in(0).quant.affine().scale * n.Step(1)); }},
    kSlope = {"slope", [](Of n) {
      return Values(std::abs(n.Step(0) * n.node.options.Float("alpha"))); }},
    kBeta = {"beta", [](Of n) { return Values(n.node.options.Float("beta")); }},
    kChangesType = {"change of type", [](Of n) { return Values(n.in(0).type != n.out().type); }},
    kRightZeroPoint = {"zero point", [](Of n) { return Values(n.in(1).quant.affine().zero_point); }},
    kWeightScales = {"number of scales", [](Of n) { return Values(n.in(1).quant.scale.size()); }},
    kWeightBits = {"width of weights", [](Of n) { return Values(TypeBits(n.in(1).type)); }},
    kSpareBits = {"length of rows", [](Of n) {
      return Values(n.in(1).shape.empty() ? 0 : n.in(1).shape.back() % 8 * TypeBits(n.in(1).type) % 8); }},
    kBlockRemainder = {"block size", [](Of n) {
      return Values(n.in(1).quant.blocks.value_or(BlockScales()).block_size % 32); }},
    kGap = {"stride", [](Of n) {
      return Values(n.Option("stride_h") - n.Option("filter_height"),
                    n.Option("stride_w") - n.Option("filter_width")); }},
    kSliceSize = {"size", [](Of n) { return Indices(n.in(2)); }},
    kStride = {"stride", [](Of n) { return Indices(n.in(3)); }},
    kAxisMasks = {"change of axes", [](Of n) {
      return Values((n.Option("shrink_axis_mask") | n.Option("new_axis_mask") |
                     n.Option("ellipsis_mask")) != 0); }},
    kFlattens = {"shape of [-1]", [](Of n) { return Values(Indices(n.in(1)) == Values(-1)); }};
// clang-format on

struct Taken {
  OpCode code;
  int forms;
};

struct Limit {
  OpCode code;
  int forms;
  const Quantity& quantity;
  float least;
  float most;
};

constexpr float kAny = std::numeric_limits<float>::infinity();

#include "converter/targets/xnnpack_table.inc"

Form FormOf(const Operands& n) {
  const Tensor& data = n.in(n.node.code == OpCode::kSplit           ? 1
                            : n.node.code == OpCode::kTransposeConv ? 2
                                                                    : 0);
  if (n.node.code == OpCode::kDequantize && data.is_constant()) return kStored;
  if (n.out().type == DType::kInt16) return kOther;
  if (data.type == DType::kFloat32) return n.in(1).quant.quantized() ? kDynamic : kFloat;
  if (!data.quant.quantized()) return kOther;
  return data.type == DType::kInt8 ? kInt8 : data.type == DType::kUint8 ? kUint8 : kOther;
}

std::string Obstacle(const Operands& n, Form form) {
  const Taken* row = std::ranges::find(kTaken, n.node.code, &Taken::code);
  if (row == std::end(kTaken)) return "XNNPACK lacks it";
  if ((row->forms & form) == 0) {
    return Cat("XNNPACK lacks it in ", form == kDynamic ? "dynamic range" : TypeName(n.out().type));
  }
  for (const Limit& limit : kLimits) {
    if (limit.code != n.node.code || (limit.forms & form) == 0) continue;
    for (const float value : limit.quantity.of(n)) {
      if (!(value >= limit.least && value <= limit.most))
        return Cat("XNNPACK does not take it with this ", limit.quantity.name);
    }
  }
  return "";
}

bool IsKnownAtLoading(const Subgraph& graph, int32_t tensor) {
  if (tensor == kNoTensor || graph.tensors[tensor].is_constant()) return true;
  return graph.tensors[tensor].type == DType::kFloat32 &&
         std::ranges::any_of(graph.nodes, [&](const Node& node) {
           return node.code == OpCode::kDequantize && node.outputs[0] == tensor &&
                  FormOf({graph, node}) == kStored && Obstacle({graph, node}, kStored).empty();
         });
}

float LeastInInt8(OpCode code, const Quantity& quantity) {
  return std::ranges::find_if(kLimits,
                              [&](const Limit& limit) {
                                return limit.code == code && &limit.quantity == &quantity &&
                                       (limit.forms & kInt8) != 0;
                              })
      ->least;
}

// MediaPipe's operators, which only float originals have.
constexpr std::string_view kTakenCustoms[] = {"Convolution2DTransposeBias",
                                              "MaxPoolingWithArgmax2D", "MaxUnpooling2D"};

}  // namespace xnnpack
}  // namespace

std::string XnnpackObstacle(const Subgraph& graph, const Node& node) {
  if (node.input(0) == kNoTensor || node.outputs.empty()) return "XNNPACK lacks it";
  if (std::ranges::count(xnnpack::kTakenCustoms, node.custom_name) > 0) return "";
  return xnnpack::Obstacle({graph, node}, xnnpack::FormOf({graph, node}));
}

bool XnnpackTakesInFloat(const Subgraph& graph, const Node& node) {
  return node.input(0) != kNoTensor && !node.outputs.empty() &&
         xnnpack::Obstacle({graph, node}, xnnpack::kFloat).empty();
}

float XnnpackLeastSlope() { return xnnpack::LeastInInt8(OpCode::kLeakyRelu, xnnpack::kSlope); }
float XnnpackLeastTermStep() { return xnnpack::LeastInInt8(OpCode::kAdd, xnnpack::kInputStep); }

}  // namespace tflq
