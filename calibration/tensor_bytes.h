#ifndef TFLQ_CALIBRATION_TENSOR_BYTES_H_
#define TFLQ_CALIBRATION_TENSOR_BYTES_H_

#include <vector>

#include "calibration/sample_loop.h"

namespace tflq {

// For each subgraph and tensor, the bytes that it takes on the largest of the feed's samples. A
// file states 1 for an extent that can change, so its shapes may be far too small to budget by.
absl::StatusOr<std::vector<std::vector<int64_t>>> TensorBytesOn(const Model& model,
                                                                const Feed& feed,
                                                                const RunSettings& settings);

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_TENSOR_BYTES_H_
