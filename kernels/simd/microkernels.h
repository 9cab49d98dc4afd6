#ifndef TFLQ_KERNELS_SIMD_MICROKERNELS_H_
#define TFLQ_KERNELS_SIMD_MICROKERNELS_H_

#include <cstdint>
#include <span>

#include "base/range.h"
#include "kernels/element.h"

// The inner loops of the tuned convolution. They all work on 32-bit words, so that one loop nest
// serves floats and integers, and they know nothing of windows or padding.

namespace tflq::simd {

inline constexpr int kWordBytes = 4;
// No vector is longer. Buffers that are read past their end have this much slack.
inline constexpr int kVectorBytes = 64;
// Panels cover any multiple of this many channels with no lane to spare.
inline constexpr int kNarrowPanelWords = 8;

// What a word holds. Multiplying two words adds up the products of their parts.
enum class Word {
  kFloat,
  kPair,  // two int16 values
  kQuad,  // four uint8 inputs, or four int8 weights
};

constexpr int ValuesPerWord(Word word) {
  return word == Word::kFloat ? 1 : word == Word::kPair ? 2 : 4;
}

// The rows of words at the start of a panel. Only kBias is there unless the kernel rescales.
// MultiplyDoubleRounding and MultiplyWide are then both done in one sum of 64 bits:
//   ((x << kLeftShift) * kMantissa + rounding - (x < 0 ? kTieBreak : 0)) >> (32 + kRightShift)
// A row has a word for each channel, but the roundings have two words for every other channel.
enum HeaderRow {
  kBias,
  kLeftShift,
  kMantissa,
  kEvenRounding,
  kOddRounding,
  kTieBreak,
  kRightShift,
  kHeaderRows,
};

// A few output channels of many pixels. Offsets are in bytes. Each sum goes over runs of
// consecutive words that start at input + pixel offset + run offset. In a depthwise kernel a run is
// one word deep, and each channel reads its own.
struct PanelJob {
  const uint8_t* input = nullptr;
  std::span<const int32_t> pixel_offsets;
  std::span<const int32_t> run_offsets;
  int64_t run_words = 0;
  // The header, then a row of weights for each word of each run. Aligned like a row.
  const int32_t* panel = nullptr;
  uint8_t* output = nullptr;
  int64_t output_pitch = 0;
  // How many of the panel's channels are written.
  int32_t channels = 0;
  Range clamp;
  int32_t zero_point = 0;
  // Steps of the rescaling that few panels need.
  bool shifts_left = false;
  bool breaks_ties = false;
};

struct PanelKind {
  Word word = Word::kFloat;
  bool depthwise = false;
  // Less than a word means that it rescales its sums. From quads, it cannot make int16 values.
  int output_bytes = kWordBytes;
};

struct PanelKernel {
  // The words in each row of its panel.
  int32_t width = 0;
  void (*run)(const PanelJob&) = nullptr;
};

// Rescales 32-bit sums in double precision, in place.
struct RescaleJob {
  int32_t* sums = nullptr;
  // If not null, each of these counts 256 times toward its sum.
  const int32_t* high_sums = nullptr;
  int64_t count = 0;
  int64_t channels = 0;
  // For each channel, and then around again for the length of a vector.
  const double* bias = nullptr;
  const double* multipliers = nullptr;
  bool ties_up = false;
  int32_t zero_point = 0;
  Range clamp;
};

struct Microkernels {
  bool has_quads = false;
  // The best kernel for the next of `channels` channels.
  PanelKernel (*choose)(PanelKind kind, int32_t channels) = nullptr;

  // to = (from ^ flip) for bytes, and (from ^ flip) - offset for int16 values.
  void (*flip_bytes)(const uint8_t* from, int64_t count, uint8_t flip, uint8_t* to) = nullptr;
  void (*widen_bytes)(const uint8_t* from, int64_t count, uint8_t flip, int16_t offset,
                      int16_t* to) = nullptr;
  // Makes words from the same place in two or four rows, whose `bytes` fill whole vectors.
  void (*interleave)(Word word, const uint8_t* const* rows, int64_t bytes, uint8_t* to) = nullptr;

  void (*rescale)(const RescaleJob& job) = nullptr;
  // The values fit the type.
  void (*narrow)(const int32_t* from, int64_t count, Element type, void* to) = nullptr;
  // The products of one vector with each row of a matrix.
  void (*dot_rows)(const float* vector, const float* matrix, int64_t rows, int64_t depth,
                   float* products) = nullptr;
  // Of the values less their zero points. The sum must fit 32 bits.
  int32_t (*dot_bytes)(const int8_t* a, int32_t a_zero, const int8_t* b, int32_t b_zero,
                       int64_t depth) = nullptr;
};

// For this processor. `choose` is null on one without vectors that they can use.
Microkernels BestMicrokernels();

}  // namespace tflq::simd

#endif  // TFLQ_KERNELS_SIMD_MICROKERNELS_H_
