#include "runtime/ops/families.h"

namespace tflq {

void AddMovementOps(OpList&) {}

}  // namespace tflq
