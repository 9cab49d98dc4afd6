#ifndef TFLQ_RUNTIME_OPS_MATH_REDUCTION_H_
#define TFLQ_RUNTIME_OPS_MATH_REDUCTION_H_

#include <span>

#include "runtime/ops/broadcast.h"

namespace tflq::math {

// A reduction of input 0 over the axes that input 1 lists.
struct Reduction {
  // Operand a is the input, and b the result as if its axes were kept.
  BroadcastPlan walk;
  // How many values go into each result.
  int64_t count = 0;

  // Also gives the output its shape, and checks that it has the input's type.
  static absl::StatusOr<Reduction> Plan(PrepareContext& context);

  // Calls visit(index of a value, index of its result), in the input's order.
  template <typename Visit>
  void ForEach(Visit visit) const {
    const BroadcastPlan::Axis rows = walk.rows();
    const BroadcastPlan::Axis columns = walk.columns();
    walk.ForEachBlock([&](int64_t value, int64_t result, int64_t) {
      for (int64_t row = 0; row < rows.size; ++row, result += rows.stride_b) {
        for (int64_t i = 0; i < columns.size; ++i) visit(value++, result + i * columns.stride_b);
      }
    });
  }

  void Sum(const float* values, std::span<float> sums, bool reference_kernels) const;
  void Sum(const int8_t* values, std::span<int32_t> sums, bool reference_kernels) const;
};

}  // namespace tflq::math

#endif  // TFLQ_RUNTIME_OPS_MATH_REDUCTION_H_
