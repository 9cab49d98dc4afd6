#ifndef TFLQ_CONVERTER_PIPELINE_REWRITE_CHECK_H_
#define TFLQ_CONVERTER_PIPELINE_REWRITE_CHECK_H_

#include <span>

#include "calibration/sample_loop.h"

namespace tflq {

// Fails with an internal error unless `after` is valid and gives the outputs of `before` on a few
// of the samples. Where `before` does not run, there is nothing to hold it against.
absl::Status CheckSameOutputs(const Model& before, const Model& after, std::span<const Feed> feeds,
                              const RunSettings& settings, bool roughly);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PIPELINE_REWRITE_CHECK_H_
