#ifndef TFLQ_CONVERTER_RANGES_TRAINED_REACH_H_
#define TFLQ_CONVERTER_RANGES_TRAINED_REACH_H_

#include <map>

#include "calibration/statistics.h"

namespace tflq {

// Ranges from training tell how far real data goes. Where the calibration data fills only a small
// part of them, as quiet audio does, it is just as far from the ranges that the other tensors need.
// Each of those then gets the stretch of the next trained tensor: that one's range over the part of
// it that was filled.
struct TrainedReach {
  // The median over the trained tensors.
  float typical = 1;
  // Empty where the data fills the trained ranges well enough, or too few of them tell.
  std::map<TensorId, float> stretches;
};

TrainedReach FindTrainedReach(const Model& model, const Statistics& statistics);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_RANGES_TRAINED_REACH_H_
