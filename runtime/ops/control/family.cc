#include "runtime/ops/control/control.h"

namespace tflq {

void AddControlOps(OpList& ops) {
  AddCallOps(ops);
  AddHashTableOps(ops);
  AddVariableOps(ops);
}

}  // namespace tflq
