#include "runtime/ops/math/binary.h"

#include <cmath>
#include <optional>

#include "graph/query.h"
#include "runtime/ops/math/operands.h"
#include "runtime/ops/math/widened.h"

namespace tflq::math {
namespace {

struct Scales {
  float a = 0;
  float b = 0;
  float out = 0;
};

std::optional<int> NearPowerOfTwo(float scale) {
  const float exponent = std::log2(scale);
  if (std::abs(exponent - std::round(exponent)) >= 1e-3f) return std::nullopt;
  return static_cast<int>(std::round(exponent));
}

// LiteRT's other int16 sum, which only shifts. False where it does not apply.
absl::StatusOr<bool> AlignByShifts(const PrepareContext& context, Scales scales,
                                   BinaryQuantization& q) {
  if (context.output().type != DType::kInt16 || ForMicro(context) ||
      !context.options().Bool("pot_scale_int16")) {
    return false;
  }
  const std::optional<int> a = NearPowerOfTwo(scales.a);
  const std::optional<int> b = NearPowerOfTwo(scales.b);
  const std::optional<int> out = NearPowerOfTwo(scales.out);
  if (!a || !b || !out) return false;
  TFLQ_ENSURE(std::max(*a, *b) == *out,
              "with pot_scale_int16 set and scales that are powers of two, the output must have "
              "the larger of the inputs' scales");
  // Doubling, then halving, leaves only the rounding of the shift.
  q.left_shift = 1;
  q.a = {1 << 30, *a - *out};
  q.b = {1 << 30, *b - *out};
  q.result = ToMultiplier(1);
  return true;
}

// Brings both operands to twice the larger scale, with spare low bits.
void Align(BinaryFunction function, DType type, Scales scales, BinaryQuantization& q) {
  const bool squared = function == BinaryFunction::kSquaredDifference;
  const bool wide = type == DType::kInt16;
  q.left_shift = squared ? (wide ? 0 : 7) : (wide ? 15 : 20);
  const double common = 2.0 * std::max(scales.a, scales.b);
  const double step = std::ldexp(common, -q.left_shift);
  q.a = ToMultiplier(scales.a / common);
  q.b = ToMultiplier(scales.b / common);
  q.result = ToMultiplier((squared ? step * step : step) / scales.out);
}

// LiteRT forms these multipliers in float, and Micro in double.
template <typename Real>
void ScaleProduct(Scales scales, BinaryQuantization& q) {
  q.a = ToMultiplier(Real{scales.a} / scales.out);
  q.result = ToMultiplier(Real{scales.a} * scales.b / scales.out);
}

}  // namespace

OpDef BinaryOp(OpDef def, int rank) {
  def.min_inputs = def.max_inputs = 2;
  def.data_inputs = Inputs(0, 1);
  def.broadcast_inputs = rank > 0 ? Inputs(0, 1) : 0;
  def.broadcast_rank = rank;
  return def;
}

absl::StatusOr<BroadcastPlan> PlanBinary(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(BroadcastPlan plan,
                        BroadcastPlan::Of(context.input(0).shape, context.input(1).shape));
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, plan.shape()));
  return plan;
}

const char* ObjectToZero(int64_t divisor) {
  return divisor == 0 ? "an integer is divided by zero" : nullptr;
}

absl::StatusOr<Kernel> PlainBinaryKernel(const PrepareContext& context, BroadcastPlan plan,
                                         const PlainFunction& function) {
  TFLQ_RETURN_IF_ERROR(CheckSameType(context.input(0), context.input(1)));
  const DType type = context.input(0).type;
  const Range bounds = ActivationBounds(FusedActivation(context.node()));
  if (FitsDouble(type) && function.real != nullptr) {
    return WidenedBinary<double>(std::move(plan), [=](double a, double b) {
      return std::clamp<double>(function.real(a, b), bounds.lo, bounds.hi);
    });
  }
  if (!FitsInt64(type) || function.integer == nullptr) return UnsupportedType(context.input(0));
  const int64_t lo = std::isinf(bounds.lo) ? INT64_MIN : static_cast<int64_t>(bounds.lo);
  const int64_t hi = std::isinf(bounds.hi) ? INT64_MAX : static_cast<int64_t>(bounds.hi);
  Kernel kernel = WidenedBinary<int64_t>(std::move(plan), [=](int64_t a, int64_t b) {
    return std::clamp(function.integer(a, b), lo, hi);
  });
  if (function.objection == nullptr) return kernel;
  return [kernel = std::move(kernel), object = function.objection](const RunContext& run) {
    for (const int64_t value : Widened<int64_t>(run, run.input(1))) {
      if (const char* objection = object(value)) return Invalid(objection);
    }
    return kernel(run);
  };
}

absl::StatusOr<BinaryQuantization> QuantizeBinary(const PrepareContext& context,
                                                  BinaryFunction function) {
  if (function == BinaryFunction::kMaximum || function == BinaryFunction::kMinimum) {
    return BinaryQuantization{};
  }
  TFLQ_ASSIGN_OR_RETURN(const EndParams ends, ParamsOfEnds(context));
  TFLQ_ASSIGN_OR_RETURN(const Affine second, ActivationParams(context.input(1)));
  const DType type = context.output().type;
  const Scales scales = {ends.in.scale, second.scale, ends.out.scale};
  const IntegerBounds bounds =
      StoredBounds(ActivationBounds(FusedActivation(context.node())), ends.out, type);
  BinaryQuantization q = {.zero_a = ends.in.zero_point,
                          .zero_b = second.zero_point,
                          .zero_result = ends.out.zero_point,
                          .lo = static_cast<int32_t>(bounds.lo),
                          .hi = static_cast<int32_t>(bounds.hi)};
  if (function == BinaryFunction::kDiv) {
    q.result = ToMultiplier(scales.a / (scales.b * scales.out));
  } else if (function == BinaryFunction::kMul || function == BinaryFunction::kPrelu) {
    (ForMicro(context) ? ScaleProduct<double> : ScaleProduct<float>)(scales, q);
  } else {
    TFLQ_ASSIGN_OR_RETURN(const bool shifted, AlignByShifts(context, scales, q));
    if (!shifted) Align(function, type, scales, q);
  }
  return q;
}

}  // namespace tflq::math
