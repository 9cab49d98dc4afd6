#ifndef TFLQ_CONVERTER_PLAN_GROWTH_H_
#define TFLQ_CONVERTER_PLAN_GROWTH_H_

#include "converter/plan/hazards.h"

namespace tflq {

// Finds the values that new inputs can take beyond any calibrated range:
//   - sums and counts over a length that is open, or that a mask sets and calibration never filled;
//   - state that a model adds to with each call, or with each turn of a loop over such a length;
//   - an error or a distance that ends the model, since large ones are what the caller looks for.
//
// Each tensor gets a degree: the power of the length or time with which it grows. A sum adds one, a
// product adds those of its factors, a root halves it, and a normalization ends it. So a sum
// that is divided by its count has none again. Operators that touch a tensor with a degree stay in
// float.
std::vector<Hazard> FindGrowthHazards(const CalibratedModel& calibrated,
                                      const RuntimeOptions& runtime);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PLAN_GROWTH_H_
