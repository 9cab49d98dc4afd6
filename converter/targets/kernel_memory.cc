#include "converter/targets/kernel_memory.h"

#include <algorithm>

#include "runtime/registry.h"

namespace tflq {
namespace {

// A multiplier and a shift.
constexpr int64_t kChannelBytes = 8;
constexpr int64_t kScratchHandleBytes = 16;

KernelMemory ReferenceMemory(const Subgraph& graph, const Node& node, const OpDef& def) {
  if (node.outputs.empty() || node.input(0) == kNoTensor) {
    const bool assigns = def.flow == Flow::kVariable && node.input(1) != kNoTensor;
    return {.lasting = assigns ? ArenaBytes(graph.tensors[node.inputs[1]]) + 64 : 0};
  }
  const Tensor& input = graph.tensors[node.inputs[0]];
  const Tensor& output = graph.tensors[node.outputs[0]];
  const auto size_of = [&](int i) {
    return node.input(i) == kNoTensor ? 0 : graph.tensors[node.inputs[i]].size();
  };
  const bool wide = output.type == DType::kInt16;
  KernelMemory memory;
  if (def.weights.input >= 0 && node.input(def.weights.input) != kNoTensor &&
      !output.shape.empty()) {
    const Tensor& weights = graph.tensors[node.inputs[def.weights.input]];
    const bool convolves = weights.shape.size() == 4 && def.weights.axis >= 0;
    if (convolves || weights.quant.per_channel())
      memory.lasting = 2 * Aligned(kChannelBytes / 2 * output.shape.back());
    if (weights.type == DType::kInt4) memory.scratch = weights.size();
  }
  switch (node.code) {
    case OpCode::kTransposeConv:
      if (output.quant.quantized()) memory.scratch += (output.size() + size_of(3)) * (wide ? 8 : 4);
      break;
    case OpCode::kBatchMatmul:
      // Each operand that has to be transposed gets a copy.
      if (node.options.Bool("adj_x")) memory.lasting += ArenaBytes(input) + 64;
      if (!node.options.Bool("adj_y"))
        memory.lasting += ArenaBytes(graph.tensors[node.inputs[1]]) + 64;
      break;
    case OpCode::kMean:
    case OpCode::kSum:
      memory.scratch = 4 * output.size() + 128;
      break;
    case OpCode::kSoftmax:
      memory.lasting = wide ? 2 * Aligned(513 * 2) : 0;
      break;
    case OpCode::kElu:
      memory.lasting = 256;
      break;
    case OpCode::kUnidirectionalSequenceLstm:
      memory = {.lasting = 768, .scratch = 4 * Aligned(4 * size_of(19))};
      break;
    case OpCode::kSvdf:
      memory.scratch = 4 * (size_of(4) + output.size());
      break;
    case OpCode::kCustom:
      // Detection post-processing keeps decoded boxes, and scores with their order.
      memory.scratch = 12 * size_of(0) + 12 * size_of(1) + 1024;
      break;
    default:
      break;
  }
  return memory;
}

// The larger of what CMSIS-NN asks for with Helium and with the DSP extension, after its
// get_buffer_size functions.
void AddCmsisMemory(const Subgraph& graph, const Node& node, KernelMemory& memory) {
  // Helium's depthwise kernel works on blocks of this many channels.
  constexpr int64_t kChannelBlock = 124;
  if (node.outputs.empty() || !graph.tensors[node.outputs[0]].quant.quantized()) return;
  const Tensor& output = graph.tensors[node.outputs[0]];
  const int64_t channels = output.shape.empty() ? 1 : std::max(output.shape.back(), 1);
  const int64_t element = ByteSize(output.type, 1);
  const int64_t depth =
      node.input(1) == kNoTensor ? 0 : graph.tensors[node.inputs[1]].size() / channels;
  switch (node.code) {
    case OpCode::kConv2D:
      // Four columns of patches.
      memory.scratch += 4 * Aligned(depth * element);
      break;
    case OpCode::kDepthwiseConv2D:
      memory.scratch += depth * std::max(4 * kChannelBlock, 4 * element * channels);
      break;
    case OpCode::kBatchMatmul:
      // Its kernel may transpose the other operands too.
      if (!node.options.Bool("adj_x"))
        memory.lasting += ArenaBytes(graph.tensors[node.inputs[0]]) + 64;
      if (node.options.Bool("adj_y"))
        memory.lasting += ArenaBytes(graph.tensors[node.inputs[1]]) + 64;
      [[fallthrough]];
    case OpCode::kFullyConnected:
      // The sums of the weights.
      memory.lasting += Aligned(4 * channels);
      break;
    case OpCode::kAveragePool2D:
      memory.scratch += 4 * channels;
      break;
    default:
      break;
  }
}

}  // namespace

// Rounded up from the growth of the least arena with each further operator of a kind.
int64_t RecordBytes(OpCode code) {
  using enum OpCode;
  const auto among = [&](std::initializer_list<OpCode> codes) {
    return std::ranges::count(codes, code) > 0;
  };
  if (among({kSlice, kDynamicUpdateSlice, kTranspose, kSplit, kUnpack, kPack, kReverseV2,
             kExpandDims, kCast, kMaximum, kMinimum, kLogicalAnd, kSelectV2, kLogistic, kTanh,
             kRelu6})) {
    return 80;
  }
  if (among({kReshape, kSqueeze, kGather, kQuantize, kDequantize, kLess, kGreater, kDiv, kRsqrt,
             kPrelu, kRelu, kLeakyRelu, kHardSwish, kWhile, kIf})) {
    return 112;
  }
  if (among({kAdd, kSub, kMul, kPad, kPadV2, kMaxPool2D, kAveragePool2D, kMean, kSum})) return 144;
  if (among({kConcatenation, kConv2D, kDepthwiseConv2D, kSoftmax})) return 176;
  return among({kFullyConnected, kStridedSlice, kSquaredDifference}) ? 192 : 256;
}

KernelMemory MemoryOf(const Subgraph& graph, const Node& node, const RuntimeOptions& runtime,
                      bool with_cmsis) {
  KernelMemory memory = ReferenceMemory(graph, node, *FindOp(node, runtime));
  if (with_cmsis) AddCmsisMemory(graph, node, memory);
  return {memory.lasting + RecordBytes(node.code) + (memory.scratch > 0 ? kScratchHandleBytes : 0),
          Aligned(memory.scratch)};
}

int64_t MultiplyAdds(const Subgraph& graph, const Node& node, const RuntimeOptions& runtime) {
  const OpDef& def = *FindOp(node, runtime);
  if (def.flow != Flow::kDotProduct || node.input(def.weights.input) == kNoTensor) return 0;
  const Tensor& weights = graph.tensors[node.inputs[def.weights.input]];
  const Tensor& output = graph.tensors[node.outputs[0]];
  if (weights.shape.size() < 2 || output.shape.empty() || output.size() == 0) return 0;
  if (def.weights.layout == WeightLayout::kMatrix)
    return output.size() * weights.shape.end()[node.options.Bool("adj_y") ? -1 : -2];
  // Each weight is used once for each place of the output, or of a transposed layer's input.
  const bool transposed = def.weights.layout == WeightLayout::kTransposed;
  const Shape& places = transposed ? graph.tensors[node.inputs[2]].shape : output.shape;
  return places.empty() ? 0
                        : weights.size() * NumElements(std::span(places).first(places.size() - 1));
}

bool IsElementwise(const Node& node, const OpDef& def) {
  using enum Flow;
  constexpr Flow kFlows[] = {kRectifier,  kClamp,   kElementwise, kSum,
                             kDifference, kProduct, kConversion};
  return node.code == OpCode::kMaximum || node.code == OpCode::kMinimum ||
         (std::ranges::count(kFlows, def.flow) > 0 && def.axes_input < 0 &&
          node.code != OpCode::kAddN);
}

}  // namespace tflq
