#include "verification/layers/readers_view.h"

#include <algorithm>
#include <cmath>

#include "graph/constants.h"
#include "runtime/registry.h"
#include "verification/census.h"

namespace tflq {
namespace {

ReadersView SoftmaxView(const Tensor& logits, float beta) {
  if (logits.shape.empty() || !(beta > 0)) return {kAllReals};
  // Half a step of the probabilities, which have 256 steps in int8 and 32768 in int16.
  const float half_steps = logits.type == DType::kInt16 ? 65536 : 512;
  return {kAllReals, logits.shape.back(), std::log(half_steps) / beta};
}

ReadersView ViewOfOperand(const Subgraph& graph, const Node& node, const OpDef* def, size_t operand,
                          const std::vector<ReadersView>& views) {
  if (def == nullptr || node.outputs.size() != 1) return {kAllReals};
  const ReadersView& after = views[node.outputs[0]];
  if (def->flow == Flow::kCopy || IsConversion(node)) {
    if (IsConversion(node) || node.code == OpCode::kReshape) return after;
    return {.window = after.window, .reaches_output = after.reaches_output};
  }
  if (node.code == OpCode::kSoftmax) {
    return SoftmaxView(graph.tensors[node.inputs[operand]], node.options.Float("beta"));
  }
  // Scores are seen through the mask that is added to them.
  const Tensor& input = graph.tensors[node.inputs[operand]];
  if (node.code == OpCode::kAdd && after.row > 0 &&
      input.size() == graph.tensors[node.outputs[0]].size())
    return after;
  if (node.code == OpCode::kMinimum && node.inputs.size() == 2) {
    const Tensor& bound = graph.tensors[node.inputs[1 - operand]];
    const auto values =
        bound.is_constant() && bound.size() == 1 ? RealValues(graph, bound) : std::vector<float>();
    if (values.ok() && !values->empty()) return {{-kInfinity, values->front()}};
  }
  return {operand == 0 ? def->responsive : kAllReals};
}

// A softmax's tolerance for low values applies only if no other operator reads the tensor.
ReadersView Join(const ReadersView& a, const ReadersView& b) {
  if (a.window.empty()) return b;
  return {.window = Hull(a.window, b.window),
          .reaches_output = a.reaches_output || b.reaches_output};
}

}  // namespace

void ReadersView::Trim(std::span<const float> want, std::span<float> values) const {
  if (!window.empty() && window != kAllReals) {
    for (float& value : values) value = window.Clamp(value);
  }
  for (size_t at = 0; row > 0 && at + row <= values.size(); at += row) {
    const float floor = std::ranges::max(want.subspan(at, row)) - depth;
    for (float& value : values.subspan(at, row)) value = std::max(value, floor);
  }
}

std::vector<ReadersView> FindViews(const Subgraph& graph, const RuntimeOptions& options) {
  std::vector<ReadersView> views(graph.tensors.size());
  for (const int32_t output : graph.outputs) {
    views[output] = {.window = kAllReals, .reaches_output = true};
  }
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const OpDef* def = FindOp(*node, options);
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const int32_t input = node->inputs[i];
      if (input == kNoTensor || (def != nullptr && def->flow == Flow::kShapeOnly)) continue;
      views[input] = Join(views[input], ViewOfOperand(graph, *node, def, i, views));
    }
  }
  return views;
}

}  // namespace tflq
