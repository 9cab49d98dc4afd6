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

// Whether the weights are signed integers in blocks, with constant float16 scales and no zero
// points.
bool HasPlainBlocks(const Subgraph& graph, const Tensor& weights);

// The real values of integer weights, from element `first` on. They have passed CheckWeightScales,
// or else have plain blocks with these scales.
void DequantizeWeights(const TensorView& weights, std::span<const uint16_t> block_scales,
                       int64_t first, std::span<float> values);

// For an operator whose output has no elements.
inline Kernel NothingToCompute() {
  return [](const RunContext&) { return absl::OkStatus(); };
}

}  // namespace tflq

#endif  // TFLQ_RUNTIME_OPS_WEIGHTED_OPERANDS_H_
