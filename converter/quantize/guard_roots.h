#ifndef TFLQ_CONVERTER_QUANTIZE_GUARD_ROOTS_H_
#define TFLQ_CONVERTER_QUANTIZE_GUARD_ROOTS_H_

#include "runtime/kernel.h"

namespace tflq {

// Rounding can make a variance negative, and a root of that stops the runtimes. Clamps at zero
// what a root reads, where its encoding has room for negative values.
void GuardRoots(const RuntimeOptions& runtime, Subgraph& graph);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_QUANTIZE_GUARD_ROOTS_H_
