#ifndef TFLQ_CALIBRATION_CALIBRATE_H_
#define TFLQ_CALIBRATION_CALIBRATE_H_

#include <span>

#include "calibration/channel_values.h"
#include "calibration/sample_loop.h"
#include "calibration/statistics.h"

namespace tflq {

// What to gather beside ranges.
struct Detail {
  bool channels = false;
  bool histograms = false;
  // If not null, it is offered what the histograms count.
  ChannelValues* kept = nullptr;
};

// Runs a float model over the data, in one streaming pass. `after_run` sees each sample's outputs.
absl::StatusOr<Statistics> Calibrate(const Model& model, std::span<const Feed> feeds, Detail detail,
                                     const RunSettings& settings,
                                     const SampleBody& after_run = nullptr);

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_CALIBRATE_H_
