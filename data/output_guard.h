#ifndef TFLQ_DATA_OUTPUT_GUARD_H_
#define TFLQ_DATA_OUTPUT_GUARD_H_

#include "data/folder.h"

// Refuses an output that would replace a file that is read, or that a later run would read.

namespace tflq::data_io {

// `listings` are the sample files of `path`.
absl::Status CheckOutputSparesSamples(const std::string& output, const std::string& path,
                                      std::span<const Listing> listings);

}  // namespace tflq::data_io

namespace tflq {

// For a folder with a file of boxes, a mask or tokens for each sample.
absl::Status CheckOutputSparesLabels(const std::string& output, const std::string& folder);

}  // namespace tflq

#endif  // TFLQ_DATA_OUTPUT_GUARD_H_
