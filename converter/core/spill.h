#ifndef TFLQ_CONVERTER_CORE_SPILL_H_
#define TFLQ_CONVERTER_CORE_SPILL_H_

#include <vector>

#include "base/file.h"

namespace tflq {

// Holds weights that a rewrite has computed. A large model's own weights are mapped from its file,
// and a second copy of them all must not take their place in memory, so that goes to disk.
inline Bytes HoldWeights(std::vector<float> values, int64_t bytes_of_model) {
  const Bytes bytes = Bytes::Of(std::move(values));
  return bytes_of_model < 4 * kMappedBytes ? bytes : SpillToDisk({&bytes, 1}).value_or(bytes);
}

}  // namespace tflq

#endif  // TFLQ_CONVERTER_CORE_SPILL_H_
