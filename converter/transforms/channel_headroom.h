#ifndef TFLQ_CONVERTER_TRANSFORMS_CHANNEL_HEADROOM_H_
#define TFLQ_CONVERTER_TRANSFORMS_CHANNEL_HEADROOM_H_

#include <array>

#include "calibration/statistics.h"

namespace tflq {

// How far equalization can trust the channel ranges of one tensor.
//
// In late layers many channels answer to one kind of input, and a few dozen samples may never show
// it. Such a channel looks small, grows, and then clips just when it matters. So a channel's likely
// extreme is taken as
//
//   own^(1 - shrinkage) * whole^shrinkage,
//
// between its own extreme and the tensor's. A shrinkage of 1 undoes equalization for the tensor. It
// is chosen by cross-validation: ranges from one half of the samples are applied to the other half,
// and the shrinkage with the least rounding plus clipping error wins.
float ChooseShrinkage(const std::array<const TensorStatistics*, 2>& halves, Range whole,
                      double values_per_channel);

float ShrunkExtreme(float own, float whole, float shrinkage);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TRANSFORMS_CHANNEL_HEADROOM_H_
