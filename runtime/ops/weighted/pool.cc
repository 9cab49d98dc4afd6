#include <functional>

#include "kernels/reference/pooling.h"
#include "kernels/simd/pooling.h"
#include "runtime/ops/weighted/operands.h"
#include "runtime/ops/weighted/ops.h"
#include "runtime/ops/weighted/window.h"

namespace tflq {
namespace {

absl::StatusOr<Kernel> PreparePool(Pooling kind, PrepareContext& context) {
  const TensorView &input = context.input(0), &output = context.output();
  const Attributes& options = context.options();
  TFLQ_ASSIGN_OR_RETURN(
      const WindowGeometry w,
      WindowOf(options, input.shape, static_cast<int>(options.Int("filter_height")),
               static_cast<int>(options.Int("filter_width"))));
  TFLQ_ENSURE(w.dilation_h == 1 && w.dilation_w == 1, "a pool cannot be dilated");
  TFLQ_ENSURE(output.type == input.type, "the output must be ", TypeName(input.type));
  if (kind == Pooling::kRootMeanSquare && input.type != DType::kFloat32) {
    return Unsupported("needs float32 data, not ", TypeName(input.type));
  }
  TFLQ_ASSIGN_OR_RETURN(const ElementFormat format, ActivationFormat(output));
  TFLQ_ASSIGN_OR_RETURN(const Range clamp, OutputClamp(options, output));
  const Shape shape = {w.batch, w.out_h, w.out_w, w.in_c};
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, shape));
  if (NumElements(shape) == 0) return NothingToCompute();
  const auto pool = context.runtime().reference_kernels ? reference::Pool : simd::Pool;
  return [pool, spec = PoolSpec{w, kind, format.type, clamp}](const RunContext& run) {
    pool(spec, run.input(0).data, run.output().data);
    return absl::OkStatus();
  };
}

OpDef QuantizablePool(OpCode code, Pooling kind, Flow flow) {
  return {.code = code,
          .prepare = std::bind_front(PreparePool, kind),
          .scale_rule = ScaleRule::kSame,
          .flow = flow,
          .versions = {2, 3}};
}

}  // namespace

void AddPools(OpList& ops) {
  ops.push_back(QuantizablePool(OpCode::kAveragePool2D, Pooling::kAverage, Flow::kAverage));
  ops.push_back(QuantizablePool(OpCode::kMaxPool2D, Pooling::kMaximum, Flow::kExtremum));
  ops.push_back({.code = OpCode::kL2Pool2D,
                 .prepare = std::bind_front(PreparePool, Pooling::kRootMeanSquare)});
}

}  // namespace tflq
