#include "runtime/ops/families.h"

namespace tflq {

void AddMathOps(OpList&) {}

}  // namespace tflq
