#ifndef TFLQ_KERNELS_QUANTIZE_H_
#define TFLQ_KERNELS_QUANTIZE_H_

#include <cstdint>
#include <span>

namespace tflq {

// Divides by the scale in float32, rounds ties away from zero and saturates. NaN gives the zero
// point, and infinities the ends of the type.
void Quantize(std::span<const float> values, float scale, int32_t zero_point, int8_t* out);
void Quantize(std::span<const float> values, float scale, int32_t zero_point, uint8_t* out);
void Quantize(std::span<const float> values, float scale, int32_t zero_point, int16_t* out);

void Dequantize(std::span<const int8_t> values, float scale, int32_t zero_point, float* out);
void Dequantize(std::span<const uint8_t> values, float scale, int32_t zero_point, float* out);
void Dequantize(std::span<const int16_t> values, float scale, int32_t zero_point, float* out);

namespace reference {

// For the integer types of 8 and 16 bits.
template <typename T>
void Quantize(std::span<const float> values, float scale, int32_t zero_point, T* out);
template <typename T>
void Dequantize(std::span<const T> values, float scale, int32_t zero_point, float* out);

}  // namespace reference
}  // namespace tflq

#endif  // TFLQ_KERNELS_QUANTIZE_H_
