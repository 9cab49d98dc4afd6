#ifndef TFLQ_CONVERTER_LOOPS_LOOPS_H_
#define TFLQ_CONVERTER_LOOPS_LOOPS_H_

#include <span>

#include "converter/core/graph_rewrite.h"

// Rewrites of the loops that recurrent layers are exported as.

namespace tflq {

// For targets with static shapes: gives each loop the smallest form that the target runs, which is
// the builtin LSTM, the loop with fixed shapes, or its turns written out. These passes come after
// the request is read.
std::span<const GraphRewrite> LoopPasses();

// An unrolled loop fills its result row by row, with a copy of all rows at each turn. This puts one
// PACK in the place of the last copy, which leaves the others dead. It also makes a slice of each
// GATHER that reads a fixed row, since an Ethos-U has no GATHER, and Micro none in int16.
void SimplifyRowCopies(Subgraph& graph);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_LOOPS_LOOPS_H_
