#ifndef TFLQ_CALIBRATION_CALIBRATE_H_
#define TFLQ_CALIBRATION_CALIBRATE_H_

#include <span>

#include "calibration/sample_loop.h"
#include "calibration/statistics.h"

namespace tflq {

// What to gather beside ranges.
struct Detail {
  bool channels = false;
  bool histograms = false;
};

// Runs a float model over the data, in one streaming pass.
absl::StatusOr<Statistics> Calibrate(const Model& model, std::span<const Feed> feeds, Detail detail,
                                     const RunSettings& settings);

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_CALIBRATE_H_
