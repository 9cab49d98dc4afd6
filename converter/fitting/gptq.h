#ifndef TFLQ_CONVERTER_FITTING_GPTQ_H_
#define TFLQ_CONVERTER_FITTING_GPTQ_H_

#include "converter/fitting/hessian.h"
#include "converter/weights.h"

namespace tflq {

// Rounds weights with error compensation, as GPTQ does (Frantar, Ashkboos, Hoefler and Alistarh,
// 2022).
//
// With d the rounded weights minus the real ones and H = L L', the error of an output is
//
//   d' H d = sum over j of (L[j,j] d[j] + sum over k > j of L[k,j] d[k])^2.
//
// Columns are rounded from the last to the first, so the one with the most variance goes first
// (activation order). Each term is made as small as the grid allows, by rounding not w[j] but
//
//   w[j] - (sum over k > j of L[k,j] d[k]) / L[j,j].
//
// This needs only the factor of H, and not that of its inverse. It is done for every candidate set
// of scales, and each scale is taken from the candidate that left its outputs the least error.
absl::StatusOr<QuantizedWeights> RoundWithGptq(
    const WeightedLayer& layer, const LayerHessian& hessian, std::span<const float> weights,
    const WeightGrouping& grouping, const std::vector<std::vector<float>>& candidate_scales,
    const Job& job);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_FITTING_GPTQ_H_
