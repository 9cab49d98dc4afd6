#ifndef TFLQ_CONVERTER_FITTING_BIAS_CORRECTION_H_
#define TFLQ_CONVERTER_FITTING_BIAS_CORRECTION_H_

#include "converter/fitting/hessian.h"

namespace tflq {

// Moves each bias so that the mean of the layer's sum is what it is in the float network. With w
// the float weights, q the stored ones, x the input as it arrives and e the error in it,
//
//   b += w' mean(e) + (w - q)' mean(x).
//
// Source: the empirical bias correction of Nagel, van Baalen, Blankevoort and Welling (2019).
absl::Status CorrectBias(const WeightedLayer& layer, const LayerHessian& hessian,
                         std::span<const float> stored_weights, const Job& job,
                         std::span<float> bias);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_FITTING_BIAS_CORRECTION_H_
