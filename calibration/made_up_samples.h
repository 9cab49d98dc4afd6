#ifndef TFLQ_CALIBRATION_MADE_UP_SAMPLES_H_
#define TFLQ_CALIBRATION_MADE_UP_SAMPLES_H_

#include "calibration/sample_source.h"
#include "graph/query.h"

namespace tflq {

// Seeded inputs for an entry, for when there is no data. Real values are standard normal. Integers
// and booleans are 1, which is a valid token, position and mask alike. Null if an input has another
// type.
SourcePtr MadeUpSamples(const Model& model, const Entry& entry, int64_t count);

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_MADE_UP_SAMPLES_H_
