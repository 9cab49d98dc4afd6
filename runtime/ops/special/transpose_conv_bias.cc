#include "runtime/ops/special/transpose_conv_bias.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "runtime/ops/special/checks.h"
#include "runtime/ops/special/special_ops.h"
#include "runtime/ops/weighted/transpose_conv.h"

namespace tflq {
namespace {

absl::StatusOr<Kernel> PrepareTransposeConvBias(PrepareContext& context) {
  const TensorView &input = context.input(0), &weights = context.input(1);
  TFLQ_RETURN_IF_ERROR(special::CheckRank(input, "the input", DType::kFloat32, 4));
  TFLQ_RETURN_IF_ERROR(special::CheckRank(weights, "the weights", DType::kFloat32, 4));
  TFLQ_ASSIGN_OR_RETURN(const Attributes options, TransposeConvBiasOptions(context.node()));
  TFLQ_ASSIGN_OR_RETURN(
      const Shape shape,
      TransposeConvBiasShape(context.graph(), context.node(), options, input.shape, weights.shape));
  return PrepareTransposedConvolution(context, {}, options, shape);
}

}  // namespace

void special::AddTransposeConvBias(OpList& ops) {
  ops.push_back({.custom_name = std::string(kTransposeConvBiasName),
                 .min_inputs = 3,
                 .max_inputs = 3,
                 .prepare = PrepareTransposeConvBias});
}

absl::StatusOr<Attributes> TransposeConvBiasOptions(const Node& node) {
  // The options are a C struct, whose padding counts from 1.
  struct {
    int32_t padding, stride_w, stride_h;
  } stored;
  TFLQ_ENSURE(node.custom_options.size() >= sizeof(stored), "its options have ",
              node.custom_options.size(), " bytes, but padding and strides take ", sizeof(stored));
  std::memcpy(&stored, node.custom_options.data(), sizeof(stored));
  TFLQ_ENSURE(stored.padding == 1 || stored.padding == 2, "its padding is ", stored.padding,
              ", which is neither SAME (1) nor VALID (2)");
  TFLQ_ENSURE(stored.stride_w > 0 && stored.stride_h > 0, "its strides must be positive");
  const Padding padding = stored.padding == 1 ? Padding::kSame : Padding::kValid;
  Attributes options("TransposeConvOptions");
  options.Set("padding", static_cast<int64_t>(padding))
      .Set("stride_w", int64_t{stored.stride_w})
      .Set("stride_h", int64_t{stored.stride_h})
      .Set("fused_activation_function", static_cast<int64_t>(Activation::kNone));
  return options;
}

absl::StatusOr<Shape> TransposeConvBiasShape(const Subgraph& graph, const Node& node,
                                             const Attributes& options, const Shape& input,
                                             const Shape& weights) {
  const bool same = options.Int("padding") == static_cast<int64_t>(Padding::kSame);
  const Shape& stored_input = graph.tensors[node.inputs[0]].shape;
  const Shape& stored = graph.tensors[node.outputs[0]].shape;
  Shape shape = {input[0], 0, 0, weights[0]};
  for (const int axis : {1, 2}) {
    // Several extents fit one input, and LiteRT takes the file's.
    if (stored.size() == 4 && stored_input.size() == 4 && stored_input[axis] == input[axis]) {
      shape[axis] = stored[axis];
      continue;
    }
    const int64_t stride = options.Int(axis == 1 ? "stride_h" : "stride_w");
    const int64_t last = input[axis] - 1, taps = weights[axis];
    const int64_t extent = stride * last + (same ? std::min(taps, last % stride + 1) : taps);
    TFLQ_ENSURE(extent >= 0 && extent <= std::numeric_limits<int32_t>::max(),
                "its strides give the output the extent ", extent);
    shape[axis] = static_cast<int32_t>(extent);
  }
  return shape;
}

}  // namespace tflq
