#ifndef TFLQ_CONVERTER_GRADIENTS_RULES_H_
#define TFLQ_CONVERTER_GRADIENTS_RULES_H_

#include <span>
#include <vector>

#include "converter/core/layer.h"
#include "converter/gradients/backward.h"
#include "kernels/window_geometry.h"
#include "runtime/node_runner.h"

namespace tflq {

// One node of a backward pass. A rule reads `outputs`, and sets `inputs` for the operands that are
// data.
struct BackwardStep {
  NodeSite site;
  const OpDef& def;
  const Tape& tape;
  std::span<const Gradient> outputs;
  std::span<Gradient> inputs;

  const Node& node() const { return site.node; }
  std::span<const float> input(int i) const { return tape.Values(site.node.inputs[i]); }
  std::span<const float> output() const { return tape.Values(site.node.outputs[0]); }
  const Shape& input_shape(int i) const { return tape.ShapeOf(site.node.inputs[i]); }
  const Shape& output_shape() const { return tape.ShapeOf(site.node.outputs[0]); }
};

using Rule = absl::Status (*)(const BackwardStep&);

// Null for an operator without one.
Rule RuleFor(const Node& node, const OpDef& def);

// Calls `visit(i, j)` for each element i of a shape, with the element j of `operand` that is
// broadcast to it.
template <typename Visit>
void ForEachBroadcast(const Shape& operand, const Shape& whole, const Visit& visit) {
  const int64_t size = NumElements(whole);
  if (NumElements(operand) == size) {
    for (int64_t i = 0; i < size; ++i) visit(i, i);
    return;
  }
  Shape padded(whole.size() - operand.size(), 1);
  padded.insert(padded.end(), operand.begin(), operand.end());
  const int64_t width = whole.back(), step = padded.back() > 1;
  for (int64_t row = 0; row * width < size; ++row) {
    int64_t first = 0, rest = row, stride = padded.back();
    for (size_t axis = whole.size() - 1; axis-- > 0; rest /= whole[axis]) {
      if (padded[axis] > 1) first += rest % whole[axis] * stride;
      stride *= padded[axis];
    }
    for (int64_t i = 0; i < width; ++i) visit(row * width + i, first + i * step);
  }
}

// The rules of layer_rules.cc.
absl::Status BackwardLayer(const BackwardStep& step);
absl::Status BackwardPool(const BackwardStep& step);

// For each output channel of a layer, the sum of the squared gradients of its weights, if its input
// were `input`.
std::vector<double> WeightGradientEnergy(const Node& node, const WeightedLayer& layer,
                                         const Tape& tape, std::span<const float> input,
                                         const Gradient& output);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_GRADIENTS_RULES_H_
