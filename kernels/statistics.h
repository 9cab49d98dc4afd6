#ifndef TFLQ_KERNELS_STATISTICS_H_
#define TFLQ_KERNELS_STATISTICS_H_

#include <cstdint>
#include <span>

#include "base/range.h"

// Channels are the last axis, and there are as many as the accumulator has entries. Rows are the
// other way to cut the same values: one accumulator entry for each run of equal length. Integer
// sums wrap.

namespace tflq {

struct Extent {
  Range finite;
  bool has_nan = false;
  bool has_positive_infinity = false;
  bool has_negative_infinity = false;

  friend bool operator==(const Extent&, const Extent&) = default;
};

Extent FindExtent(std::span<const float> values);

// Widens [lo, hi] of each channel to hold its values. NaN is ignored. Returns FindExtent(values).
// There is at least one channel, and the values fill whole rows.
Extent UpdateChannelExtents(std::span<const float> values, std::span<float> lo,
                            std::span<float> hi);

void AddChannelSums(std::span<const float> values, std::span<float> sums);
void AddChannelSums(std::span<const int8_t> values, std::span<int32_t> sums);
void AddRowSums(std::span<const float> values, std::span<float> sums);
void AddRowSums(std::span<const int8_t> values, std::span<int32_t> sums);

// In double precision, over two runs of equal length. A value that is not finite shows in the
// powers.
struct PairSums {
  double first_power = 0;
  double second_power = 0;
  // Of second - first.
  double difference = 0;
  double difference_power = 0;
  double largest_difference = 0;
  int64_t equal = 0;
};
PairSums SumPairs(std::span<const float> first, const float* second);

// Bins of equal width in the bits of a magnitude. Those of negative values follow the others.
struct MagnitudeBins {
  int dropped_bits = 0;
  // What is left of the least magnitude's bits. Those below and above go to the outermost bins.
  int32_t first_key = 0;
  int32_t per_side = 0;
};

// Lists the bin of each value, unless that is bin 0, and returns how many it listed. There is room
// for all values.
size_t FindBins(std::span<const float> values, MagnitudeBins layout, int32_t* bins);

namespace reference {

Extent FindExtent(std::span<const float> values);
Extent UpdateChannelExtents(std::span<const float> values, std::span<float> lo,
                            std::span<float> hi);
void AddChannelSums(std::span<const float> values, std::span<float> sums);
void AddChannelSums(std::span<const int8_t> values, std::span<int32_t> sums);
void AddRowSums(std::span<const float> values, std::span<float> sums);
void AddRowSums(std::span<const int8_t> values, std::span<int32_t> sums);
size_t FindBins(std::span<const float> values, MagnitudeBins layout, int32_t* bins);

}  // namespace reference
}  // namespace tflq

#endif  // TFLQ_KERNELS_STATISTICS_H_
