#include "kernels/requantizer.h"

#include <algorithm>

namespace tflq {

Requantizer::Requantizer(const ConvolutionSpec& spec) : spec_(spec) {
  multipliers_.reserve(spec.multipliers.size());
  for (size_t i = 0; i < spec.multipliers.size(); ++i) {
    const bool repeated = i > 0 && spec.multipliers[i] == spec.multipliers[i - 1];
    multipliers_.push_back(repeated ? multipliers_.back() : ToMultiplier(spec.multipliers[i]));
  }
}

inline int32_t Requantizer::Rescale(int64_t sum, int32_t channel) const {
  if (spec_.input.type != Element::kInt16) sum = static_cast<int32_t>(sum);
  sum += spec_.integer_bias[channel];
  if (spec_.rescaling == Rescaling::kDoubleRounding) {
    return MultiplyDoubleRounding(static_cast<int32_t>(sum), multipliers_[channel]);
  }
  if (spec_.rescaling == Rescaling::kWide) return MultiplyWide(sum, multipliers_[channel]);
  return RoundAndSaturate<int32_t>(static_cast<double>(sum) * spec_.multipliers[channel]);
}

void* Requantizer::WritePixel(const int64_t* sums, void* output) const {
  const auto lo = static_cast<int64_t>(spec_.clamp.lo), hi = static_cast<int64_t>(spec_.clamp.hi);
  return VisitInteger(spec_.output.type, [&]<typename T>(T) -> void* {
    T* next = static_cast<T*>(output);
    for (int32_t channel = 0; channel < spec_.shape.out_c; ++channel) {
      const int64_t value = int64_t{Rescale(sums[channel], channel)} + spec_.output.zero_point;
      *next++ = static_cast<T>(std::clamp(value, lo, hi));
    }
    return next;
  });
}

}  // namespace tflq
