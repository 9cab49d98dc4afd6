#ifndef TFLQ_RUNTIME_OPS_SPECIAL_COMBINE_H_
#define TFLQ_RUNTIME_OPS_SPECIAL_COMBINE_H_

#include "base/status.h"
#include "graph/model.h"

// The binary functions that segment, scatter and window operators fold their elements with.

namespace tflq::special {

// On booleans, the minimum is "and" and the maximum is "or".
enum class Combination { kReplace, kSum, kProduct, kMinimum, kMaximum };

// into[i] = into[i] (op) from[i], for `count` elements. Integers wrap.
using Combiner = void (*)(void* into, const void* from, int64_t count);
absl::StatusOr<Combiner> CombinerOf(Combination combination, DType type);

// What a subgraph of at most one operator computes. Runtimes recognise such a body; they never run
// it.
absl::StatusOr<Combination> CombinationOf(const Model& model, int64_t subgraph);

}  // namespace tflq::special

#endif  // TFLQ_RUNTIME_OPS_SPECIAL_COMBINE_H_
