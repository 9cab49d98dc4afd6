#include <algorithm>

#include "converter/targets/kernel_support.h"

// The kernels that each runtime has. docs/operators.md is made from these tables.

namespace tflq {
namespace {

using enum OpCode;

constexpr uint32_t kUpTo8 = kFloat | kInt8;
constexpr uint32_t kUpTo16 = kUpTo8 | kInt16;

constexpr uint32_t kI32 = TypeBit(DType::kInt32);
constexpr uint32_t kIndices = TypeBit(DType::kInt32) | TypeBit(DType::kInt64);
constexpr uint32_t kBool = TypeBit(DType::kBool);

std::string Int32Indices(const Subgraph& graph, const Node& node, uint32_t) {
  const DType type = graph.tensors[node.inputs[1]].type;
  return type == DType::kInt32 ? "" : Cat("TFLite Micro needs int32 indices, not ", TypeName(type));
}

std::string FewInputs(const Subgraph&, const Node& node, uint32_t) {
  constexpr size_t kMost = 10;
  if (node.inputs.size() <= kMost) return "";
  return Cat("TFLite Micro joins at most ", kMost, " inputs, not ", node.inputs.size());
}

std::string NoNewAxes(const Subgraph&, const Node& node, uint32_t) {
  for (const char* option : {"ellipsis_mask", "new_axis_mask"}) {
    if (node.options.Int(option) != 0) return Cat("TFLite Micro ignores its ", option);
  }
  return "";
}

std::string NoPadding(const Subgraph& graph, const Node& node, uint32_t) {
  const std::span<const uint8_t> paddings = graph.tensors[node.inputs[2]].data.span();
  if (std::ranges::count(paddings, 0) == std::ssize(paddings)) return "";
  return "TFLite Micro fills its padding with arbitrary values";
}

std::string Int4BesideInt8(const Subgraph&, const Node&, uint32_t form) {
  return form == (kInt4 | kInt16) ? "the runtime takes its int4 weights only with int8 activations"
                                  : "";
}

// LiteRT works out no shapes beyond a string, so XNNPACK sees only those in the file.
std::string RankKnownAtLoading(const Subgraph& graph, const Node& node, uint32_t form) {
  const bool unknown = (form & kDynamic) != 0 && graph.tensors[node.inputs[0]].shape.empty() &&
                       std::ranges::count(graph.tensors, DType::kString, &Tensor::type) > 0;
  return unknown ? "XNNPACK fails to load it for an input of unknown rank" : "";
}

}  // namespace

// clang-format off
const KernelTable kLiteRtKernels = {.name = "LiteRT", .unlisted = kFloat, .forms = {
    {kUpTo16, {kAbs, kAdd, kAssignVariable, kAveragePool2D, kBatchToSpaceNd, kBroadcastTo,
        kCallOnce, kConcatenation, kDequantize, kDilate, kDynamicUpdateSlice, kEqual, kExp,
        kExpandDims, kFill, kGather, kGatherNd, kGelu, kGreater, kGreaterEqual, kIf, kLeakyRelu,
        kLess, kLessEqual, kLog, kLogistic, kMaximum, kMaxPool2D, kMean, kMinimum, kMirrorPad, kMul,
        kNotEqual, kPack, kPad, kPadV2, kPrelu, kQuantize, kRank, kReadVariable, kReduceMax,
        kReduceMin, kReduceProd, kRelu, kRelu6, kReshape, kResizeBilinear, kResizeNearestNeighbor,
        kReverseV2, kRsqrt, kSelect, kSelectV2, kShape, kSlice, kSoftmax, kSpaceToBatchNd, kSplit,
        kSplitV, kSqrt, kSqueeze, kStridedSlice, kSub, kSum, kTanh, kTile, kTopkV2, kTranspose,
        kUnpack, kVarHandle, kWhile}},
    {kUpTo8, {kArgMax, kArgMin, kDepthToSpace, kElu, kHardSwish, kL2Normalization, kLogSoftmax,
        kMatrixDiag, kMatrixSetDiag, kOneHot, kRelu0To1, kReluN1To1, kScatterNd, kSpaceToDepth,
        kSparseToDense, kSquaredDifference}},
    {kFloat | kDynamic, {kBidirectionalSequenceLstm, kBidirectionalSequenceRnn, kRnn,
        kUnidirectionalSequenceRnn}},
    {kUpTo8 | kDynamic, {kLstm, kSvdf, kUnidirectionalSequenceLstm}},
    {kUpTo16 | kDynamic, {kBatchMatmul, kTransposeConv}},
    {kUpTo16 | kDynamic | kInt4, {kConv2D, kDepthwiseConv2D}},
    {kUpTo8 | kDynamic | kInt4 | kBlockwise, {kEmbeddingLookup}},
    {kUpTo16 | kDynamic | kInt4 | kBlockwise, {kFullyConnected}},
    {kFloat | kInt16, {kReverseSequence}},
}, .limits = {
    {.code = kBatchMatmul, .rule = RankKnownAtLoading},
    {.code = kFullyConnected, .rule = RankKnownAtLoading},
}};

const KernelTable kMicroKernels = {.name = "TFLite Micro", .unlisted = kNone, .forms = {
    {kUpTo16, {kAbs, kAdd, kAssignVariable, kAveragePool2D, kBatchMatmul, kBroadcastTo, kCallOnce,
        kConcatenation, kDequantize, kDynamicUpdateSlice, kExpandDims, kIf, kLeakyRelu, kLogistic,
        kMaximum, kMaxPool2D, kMean, kMinimum, kMul, kPack, kPad, kPadV2, kPrelu, kQuantize,
        kReadVariable, kRelu, kRelu6, kReshape, kResizeNearestNeighbor, kReverseV2, kRsqrt,
        kSelectV2, kShape, kSlice, kSoftmax, kSplit, kSplitV, kSquaredDifference, kSqueeze,
        kStridedSlice, kSub, kSum, kTanh, kTranspose, kTransposeConv, kUnidirectionalSequenceLstm,
        kUnpack, kVarHandle, kWhile}},
    {kUpTo8, {kArgMax, kArgMin, kBatchToSpaceNd, kDepthToSpace, kElu, kEqual,
        kFill, kGather, kGatherNd, kGreater, kGreaterEqual, kHardSwish, kL2Normalization, kLess,
        kLessEqual, kLogSoftmax, kMirrorPad, kNotEqual, kReduceMax, kReduceMin, kResizeBilinear,
        kSpaceToBatchNd, kSpaceToDepth, kSvdf}},
    {kFloat, {kAddN, kBroadcastArgs, kCast, kCeil, kCos, kCumsum, kDiv, kExp, kFloor, kFloorDiv,
        kFloorMod, kL2Pool2D, kLog, kLogicalAnd, kLogicalNot, kLogicalOr, kNeg, kReduceAll, kRound,
        kSin, kSqrt, kSquare, kZerosLike}},
    {kUpTo16 | kInt4, {kConv2D, kDepthwiseConv2D}},
    {kUpTo16 | kInt4 | kInt4PerTensorOnly, {kFullyConnected}},
    // It would dequantize every row with the first row's scale.
    {kUpTo8, {kEmbeddingLookup}},
}, .other_types = {
    {kIndices | kBool | TypeBit(DType::kUint8),
        {kBroadcastTo, kReshape, kReverseV2, kShape, kSqueeze}},
    {kIndices | kBool, {kConcatenation, kEqual, kNotEqual}},
    {kIndices, {kBroadcastArgs, kGreater, kGreaterEqual, kLess, kLessEqual, kMaximum, kMinimum,
        kPack, kZerosLike}},
    {kI32 | kBool, {kSlice, kStridedSlice}},
    {kI32, {kAdd, kDiv, kDynamicUpdateSlice, kFill, kMul, kPad, kPadV2, kSplit, kSplitV,
        kSquaredDifference, kSub, kUnpack}},
    {kBool, {kLogicalAnd, kLogicalNot, kLogicalOr, kReduceAll}},
    {TypeBit(DType::kUint8), {kDequantize, kQuantize}},
    {TypeBit(DType::kFloat32) | TypeBit(DType::kInt8) | TypeBit(DType::kInt16) | kI32 | kBool,
        {kCast}},
}, .limits = {
    {kBatchToSpaceNd, 4, Inputs(1, 2)},
    {kBroadcastTo, 5, Inputs(1)},
    {kConcatenation, 6, 0, FewInputs},
    {.code = kConv2D, .rule = Int4BesideInt8},
    {kDynamicUpdateSlice, 6},
    {kExpandDims, 6, Inputs(1)},
    {kFill, 6, Inputs(0)},
    {.code = kFullyConnected, .rule = Int4BesideInt8},
    {.code = kGather, .rule = Int32Indices},
    {.code = kGatherNd, .rule = Int32Indices},
    {kPad, 5, Inputs(1)},
    {kPadV2, 5, Inputs(1)},
    {kResizeNearestNeighbor, 4, Inputs(1)},
    {kReverseV2, 6, Inputs(1)},
    {kSelectV2, 5},
    {kSlice, 5},
    {kSpaceToBatchNd, 4, Inputs(1, 2), NoPadding},
    {kSplit, 8, Inputs(0)},
    {kSplitV, 8, Inputs(2)},
    {kStridedSlice, 4, Inputs(1, 2, 3), NoNewAxes},
    {kTranspose, 5, Inputs(1)},
}, .customs = {"TFLite_Detection_PostProcess"}};
// clang-format on

}  // namespace tflq
