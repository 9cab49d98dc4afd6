#ifndef TFLQ_CONVERTER_TRANSFORMS_FREE_POOLS_H_
#define TFLQ_CONVERTER_TRANSFORMS_FREE_POOLS_H_

#include "calibration/statistics.h"

namespace tflq {

// An average pool must keep its input's scale, though an average over a whole image is far smaller
// than the image's peaks. Where that wastes a bit or more, the pool becomes the MEAN that computes
// the same and has a scale of its own. Returns how many did.
int64_t FreeGlobalPools(Model& model, const Statistics& statistics);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TRANSFORMS_FREE_POOLS_H_
