#ifndef TFLQ_CALIBRATION_TOKEN_AXES_H_
#define TFLQ_CALIBRATION_TOKEN_AXES_H_

#include <optional>
#include <vector>

#include "runtime/kernel.h"

namespace tflq {

// Where an axis of the model's inputs is in a later tensor: the distance in elements from one of
// its indices to the next. Reshapes leave that as it is.
using AxisStrides = std::vector<std::vector<int64_t>>;

// For each tensor, whether it depends on weights. Masks and positions do not.
std::vector<bool> FindWeightedTensors(const Subgraph& graph, const RuntimeOptions& runtime);

// Follows an axis of `extent` indices from the inputs, for which `strides` has an entry, through
// the graph. Attention scores have it twice. It ends where a mask has been applied along it.
//
// Returns false if an operator mixes unmasked values along the axis, as a convolution over the
// tokens does. The values at masked indices then matter to all others.
bool FollowAxis(const Subgraph& graph, int64_t extent, const RuntimeOptions& runtime,
                AxisStrides& strides);

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_TOKEN_AXES_H_
