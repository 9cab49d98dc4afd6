#include "runtime/ops/special/checks.h"

#include <cmath>
#include <limits>

namespace tflq::special {

absl::Status CheckType(const TensorView& view, std::string_view role, DType type) {
  if (view.type == type) return absl::OkStatus();
  return Unsupported(role, " '", view.tensor->name, "' must be ", TypeName(type), ", not ",
                     TypeName(view.type));
}

absl::Status CheckRank(const TensorView& view, std::string_view role, DType type, int rank) {
  TFLQ_ENSURE(view.rank() == rank, role, " '", view.tensor->name, "' must have rank ", rank,
              ", not shape ", ShapeText(view.shape));
  return CheckType(view, role, type);
}

absl::Status CheckOperand(const TensorView& view, std::string_view role, DType type,
                          const Shape& shape) {
  TFLQ_ENSURE(view.shape == shape, role, " '", view.tensor->name, "' must have shape ",
              ShapeText(shape), ", not ", ShapeText(view.shape));
  return CheckType(view, role, type);
}

absl::Status CheckScalar(const TensorView& view, std::string_view role, DType type) {
  TFLQ_ENSURE(view.size() == 1, role, " '", view.tensor->name, "' must be one value, not ",
              ShapeText(view.shape));
  return CheckType(view, role, type);
}

absl::Status CheckAffine(const Tensor& tensor, std::string_view role) {
  const QuantParams& quant = tensor.quant;
  TFLQ_ENSURE(quant.scale.size() == 1 && quant.scale[0] > 0 && std::isfinite(quant.scale[0]), role,
              " '", tensor.name, "' must have one positive scale");
  const IntegerBounds bounds = BoundsOf(tensor.type);
  const int32_t zero_point = quant.affine().zero_point;
  TFLQ_ENSURE(zero_point >= bounds.lo && zero_point <= bounds.hi, role, " '", tensor.name,
              "' has a zero point outside ", TypeName(tensor.type));
  return absl::OkStatus();
}

absl::Status SetOutput(PrepareContext& context, int output, DType type, Shape shape) {
  TFLQ_RETURN_IF_ERROR(CheckType(context.output(output), "the output", type));
  return context.SetOutputShape(output, std::move(shape));
}

absl::StatusOr<Shape> ShapeOperand(PrepareContext& context, int input) {
  const TensorView& view = context.input(input);
  TFLQ_ENSURE(view.rank() == 1, "the shape '", view.tensor->name, "' must be a vector");
  TFLQ_ASSIGN_OR_RETURN(const std::vector<int64_t> extents, context.Ints(input));
  Shape shape;
  for (const int64_t extent : extents) {
    TFLQ_ENSURE(extent >= 0 && extent <= std::numeric_limits<int32_t>::max(), "the shape '",
                view.tensor->name, "' has the extent ", extent);
    shape.push_back(static_cast<int32_t>(extent));
  }
  return shape;
}

absl::StatusOr<Activation> CheckedActivation(const Node& node) {
  const int64_t value = node.options.Int("fused_activation_function");
  TFLQ_ENSURE(value >= 0 && value <= static_cast<int64_t>(Activation::kSignBit),
              "there is no fused activation with the number ", value);
  return static_cast<Activation>(value);
}

}  // namespace tflq::special
