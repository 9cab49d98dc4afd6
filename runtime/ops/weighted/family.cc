#include "runtime/ops/families.h"

namespace tflq {

void AddWeightedOps(OpList&) {}

}  // namespace tflq
