#ifndef TFLQ_CALIBRATION_INERT_PADDING_H_
#define TFLQ_CALIBRATION_INERT_PADDING_H_

#include "calibration/sample_loop.h"

namespace tflq {

// Whether RuntimeOptions::skips_padding is of use for a float model, and safe. Hidden keys need not
// be padding: a forecaster's future steps are its answer. So samples are run with and without the
// values at those positions, and all outputs must come out the same, at every position.
absl::StatusOr<bool> PaddingIsInert(const Model& model, std::span<const Feed> feeds,
                                    const RunSettings& settings);

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_INERT_PADDING_H_
