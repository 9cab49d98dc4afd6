#ifndef TFLQ_CONVERTER_ENDS_JOINED_OUTPUTS_H_
#define TFLQ_CONVERTER_ENDS_JOINED_OUTPUTS_H_

#include <optional>

#include "runtime/kernel.h"
#include "verification/split_outputs.h"

namespace tflq {

// An integer output has one scale. Where it joins boxes in pixels with scores below 1, all scores
// become one value. This gives each part an output of its own, computed from what was joined, so
// that the parts never share a tensor on the way either.
//
// It works on the user's file as it was read. Empty for an output of one piece.
std::optional<SplitOutput> SplitJoinedOutput(const Entry& entry, const NamedTensor& output,
                                             const RuntimeOptions& runtime, Model& model);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_ENDS_JOINED_OUTPUTS_H_
