#include <bit>
#include <cmath>
#include <limits>

#include "kernels/fixed_point.h"
#include "runtime/ops/math/math_ops.h"
#include "runtime/ops/math/operands.h"
#include "runtime/ops/math/reduction.h"
#include "runtime/ops/math/widened.h"

namespace tflq::math {
namespace {

constexpr auto kPlus = [](auto a, auto b) { return Plus(a, b); };
constexpr auto kTimes = [](auto a, auto b) { return Times(a, b); };
constexpr auto kGreater = [](auto a, auto b) { return std::max(a, b); };
constexpr auto kLesser = [](auto a, auto b) { return std::min(a, b); };

// The kernel that folds each result's values into `start`, and stores finish(total).
template <typename Wide, typename Fold, typename Finish = std::identity>
Kernel FoldKernel(Reduction reduction, Wide start, Fold fold, Finish finish = {}) {
  return [=, reduction = std::move(reduction)](const RunContext& run) {
    const TensorView& output = run.output();
    const std::span<Wide> values = Widened<Wide>(run, run.input(0));
    const std::span totals(run.Scratch<Wide>(output.size(), 1), output.size());
    std::ranges::fill(totals, start);
    reduction.ForEach([&](int64_t i, int64_t to) { totals[to] = fold(totals[to], values[i]); });
    for (Wide& total : totals) total = finish(total);
    Narrow(totals, output.type, output.data);
    return absl::OkStatus();
  };
}

template <typename Fold>
absl::StatusOr<Kernel> PlainFold(const PrepareContext& context, Reduction reduction,
                                 double real_start, int64_t integer_start, Fold fold) {
  const TensorView& input = context.input(0);
  if (FitsDouble(input.type)) return FoldKernel(std::move(reduction), real_start, fold);
  if (FitsInt64(input.type)) return FoldKernel(std::move(reduction), integer_start, fold);
  return UnsupportedType(input);
}

// Divides by the count, keeping as many bits of the mantissa as the runtimes do.
Multiplier PerValue(Multiplier scale, int64_t count) {
  if (count == 0) return {};
  const int log2 = 63 - std::countl_zero(static_cast<uint64_t>(count));
  const int shift = std::min({log2, 32, 31 + scale.exponent});
  return {static_cast<int32_t>((int64_t{scale.mantissa} << shift) / count), scale.exponent - shift};
}

// From a sum of stored values to the stored result.
class SumScaler {
 public:
  SumScaler(const PrepareContext& context, EndParams params, int64_t count, bool mean)
      : params_(params),
        count_(count),
        bounds_(BoundsOf(context.output().type)),
        scale_(ToMultiplier(double{params.in.scale} / params.out.scale)),
        in_float_(!mean && !ForMicro(context)) {
    if (mean) scale_ = PerValue(scale_, count);
  }

  int64_t operator()(int64_t sum) const {
    const int64_t steps = in_float_ ? InFloat(sum) : InFixedPoint(sum);
    return std::clamp(steps + params_.out.zero_point, bounds_.lo, bounds_.hi);
  }

 private:
  int32_t InFixedPoint(int64_t sum) const {
    return MultiplyDoubleRounding(static_cast<int32_t>(sum - params_.in.zero_point * count_),
                                  scale_);
  }
  // As LiteRT's optimized SUM has it. Its reference kernel reads every type as uint8.
  int32_t InFloat(int64_t sum) const {
    const float ratio = params_.in.scale / params_.out.scale;
    const float offset =
        static_cast<float>(params_.in.zero_point) * ratio * static_cast<float>(count_);
    return RoundAndSaturate<int32_t>(static_cast<float>(sum) * ratio - offset);
  }

