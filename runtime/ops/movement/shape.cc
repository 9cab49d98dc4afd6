#include <cmath>
#include <limits>

#include "runtime/ops/movement/movement.h"

namespace tflq::movement {
namespace {

// A kernel whose result is known once it is prepared.
absl::StatusOr<Kernel> Yield(PrepareContext& context, Shape shape, const Shape& result) {
  const DType type = context.output().type;
  TFLQ_ENSURE(type == DType::kInt32 || type == DType::kInt64, "the output must be int32 or int64");
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, std::move(shape)));
  return [values = std::vector<int64_t>(result.begin(), result.end())](const RunContext& run) {
    Narrow(values, run.output());
    return absl::OkStatus();
  };
}

absl::StatusOr<Kernel> PrepareShape(PrepareContext& context) {
  return Yield(context, {context.input(0).rank()}, context.input(0).shape);
}

absl::StatusOr<Kernel> PrepareRank(PrepareContext& context) {
  return Yield(context, {}, {context.input(0).rank()});
}

absl::StatusOr<Kernel> PrepareBroadcastArgs(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(const Shape a, Int32s(context, 0, "first shape"));
  TFLQ_ASSIGN_OR_RETURN(const Shape b, Int32s(context, 1, "second shape"));
  TFLQ_ASSIGN_OR_RETURN(const Shape shape, BroadcastTogether(a, b));
  return Yield(context, {static_cast<int32_t>(shape.size())}, shape);
}

// Integers are added as `Sum`, an unsigned type, since the step after the last one may overflow.
template <typename T, typename Sum = T>
absl::StatusOr<Kernel> RangeKernel(PrepareContext& context) {
  const T start = *context.input(0).As<T>();
  const T limit = *context.input(1).As<T>();
  const T delta = *context.input(2).As<T>();
  TFLQ_ENSURE((delta > 0 && start <= limit) || (delta < 0 && start >= limit), "steps of ", delta,
              " do not lead from ", start, " to ", limit);
  const Sum length = delta > 0 ? Sum(limit) - Sum(start) : Sum(start) - Sum(limit);
  const Sum step = delta > 0 ? Sum(delta) : -Sum(delta);
  double count = std::ceil(length / step);
  if constexpr (std::is_integral_v<T>) count += length % step != 0;
  TFLQ_ENSURE(count <= std::numeric_limits<int32_t>::max(), "the range is too long");
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, {static_cast<int32_t>(count)}));
  return [start, delta](const RunContext& run) {
    Sum value = start;
    for (T& element : run.output().Span<T>()) {
      element = static_cast<T>(value);
      value += Sum(delta);
    }
    return absl::OkStatus();
  };
}

absl::StatusOr<Kernel> PrepareRange(PrepareContext& context) {
  TFLQ_RETURN_IF_ERROR(ElementWidth(context, kAllInputs).status());
  for (int i = 0; i < 3; ++i) {
    TFLQ_RETURN_IF_ERROR(CheckSingleValue(context.input(i), "start, limit and step each"));
    TFLQ_RETURN_IF_ERROR(context.RequireValues(i));
  }
  const DType type = context.output().type;
  if (type == DType::kFloat32) return RangeKernel<float>(context);
  if (type == DType::kInt32) return RangeKernel<int32_t, uint32_t>(context);
  if (type == DType::kInt64) return RangeKernel<int64_t, uint64_t>(context);
  return Unsupported("the runtime cannot run it on ", TypeName(type), " tensors");
}

}  // namespace

void AddShapeOps(OpList& ops) {
  ops.push_back({.code = OpCode::kShape, .prepare = PrepareShape, .flow = Flow::kShapeOnly});
  ops.push_back({.code = OpCode::kRank, .prepare = PrepareRank, .flow = Flow::kShapeOnly});
  ops.push_back({.code = OpCode::kBroadcastArgs,
                 .min_inputs = 2,
                 .max_inputs = 2,
                 .prepare = PrepareBroadcastArgs,
                 .data_inputs = 0});
  ops.push_back({.code = OpCode::kRange,
                 .min_inputs = 3,
                 .max_inputs = 3,
                 .prepare = PrepareRange,
                 .data_inputs = kAllInputs});
}

}  // namespace tflq::movement
