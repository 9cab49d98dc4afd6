#include "converter/core/layer.h"
#include "converter/core/request.h"
#include "converter/core/roles.h"
#include "converter/reshape/passes.h"

// XNNPACK has no integer AVERAGE_POOL_2D. Over a whole image it equals MEAN, and otherwise a
// depthwise convolution. Both also have an output scale of their own, while a pool must keep its
// input's, although an average is far smaller than the peaks that it is taken from.

namespace tflq {
namespace {

bool LowerPool(GraphEditor& editor, int32_t id, const RewriteContext& context, bool windows) {
  const Node pool = editor.node(id);
  if (pool.code != OpCode::kAveragePool2D || !IsInteger(context.request->Of(pool).precision))
    return false;
  const Tensor& input = editor.tensor(pool.inputs[0]);
  const std::optional<Shape> shape = AssumedShape(input);
  if (!shape || shape->size() != 4 || input.type != DType::kFloat32 || input.trained ||
      editor.tensor(pool.outputs[0]).trained)
    return false;
  const int64_t rows = pool.options.Int("filter_height");
  const int64_t columns = pool.options.Int("filter_width");
  // Padding does not count towards an average, so it must not reach into any window.
  const auto unpadded = [&](int64_t extent, int64_t window, int64_t stride) {
    return window >= 1 && stride >= 1 && window <= extent &&
           (pool.options.Int("padding") == static_cast<int>(Padding::kValid) ||
            (extent - 1) / stride * stride + window <= extent);
  };
  if (!unpadded((*shape)[1], rows, pool.options.Int("stride_h")) ||
      !unpadded((*shape)[2], columns, pool.options.Int("stride_w")))
    return false;

  Replacement with(editor, id);
  if (rows == (*shape)[1] && columns == (*shape)[2] && FusedActivation(pool) == Activation::kNone) {
    with.Finish({.code = OpCode::kMean,
                 .inputs = {pool.inputs[0], with.Ints("axes", {1, 2})},
                 .options = Attributes("ReducerOptions").Set("keep_dims", 1),
                 .assumed_axes = ~0U});
    return true;
  }
  if (!windows || !CanAddLayer(context, pool) || rows * columns > kMostFastTaps) return false;
  const float share = 1 / static_cast<float>(rows * columns);
  Node conv =
      DepthwiseNode(with, pool.inputs[0],
                    {1, static_cast<int32_t>(rows), static_cast<int32_t>(columns), (*shape)[3]},
                    share, 0, FusedActivation(pool));
  for (const char* stride : {"stride_h", "stride_w"})
    conv.options.Set(stride, pool.options.Int(stride));
  if (pool.options.Int("padding") != static_cast<int>(Padding::kValid)) conv.assumed_axes = ~0U;
  with.Finish(std::move(conv), "window");
  return true;
}

}  // namespace

absl::StatusOr<int64_t> LowerPools(Model& model, RewriteContext& context) {
  return ApplyRule(model, [&](GraphEditor& editor, int32_t id) {
    return LowerPool(editor, id, context, /*windows=*/true);
  });
}

absl::StatusOr<int64_t> LowerGlobalPools(Model& model, RewriteContext& context) {
  return ApplyRule(model, [&](GraphEditor& editor, int32_t id) {
    return LowerPool(editor, id, context, /*windows=*/false);
  });
}

}  // namespace tflq
