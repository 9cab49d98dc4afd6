#ifndef TFLQ_RUNTIME_OPS_BROADCAST_H_
#define TFLQ_RUNTIME_OPS_BROADCAST_H_

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "runtime/kernel.h"

namespace tflq {

// The shape that both stretch to, by NumPy's rule.
absl::StatusOr<Shape> BroadcastShapes(const Shape& a, const Shape& b);

// How to walk two operands along their common shape. Neighbouring axes that behave alike are
// merged, and the last two that remain make a block.
class BroadcastPlan {
 public:
  // Strides count elements, and are 0 where an operand repeats.
  struct Axis {
    int64_t size = 1;
    int64_t stride_a = 0;
    int64_t stride_b = 0;
  };
  using BlockVisitor = absl::FunctionRef<void(int64_t a, int64_t b, int64_t out)>;
  using RunVisitor = absl::FunctionRef<void(const void* a, const void* b, void* out, size_t count)>;

  static absl::StatusOr<BroadcastPlan> Of(const Shape& a, const Shape& b);

  const Shape& shape() const { return shape_; }
  const Axis& rows() const { return axes_[1]; }
  // Its strides are 0 or 1.
  const Axis& columns() const { return axes_[0]; }

  // Gives the offsets at which each block starts, in the output's order.
  void ForEachBlock(BlockVisitor visit) const;
  // Gives long contiguous runs, spelling out an operand that repeats, so that a kernel needs no
  // form of its own for a scalar or a row. Elements have 1, 2, 4 or 8 bytes.
  void ForEachRun(const TensorView& a, const TensorView& b, const TensorView& out,
                  RunVisitor visit) const;

 private:
  void Walk(size_t axis, int64_t a, int64_t b, int64_t& out, BlockVisitor visit) const;

  Shape shape_;
  // The innermost first, and at least two.
  std::vector<Axis> axes_;
};

}  // namespace tflq

#endif  // TFLQ_RUNTIME_OPS_BROADCAST_H_
