#include <algorithm>
#include <limits>

#include "runtime/ops/special/checks.h"
#include "runtime/ops/special/combine.h"
#include "runtime/ops/special/indexing.h"
#include "runtime/ops/special/special_ops.h"

namespace tflq::special {
namespace {

// What a segment without members comes to.
template <typename T>
T Neutral(Combination combination) {
  if (combination == Combination::kMinimum) return std::numeric_limits<T>::max();
  if (combination == Combination::kMaximum) return std::numeric_limits<T>::lowest();
  return combination == Combination::kProduct ? 1 : 0;
}

template <typename T>
absl::Status FoldSegments(const RunContext& context, Combination combination, Combiner combine) {
  const TensorView& output = context.output();
  const int64_t depth = NumElements(Inner(output.shape, 1));
  std::ranges::fill(output.Span<T>(), Neutral<T>(combination));
  const T* row = context.input(0).As<T>();
  for (const int32_t id : context.input(1).Span<int32_t>()) {
    TFLQ_ENSURE(id < output.dim(0), "it has ", output.dim(0), " segments, but got the id ", id);
    // A negative id drops its row.
    if (id >= 0) combine(output.As<T>() + id * depth, row, depth);
    row += depth;
  }
  return absl::OkStatus();
}

absl::StatusOr<Kernel> PrepareSegments(PrepareContext& context, Combination combination,
                                       int64_t segments) {
  const TensorView &data = context.input(0), &ids = context.input(1);
  if (data.type != DType::kInt32)
    TFLQ_RETURN_IF_ERROR(CheckType(data, "the data", DType::kFloat32));
  TFLQ_RETURN_IF_ERROR(CheckType(ids, "the segment ids", DType::kInt32));
  TFLQ_ENSURE(ids.rank() <= data.rank() &&
                  std::equal(ids.shape.begin(), ids.shape.end(), data.shape.begin()),
              "its ids ", ShapeText(ids.shape), " do not fit its data ", ShapeText(data.shape));
  TFLQ_ENSURE(segments >= 0 && segments <= std::numeric_limits<int32_t>::max(), "it cannot have ",
              segments, " segments");
  Shape shape = Inner(data.shape, ids.rank());
  shape.insert(shape.begin(), static_cast<int32_t>(segments));
  TFLQ_RETURN_IF_ERROR(SetOutput(context, 0, data.type, std::move(shape)));
  TFLQ_ASSIGN_OR_RETURN(const Combiner combine, CombinerOf(combination, data.type));
  const auto fold = data.type == DType::kInt32 ? FoldSegments<int32_t> : FoldSegments<float>;
  return Kernel([=](const RunContext& run) { return fold(run, combination, combine); });
}

absl::StatusOr<Kernel> PrepareSorted(PrepareContext& context) {
  TFLQ_RETURN_IF_ERROR(CheckRank(context.input(1), "the segment ids", DType::kInt32, 1));
  TFLQ_ASSIGN_OR_RETURN(const std::vector<int64_t> ids, context.Ints(1));
  TFLQ_ENSURE(std::ranges::is_sorted(ids) && (ids.empty() || ids[0] >= 0),
              "its segment ids must be sorted and not negative");
  return PrepareSegments(context, Combination::kSum, ids.empty() ? 0 : ids.back() + 1);
}

}  // namespace

void AddSegmentOps(OpList& ops) {
  ops.push_back(
      {.code = OpCode::kSegmentSum, .min_inputs = 2, .max_inputs = 2, .prepare = PrepareSorted});
  const auto add = [&](OpCode code, Combination combination) {
    const auto prepare = [combination](PrepareContext& context) -> absl::StatusOr<Kernel> {
      TFLQ_RETURN_IF_ERROR(CheckScalar(context.input(2), "the number of segments", DType::kInt32));
      TFLQ_ASSIGN_OR_RETURN(const std::vector<int64_t> segments, context.Ints(2));
      return PrepareSegments(context, combination, segments[0]);
    };
    ops.push_back({.code = code, .min_inputs = 3, .max_inputs = 3, .prepare = prepare});
  };
  add(OpCode::kUnsortedSegmentSum, Combination::kSum);
  add(OpCode::kUnsortedSegmentProd, Combination::kProduct);
  add(OpCode::kUnsortedSegmentMin, Combination::kMinimum);
  add(OpCode::kUnsortedSegmentMax, Combination::kMaximum);
}

}  // namespace tflq::special
