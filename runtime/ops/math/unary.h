#ifndef TFLQ_RUNTIME_OPS_MATH_UNARY_H_
#define TFLQ_RUNTIME_OPS_MATH_UNARY_H_

#include <functional>

#include "kernels/elementwise.h"
#include "runtime/ops/math/operands.h"
#include "runtime/ops/math/widened.h"

// What elementwise operators of one input share.

namespace tflq::math {

using FloatRun = std::function<void(const float*, std::span<float>)>;

// For any type that FitsDouble; those other than float32 pass through it.
Kernel FloatKernel(FloatRun compute);
Kernel FloatKernel(const PrepareContext& context, UnaryFunction function);

Kernel ByteTableKernel(const PrepareContext& context, const ByteTable& table);

// The kernel for a function from stored values to stored values, whose results it saturates. From
// bytes to bytes it is a table.
template <typename Function>
Kernel StoredValueKernel(const PrepareContext& context, Function function) {
  const IntegerBounds from = BoundsOf(context.input(0).type);
  const IntegerBounds to = BoundsOf(context.output().type);
  const auto saturated = [=](int64_t q) {
    return std::clamp<int64_t>(function(static_cast<int32_t>(q)), to.lo, to.hi);
  };
  if (from.hi - from.lo != 255 || to.hi - to.lo != 255) return WidenedUnary<int64_t>(saturated);
  ByteTable table;
  for (int64_t q = from.lo; q <= from.hi; ++q) {
    table[static_cast<uint8_t>(q)] = static_cast<uint8_t>(saturated(q));
  }
  return ByteTableKernel(context, table);
}

// Between any two integer types of up to 32 bits.
Kernel RescaleKernel(const PrepareContext& context, EndParams params, Multiplier scale,
                     IntegerBounds bounds);

// A real function as the runtimes tabulate it: whole in 8 bits, and interpolated in 16.
Kernel TabulatedKernel(const PrepareContext& context, EndParams params,
                       const std::function<float(float)>& function);

// The forms of one operator. Any may be missing.
struct UnaryForms {
  std::function<Kernel(const PrepareContext&)> real;
  std::function<absl::StatusOr<Kernel>(const PrepareContext&, EndParams)> quantized;
  // For integers without a scale, and for all where there is no quantized form.
  int64_t (*integer)(int64_t) = nullptr;
};

std::function<Kernel(const PrepareContext&)> RealForm(UnaryFunction function);
std::function<Kernel(const PrepareContext&)> RealForm(double (*function)(double));

// The prepare function that picks a form by the input's type.
std::function<absl::StatusOr<Kernel>(PrepareContext&)> Elementwise(UnaryForms forms);

// Under a larger ratio of scales a value wraps in its shift to the left, where it should saturate.
ScaleFloors RescaleFloors(const Node& node, std::span<const float> inputs, DType type);

}  // namespace tflq::math

#endif  // TFLQ_RUNTIME_OPS_MATH_UNARY_H_
