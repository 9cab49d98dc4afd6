#include "runtime/ops/weighted/ops.h"

namespace tflq {

void AddWeightedOps(OpList& ops) {
  AddConvolutions(ops);
  AddTransposeConv(ops);
  AddFullyConnected(ops);
  AddBatchMatmul(ops);
  AddEmbeddingLookup(ops);
  AddPools(ops);
}

}  // namespace tflq
