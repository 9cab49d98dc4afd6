#include "runtime/ops/families.h"
#include "runtime/ops/special/special_ops.h"

namespace tflq {

void AddSpecialOps(OpList& ops) {
  special::AddLstmOps(ops);
  special::AddRnnOps(ops);
  special::AddSvdf(ops);
  special::AddConv3DOps(ops);
  special::AddDetection(ops);
}

}  // namespace tflq
