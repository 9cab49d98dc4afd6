#include "runtime/ops/math/reduction.h"

#include <algorithm>

#include "kernels/statistics.h"
#include "runtime/ops/math/operands.h"

namespace tflq::math {
namespace {

// A block has either one result for each column or one for each row.
template <typename T, typename Total>
void SumBlocks(const BroadcastPlan& walk, const T* values, std::span<Total> sums,
               bool reference_kernels) {
  using Adder = void (*)(std::span<const T>, std::span<Total>);
  const bool by_column = walk.columns().stride_b != 0;
  const Adder tuned = by_column ? Adder{AddChannelSums} : Adder{AddRowSums};
  const Adder plain = by_column ? Adder{reference::AddChannelSums} : Adder{reference::AddRowSums};
  const Adder add = reference_kernels ? plain : tuned;
  const size_t block = walk.rows().size * walk.columns().size;
  const size_t results = by_column ? walk.columns().size : walk.rows().size;
  std::ranges::fill(sums, 0);
  walk.ForEachBlock([&](int64_t value, int64_t result, int64_t) {
    add({values + value, block}, sums.subspan(result, results));
  });
}

}  // namespace

absl::StatusOr<Reduction> Reduction::Plan(PrepareContext& context) {
  const TensorView& input = context.input(0);
  TFLQ_RETURN_IF_ERROR(CheckSameType(input, context.output()));
  TFLQ_ASSIGN_OR_RETURN(std::vector<int64_t> axes, context.Ints(1));
  // Runtimes let a scalar be reduced over any axis.
  if (input.rank() == 0) axes.clear();
  std::vector<bool> reduced(input.rank());
  for (const int64_t axis : axes) {
    TFLQ_ASSIGN_OR_RETURN(const int index, ResolveAxis(axis, input.rank()));
    reduced[index] = true;
  }
  Shape kept;
  Shape remaining;
  Shape gone;
  for (int axis = 0; axis < input.rank(); ++axis) {
    kept.push_back(reduced[axis] ? 1 : input.shape[axis]);
    (reduced[axis] ? gone : remaining).push_back(input.shape[axis]);
  }
  TFLQ_RETURN_IF_ERROR(
      context.SetOutputShape(0, context.options().Bool("keep_dims") ? kept : remaining));
  TFLQ_ASSIGN_OR_RETURN(BroadcastPlan walk, BroadcastPlan::Of(input.shape, kept));
  return Reduction{std::move(walk), input.size() == 0 ? 0 : NumElements(gone)};
}

void Reduction::Sum(const float* values, std::span<float> sums, bool reference_kernels) const {
  SumBlocks(walk, values, sums, reference_kernels);
}

void Reduction::Sum(const int8_t* values, std::span<int32_t> sums, bool reference_kernels) const {
  SumBlocks(walk, values, sums, reference_kernels);
}

}  // namespace tflq::math
