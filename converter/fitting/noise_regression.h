#ifndef TFLQ_CONVERTER_FITTING_NOISE_REGRESSION_H_
#define TFLQ_CONVERTER_FITTING_NOISE_REGRESSION_H_

#include "converter/fitting/hessian.h"

namespace tflq {

// Refits real weights to the noisy inputs that the quantized network really gives the layer.
//
// The float layer computes w'(x + e), where x is the input as it arrives and e is the error in it.
// The weights whose result on x is closest to that are, by least squares,
//
//   w + H^-1 (sum x e') w.
//
// Where inputs are redundant, this filters noise out. The correction is an estimate, so it is
// worked out on two halves of the samples, as a and b in the metric of H, and shrunk by
//
//   4 a'b / |a + b|^2,
//
// which is 1 if they agree and 0 if they are unrelated. Source: the asymmetric calibration of GPFQ
// (Lybrand and Saab, 2021) has the same objective.
//
// Adds the correction for one block to `target`.
absl::Status RegressNoise(const WeightedLayer& layer, const HessianBlock& block,
                          std::array<Matrix, 2> error_products, const Job& job,
                          std::span<float> target);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_FITTING_NOISE_REGRESSION_H_
