#ifndef TFLQ_RUNTIME_OPS_SPECIAL_CHECKS_H_
#define TFLQ_RUNTIME_OPS_SPECIAL_CHECKS_H_

#include <string_view>

#include "runtime/kernel.h"

namespace tflq::special {

// `role` names the operand in the message, as in "the bias".
absl::Status CheckType(const TensorView& view, std::string_view role, DType type);
absl::Status CheckRank(const TensorView& view, std::string_view role, DType type, int rank);
absl::Status CheckOperand(const TensorView& view, std::string_view role, DType type,
                          const Shape& shape);
// One value, in any rank.
absl::Status CheckScalar(const TensorView& view, std::string_view role, DType type);
// One positive, finite scale, and a zero point that the type can hold.
absl::Status CheckAffine(const Tensor& tensor, std::string_view role);

// Checks the output's type and sets its shape.
absl::Status SetOutput(PrepareContext& context, int output, DType type, Shape shape);
// The values of an integer vector that is a shape.
absl::StatusOr<Shape> ShapeOperand(PrepareContext& context, int input);

// The fused activation, unless it is none that the file format has.
absl::StatusOr<Activation> CheckedActivation(const Node& node);

}  // namespace tflq::special

#endif  // TFLQ_RUNTIME_OPS_SPECIAL_CHECKS_H_
