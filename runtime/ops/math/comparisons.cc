#include <functional>

#include "runtime/ops/math/binary.h"
#include "runtime/ops/math/math_ops.h"
#include "runtime/ops/math/operands.h"
#include "runtime/ops/math/widened.h"

namespace tflq::math {
namespace {

// Runtimes compare quantized values by their real ones, rounded to 1/256. Only the order of int16
// values is taken from the stored ones.
bool ComparesReals(OpCode code, DType type) {
  return type != DType::kInt16 || code == OpCode::kEqual || code == OpCode::kNotEqual;
}

absl::StatusOr<Kernel> CompareReals(const PrepareContext& context, BroadcastPlan plan,
                                    int64_t (*compare)(int64_t, int64_t)) {
  TFLQ_RETURN_IF_ERROR(CheckSameType(context.input(0), context.input(1)));
  TFLQ_ASSIGN_OR_RETURN(const Affine left, TensorParams(context.input(0)));
  TFLQ_ASSIGN_OR_RETURN(const Affine right, TensorParams(context.input(1)));
  if (std::max(left.scale, right.scale) >= 1) {
    return Unsupported("runtimes compare wrongly where a scale is 1 or more; keep it in float");
  }
  const auto real_of = [](Affine params) {
    return [params, scale = ToMultiplier(params.scale)](int64_t q) {
      return MultiplyDoubleRounding(static_cast<int32_t>(q - params.zero_point) * 256, scale);
    };
  };
  return WidenedBinary<int64_t>(
      std::move(plan), [compare, real_a = real_of(left), real_b = real_of(right)](
                           int64_t a, int64_t b) { return compare(real_a(a), real_b(b)); });
}

absl::StatusOr<Kernel> PrepareComparison(PrepareContext& context, const PlainFunction& function) {
  if (context.output().type != DType::kBool) return UnsupportedType(context.output());
  TFLQ_ASSIGN_OR_RETURN(BroadcastPlan plan, PlanBinary(context));
  if (IsQuantized(context.input(0)) && ComparesReals(context.node().code, context.input(0).type)) {
    return CompareReals(context, std::move(plan), function.integer);
  }
  return PlainBinaryKernel(context, std::move(plan), function);
}

// It stays in float where the rounding would cost more than two bits, or a scale is too large.
ScaleFloors ComparisonFloors(const Node& node, std::span<const float> inputs, DType type) {
  const float largest = LargestScale(inputs);
  const bool usable = !ComparesReals(node.code, type) || (largest >= 0x1p-10f && largest < 1);
  return usable ? ScaleFloors{} : kNoUsableScale;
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
       .scale_rule_for = SameInInt16,
       .scale_floors = ComparisonFloors,
       .versions = {2, int16_version}});
}

}  // namespace

void AddComparisons(OpList& ops) {
  for (OpDef def : {Comparison<std::equal_to<>>(OpCode::kEqual, 5),
                    Comparison<std::not_equal_to<>>(OpCode::kNotEqual, 4)}) {
    // The kernel takes any scales, but equal values stay equal only on one grid.
    def.scale_rule = ScaleRule::kSame;
    def.scale_rule_for = nullptr;
    ops.push_back(std::move(def));
  }
  ops.push_back(Comparison<std::less<>>(OpCode::kLess, 3));
  ops.push_back(Comparison<std::greater_equal<>>(OpCode::kGreaterEqual, 3));
  ops.push_back(Comparison<std::greater<>>(OpCode::kGreater, 1));
  ops.push_back(Comparison<std::less_equal<>>(OpCode::kLessEqual, 1));
}

}  // namespace tflq::math
