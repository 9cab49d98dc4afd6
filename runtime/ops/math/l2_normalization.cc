#include <cmath>

#include "graph/query.h"
#include "kernels/fixed_point_functions.h"
#include "runtime/ops/math/math_ops.h"
#include "runtime/ops/math/operands.h"

namespace tflq::math {
namespace {

constexpr float kOutputScale = 1.0f / 128;

void Normalize(std::span<const float> row, int32_t /*zero_point*/, float* out) {
  double squares = 0;
  for (const float x : row) squares += double{x} * x;
  const float norm = std::max(static_cast<float>(std::sqrt(squares)), 1e-6f);
  for (const float x : row) *out++ = x / norm;
}

template <typename T>
void Normalize(std::span<const T> row, int32_t zero_point, T* out) {
  int64_t squares = 0;
  for (const T q : row) squares += (q - zero_point) * (q - zero_point);
  Multiplier inverse = InverseSqrt(Saturate<int32_t>(squares));
  // The factor of 128 goes into the exponent in int8, and into the values in uint8.
  constexpr bool kSigned = std::is_signed_v<T>;
  if (kSigned) inverse.exponent += 7;
  for (const T q : row) {
    const int32_t steps = MultiplyDoubleRounding((q - zero_point) * (kSigned ? 1 : 128), inverse);
    *out++ = Saturate<T>(steps + (kSigned ? 0 : 128));
  }
}

template <typename T>
absl::Status NormalizeRows(const RunContext& run) {
  const TensorView& input = run.input(0);
  const std::span<const T> values = input.Span<const T>();
  const size_t depth = input.dim(-1);
  for (size_t start = 0; start < values.size(); start += depth) {
    Normalize(values.subspan(start, depth), input.affine().zero_point,
              run.output().As<T>() + start);
  }
  return absl::OkStatus();
}

absl::StatusOr<Kernel> PrepareL2Normalization(PrepareContext& context) {
  const TensorView& input = context.input(0);
  TFLQ_ENSURE(input.rank() >= 1, "the input must have at least one axis");
  TFLQ_ENSURE(FusedActivation(context.node()) == Activation::kNone,
              "it cannot have a fused activation");
  TFLQ_RETURN_IF_ERROR(ShapeLikeInput(context));
  if (input.type == DType::kFloat32) return NormalizeRows<float>;
  if (input.type != DType::kInt8 && input.type != DType::kUint8) return UnsupportedType(input);
  TFLQ_RETURN_IF_ERROR(TensorParams(input).status());
  const bool is_signed = input.type == DType::kInt8;
  TFLQ_RETURN_IF_ERROR(CheckFixedOutput(context.output(), {kOutputScale, is_signed ? 0 : 128}));
  return is_signed ? NormalizeRows<int8_t> : NormalizeRows<uint8_t>;
}

}  // namespace

void AddL2Normalization(OpList& ops) {
  ops.push_back({.code = OpCode::kL2Normalization,
                 .prepare = PrepareL2Normalization,
                 .scale_rule = ScaleRule::kFixed,
                 .fixed_int8 = {kOutputScale, 0},
                 .versions = {2, 2}});
}

}  // namespace tflq::math
