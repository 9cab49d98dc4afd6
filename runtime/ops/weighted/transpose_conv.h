#ifndef TFLQ_RUNTIME_OPS_WEIGHTED_TRANSPOSE_CONV_H_
#define TFLQ_RUNTIME_OPS_WEIGHTED_TRANSPOSE_CONV_H_

#include "runtime/ops/weighted/layer.h"

namespace tflq {

// Prepares a transposed convolution with weights [out, h, w, in], in any form that TRANSPOSE_CONV
// has, and sets the output's shape. `options` has the fields of TransposeConvOptions.
absl::StatusOr<Kernel> PrepareTransposedConvolution(PrepareContext& context, LayerInputs inputs,
                                                    const Attributes& options,
                                                    const Shape& output_shape);

}  // namespace tflq

#endif  // TFLQ_RUNTIME_OPS_WEIGHTED_TRANSPOSE_CONV_H_
