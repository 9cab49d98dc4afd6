#ifndef TFLQ_CONVERTER_PLAN_WHOLE_NUMBERS_H_
#define TFLQ_CONVERTER_PLAN_WHOLE_NUMBERS_H_

#include <vector>

#include "converter/plan/hazards.h"

namespace tflq {

// Float tensors often hold whole numbers: class ids beside boxes, or pixel coordinates on their way
// to an index. Rounding to an int8 grid makes fractions of them, or the wrong index.
//
// A tensor is whole if it comes from integers, FLOOR, CEIL or ROUND, through copies, sums, products
// and extrema with other whole tensors. These operators must stay in float:
//   - those that carry whole numbers to an output or to a CAST to integers;
//   - the clamps that keep an index within its bounds;
//   - those before such a CAST, back to the last layer, if it has more values than int8 can tell
//   apart.
std::vector<Hazard> FindWholeNumberHazards(const CalibratedModel& calibrated, int32_t subgraph,
                                           const RuntimeOptions& runtime);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PLAN_WHOLE_NUMBERS_H_
