#ifndef TFLQ_CONVERTER_TRANSFORMS_EQUALIZE_H_
#define TFLQ_CONVERTER_TRANSFORMS_EQUALIZE_H_

#include "calibration/statistics.h"
#include "converter/choice.h"
#include "runtime/kernel.h"

namespace tflq {

// Rescales channels so that each makes better use of its tensor's one scale, and folds the factors
// into the neighbouring weights. The model's function and operators stay the same. The statistics'
// ranges are updated; the histograms of rescaled tensors are dropped. Returns how many those are.
int Equalize(Model& model, Statistics& statistics, const Choices& choices,
             const RuntimeOptions& runtime);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TRANSFORMS_EQUALIZE_H_
