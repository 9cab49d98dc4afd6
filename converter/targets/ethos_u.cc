#include "converter/targets/ethos_u.h"

#include <algorithm>
#include <cstdlib>

#include "graph/query.h"

namespace tflq {
namespace {

using enum OpCode;

constexpr int64_t kMostExtent = 1 << 16;

struct Site {
  const Subgraph& graph;
  const Node& node;
  DType activation;

  const Tensor& input(int i = 0) const { return graph.tensors[node.inputs[i]]; }
  const Tensor& output() const { return graph.tensors[node.outputs[0]]; }
  int64_t option(std::string_view name, int64_t absent = 0) const {
    return node.options.Int(name, absent);
  }
  // The values of an int32 constant.
  Shape values(int i) const {
    if (input(i).type != DType::kInt32) return {};
    return {input(i).data.As<int32_t>().begin(), input(i).data.As<int32_t>().end()};
  }
};

// The NPU sees every tensor as [..., N, H, W, C].
Shape AsImage(Shape shape) {
  if (shape.size() < 4) shape.insert(shape.begin(), 4 - shape.size(), 1);
  return shape;
}
int64_t Extent(const Tensor& tensor, int axis) { return AsImage(tensor.shape).end()[axis - 4]; }

struct Sliding {
  int64_t window;
  int64_t stride;
  int64_t dilation;
  int64_t positions;
  // Vela goes by the padding that there is, whatever the option says.
  bool padded;
};

// `axis` is 1 for the height and 2 for the width.
Sliding SlidingOf(const Site& site, int axis) {
  const bool rows = axis == 1;
  Sliding sliding = {.window = site.node.inputs.size() > 1
                                   ? Extent(site.input(1), axis)
                                   : site.option(rows ? "filter_height" : "filter_width"),
                     .stride = site.option(rows ? "stride_h" : "stride_w"),
                     .dilation = site.option(rows ? "dilation_h_factor" : "dilation_w_factor", 1),
                     .positions = Extent(site.output(), axis)};
  sliding.padded =
      (sliding.positions - 1) * sliding.stride + (sliding.window - 1) * sliding.dilation >=
      Extent(site.input(), axis);
  return sliding;
}

std::string LongStride(const Site& site) {
  const Sliding y = SlidingOf(site, 1);
  const Sliding x = SlidingOf(site, 2);
  const auto is_long = [](const Sliding& axis) { return axis.stride > 3 && axis.positions > 1; };
  const bool plain = !y.padded && !x.padded && y.dilation == 1 && x.dilation == 1;
  return (is_long(y) || is_long(x)) && !plain ? "a stride above 3 rules out padding and dilation"
                                              : "";
}

std::string Depthwise(const Site& site) {
  return std::max(site.option("stride_h"), site.option("stride_w")) > 3 ? "its stride is above 3"
                                                                        : "";
}

std::string Pool(const Site& site) {
  const Sliding y = SlidingOf(site, 1);
  const Sliding x = SlidingOf(site, 2);
  if (site.node.code == kAveragePool2D && (y.padded || x.padded) &&
      std::max(y.window, x.window) > 8) {
    return "its window is padded and larger than 8";
  }
  if (y.window > 256 || y.window * x.window > kMostExtent) return "its window is too large";
  return LongStride(site);
}

std::string Transposed(const Site& site) {
  const int64_t rows = site.option("stride_h");
  const int64_t columns = site.option("stride_w");
  const auto flat = [&](int axis) {
    return Extent(site.input(2), axis) == 1 && Extent(site.input(1), axis) == 1;
  };
  if (std::max(rows, columns) > 2 || (rows != columns && !flat(rows == 1 ? 1 : 2))) {
    return "its strides are not both 1 or both 2";
  }
  for (const int axis : {1, 2}) {
    const int64_t stride = axis == 1 ? rows : columns;
    const int64_t rim = site.option("padding") == 0
                            ? 0
                            : std::max<int64_t>(Extent(site.input(1), axis) - stride, 0);
    if (Extent(site.output(), axis) != Extent(site.input(2), axis) * stride + rim) {
      return "its output is cropped";
    }
  }
  return "";
}

std::string Product(const Site& site) {
  if (site.input(1).is_constant() && site.node.code == kFullyConnected) return "";
  if (site.activation != DType::kInt8) return "the NPU multiplies two tensors only in int8";
  return std::max(Extent(site.input(), 3), Extent(site.output(), 3)) > kMostExtent
             ? "its rows are longer than 65536"
             : "";
}

std::string Mean(const Site& site) {
  const Tensor& input = site.input();
  if (Extent(input, 0) != 1) return "its batch is not 1";
  const int rank = static_cast<int>(input.shape.size());
  for (int32_t axis : site.values(1)) {
    if (axis < 0) axis += rank;
    if (axis < 0 || axis >= rank) continue;
    if (input.shape[axis] > 4096) return "it reduces an axis longer than 4096";
    if (axis == rank - 1 && std::min({Extent(input, 1), Extent(input, 2), Extent(input, 3)}) > 1) {
      return "it reduces the depth of a tensor that has both height and width";
    }
  }
  const int64_t most = site.activation == DType::kInt16 ? 1 << 16 : 1 << 24;
  return input.size() / most > site.output().size() ? "it averages too many values" : "";
}

std::string Resize(const Site& site) {
  const int64_t corner = site.option("align_corners");
  const auto is = [&](int axis, int64_t factor) {
    return (Extent(site.input(), axis) - corner) * factor == Extent(site.output(), axis) - corner;
  };
  const auto flat = [&](int axis) { return Extent(site.input(), axis) == 1 && is(axis, 1); };
  if (Extent(site.input(), 1) * Extent(site.input(), 2) == 1 || (is(1, 1) && is(2, 1))) return "";
  const bool only_doubles =
      site.node.code == kResizeBilinear && site.option("half_pixel_centers") != 0;
  for (int64_t factor = 2; factor <= (only_doubles ? 2 : 8); factor *= 2) {
    if ((is(1, factor) || flat(1)) && (is(2, factor) || flat(2))) return "";
  }
  return Cat("it does not enlarge both axes by ", only_doubles ? "2" : "2, 4 or 8");
}

std::string ArgMax(const Site& site) {
  const Shape axis = site.values(1);
  if (axis.size() != 1 || (axis[0] != -1 && axis[0] != std::ssize(site.input().shape) - 1)) {
    return "it is not along the last axis";
  }
  return Extent(site.input(), 3) > 127 ? "its axis is longer than 127" : "";
}

std::string Softmax(const Site& site) {
  return Extent(site.input(), 1) * Extent(site.input(), 2) > kMostExtent
             ? "it has more than 65536 rows"
             : "";
}

std::string StridedSlice(const Site& site) {
  Shape strides = site.values(3);
  strides.resize(std::max(strides.size(), site.input().shape.size()), 1);
  strides = AsImage(strides);
  if (std::ranges::min(strides) < 0) return "a stride is negative";
  strides.erase(strides.end() - 3, strides.end() - 1);
  return std::ranges::max(strides) > 1 ? "it strides over the batch or the depth" : "";
}

std::string Transpose(const Site& site) {
  Shape shape = site.input().shape;
  if (shape.size() < 3 || std::ranges::is_sorted(site.values(1))) return "";
  const bool one_image = NumElements(std::span(shape).first(shape.size() - 3)) == 1;
  std::ranges::sort(shape, std::greater());
  const int64_t longest = NumElements(std::span(shape).first(one_image ? 1 : shape.size() - 2));
  return longest > kMostExtent ? "its axes are too long" : "";
}

std::string Int8Only(const Site& site) {
  return site.activation == DType::kInt16 ? "the NPU has it only in int8" : "";
}

std::string Lstm(const Site& site) {
  const Node& node = site.node;
  const bool plain = node.input(1) != kNoTensor && node.input(10) == kNoTensor &&
                     node.input(16) == kNoTensor && node.input(21) == kNoTensor;
  return plain ? "" : "it has coupled gates, peepholes, a projection or layer normalization";
}

struct NpuOperator {
  OpCode code;
  std::string (*rule)(const Site&) = nullptr;
  // Inputs from here on are parameters, and must be constant.
  size_t first_parameter = SIZE_MAX;
  bool takes_int32 = false;
};

// Vela also lists REVERSE_V2, but takes it along no axis on these two accelerators.
constexpr NpuOperator kNpuOperators[] = {
    {kAbs},
    {.code = kAdd, .takes_int32 = true},
    {kArgMax, ArgMax, 1},
    {kAveragePool2D, Pool},
    {kBatchMatmul, Product},
    {kConcatenation},
    {kConv2D, LongStride, 2},
    {kDepthwiseConv2D, Depthwise, 2},
    {kElu, Int8Only},
    {kExp},
    {.code = kExpandDims, .takes_int32 = true},
    {kFullyConnected, Product, 2},
    {kGelu, Int8Only},
    {kHardSwish},
    {kLeakyRelu},
    {kLog},
    {kLogistic},
    {kMaxPool2D, Pool},
    {kMaximum},
    {kMean, Mean, 1},
    {kMinimum},
    {kMirrorPad, nullptr, 1, true},
    {.code = kMul, .takes_int32 = true},
    {kNeg},
    {kPack},
    {kPad, nullptr, 1},
    {kPadV2, nullptr, 1},
    {kPrelu},
    {kQuantize},
    {kReduceMax, nullptr, 1},
    {kReduceMin, nullptr, 1},
    {kRelu},
    {kRelu0To1},
    {kRelu6},
    {kReluN1To1},
    {kReshape, nullptr, 1, true},
    {kResizeBilinear, Resize, 1},
    {kResizeNearestNeighbor, Resize, 1},
    {kRsqrt},
    {kSlice, nullptr, 1},
    {kSoftmax, Softmax},
    {kSplit},
    {kSplitV, nullptr, 1},
    {kSquaredDifference},
    {.code = kSqueeze, .takes_int32 = true},
    {kStridedSlice, StridedSlice, 1},
    {.code = kSub, .takes_int32 = true},
    {kSum, nullptr, 1},
    {kTanh},
    {kTile, nullptr, 1},
    {kTranspose, Transpose, 1, true},
    {kTransposeConv, Transposed, 3},
    {kUnidirectionalSequenceLstm, Lstm},
    {kUnpack},
};

const NpuOperator* FindNpuOperator(OpCode code) {
  const auto* found = std::ranges::find(kNpuOperators, code, &NpuOperator::code);
  return found == std::end(kNpuOperators) ? nullptr : found;
}

// The accumulator bounds the sum of each output channel's absolute weights.
std::string WeightsReason(const Node& node, const Tensor& weights) {
  constexpr int64_t kMostSum = 127 << 16;
  if (weights.type == DType::kInt4) return "its weights are int4";
  if (weights.type != DType::kInt8 || weights.shape.empty() || weights.size() == 0) return "";
  const bool depthwise = node.code == kDepthwiseConv2D;
  std::vector<int64_t> sums(depthwise ? weights.shape.back() : weights.shape[0]);
  const size_t run = depthwise ? 1 : weights.size() / sums.size();
  const std::span<const int8_t> values = weights.data.As<int8_t>();
  for (size_t i = 0; i < values.size(); ++i) sums[i / run % sums.size()] += std::abs(values[i]);
  return std::ranges::max(sums) > kMostSum ? "its weights could overflow the accumulator" : "";
}

}  // namespace

std::string NpuObstacle(const Subgraph& graph, const Node& node, DType activation) {
  const NpuOperator* npu = FindNpuOperator(node.code);
  if (npu == nullptr) return "the NPU does not have this operator";
  for (size_t i = npu->first_parameter; i < node.inputs.size(); ++i) {
    if (node.inputs[i] == kNoTensor || graph.tensors[node.inputs[i]].is_constant()) continue;
    return Cat("'", graph.tensors[node.inputs[i]].name, "' is not constant");
  }
  return npu->rule == nullptr ? "" : npu->rule({graph, node, activation});
}

std::string CpuFallbackReason(const Subgraph& graph, const Node& node) {
  const NpuOperator* npu = FindNpuOperator(node.code);
  if (npu == nullptr) return NpuObstacle(graph, node, DType::kInt8);
  const Tensor& input = graph.tensors[node.inputs[node.code == kTransposeConv ? 2
                                                  : node.code == kSplit       ? 1
                                                                              : 0]];
  const Tensor& output = graph.tensors[node.outputs[0]];
  const bool needs_scales =
      node.code != kExpandDims && node.code != kMirrorPad && node.code != kTranspose;
  for (const Tensor* tensor : {&input, node.code == kArgMax ? &input : &output}) {
    const DType type = tensor->type;
    if (type != DType::kInt8 && type != DType::kUint8 && type != DType::kInt16 &&
        (type != DType::kInt32 || !npu->takes_int32)) {
      return Cat("the NPU does not have it for ", TypeName(type));
    }
    if (needs_scales && type != DType::kInt32 && !tensor->quant.quantized())
      return Cat("'", tensor->name, "' is not quantized");
  }
  if (node.code == kConv2D || node.code == kDepthwiseConv2D || node.code == kFullyConnected ||
      node.code == kTransposeConv) {
    std::string reason = WeightsReason(node, graph.tensors[node.inputs[1]]);
    if (!reason.empty()) return reason;
  }
  return NpuObstacle(graph, node, input.type);
}

}  // namespace tflq
