#include "runtime/ops/families.h"

namespace tflq {

void AddSpecialOps(OpList&) {}

}  // namespace tflq
