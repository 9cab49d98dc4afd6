#ifndef TFLQ_RUNTIME_OPS_WEIGHTED_WINDOW_H_
#define TFLQ_RUNTIME_OPS_WEIGHTED_WINDOW_H_

#include "base/status.h"
#include "graph/attributes.h"
#include "graph/types.h"
#include "kernels/window_geometry.h"

namespace tflq {

// From the padding, strides and dilations in the options of a convolution or pool. For a transposed
// convolution, pass its output shape: the window slides over that.
absl::StatusOr<WindowGeometry> WindowOf(const Attributes& options, const Shape& input, int filter_h,
                                        int filter_w);

}  // namespace tflq

#endif  // TFLQ_RUNTIME_OPS_WEIGHTED_WINDOW_H_
