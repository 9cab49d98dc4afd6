#ifndef TFLQ_DATA_FORMATS_WAV_H_
#define TFLQ_DATA_FORMATS_WAV_H_

#include <cstdint>
#include <vector>

#include "data/byte_source.h"

namespace tflq::data_io {

// A WAV file of which only the header has been read.
struct Wav {
  bool is_float = false;
  int32_t channels = 0;
  int32_t sample_bytes = 0;
  int64_t rate = 0;
  int64_t frames = 0;
  BytesPtr data;
};

// Integer PCM of 8 to 32 bits, or float32 or float64.
absl::StatusOr<Wav> OpenWav(const BytesPtr& file);

// The first `frames` frames, interleaved, with full scale at 1.
absl::StatusOr<std::vector<double>> ReadFrames(const Wav& wav, int64_t frames);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_FORMATS_WAV_H_
