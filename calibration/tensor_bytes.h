#ifndef TFLQ_CALIBRATION_TENSOR_BYTES_H_
#define TFLQ_CALIBRATION_TENSOR_BYTES_H_

#include <vector>

#include "calibration/sample_loop.h"

namespace tflq {

// Whether the entry's samples may have other shapes than the file states.
bool HasFreeExtents(const Model& model, const Entry& entry);

// For each subgraph and tensor.
using TensorBytes = std::vector<std::vector<int64_t>>;

// The bytes that each tensor takes on the largest of the feeds' samples. A file states 1 for an
// extent that can change, so its shapes may be far too small to budget by.
absl::StatusOr<TensorBytes> TensorBytesOn(const Model& model, std::span<const Feed> feeds,
                                          const RunSettings& settings);

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_TENSOR_BYTES_H_
