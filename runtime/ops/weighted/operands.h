#ifndef TFLQ_RUNTIME_OPS_WEIGHTED_OPERANDS_H_
#define TFLQ_RUNTIME_OPS_WEIGHTED_OPERANDS_H_

#include <span>
#include <vector>

#include "kernels/convolution.h"
#include "runtime/kernel.h"

// Checking the operands of convolutions and pools, and reading them in the kernels' terms.

namespace tflq {

// Of a float, int8, uint8 or int16 tensor; an integer one must have usable parameters.
absl::StatusOr<ElementFormat> ActivationFormat(const TensorView& view);

// The stored values that a fused activation lets through.
absl::StatusOr<Range> OutputClamp(const Attributes& options, const TensorView& output);

// There must be one scale, or one for each index of `axis`; -1 allows only the former.
absl::Status CheckWeightScales(const TensorView& weights, int axis);

// The real values of int8, uint8 or int4 weights whose scales were checked, from element `first`.
void DequantizeWeights(const TensorView& weights, int64_t first, std::span<float> values);

// For an operator whose output has no elements.
inline Kernel NothingToCompute() {
  return [](const RunContext&) { return absl::OkStatus(); };
}

}  // namespace tflq

#endif  // TFLQ_RUNTIME_OPS_WEIGHTED_OPERANDS_H_
