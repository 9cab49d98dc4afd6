#ifndef TFLQ_CONVERTER_FITTING_GPTQ_H_
#define TFLQ_CONVERTER_FITTING_GPTQ_H_

#include "converter/core/weights.h"
#include "converter/fitting/hessian.h"

namespace tflq {

// Rounds weights with error compensation, as GPTQ does (Frantar, Ashkboos, Hoefler and Alistarh,
// 2022).
//
// With d the rounded weights minus the real ones and H = U'U, the error of an output is
//
//   d' H d = sum over j of (U[j,j] d[j] + sum over k > j of U[j,k] d[k])^2.
//
// Columns are rounded from the last to the first, so the one with the most variance goes first
// (activation order). Each term is made as small as the grid allows, by rounding not w[j] but
//
//   w[j] - (sum over k > j of U[j,k] d[k]) / U[j,j].
//
// This needs only the factor of H, and not that of its inverse. Columns go in panels, so that all
// but a small part of the sums are one matrix product for each panel.
//
// Clipping is searched by the error that is really left. A scale for each output is taken from the
// best of the candidate sets, each of which is rounded whole. With a scale for each block, a panel
// is one block: several scales are tried when it is reached, and there is only one candidate set.
absl::StatusOr<QuantizedWeights> RoundWithGptq(const WeightedLayer& layer,
                                               const LayerHessian& hessian,
                                               std::span<const float> weights,
                                               const WeightGrouping& grouping,
                                               std::vector<std::vector<float>> candidate_scales,
                                               const Job& job);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_FITTING_GPTQ_H_