  EndParams params_;
  int64_t count_;
  IntegerBounds bounds_;
  Multiplier scale_;
  bool in_float_;
};

absl::StatusOr<Kernel> QuantizedSum(const PrepareContext& context, Reduction reduction, bool mean) {
  TFLQ_ASSIGN_OR_RETURN(const EndParams params, ParamsOfEnds(context));
  const SumScaler finish(context, params, reduction.count, mean);
  if (context.input(0).type != DType::kInt8) {
    return FoldKernel(std::move(reduction), int64_t{0}, kPlus, finish);
  }
  return [finish, reduction = std::move(reduction)](const RunContext& run) {
    const std::span<int8_t> out = run.output().Span<int8_t>();
    const std::span sums(run.Scratch<int32_t>(std::ssize(out)), out.size());
    reduction.Sum(run.input(0).As<int8_t>(), sums, run.runtime().reference_kernels);
    for (size_t i = 0; i < out.size(); ++i) out[i] = static_cast<int8_t>(finish(sums[i]));
    return absl::OkStatus();
  };
}

absl::StatusOr<Kernel> PrepareSum(bool mean, PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(Reduction reduction, Reduction::Plan(context));
  const TensorView& input = context.input(0);
  const int64_t divisor = mean ? reduction.count : 1;
  if (input.type == DType::kFloat32) {
    return [divisor, reduction = std::move(reduction)](const RunContext& run) {
      const std::span<float> sums = run.output().Span<float>();
      reduction.Sum(run.input(0).As<float>(), sums, run.runtime().reference_kernels);
      for (float& sum : sums) sum /= static_cast<float>(divisor);
      return absl::OkStatus();
    };
  }
  if (IsQuantized(input)) return QuantizedSum(context, std::move(reduction), mean);
  if (FitsDouble(input.type)) {
    return FoldKernel(std::move(reduction), 0.0, kPlus,
                      [divisor](double sum) { return sum / static_cast<double>(divisor); });
  }
  if (!FitsInt64(input.type)) return UnsupportedType(input);
  return FoldKernel(std::move(reduction), int64_t{0}, kPlus,
                    [divisor](int64_t sum) { return divisor == 0 ? 0 : sum / divisor; });
}

// Products do pass 32 bits, and then the runtime's wrap.
int32_t WrappingMultiplyWide(int64_t x, Multiplier m) {
  const int shift = 15 - std::clamp(m.exponent, -31, 14);
  return static_cast<int32_t>(
      Plus(Times(x, int64_t{ShortMantissa(m)}), int64_t{1} << (shift - 1)) >> shift);
}

// Each step takes an equal share of the rescaling, which keeps the product in range.
absl::StatusOr<Kernel> QuantizedProduct(const PrepareContext& context, Reduction reduction) {
  constexpr int64_t kNoFactorYet = INT64_MIN;
  TFLQ_ASSIGN_OR_RETURN(const EndParams params, ParamsOfEnds(context));
  TFLQ_ENSURE(reduction.count > 0, "a quantized product needs at least one value");
  const double share = 1.0 / static_cast<double>(reduction.count);
  const Multiplier scale =
      ToMultiplier(params.in.scale / std::pow(double{params.out.scale}, share));
  const IntegerBounds bounds = BoundsOf(context.output().type);
  const auto fold = [=](int64_t product, int64_t q) -> int64_t {
    const int64_t factor = q - params.in.zero_point;
    return product == kNoFactorYet ? factor : WrappingMultiplyWide(product * factor, scale);
  };
  return FoldKernel(std::move(reduction), kNoFactorYet, fold, [=](int64_t product) {
    return std::clamp(int64_t{WrappingMultiplyWide(product, scale)} + params.out.zero_point,
                      bounds.lo, bounds.hi);
  });
}

absl::StatusOr<Kernel> PrepareProduct(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(Reduction reduction, Reduction::Plan(context));
  if (IsQuantized(context.input(0))) return QuantizedProduct(context, std::move(reduction));
  return PlainFold(context, std::move(reduction), 1, 1, kTimes);
}

// On bool, these are also "any" and "all".
absl::StatusOr<Kernel> PrepareExtremum(bool largest, PrepareContext& context) {
  constexpr double kHighest = std::numeric_limits<float>::max();
  TFLQ_ASSIGN_OR_RETURN(Reduction reduction, Reduction::Plan(context));
  const TensorView& input = context.input(0);
  TFLQ_ENSURE(!IsQuantized(input) || input.affine() == context.output().affine(),
              "the output must have the input's scale and zero point");
  const IntegerBounds bounds =
      input.type == DType::kBool ? IntegerBounds{0, 1} : BoundsOf(input.type);
  return largest ? PlainFold(context, std::move(reduction), -kHighest, bounds.lo, kGreater)
                 : PlainFold(context, std::move(reduction), kHighest, bounds.hi, kLesser);
}

OpDef ReductionOp(OpDef def) {
  def.min_inputs = def.max_inputs = 2;
  def.axes_input = 1;
  return def;
}

}  // namespace

void AddReductions(OpList& ops) {
  ops.push_back(ReductionOp({.code = OpCode::kMean,
                             .prepare = std::bind_front(PrepareSum, true),
                             .flow = Flow::kAverage,
                             .versions = {2, 3}}));
  ops.push_back(ReductionOp({.code = OpCode::kSum,
                             .prepare = std::bind_front(PrepareSum, false),
                             .flow = Flow::kAverage,
                             .versions = {2, 1}}));
  ops.push_back(
      ReductionOp({.code = OpCode::kReduceProd, .prepare = PrepareProduct, .versions = {2, 2}}));
  for (const bool largest : {true, false}) {
    ops.push_back(ReductionOp({.code = largest ? OpCode::kReduceMax : OpCode::kReduceMin,
                               .prepare = std::bind_front(PrepareExtremum, largest),
                               .scale_rule = ScaleRule::kSame,
                               .flow = Flow::kExtremum,
                               .versions = {2, 3}}));
    ops.push_back(ReductionOp({.code = largest ? OpCode::kReduceAny : OpCode::kReduceAll,
                               .prepare = std::bind_front(PrepareExtremum, largest)}));
  }
}

}  // namespace tflq::math
