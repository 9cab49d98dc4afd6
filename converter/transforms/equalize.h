#ifndef TFLQ_CONVERTER_TRANSFORMS_EQUALIZE_H_
#define TFLQ_CONVERTER_TRANSFORMS_EQUALIZE_H_

#include <map>

#include "calibration/statistics.h"
#include "converter/core/choice.h"
#include "runtime/kernel.h"

namespace tflq {

// For each tensor that was rescaled, the factor of each channel.
using ChannelFactors = std::map<TensorId, std::vector<float>>;

// Cross-layer equalization (Nagel, van Baalen, Blankevoort and Welling, 2019), driven by the ranges
// of the activations. For f(a x) = a f(x) and a factor s > 0 for each channel,
//
//   W2 f(W1 x + b) = (W2 / s) f((s W1) x + s b).
//
// Each s is the largest at which the channel still fits its tensor's range on new data, and at
// which the next layer's weights do not lose more than the channel gains. `halves` has the
// statistics of two halves of the samples, or is empty; see channel_headroom.h.
//
// It rescales channels so that each makes better use of its tensor's one scale, and folds the
// factors into the neighbouring weights. The model's function and operators stay the same. The
// statistics' ranges are updated; the histograms of rescaled tensors are dropped.
ChannelFactors Equalize(Model& model, Statistics& statistics, std::span<const Statistics> halves,
                        const Choices& choices, const RuntimeOptions& runtime);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TRANSFORMS_EQUALIZE_H_
