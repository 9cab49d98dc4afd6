#ifndef TFLQ_KERNELS_SIMD_BAND_H_
#define TFLQ_KERNELS_SIMD_BAND_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/convolution.h"
#include "kernels/simd/microkernels.h"

// A convolution goes down its image in bands of output rows that stay in cache. The input rows of a
// band are staged: padded and converted to words. After that every window is a fixed set of offsets
// from its pixel, so no patch is copied and no inner loop meets an edge.

namespace tflq::simd {

inline int64_t RoundUp(int64_t value, int64_t step) { return (value + step - 1) / step * step; }

struct BandLayout {
  Word word = Word::kFloat;
  // Output rows in each band but the last.
  int64_t rows = 0;
  // False where the kernels can read the input in place.
  bool staged = false;
  // Bytes from one staged row to the next.
  int64_t pitch = 0;
  int64_t staged_bytes = 0;
  // An integer depthwise convolution finds the parts of a word in different rows. These staged rows
  // are each interleaved with those below into a strip of words, which follows the staged bytes.
  std::vector<int32_t> strips;
  int64_t scratch_bytes = 0;

  // See PanelJob. A run covers this many taps, in the order of the weights.
  std::vector<int32_t> pixel_offsets;
  std::vector<int32_t> run_offsets;
  int64_t run_taps = 1;
  int64_t run_words = 1;
  // Bytes from the input of one group to that of the next.
  int64_t group_pitch = 0;
};

// Nothing where the padding would dwarf the image.
std::optional<BandLayout> LayOutBands(const ConvolutionShape& shape, Word word);

// An int16 value is 256 times its high part plus its low part, both at most 128 in magnitude.
enum class Part { kWhole, kHigh, kLow };

struct Band {
  const uint8_t* image = nullptr;
  int64_t first_row = 0;
  int64_t rows = 0;
  Part part = Part::kWhole;
};

// What a real zero is staged as.
int32_t StagedZero(ElementFormat input, Word word);

// Returns the `input` of the band's panel jobs.
const uint8_t* StageBand(const Microkernels& kernels, const ConvolutionSpec& spec,
                         const BandLayout& layout, const Band& band, uint8_t* scratch);

}  // namespace tflq::simd

#endif  // TFLQ_KERNELS_SIMD_BAND_H_
