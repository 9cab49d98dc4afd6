#include "kernels/statistics.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/fixed_point.h"

namespace tflq::reference {
namespace {

template <typename T, typename Visit>
void ForEachByChannel(std::span<const T> values, size_t channels, Visit visit) {
  for (size_t i = 0; channels > 0 && i + channels <= values.size(); i += channels) {
    for (size_t channel = 0; channel < channels; ++channel) visit(channel, values[i + channel]);
  }
}

template <typename T, typename Visit>
void ForEachByRow(std::span<const T> values, size_t rows, Visit visit) {
  for (size_t row = 0; row < rows; ++row) {
    const size_t length = values.size() / rows;
    for (const T value : values.subspan(row * length, length)) visit(row, value);
  }
}

}  // namespace

Extent FindExtent(std::span<const float> values) {
  Extent extent;
  for (const float value : values) {
    if (std::isfinite(value)) {
      extent.finite = Hull(extent.finite, {value, value});
    } else {
      extent.has_nan |= std::isnan(value);
      extent.has_positive_infinity |= value > 0;
      extent.has_negative_infinity |= value < 0;
    }
  }
  return extent;
}

Extent UpdateChannelExtents(std::span<const float> values, std::span<float> lo,
                            std::span<float> hi) {
  ForEachByChannel(values, lo.size(), [&](size_t channel, float value) {
    if (value < lo[channel]) lo[channel] = value;
    if (value > hi[channel]) hi[channel] = value;
  });
  return FindExtent(values);
}

void AddChannelSums(std::span<const float> values, std::span<float> sums) {
  ForEachByChannel(values, sums.size(), [&](size_t i, float value) { sums[i] += value; });
}

void AddChannelSums(std::span<const int8_t> values, std::span<int32_t> sums) {
  ForEachByChannel(values, sums.size(),
                   [&](size_t i, int8_t value) { sums[i] = WrappingAdd(sums[i], value); });
}

void AddRowSums(std::span<const float> values, std::span<float> sums) {
  ForEachByRow(values, sums.size(), [&](size_t i, float value) { sums[i] += value; });
}

void AddRowSums(std::span<const int8_t> values, std::span<int32_t> sums) {
  ForEachByRow(values, sums.size(),
               [&](size_t i, int8_t value) { sums[i] = WrappingAdd(sums[i], value); });
}

size_t FindBins(std::span<const float> values, MagnitudeBins layout, int32_t* bins) {
  size_t count = 0;
  for (const float value : values) {
    const int32_t key = (std::bit_cast<int32_t>(value) & INT32_MAX) >> layout.dropped_bits;
    bins[count] = std::clamp(key - layout.first_key, 0, layout.per_side - 1) +
                  (std::signbit(value) ? layout.per_side : 0);
    count += bins[count] != 0;
  }
  return count;
}

}  // namespace tflq::reference
