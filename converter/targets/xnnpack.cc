#include "converter/targets/xnnpack.h"

#include <algorithm>

namespace tflq {
namespace {

// clang-format off
constexpr OpCode kTakenInInt8[] = {
    OpCode::kAdd, OpCode::kBatchMatmul, OpCode::kConcatenation, OpCode::kConv2D,
    OpCode::kDepthToSpace, OpCode::kDepthwiseConv2D, OpCode::kDequantize, OpCode::kElu,
    OpCode::kFullyConnected, OpCode::kLeakyRelu, OpCode::kLogistic, OpCode::kMaxPool2D,
    OpCode::kMean, OpCode::kMul, OpCode::kPad, OpCode::kQuantize, OpCode::kReduceMax,
    OpCode::kReduceMin, OpCode::kReshape, OpCode::kResizeBilinear, OpCode::kSlice,
    OpCode::kSpaceToDepth, OpCode::kSplit, OpCode::kStridedSlice, OpCode::kSub, OpCode::kSum,
    OpCode::kTanh, OpCode::kTranspose, OpCode::kTransposeConv};
constexpr OpCode kTakenOnlyInFloat[] = {
    OpCode::kAbs, OpCode::kAveragePool2D, OpCode::kCeil, OpCode::kCos, OpCode::kDiv, OpCode::kExp,
    OpCode::kFloor, OpCode::kGelu, OpCode::kHardSwish, OpCode::kLog, OpCode::kMaximum,
    OpCode::kMinimum, OpCode::kNeg, OpCode::kPrelu, OpCode::kRelu, OpCode::kRelu6,
    OpCode::kReluN1To1, OpCode::kRound, OpCode::kRsqrt, OpCode::kSin, OpCode::kSoftmax,
    OpCode::kSqrt, OpCode::kSquare, OpCode::kSquaredDifference};
// clang-format on

constexpr size_t kMostJoined = 5;

bool HasPlainOptions(const Subgraph& graph, const Node& node) {
  if (node.code == OpCode::kConcatenation) return node.inputs.size() <= kMostJoined;
  if (node.code != OpCode::kStridedSlice) return true;
  const Tensor& strides = graph.tensors[node.inputs[3]];
  return strides.type == DType::kInt32 && strides.is_constant() &&
         std::ranges::all_of(strides.data.As<int32_t>(), [](int32_t step) { return step == 1; }) &&
         (node.options.Int("shrink_axis_mask") | node.options.Int("new_axis_mask") |
          node.options.Int("ellipsis_mask")) == 0;
}

}  // namespace

bool XnnpackTakesInFloat(const Subgraph& graph, const Node& node) {
  return (std::ranges::count(kTakenInInt8, node.code) > 0 ||
          std::ranges::count(kTakenOnlyInFloat, node.code) > 0) &&
         HasPlainOptions(graph, node);
}

bool XnnpackTakes(const Subgraph& graph, const Node& node) {
  if (!XnnpackTakesInFloat(graph, node)) return false;
  const DType result = graph.tensors[node.outputs[0]].type;
  const Tensor& first = graph.tensors[node.inputs[0]];
  if (result == DType::kInt16 || first.type == DType::kInt16) return false;
  if (node.code == OpCode::kQuantize) return first.type == DType::kFloat32 || first.type == result;
  if (node.code == OpCode::kDequantize) return true;

  const Tensor& second = node.input(1) == kNoTensor ? first : graph.tensors[node.inputs[1]];
  const bool convolves = node.code == OpCode::kConv2D || node.code == OpCode::kDepthwiseConv2D;
  if (convolves && second.type == DType::kInt4) return false;
  if (result == DType::kFloat32)
    return node.code != OpCode::kDepthwiseConv2D || second.type == DType::kFloat32;
  if (node.code == OpCode::kAdd || node.code == OpCode::kSub) {
    for (const Tensor* term : {&first, &second}) {
      const float ratio =
          term->quant.affine().scale / graph.tensors[node.outputs[0]].quant.affine().scale;
      if (!(ratio >= 0x1p-10f && ratio < 256)) return false;
    }
  }
  return (result == DType::kInt8 || result == DType::kUint8) &&
         std::ranges::count(kTakenInInt8, node.code) > 0 &&
         (node.code != OpCode::kBatchMatmul || second.quant.affine().zero_point == 0);
}

}  // namespace tflq
