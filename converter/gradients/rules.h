#ifndef TFLQ_CONVERTER_GRADIENTS_RULES_H_
#define TFLQ_CONVERTER_GRADIENTS_RULES_H_

#include <span>
#include <vector>

#include "converter/core/layer.h"
#include "converter/gradients/backward.h"
#include "kernels/gradient_math.h"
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
  bool wants_constants = true;

  bool Wants(int i) const { return wants_constants || tape.Computed(node().inputs[i]) != nullptr; }
  // Sets an operand's gradient to zeros.
  float* Start(int i) const { return (inputs[i] = tape.Zeros(input(i).size())).data(); }
  const Node& node() const { return site.node; }
  std::span<const float> input(int i) const { return tape.Values(site.node.inputs[i]); }
  std::span<const float> output() const { return tape.Values(site.node.outputs[0]); }
  const Shape& input_shape(int i) const { return tape.ShapeOf(site.node.inputs[i]); }
  const Shape& output_shape() const { return tape.ShapeOf(site.node.outputs[0]); }
};

using Rule = absl::Status (*)(const BackwardStep&);

// Null for an operator without one.
Rule RuleFor(const Node& node, const OpDef& def);

inline void AddScaled(ConstMatrix values, float factor, MutableMatrix sum) {
  AddElementProducts(values, {&factor, 0, 0, 0, 0}, sum);
}

// Adds `values`, repeated to fill a shape and times a factor, to `whole`.
absl::Status Spread(const float* values, const Shape& own, float factor, const Shape& shape,
                    float* whole);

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
