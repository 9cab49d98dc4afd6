#include "calibration/token_axes.h"

#include <algorithm>

#include "graph/pattern.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

int64_t ElementsAfter(const Shape& shape, int axis) {
  return NumElements(std::span(shape).subspan(axis + 1));
}

bool IsLookup(const Subgraph& graph, const Node& node) {
  return node.code == OpCode::kEmbeddingLookup ||
         (node.code == OpCode::kGather && graph.tensors[node.inputs[0]].is_constant() &&
          graph.tensors[node.inputs[0]].shape.size() == 2 && node.options.Int("axis") == 0);
}

class AxisFollower {
 public:
  AxisFollower(const Subgraph& graph, int64_t extent, const RuntimeOptions& runtime,
               AxisStrides& strides)
      : graph_(graph),
        extent_(extent),
        runtime_(runtime),
        strides_(strides),
        weighted_(FindWeightedTensors(graph, runtime)) {}

  bool Run() {
    for (const Node& node : graph_.nodes) {
      for (int i = 0; i < node.inputs.size(); ++i) {
        if (node.inputs[i] == kNoTensor) continue;
        for (const int64_t stride : strides_[node.inputs[i]]) {
          for (const int32_t output : node.outputs) {
            const int64_t next = Follow(node, i, stride, graph_.tensors[output].shape);
            if (next == kMixed && weighted_[output]) return false;
            if (next > 0 && std::ranges::count(strides_[output], next) == 0)
              strides_[output].push_back(next);
          }
        }
      }
    }
    // What a mask holds at the padding is what its range is for.
    for (size_t t = 0; t < strides_.size(); ++t) {
      if (!weighted_[t]) strides_[t].clear();
    }
    return true;
  }

 private:
  // In the place of a stride.
  static constexpr int64_t kEnded = 0;
  static constexpr int64_t kMixed = -1;

  const Shape& ShapeOf(int32_t tensor) const { return graph_.tensors[tensor].shape; }

  // The axis that holds all indices, or -1.
  int AxisOf(const Shape& shape, int64_t stride) const {
    for (int axis = 0; axis < shape.size(); ++axis) {
      const int64_t inner = ElementsAfter(shape, axis);
      if (inner > 0 && stride % inner == 0 && inner * shape[axis] % (stride * extent_) == 0)
        return axis;
    }
    return -1;
  }

  int64_t Follow(const Node& node, int operand, int64_t stride, const Shape& output) const {
    const OpDef& def = *FindOp(node, runtime_);
    const Shape& input = ShapeOf(node.inputs[operand]);
    if (def.flow == Flow::kShapeOnly) return kEnded;
    if (IsReshape(node.code)) return stride;
    if (IsLookup(graph_, node)) return stride * (NumElements(output) / NumElements(input));
    const int axis = AxisOf(input, stride);
    if (axis < 0) return kMixed;
    const auto moved_to = [&](int64_t to) {
      if (to < 0 || to >= std::ssize(output) || output[to] != input[axis])
        return def.flow == Flow::kCopy ? kEnded : kMixed;
      return stride / ElementsAfter(input, axis) * ElementsAfter(output, static_cast<int>(to));
    };
    const auto from_end = static_cast<int>(input.size()) - axis;

    if (def.flow == Flow::kDotProduct) {
      if (node.code != OpCode::kFullyConnected && node.code != OpCode::kBatchMatmul) return kMixed;
      if (from_end == DepthFromEnd(node, operand))
        return SumsMasked(node, operand) ? kEnded : kMixed;
      if (node.code == OpCode::kBatchMatmul)
        return moved_to(std::ssize(output) - (from_end > 2 ? from_end : 2 - operand));
      return operand == 0 ? stride / input.back() * output.back() : stride / input.back();
    }
    if (node.code == OpCode::kTranspose || def.axes_input >= 0) {
      const Tensor& listed = graph_.tensors[node.inputs[1]];
      if (!listed.is_constant() || listed.type != DType::kInt32) return kMixed;
      std::vector<int32_t> axes(listed.data.As<int32_t>().begin(), listed.data.As<int32_t>().end());
      for (int32_t& each : axes) each += each < 0 ? static_cast<int32_t>(input.size()) : 0;
      const auto place = std::ranges::find(axes, axis);
      if (node.code == OpCode::kTranspose) return moved_to(place - axes.begin());
      if (place != axes.end()) return kMixed;
      const auto before = std::ranges::count_if(axes, [&](int32_t each) { return each < axis; });
      return moved_to(output.size() == input.size() ? axis : axis - before);
    }
    if (AppliesMask(node, operand, from_end)) return kEnded;
    if (def.flow == Flow::kSoftmax || node.code == OpCode::kL2Normalization)
      return from_end == 1 ? kMixed : stride;
    if (def.flow == Flow::kCopy && output.size() != input.size() && def.broadcast_inputs == 0)
      return kEnded;
    const bool in_place = def.flow == Flow::kCopy || def.flow == Flow::kElementwise ||
                          def.flow == Flow::kRectifier || def.flow == Flow::kClamp ||
                          def.broadcast_inputs != 0 || node.code == OpCode::kCast;
    return in_place ? moved_to(std::ssize(output) - from_end) : kMixed;
  }

