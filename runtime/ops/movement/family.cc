#include "runtime/ops/movement/movement.h"

namespace tflq {

void AddMovementOps(OpList& ops) {
  movement::AddReshapeOps(ops);
  movement::AddJoinOps(ops);
  movement::AddSliceOps(ops);
  movement::AddPadOps(ops);
  movement::AddPermuteOps(ops);
  movement::AddSpatialOps(ops);
  movement::AddRepeatOps(ops);
  movement::AddIndexOps(ops);
  movement::AddSelectOps(ops);
  movement::AddShapeOps(ops);
}

}  // namespace tflq
