#include "runtime/ops/math/operands.h"

#include <algorithm>
#include <cmath>

#include "kernels/fixed_point.h"

namespace tflq::math {

bool IsActivationInteger(DType type) {
  return type == DType::kInt8 || type == DType::kUint8 || type == DType::kInt16;
}

bool IsQuantized(const TensorView& view) {
  return IsActivationInteger(view.type) && view.quant().quantized();
}

absl::Status UnsupportedType(const TensorView& view) {
  return Unsupported("there is no kernel for tensor '", view.tensor->name, "' in ",
                     IsQuantized(view) ? "quantized " : "", TypeName(view.type));
}

absl::Status CheckSameType(const TensorView& a, const TensorView& b) {
  TFLQ_ENSURE(a.type == b.type, "tensors '", a.tensor->name, "' and '", b.tensor->name,
              "' must have one type, not ", TypeName(a.type), " and ", TypeName(b.type));
  return absl::OkStatus();
}

absl::Status ShapeLikeInput(PrepareContext& context) {
  TFLQ_RETURN_IF_ERROR(CheckSameType(context.input(0), context.output()));
  return context.SetOutputShape(0, context.input(0).shape);
}

absl::Status CheckParams(const TensorView& view) {
  const std::string& name = view.tensor->name;
  TFLQ_ENSURE(!view.quant().scale.empty(), "tensor '", name, "' needs a scale and a zero point");
  for (const float scale : view.quant().scale) {
    TFLQ_ENSURE(scale > 0 && std::isfinite(scale), "tensor '", name, "' has the scale ", scale);
  }
  const IntegerBounds bounds = BoundsOf(view.type);
  for (const int64_t zero_point : view.quant().zero_point) {
    TFLQ_ENSURE(zero_point >= bounds.lo && zero_point <= bounds.hi, "tensor '", name,
                "' has the zero point ", zero_point, ", which is outside ", TypeName(view.type));
  }
  return absl::OkStatus();
}

absl::StatusOr<Affine> TensorParams(const TensorView& view) {
  TFLQ_RETURN_IF_ERROR(CheckParams(view));
  TFLQ_ENSURE(!view.quant().per_channel(), "tensor '", view.tensor->name,
              "' must have one scale, not ", view.quant().scale.size());
  return view.affine();
}

absl::StatusOr<Affine> ActivationParams(const TensorView& view) {
  TFLQ_ENSURE(view.type != DType::kInt16 || view.affine().zero_point == 0, "int16 tensor '",
              view.tensor->name, "' must have the zero point 0");
  return TensorParams(view);
}

absl::StatusOr<EndParams> ParamsOfEnds(const Operands& context) {
  TFLQ_ASSIGN_OR_RETURN(const Affine in, ActivationParams(context.input(0)));
  TFLQ_ASSIGN_OR_RETURN(const Affine out, ActivationParams(context.output()));
  return EndParams{in, out};
}

absl::Status CheckFixedOutput(const TensorView& output, Affine expected) {
  TFLQ_ASSIGN_OR_RETURN(const Affine params, TensorParams(output));
  TFLQ_ENSURE(std::abs(params.scale / expected.scale - 1) <= 1e-3f &&
                  params.zero_point == expected.zero_point,
              "the output must have the scale 1/", 1 / expected.scale, " and the zero point ",
              expected.zero_point, ", not ", params.scale, " and ", params.zero_point);
  return absl::OkStatus();
}

IntegerBounds StoredBounds(Range bounds, Affine params, DType type) {
  const IntegerBounds whole = BoundsOf(type);
  const auto stored = [&](float real) {
    return std::clamp(int64_t{params.zero_point} + RoundAndSaturate<int32_t>(real / params.scale),
                      whole.lo, whole.hi);
  };
  return {stored(bounds.lo), stored(bounds.hi)};
}

float LargestScale(std::span<const float> scales) {
  return scales.empty() ? 0 : std::ranges::max(scales);
}

absl::StatusOr<int> ResolveAxis(int64_t axis, int rank) {
  TFLQ_ENSURE(axis >= -rank && axis < rank, "axis ", axis, " is outside a tensor of rank ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

AxisSplit SplitAt(const Shape& shape, int axis) {
  // The other extents of an empty tensor may be huge, and no loop should count them.
  if (NumElements(shape) == 0) return {0, shape[axis], 0};
  const std::span extents(shape);
  return {NumElements(extents.first(axis)), shape[axis], NumElements(extents.subspan(axis + 1))};
}

}  // namespace tflq::math
