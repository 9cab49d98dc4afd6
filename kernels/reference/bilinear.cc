#include "kernels/bilinear.h"

#include <type_traits>

#include "kernels/fixed_point.h"

namespace tflq::reference {

template <typename T, typename Wide>
void StretchRow(const T* row, std::span<const Neighbours<Wide>> columns, int64_t channels,
                Wide* out) {
  constexpr Wide kWhole = std::is_integral_v<Wide> ? 1024 : 1;
  for (const auto [lower, upper, weight] : columns) {
    for (int64_t c = 0; c < channels; ++c) {
      *out++ = row[lower + c] * (kWhole - weight) + row[upper + c] * weight;
    }
  }
}

template <typename T, typename Wide>
void BlendRows(const Wide* lower, const Wide* upper, Wide upper_weight, std::span<T> out) {
  for (size_t i = 0; i < out.size(); ++i) {
    if constexpr (std::is_integral_v<T>) {
      const int64_t sum =
          int64_t{lower[i]} * (1024 - upper_weight) + int64_t{upper[i]} * upper_weight;
      out[i] = Saturate<T>((sum + (1 << 19) - (sum < 0)) >> 20);
    } else {
      out[i] = lower[i] * (1 - upper_weight) + upper[i] * upper_weight;
    }
  }
}

template void StretchRow(const float*, std::span<const Neighbours<float>>, int64_t, float*);
template void StretchRow(const int8_t*, std::span<const Neighbours<int32_t>>, int64_t, int32_t*);
template void StretchRow(const int16_t*, std::span<const Neighbours<int32_t>>, int64_t, int32_t*);
template void BlendRows(const float*, const float*, float, std::span<float>);
template void BlendRows(const int32_t*, const int32_t*, int32_t, std::span<int8_t>);
template void BlendRows(const int32_t*, const int32_t*, int32_t, std::span<int16_t>);

}  // namespace tflq::reference
