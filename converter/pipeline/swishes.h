#ifndef TFLQ_CONVERTER_PIPELINE_SWISHES_H_
#define TFLQ_CONVERTER_PIPELINE_SWISHES_H_

#include "converter/pipeline/state.h"

namespace tflq {

// Equalization cannot rescale the channels of x through a HARD_SWISH, or through x * LOGISTIC(x).
// It can once the gate reads x through a depthwise convolution, which undoes the factors. That
// operator takes time, so a backward pass on a few samples finds the swishes that repay it.
absl::Status OpenSensitiveSwishes(PipelineState& state);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PIPELINE_SWISHES_H_
