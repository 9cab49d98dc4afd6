#include <algorithm>

#include "converter/reshape/passes.h"

// A PAD before a VALID convolution is the convolution's own SAME padding, if it puts as many zeros
// before each axis and leads to as many outputs.

namespace tflq {
namespace {

bool FoldPad(GraphEditor& editor, int32_t id) {
  int32_t image = kNoTensor;
  int32_t amounts = kNoTensor;
  int32_t weights = kNoTensor;
  const Pattern pad =
      Op(OpCode::kPad, {image, Constant(amounts, DType::kInt32)}).Where([](const Tensor& padded) {
        return !padded.trained;
      });
  const auto match = Op({OpCode::kConv2D, OpCode::kDepthwiseConv2D}, {pad, weights})
                         .WithAnyActivation()
                         .MatchAt(editor, id);
  if (!match) return false;
  Node conv = editor.node(id);
  const std::span<const int32_t> rim = editor.tensor(amounts).data.As<int32_t>();
  // With a stride, SAME padding depends on the extent.
  const bool strided = conv.options.Int("stride_h") != 1 || conv.options.Int("stride_w") != 1;
  const std::optional<Shape> shape =
      strided ? ShapeUpToBatch(editor.graph(), image) : AssumedShape(editor.tensor(image));
  const Shape& filter = editor.tensor(weights).shape;
  if (conv.options.Int("padding") != static_cast<int>(Padding::kValid) || !shape ||
      shape->size() != 4 || filter.size() != 4 || rim.size() != 8 ||
      (rim[0] | rim[1] | rim[6] | rim[7]) != 0) {
    return false;
  }
  for (const int axis : {1, 2}) {
    const int64_t extent = (*shape)[axis];
    const int64_t stride = conv.options.Int(axis == 1 ? "stride_h" : "stride_w");
    const int64_t reach =
        (filter[axis] - 1) *
            conv.options.Int(axis == 1 ? "dilation_h_factor" : "dilation_w_factor", 1) +
        1;
    const int64_t padded = extent + rim[2 * axis] + rim[2 * axis + 1];
    if (stride < 1 || padded < reach || rim[2 * axis + 1] < 0) return false;
    const int64_t outputs = (extent + stride - 1) / stride;
    const int64_t same_before = std::max<int64_t>((outputs - 1) * stride + reach - extent, 0) / 2;
    if ((padded - reach) / stride + 1 != outputs || rim[2 * axis] != same_before) return false;
  }
  conv.inputs[0] = image;
  conv.assumed_axes = strided ? ~0U : 0;
  conv.options.Set("padding", static_cast<int64_t>(Padding::kSame));
  Replacement(editor, *match).Finish(std::move(conv));
  return true;
}

}  // namespace

absl::StatusOr<int64_t> FoldPads(Model& model, RewriteContext&) {
  return ApplyRule(model, FoldPad);
}

}  // namespace tflq
