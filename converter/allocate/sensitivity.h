#ifndef TFLQ_CONVERTER_ALLOCATE_SENSITIVITY_H_
#define TFLQ_CONVERTER_ALLOCATE_SENSITIVITY_H_

#include <vector>

#include "converter/candidates/workbench.h"
#include "converter/search/validator.h"

// How much each node's rounding costs at the outputs. Small errors add up there.

namespace tflq {

// Each field is a loss that rounding in one place adds: noise over yardstick at the outputs.
struct NodeSensitivity {
  // From the integers that the node writes, and from its constants other than weights.
  double own = 0;
  // For each input: from rounding it for this node alone, where its producer gives floats.
  std::vector<double> inputs;
  // From a dynamic-range kernel's rounding of its input.
  double dynamic_input = 0;
  // From an error in the weights that has their own power. A real error has a share of that.
  double weights = 0;
};

// For each subgraph, for each node.
using Sensitivities = std::vector<std::vector<NodeSensitivity>>;

// From one backward pass for each probe. With random signs v on the outputs, the gradient g of v'y
// turns an error d of a tensor into the noise E (g'd)^2 (Hutchinson, 1989). An activation's errors,
// as the plan's scale gives them, are mostly independent. Then the sum of (g d)^2 over its elements
// has the same mean and less variance, so the two are averaged. A weight's error recurs at every
// position, so its gradient is summed first; the input's mean is left out, since bias correction
// takes care of that.
//
// `measured` is the validator's finding for the plan, and gives each part of an output its weight.
// Fails as unsupported where gradients are blind, or a run's values do not fit the memory budget.
absl::StatusOr<Sensitivities> SensitivitiesByGradient(const Workbench& bench, const Plan& plan,
                                                      const Validator& validator,
                                                      const Comparison& measured,
                                                      std::span<const Feed> probes);

// Runs the model with stretches of nodes quantized alone, and halves the noisiest, so that finding
// a few culprits takes far fewer runs than there are nodes.
absl::StatusOr<Sensitivities> SensitivitiesByMeasurement(const Workbench& bench, const Plan& plan,
                                                         std::vector<Feed> probes);

// As many samples as a fixed amount of predicted work allows. Work is counted and not timed, so
// that the result is the same on any machine.
int64_t AffordableProbes(const Workbench& bench);

// The squared error of rounding weights to nearest, over their power.
double RelativeWeightError(const Tensor& weights, const WeightRule& rule, const Choice& choice);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_ALLOCATE_SENSITIVITY_H_
