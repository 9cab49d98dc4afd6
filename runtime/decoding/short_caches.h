#ifndef TFLQ_RUNTIME_DECODING_SHORT_CACHES_H_
#define TFLQ_RUNTIME_DECODING_SHORT_CACHES_H_

#include "runtime/decoding/call_graph.h"

namespace tflq {

// Gives each computed tensor the shape that follows from those of the inputs. Fails if a state
// would change its shape from one call to the next.
absl::Status InferShapes(const Model& model, const RuntimeOptions& runtime, CallGraph& call);

// A cache of thousands of positions is nearly all masked while a short sequence runs, and yet takes
// most of the time and memory. This cuts each cache down to `positions`, with equal results.
//
// An axis is long if it has the extent of the cache, or that plus the tokens of a call. Starting at
// the caches, it marks every node that touches a tensor with a long axis, and those nodes' other
// long tensors. That ends at the queries and at the attention's result, whatever the width of the
// model. The marked nodes get their constants cropped and their shape operands changed. A cache
// stays whole where a tensor has two long axes, or where the shapes then no longer agree.
void ShortenCaches(const Model& model, int64_t positions, const RuntimeOptions& runtime,
                   CallGraph& call);

// An array with other extents: cut off, or filled up with zeros. It has the same rank.
std::vector<uint8_t> Cropped(std::span<const uint8_t> bytes, const Shape& from, const Shape& to);

}  // namespace tflq

#endif  // TFLQ_RUNTIME_DECODING_SHORT_CACHES_H_
