#include <algorithm>
#include <cmath>
#include <limits>

#include "converter/targets/accelerator.h"
#include "converter/targets/xnnpack.h"
#include "graph/query.h"

// Tables that were made by handing a delegate or a compiler models of one operator, and their
// reader. A table lists the forms in which each operator is taken, and limits on its quantities.

namespace tflq {
namespace {
namespace probed {

// The type of the data that a node reads. In kStored, a DEQUANTIZE widens a constant. In kPlain,
// integers or booleans stand for themselves.
enum Form : uint8_t {
  kOther = 0,
  kFloat = 1,
  kInt8 = 2,
  kUint8 = 4,
  kDynamic = 8,
  kStored = 16,
  kInt16 = 32,
  kPlain = 64
};

struct Table;

// A node's operands, with the first in place of any that it lacks.
struct Operands {
  const Subgraph& graph;
  const Node& node;
  const Table& table;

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

bool IsKnownAtLoading(const Operands& n, int32_t tensor);

// clang-format off
using Of = const Operands&;
[[maybe_unused]] constexpr Quantity
    kInputs = {"number of inputs", [](Of n) { return Values(n.node.inputs.size()); }},
    kOutputs = {"number of outputs", [](Of n) { return Values(n.node.outputs.size()); }},
    kRank = {"rank", [](Of n) { return Values(n.in(0).shape.size(), n.out().shape.size()); }},
    kComputedInputs = {"number of inputs that it must compute or unpack", [](Of n) {
      return Values(std::ranges::count_if(
          n.node.inputs, [&](int32_t t) { return !IsKnownAtLoading(n, t); })); }},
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
    kVersion = {"version", [](Of n) { return Values(n.node.version); }},
    kResultBits = {"type of result", [](Of n) { return Values(TypeBits(n.out().type)); }},
    kIndexRank = {"rank of indices", [](Of n) { return Values(n.in(1).shape.size()); }},
    kKeepsAxes = {"keep_num_dims", [](Of n) { return Values(n.Option("keep_num_dims")); }},
    kBlocks = {"kind of scales", [](Of n) { return Values(n.in(1).quant.blocks.has_value()); }},
    kGroups = {"number of groups", [](Of n) {
      return Values(n.in(0).shape.empty() || n.in(0).shape.back() == n.in(1).shape.back() ? 1 : 2); }},
    kWindowStride = {"stride", [](Of n) { return Values(n.Option("stride_h"), n.Option("stride_w")); }},
    kDilatedStride = {"stride beside a dilation", [](Of n) {
      return std::max(n.Option("dilation_h_factor"), n.Option("dilation_w_factor")) > 1
                 ? Values(n.Option("stride_h"), n.Option("stride_w")) : Values(); }},
    kPoolWindow = {"window", [](Of n) {
      return Values(n.Option("filter_height"), n.Option("filter_width")); }},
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

struct Table {
  // The subject of the reasons.
  std::string_view name;
  std::span<const Taken> taken;
  std::span<const Limit> limits;
};

namespace xnnpack {
#include "converter/targets/xnnpack_table.inc"
constexpr Table kTable = {"XNNPACK", kTaken, kLimits};
}  // namespace xnnpack

namespace gpu {
#include "converter/targets/gpu_table.inc"
constexpr Table kTable = {"the GPU", kTaken, kLimits};
}  // namespace gpu

namespace qualcomm {
#include "converter/targets/qualcomm_table.inc"
constexpr Table kTable = {"the NPU", kTaken, kLimits};
}  // namespace qualcomm

namespace rockchip {
#include "converter/targets/rockchip_table.inc"
constexpr Table kTable = {"the NPU", kTaken, kLimits};
}  // namespace rockchip

Form FormOf(const Operands& n) {
  using enum OpCode;
  const OpCode code = n.node.code;
  const bool second = code == kSplit || code == kSelect || code == kSelectV2;
  const Tensor& data = code == kEmbeddingLookup ? n.out()
                                                : n.in(second                   ? 1
                                                       : code == kTransposeConv ? 2
                                                                                : 0);
  if (code == kDequantize && data.is_constant()) return kStored;
  if (n.out().type == DType::kInt16 || data.type == DType::kInt16) return kInt16;
  if (data.type == DType::kFloat32) return n.in(1).quant.quantized() ? kDynamic : kFloat;
  if (data.type == DType::kInt32 || data.type == DType::kBool) return kPlain;
  if (!data.quant.quantized()) return kOther;
  return data.type == DType::kInt8 ? kInt8 : data.type == DType::kUint8 ? kUint8 : kOther;
}

std::string Obstacle(const Operands& n, Form form) {
  const auto row = std::ranges::find(n.table.taken, n.node.code, &Taken::code);
  if (row == n.table.taken.end()) return Cat(n.table.name, " lacks it");
  if ((row->forms & form) == 0) {
    const DType type = (form == kStored ? n.in(0) : n.out()).type;
    return Cat(n.table.name, " lacks it in ", form == kDynamic ? "dynamic range" : TypeName(type));
  }
  for (const Limit& limit : n.table.limits) {
    if (limit.code != n.node.code || (limit.forms & form) == 0) continue;
    for (const float value : limit.quantity.of(n)) {
      if (!(value >= limit.least && value <= limit.most))
        return Cat(n.table.name, " does not take it with this ", limit.quantity.name);
    }
  }
  return "";
}

template <const Table& kTable>
std::string ObstacleIn(const Subgraph& graph, const Node& node) {
  if (node.input(0) == kNoTensor || node.outputs.empty()) return Cat(kTable.name, " lacks it");
  const Operands operands = {graph, node, kTable};
  return Obstacle(operands, FormOf(operands));
}

bool IsKnownAtLoading(const Operands& n, int32_t tensor) {
  if (tensor == kNoTensor || n.graph.tensors[tensor].is_constant()) return true;
  return n.graph.tensors[tensor].type == DType::kFloat32 &&
         std::ranges::any_of(n.graph.nodes, [&](const Node& node) {
           const Operands source = {n.graph, node, n.table};
           return node.code == OpCode::kDequantize && node.outputs[0] == tensor &&
                  FormOf(source) == kStored && Obstacle(source, kStored).empty();
         });
}

float LeastInInt8(OpCode code, const Quantity& quantity) {
  return std::ranges::find_if(xnnpack::kLimits,
                              [&](const Limit& limit) {
                                return limit.code == code && &limit.quantity == &quantity &&
                                       (limit.forms & kInt8) != 0;
                              })
      ->least;
}

// MediaPipe's operators, which only float originals have.
constexpr std::string_view kTakenCustoms[] = {"Convolution2DTransposeBias",
                                              "MaxPoolingWithArgmax2D", "MaxUnpooling2D"};

}  // namespace probed
}  // namespace

const Accelerator kLiteRtGpu = {"LiteRT 2.3.0's GPU", probed::ObstacleIn<probed::gpu::kTable>};
const Accelerator kHexagon = {"Hexagon of the SM8650, LiteRT 2.1.5's plugin",
                              probed::ObstacleIn<probed::qualcomm::kTable>};
const Accelerator kRockchip = {"Rockchip RK3588, RKNN-Toolkit2 2.5",
                               probed::ObstacleIn<probed::rockchip::kTable>};

std::string XnnpackObstacle(const Subgraph& graph, const Node& node) {
  if (std::ranges::count(probed::kTakenCustoms, node.custom_name) > 0) return "";
  return probed::ObstacleIn<probed::xnnpack::kTable>(graph, node);
}

bool XnnpackTakesInFloat(const Subgraph& graph, const Node& node) {
  return node.input(0) != kNoTensor && !node.outputs.empty() &&
         probed::Obstacle({graph, node, probed::xnnpack::kTable}, probed::kFloat).empty();
}

float XnnpackLeastSlope() { return probed::LeastInInt8(OpCode::kLeakyRelu, probed::kSlope); }
float XnnpackLeastTermStep() { return probed::LeastInInt8(OpCode::kAdd, probed::kInputStep); }

}  // namespace tflq
