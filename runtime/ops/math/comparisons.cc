#include <functional>

#include "runtime/ops/math/binary.h"
#include "runtime/ops/math/math_ops.h"
#include "runtime/ops/math/operands.h"
#include "runtime/ops/math/widened.h"

namespace tflq::math {
namespace {

// Runtimes compare bytes by their real values, rounded to 1/256.
absl::StatusOr<Kernel> CompareBytes(const PrepareContext& context, BroadcastPlan plan,
                                    int64_t (*compare)(int64_t, int64_t)) {
  TFLQ_RETURN_IF_ERROR(CheckSameType(context.input(0), context.input(1)));
  std::array<std::array<int32_t, 256>, 2> reals{};
  const int64_t first = BoundsOf(context.input(0).type).lo;
  for (int input = 0; input < 2; ++input) {
    TFLQ_ASSIGN_OR_RETURN(const Affine params, TensorParams(context.input(input)));
    const Multiplier scale = ToMultiplier(params.scale);
    for (int i = 0; i < 256; ++i) {
      reals[input][i] =
          MultiplyDoubleRounding(static_cast<int32_t>(first + i - params.zero_point) * 256, scale);
    }
  }
  return WidenedBinary<int64_t>(std::move(plan), [=](int64_t a, int64_t b) {
    return compare(reals[0][a - first], reals[1][b - first]);
  });
}

absl::StatusOr<Kernel> PrepareComparison(PrepareContext& context, const PlainFunction& function) {
  if (context.output().type != DType::kBool) return UnsupportedType(context.output());
  TFLQ_ASSIGN_OR_RETURN(BroadcastPlan plan, PlanBinary(context));
  if (IsQuantized(context.input(0)) && context.input(0).type != DType::kInt16) {
    return CompareBytes(context, std::move(plan), function.integer);
  }
  return PlainBinaryKernel(context, std::move(plan), function);
}

ScaleRule SameInInt16(DType activation, Runtime) {
  return activation == DType::kInt16 ? ScaleRule::kSame : ScaleRule::kFree;
}

template <typename Compare>
OpDef Comparison(OpCode code, int int16_version) {
  constexpr auto kCompare = []<typename T>(T a, T b) -> T { return Compare()(a, b) ? 1 : 0; };
  const PlainFunction function = {kCompare, kCompare};
  return BinaryOp(
      {.code = code,
       .prepare = [=](PrepareContext& context) { return PrepareComparison(context, function); },
       .litert = kAllActivations,
       .micro = kFloatAndInt8,
       .scale_rule_for = SameInInt16,
       .versions = {2, int16_version}});
}

}  // namespace

void AddComparisons(OpList& ops) {
  ops.push_back(Comparison<std::equal_to<>>(OpCode::kEqual, 5));
  ops.push_back(Comparison<std::not_equal_to<>>(OpCode::kNotEqual, 4));
  ops.push_back(Comparison<std::less<>>(OpCode::kLess, 3));
  ops.push_back(Comparison<std::greater_equal<>>(OpCode::kGreaterEqual, 3));
  ops.push_back(Comparison<std::greater<>>(OpCode::kGreater, 1));
  ops.push_back(Comparison<std::less_equal<>>(OpCode::kLessEqual, 1));
}

}  // namespace tflq::math
