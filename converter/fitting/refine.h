#ifndef TFLQ_CONVERTER_FITTING_REFINE_H_
#define TFLQ_CONVERTER_FITTING_REFINE_H_

#include <span>

#include "calibration/sample_loop.h"
#include "converter/fitting/fit_layer.h"
#include "converter/plan/plan.h"

namespace tflq {

// Fits the weights and biases of a rewritten model one layer after another, each fed by the real
// integer network before it. It uses as many of the samples as the memory budget holds. Without
// data, it only searches the scales of 4-bit weights.
absl::Status Refine(const Model& model, const Plan& plan, std::span<const Feed> feeds,
                    const FitOptions& options, const RunSettings& settings, Model& quantized);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_FITTING_REFINE_H_
