#ifndef TFLQ_RUNTIME_OPS_MATH_OPERANDS_H_
#define TFLQ_RUNTIME_OPS_MATH_OPERANDS_H_

#include <cstdint>

#include "runtime/op_def.h"

// Checks and small facts that the operators of this folder share.

namespace tflq::math {

inline bool ForMicro(const Operands& context) {
  return context.runtime().rounding == Runtime::kMicro;
}

// A tuned kernel or its reference, as the options ask.
template <typename Function>
Function* Choose(const Operands& context, Function* tuned, Function* reference) {
  return context.runtime().reference_kernels ? reference : tuned;
}

// int8, uint8 or int16: the types that integer kernels work in.
bool IsActivationInteger(DType type);
// Such a type, with a scale.
bool IsQuantized(const TensorView& view);

// Calls visit(T{}) for a type that IsActivationInteger.
template <typename Visit>
auto WithActivationInteger(DType type, Visit visit) {
  if (type == DType::kInt8) return visit(int8_t{});
  if (type == DType::kUint8) return visit(uint8_t{});
  return visit(int16_t{});
}

absl::Status UnsupportedType(const TensorView& view);
absl::Status CheckSameType(const TensorView& a, const TensorView& b);
// Gives the output the shape of input 0, whose type it must have.
absl::Status ShapeLikeInput(PrepareContext& context);

// Fails unless every scale is positive and finite, and every zero point within the type.
absl::Status CheckParams(const TensorView& view);
// Checked parameters, of which there must be one set.
absl::StatusOr<Affine> TensorParams(const TensorView& view);
// Likewise, where int16 must have the zero point 0.
absl::StatusOr<Affine> ActivationParams(const TensorView& view);

// Those of input 0 and of the output.
struct EndParams {
  Affine in;
  Affine out;
};
absl::StatusOr<EndParams> ParamsOfEnds(const Operands& context);

// For an operator whose output has constant parameters.
absl::Status CheckFixedOutput(const TensorView& output, Affine expected);

// The stored values that real bounds become, within the type.
IntegerBounds StoredBounds(Range bounds, Affine params, DType type);

// Floors that no scale reaches, which keeps the node in float.
inline constexpr ScaleFloors kNoUsableScale = {.input = kInfinity};
// 0 if there is none.
float LargestScale(std::span<const float> scales);

// An axis counted from the front.
absl::StatusOr<int> ResolveAxis(int64_t axis, int rank);

// A shape as three extents around one axis.
struct AxisSplit {
  int64_t outer = 1;
  int64_t extent = 1;
  int64_t inner = 1;
};
AxisSplit SplitAt(const Shape& shape, int axis);

}  // namespace tflq::math

#endif  // TFLQ_RUNTIME_OPS_MATH_OPERANDS_H_
