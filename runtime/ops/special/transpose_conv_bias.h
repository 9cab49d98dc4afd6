#ifndef TFLQ_RUNTIME_OPS_SPECIAL_TRANSPOSE_CONV_BIAS_H_
#define TFLQ_RUNTIME_OPS_SPECIAL_TRANSPOSE_CONV_BIAS_H_

#include <string_view>

#include "base/status.h"
#include "graph/model.h"

namespace tflq {

// MediaPipe's custom operator. Its inputs are data, weights [out, h, w, in] and bias.
inline constexpr std::string_view kTransposeConvBiasName = "Convolution2DTransposeBias";

// The TransposeConvOptions that mean the same as the node's custom options.
absl::StatusOr<Attributes> TransposeConvBiasOptions(const Node& node);
// Of the output, for an input and weights of rank 4.
absl::StatusOr<Shape> TransposeConvBiasShape(const Subgraph& graph, const Node& node,
                                             const Attributes& options, const Shape& input,
                                             const Shape& weights);

}  // namespace tflq

#endif  // TFLQ_RUNTIME_OPS_SPECIAL_TRANSPOSE_CONV_BIAS_H_
