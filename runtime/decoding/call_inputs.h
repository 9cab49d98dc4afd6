#ifndef TFLQ_RUNTIME_DECODING_CALL_INPUTS_H_
#define TFLQ_RUNTIME_DECODING_CALL_INPUTS_H_

#include "runtime/decoding/call_graph.h"

namespace tflq {

// The tokens, positions or mask for the call whose first token is at `start`. A call that reaches
// past the end of the sequence is filled up from its start. No token can see that filling.
Array MakeCallInput(const CallGraph& call, const CallGraph::Input& input,
                    std::span<const int32_t> tokens, int64_t start);

}  // namespace tflq

#endif  // TFLQ_RUNTIME_DECODING_CALL_INPUTS_H_
