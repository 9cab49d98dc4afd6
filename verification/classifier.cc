#include "verification/classifier.h"

#include <algorithm>

#include "graph/query.h"
#include "verification/model_pair.h"

namespace tflq {
namespace {

// These leave the largest score of a row in its place, or only pool scores over space or time.
bool PassesScoresOn(OpCode code) {
  return code == OpCode::kReshape || code == OpCode::kSqueeze || code == OpCode::kExpandDims ||
         code == OpCode::kQuantize || code == OpCode::kDequantize || code == OpCode::kCast ||
         code == OpCode::kMean || code == OpCode::kAveragePool2D;
}

// The operand that holds the scores before this node, or kNoTensor if the node makes them.
int32_t ScoresBefore(const Subgraph& graph, const UseIndex& uses, const Node& node) {
  if (PassesScoresOn(node.code)) return node.input(0);
  if (node.code != OpCode::kAdd || FusedActivation(node) != Activation::kNone) return kNoTensor;
  const int32_t bias = node.input(1);
  const bool adds_bias =
      bias != kNoTensor && uses.producer[bias] < 0 && graph.tensors[bias].is_constant();
  return adds_bias ? node.input(0) : kNoTensor;
}

bool RearrangesScores(OpCode code) {
  return code == OpCode::kTranspose || code == OpCode::kResizeBilinear ||
         code == OpCode::kResizeNearestNeighbor || code == OpCode::kStridedSlice ||
         code == OpCode::kSlice || code == OpCode::kDepthToSpace;
}

const Node* ScoreMaker(const Subgraph& graph, int32_t tensor, bool past_rearranging = false) {
  const UseIndex uses(graph);
  for (size_t step = 0; step < graph.nodes.size() && uses.producer[tensor] >= 0; ++step) {
    const Node& node = graph.nodes[uses.producer[tensor]];
    const bool passed = past_rearranging && RearrangesScores(node.code);
    tensor = passed ? node.input(0) : ScoresBefore(graph, uses, node);
    if (tensor == kNoTensor) return &node;
  }
  return nullptr;
}

bool IsLinearLayer(const Node& node) {
  return (node.code == OpCode::kFullyConnected || node.code == OpCode::kConv2D ||
          node.code == OpCode::kBatchMatmul) &&
         FusedActivation(node) == Activation::kNone;
}

}  // namespace

ScoreKind KindOfScores(const Subgraph& graph, int32_t output) {
  const Node* maker = ScoreMaker(graph, output, /*past_rearranging=*/true);
  if (maker == nullptr) return ScoreKind::kUnknown;
  const OpCode code = maker->code;
  if (code == OpCode::kSoftmax || code == OpCode::kLogistic) return ScoreKind::kProbabilities;
  if (code == OpCode::kArgMax) return ScoreKind::kClassNumbers;
  const bool other_convolution =
      (code == OpCode::kTransposeConv || code == OpCode::kDepthwiseConv2D) &&
      FusedActivation(*maker) == Activation::kNone;
  return IsLinearLayer(*maker) || other_convolution ? ScoreKind::kLogits : ScoreKind::kUnknown;
}

int64_t ScoresPerRow(const Tensor& tensor) {
  const Shape& shape = tensor.shape;
  if (shape.empty() || !HoldsReals(tensor)) return 0;
  for (size_t axis = 1; axis + 1 < shape.size(); ++axis) {
    if (shape[axis] != 1) return 0;
  }
  return shape.back();
}

bool IsClassifier(const Subgraph& graph, int32_t output) {
  const Tensor& tensor = graph.tensors[output];
  const int64_t scores = ScoresPerRow(tensor);
  const Node* maker = scores > 0 ? ScoreMaker(graph, output) : nullptr;
  if (maker == nullptr) return false;
  if (maker->code == OpCode::kSoftmax || maker->code == OpCode::kLogSoftmax) return scores > 1;
  // In a model with several outputs, a sigmoid or a linear layer more often gives flags or
  // coordinates than classes.
  if (graph.outputs.size() > 1) return false;
  if (maker->code == OpCode::kLogistic) return true;
  const auto reconstructed = [&](int32_t input) {
    return graph.tensors[input].size() == tensor.size();
  };
  return scores > 1 && IsLinearLayer(*maker) && std::ranges::none_of(graph.inputs, reconstructed);
}

}  // namespace tflq
