#include <cmath>
#include <optional>

#include "runtime/ops/math/binary.h"
#include "runtime/ops/math/math_ops.h"
#include "runtime/ops/math/operands.h"
#include "runtime/ops/math/unary.h"
#include "runtime/ops/math/widened.h"

// The operators of several inputs that ignore scales.

namespace tflq::math {
namespace {

absl::StatusOr<Kernel> PreparePlain(PrepareContext& context, const PlainFunction& function) {
  TFLQ_RETURN_IF_ERROR(CheckSameType(context.input(0), context.output()));
  TFLQ_ASSIGN_OR_RETURN(BroadcastPlan plan, PlanBinary(context));
  return PlainBinaryKernel(context, std::move(plan), function);
}

auto Plain(PlainFunction function) {
  return [function](PrepareContext& context) { return PreparePlain(context, function); };
}

// The remainder with the divisor's sign, from the one with the dividend's.
template <typename T>
T TowardDivisor(T remainder, T divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

int64_t FloorMod(int64_t a, int64_t b) { return b == -1 ? 0 : TowardDivisor(a % b, b); }
double FloorMod(double a, double b) { return TowardDivisor(std::fmod(a, b), b); }

int64_t FloorDiv(int64_t a, int64_t b) {
  if (b == -1) return Times(a, b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}
double FloorDiv(double a, double b) { return std::floor(a / b); }

int64_t Power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2, base = Times(base, base)) {
    if (exponent % 2 == 1) result = Times(result, base);
  }
  return result;
}
double Power(double base, double exponent) { return std::pow(base, exponent); }

const char* ObjectToNegative(int64_t exponent) {
  return exponent < 0 ? "an integer is raised to a negative power" : nullptr;
}

// The cheaper function that a constant exponent stands for.
std::optional<UnaryFunction> FixedPower(const PrepareContext& context) {
  const TensorView& exponent = context.input(1);
  if (context.input(0).type != DType::kFloat32 || exponent.type != DType::kFloat32 ||
      !context.is_constant(1) || exponent.size() != 1) {
    return std::nullopt;
  }
  if (*exponent.As<float>() == 2) return UnaryFunction::kSquare;
  if (*exponent.As<float>() == 3) return UnaryFunction::kCube;
  return std::nullopt;
}

absl::StatusOr<Kernel> PreparePow(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(Kernel general, PreparePlain(context, {Power, Power, ObjectToNegative}));
  const std::optional<UnaryFunction> fixed = FixedPower(context);
  return fixed ? FloatKernel(context, *fixed) : general;
}

// A shift is clamped to the bits that the type has.
absl::StatusOr<Kernel> PrepareRightShift(PrepareContext& context) {
  const TensorView& input = context.input(0);
  if (!FitsInt64(input.type)) return UnsupportedType(input);
  TFLQ_RETURN_IF_ERROR(CheckSameType(input, context.input(1)));
  TFLQ_RETURN_IF_ERROR(CheckSameType(input, context.output()));
  TFLQ_ASSIGN_OR_RETURN(BroadcastPlan plan, PlanBinary(context));
  const int64_t limit = TypeBits(input.type) - 1;
  return WidenedBinary<int64_t>(std::move(plan), [limit](int64_t a, int64_t bits) {
    return a >> std::clamp<int64_t>(bits, 0, limit);
  });
}

int64_t ShiftLeft(int64_t a, int64_t bits) { return bits < 0 || bits > 63 ? 0 : a << bits; }

template <typename Wide>
absl::Status SumInputs(const RunContext& run) {
  const std::span<Wide> sums = Widened<Wide>(run, run.input(0));
  for (int input = 1; input < run.num_inputs(); ++input) {
    const std::span<Wide> terms = Widened<Wide>(run, run.input(input), 1);
    for (size_t i = 0; i < sums.size(); ++i) sums[i] = Plus(sums[i], terms[i]);
  }
  Narrow(sums, run.output().type, run.output().data);
  return absl::OkStatus();
}

absl::StatusOr<Kernel> PrepareAddN(PrepareContext& context) {
  const TensorView& first = context.input(0);
  for (int i = 1; i < context.num_inputs(); ++i) {
    TFLQ_ENSURE(context.has_input(i), "input ", i, " is missing");
    TFLQ_RETURN_IF_ERROR(CheckSameType(first, context.input(i)));
    TFLQ_ENSURE(context.input(i).shape == first.shape, "inputs must have one shape, not ",
                ShapeText(first.shape), " and ", ShapeText(context.input(i).shape));
  }
  TFLQ_RETURN_IF_ERROR(ShapeLikeInput(context));
  if (FitsDouble(first.type)) return SumInputs<double>;
  if (FitsInt64(first.type) && !IsQuantized(first)) return SumInputs<int64_t>;
  return UnsupportedType(first);
}

}  // namespace

void AddPlainArithmetic(OpList& ops) {
  const auto add = [&](OpCode code, auto prepare, int rank = 4) {
    ops.push_back(BinaryOp({.code = code, .prepare = prepare}, rank));
  };
  const auto bit_and = Plain({.integer = [](int64_t a, int64_t b) { return a & b; }});
  add(OpCode::kPow, PreparePow);
  add(OpCode::kFloorDiv, Plain({FloorDiv, FloorDiv, ObjectToZero}));
  add(OpCode::kFloorMod, Plain({FloorMod, FloorMod, ObjectToZero}));
  add(OpCode::kAtan2, Plain({[](double y, double x) { return std::atan2(y, x); }}), 0);
  add(OpCode::kLogicalAnd, bit_and);
  add(OpCode::kLogicalOr, Plain({.integer = [](int64_t a, int64_t b) { return a | b; }}));
  add(OpCode::kBitwiseXor, Plain({.integer = [](int64_t a, int64_t b) { return a ^ b; }}));
  add(OpCode::kRightShift, PrepareRightShift);
  add(OpCode::kStablehloAnd, bit_and, 0);
  add(OpCode::kStablehloShiftLeft, Plain({.integer = ShiftLeft}), 0);
  ops.push_back({.code = OpCode::kAddN,
                 .min_inputs = 2,
                 .max_inputs = kAnyCount,
                 .prepare = PrepareAddN,
                 .data_inputs = kAllInputs,
                 .flow = Flow::kSum});
}

}  // namespace tflq::math
