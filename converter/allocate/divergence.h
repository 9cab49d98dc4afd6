#ifndef TFLQ_CONVERTER_ALLOCATE_DIVERGENCE_H_
#define TFLQ_CONVERTER_ALLOCATE_DIVERGENCE_H_

#include <span>
#include <vector>

#include "converter/candidates/workbench.h"
#include "converter/plan/weight_sets.h"

namespace tflq {

// For each set of weights: how far the outputs move from the float model's on the probes, when this
// set alone has the values that `candidate` gives it.
//
// For scores of tokens or classes, that is the mean KL divergence in nats. Any other output is
// taken as the mean of a normal distribution whose variance is the output's own power, so that its
// KL divergence is half the squared error over that power.
absl::StatusOr<std::vector<double>> MeasureDivergences(const Workbench& bench,
                                                       const Candidate& candidate,
                                                       std::span<const WeightSet> sets,
                                                       std::span<const Feed> probes);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_ALLOCATE_DIVERGENCE_H_
