#ifndef TFLQ_CALIBRATION_INERT_PADDING_H_
#define TFLQ_CALIBRATION_INERT_PADDING_H_

#include "calibration/sample_loop.h"

namespace tflq {

// Whether RuntimeOptions::skips_padding is of use for a float model, and safe. The graph only
// suggests which values are masked, so padded samples of each feed are run both ways, and all their
// real outputs must come out the same.
absl::StatusOr<bool> PaddingIsInert(const Model& model, std::span<const Feed> feeds,
                                    const RunSettings& settings);

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_INERT_PADDING_H_
