#ifndef TFLQ_RUNTIME_OPS_WEIGHTED_OPS_H_
#define TFLQ_RUNTIME_OPS_WEIGHTED_OPS_H_

#include "runtime/ops/families.h"

namespace tflq {

void AddConvolutions(OpList& ops);
void AddTransposeConv(OpList& ops);
void AddFullyConnected(OpList& ops);
void AddBatchMatmul(OpList& ops);
void AddEmbeddingLookup(OpList& ops);
void AddPools(OpList& ops);

}  // namespace tflq

#endif  // TFLQ_RUNTIME_OPS_WEIGHTED_OPS_H_
