#ifndef TFLQ_API_CHECK_OPTIONS_H_
#define TFLQ_API_CHECK_OPTIONS_H_

#include "api/bridge.h"

// Options that conflict or would have no effect are wrong usage, and are found before any work.

namespace tflq::api {

// `first` and `second` are all the data that the command reads.
absl::Status CheckDataOptions(const Options& options, std::span<const Data> first,
                              std::span<const Data> second = {});
absl::Status CheckMetricOptions(const Options& options);
absl::Status CheckConversionOptions(const Options& options);

}  // namespace tflq::api

#endif  // TFLQ_API_CHECK_OPTIONS_H_
