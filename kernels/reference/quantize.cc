#include "kernels/quantize.h"

#include "kernels/fixed_point.h"

namespace tflq::reference {

template <typename T>
void Quantize(std::span<const float> values, float scale, int32_t zero_point, T* out) {
  for (const float value : values) {
    *out++ = Saturate<T>(int64_t{RoundAndSaturate<int32_t>(value / scale)} + zero_point);
  }
}

template <typename T>
void Dequantize(std::span<const T> values, float scale, int32_t zero_point, float* out) {
  for (const T value : values) *out++ = scale * static_cast<float>(WrappingSub(value, zero_point));
}

template void Quantize(std::span<const float>, float, int32_t, int8_t*);
template void Quantize(std::span<const float>, float, int32_t, uint8_t*);
template void Quantize(std::span<const float>, float, int32_t, int16_t*);
template void Quantize(std::span<const float>, float, int32_t, uint16_t*);
template void Dequantize(std::span<const int8_t>, float, int32_t, float*);
template void Dequantize(std::span<const uint8_t>, float, int32_t, float*);
template void Dequantize(std::span<const int16_t>, float, int32_t, float*);
template void Dequantize(std::span<const uint16_t>, float, int32_t, float*);

}  // namespace tflq::reference
