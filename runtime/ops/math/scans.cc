#include "runtime/ops/math/math_ops.h"
#include "runtime/ops/math/operands.h"
#include "runtime/ops/math/widened.h"

// Operators that walk along the one axis that input 1 names.

namespace tflq::math {
namespace {

absl::StatusOr<int> AxisOf(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(const std::vector<int64_t> axes, context.Ints(1));
  TFLQ_ENSURE(axes.size() == 1, "it takes one axis, not ", axes.size());
  return ResolveAxis(axes[0], context.input(0).rank());
}

// Of equal values the first wins.
template <typename Wide>
Kernel ArgExtremumKernel(AxisSplit split, bool largest) {
  return [=](const RunContext& run) {
    const std::span<Wide> values = Widened<Wide>(run, run.input(0));
    const std::span indices(run.Scratch<int64_t>(run.output().size(), 1), run.output().size());
    for (int64_t outer = 0; outer < split.outer; ++outer) {
      for (int64_t inner = 0; inner < split.inner; ++inner) {
        const Wide* line = &values[outer * split.extent * split.inner + inner];
        int64_t best = 0;
        for (int64_t i = 1; i < split.extent; ++i) {
          const Wide value = line[i * split.inner];
          if (largest ? value > line[best * split.inner] : value < line[best * split.inner])
            best = i;
        }
        indices[outer * split.inner + inner] = best;
      }
    }
    Narrow(indices, run.output().type, run.output().data);
    return absl::OkStatus();
  };
}

absl::StatusOr<Kernel> PrepareArgExtremum(bool largest, PrepareContext& context) {
  const TensorView& input = context.input(0);
  const TensorView& output = context.output();
  if (output.type != DType::kInt32 && output.type != DType::kInt64) return UnsupportedType(output);
  TFLQ_ASSIGN_OR_RETURN(const int axis, AxisOf(context));
  TFLQ_ENSURE(input.shape[axis] > 0, "axis ", axis, " is empty");
  Shape shape = input.shape;
  shape.erase(shape.begin() + axis);
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, shape));
  const AxisSplit split = SplitAt(input.shape, axis);
  if (FitsDouble(input.type)) return ArgExtremumKernel<double>(split, largest);
  if (FitsInt64(input.type)) return ArgExtremumKernel<int64_t>(split, largest);
  return UnsupportedType(input);
}

template <typename Wide>
Kernel CumsumKernel(AxisSplit split, bool exclusive, bool reverse) {
  return [=](const RunContext& run) {
    const std::span<Wide> values = Widened<Wide>(run, run.input(0));
    for (int64_t outer = 0; outer < split.outer; ++outer) {
      for (int64_t inner = 0; inner < split.inner; ++inner) {
        Wide* line = &values[outer * split.extent * split.inner + inner];
        Wide sum = 0;
        for (int64_t i = 0; i < split.extent; ++i) {
          Wide& value = line[(reverse ? split.extent - 1 - i : i) * split.inner];
          const Wide before = std::exchange(sum, Plus(sum, value));
          value = exclusive ? before : sum;
        }
      }
    }
    Narrow(values, run.output().type, run.output().data);
    return absl::OkStatus();
  };
}

absl::StatusOr<Kernel> PrepareCumsum(PrepareContext& context) {
  const TensorView& input = context.input(0);
  TFLQ_ASSIGN_OR_RETURN(const int axis, AxisOf(context));
  TFLQ_RETURN_IF_ERROR(ShapeLikeInput(context));
  const AxisSplit split = SplitAt(input.shape, axis);
  const bool exclusive = context.options().Bool("exclusive");
  const bool reverse = context.options().Bool("reverse");
  if (FitsDouble(input.type)) return CumsumKernel<double>(split, exclusive, reverse);
  if (!FitsInt64(input.type) || IsQuantized(input)) return UnsupportedType(input);
  return CumsumKernel<int64_t>(split, exclusive, reverse);
}

}  // namespace

void AddScans(OpList& ops) {
  for (const bool largest : {true, false}) {
    ops.push_back({.code = largest ? OpCode::kArgMax : OpCode::kArgMin,
                   .min_inputs = 2,
                   .max_inputs = 2,
                   .prepare = std::bind_front(PrepareArgExtremum, largest),
                   .versions = {2, 2}});
  }
  ops.push_back(
      {.code = OpCode::kCumsum, .min_inputs = 2, .max_inputs = 2, .prepare = PrepareCumsum});
}

}  // namespace tflq::math