  // The place of the axis that a product sums over, where 1 is the last.
  static int DepthFromEnd(const Node& node, int operand) {
    if (node.code == OpCode::kFullyConnected) return 1;
    return operand == 0 ? (node.options.Bool("adj_x") ? 2 : 1)
                        : (node.options.Bool("adj_y") ? 1 : 2);
  }

  // Whether the other factor is computed, and has been masked along the summed axis.
  bool SumsMasked(const Node& node, int operand) const {
    const int32_t other = node.inputs[1 - operand];
    const int depth = static_cast<int>(ShapeOf(other).size()) - DepthFromEnd(node, 1 - operand);
    return !graph_.tensors[other].is_constant() &&
           (!weighted_[other] || std::ranges::none_of(strides_[other], [&](int64_t stride) {
             return AxisOf(ShapeOf(other), stride) == depth;
           }));
  }

  // A mask is added to scores along their last axis, or multiplies whole tokens.
  bool AppliesMask(const Node& node, int operand, int from_end) const {
    const bool selects = node.code == OpCode::kSelectV2 || node.code == OpCode::kSelect;
    const bool can_mask =
        node.code == OpCode::kMul || (from_end == 1 && (selects || node.code == OpCode::kAdd));
    if (!can_mask || !weighted_[node.inputs[operand]]) return false;
    const int32_t mask = node.inputs[selects ? 0 : 1 - operand];
    const Shape& shape = ShapeOf(mask);
    return !weighted_[mask] && !graph_.tensors[mask].is_constant() && shape.size() >= from_end &&
           shape.end()[-from_end] >= extent_;
  }

  const Subgraph& graph_;
  int64_t extent_;
  const RuntimeOptions& runtime_;
  AxisStrides& strides_;
  std::vector<bool> weighted_;
};

}  // namespace

std::vector<bool> FindWeightedTensors(const Subgraph& graph, const RuntimeOptions& runtime) {
  std::vector<bool> weighted(graph.tensors.size());
  // Tokens that arrive as vectors have been looked up outside the model. A float mask is narrower.
  for (const int32_t input : graph.inputs) {
    const Tensor& tensor = graph.tensors[input];
    weighted[input] = tensor.type == DType::kFloat32 && tensor.shape.size() == 3 &&
                      tensor.shape[1] > 1 && tensor.shape[2] > 1 &&
                      tensor.shape[1] != tensor.shape[2];
  }
  for (const Node& node : graph.nodes) {
    const OpDef& def = *FindOp(node, runtime);
    const bool depends =
        def.weights.input >= 0 || IsLookup(graph, node) || def.stateful ||
        def.flow == Flow::kCall ||
        std::ranges::any_of(node.inputs, [&](int32_t t) { return t != kNoTensor && weighted[t]; });
    for (const int32_t output : node.outputs)
      weighted[output] = depends && def.flow != Flow::kShapeOnly;
  }
  return weighted;
}

bool FollowAxis(const Subgraph& graph, int64_t extent, const RuntimeOptions& runtime,
                AxisStrides& strides) {
  return AxisFollower(graph, extent, runtime, strides).Run();
}

}  // namespace tflq
