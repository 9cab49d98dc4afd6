#ifndef TFLQ_CONVERTER_ARENA_ORDER_H_
#define TFLQ_CONVERTER_ARENA_ORDER_H_

#include "runtime/kernel.h"

namespace tflq {

// Reorders the nodes if that lowers the most bytes that are alive at once. Returns whether it did.
bool OrderForMemory(Subgraph& graph, const RuntimeOptions& runtime);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_ARENA_ORDER_H_
