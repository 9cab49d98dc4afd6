#ifndef TFLQ_KERNELS_DYNAMIC_ROUNDING_H_
#define TFLQ_KERNELS_DYNAMIC_ROUNDING_H_

#include <span>

namespace tflq {

// Quantizes values to int8 over their own range, as dynamic-range kernels do, and writes the real
// numbers that result. Values whose range is zero or not finite are copied.
void RoundToOwnGrid(std::span<const float> values, bool asymmetric, float* rounded);

}  // namespace tflq

#endif  // TFLQ_KERNELS_DYNAMIC_ROUNDING_H_
