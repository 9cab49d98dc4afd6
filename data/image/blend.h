#ifndef TFLQ_DATA_IMAGE_BLEND_H_
#define TFLQ_DATA_IMAGE_BLEND_H_

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tflq::data_io {

// Weights are fixed-point numbers with this many fraction bits.
inline constexpr int kBlendBits = 22;

// For each output line, a run of input lines and their weights, which add up to one.
struct Blend {
  struct Run {
    int32_t first = 0;
    int32_t count = 0;
  };
  std::vector<Run> runs;
  // Those of all runs, one run after another.
  std::vector<int32_t> weights;
};

// Makes each output line the rounded, weighted sum of its input lines. Lines have `length` bytes
// and follow each other without gaps.
void BlendLines(const Blend& blend, const uint8_t* in, size_t length, uint8_t* out);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_IMAGE_BLEND_H_
