#include <cmath>

#include "kernels/fixed_point_functions.h"
#include "runtime/ops/math/math_ops.h"
#include "runtime/ops/math/unary.h"

// The remaining functions of one element.

namespace tflq::math {
namespace {

using enum UnaryFunction;

float Evaluate(UnaryFunction function, float x) {
  float y = 0;
  reference::Unary(function, &x, std::span(&y, 1));
  return y;
}

auto Tabulated(UnaryFunction function) {
  return [function](const PrepareContext& context, EndParams params) {
    return TabulatedKernel(context, params, std::bind_front(Evaluate, function));
  };
}

UnaryFunction GeluOf(const PrepareContext& context) {
  return context.options().Bool("approximate") ? kGeluByTanh : kGelu;
}
Kernel RealGelu(const PrepareContext& context) { return FloatKernel(context, GeluOf(context)); }
Kernel QuantizedGelu(const PrepareContext& context, EndParams params) {
  return Tabulated(GeluOf(context))(context, params);
}

Kernel QuantizedLog(const PrepareContext& context, EndParams params) {
  const float lowest =
      static_cast<float>(BoundsOf(context.output().type).lo - params.out.zero_point) *
      params.out.scale;
  return TabulatedKernel(context, params, [=](float x) { return x <= 0 ? lowest : std::log(x); });
}

// The runtimes stop at a negative value, so a model that has one must not pass here.
Kernel RefusingNegatives(Kernel kernel, int32_t zero_point) {
  return [kernel = std::move(kernel), zero_point](const RunContext& run) {
    const TensorView& input = run.input(0);
    const bool negative = WithActivationInteger(input.type, [&]<typename T>(T) {
      return std::ranges::any_of(input.Span<T>(), [&](T q) { return q < zero_point; });
    });
    if (negative) return Invalid("the quantized input has a negative value, which has no root");
    return kernel(run);
  };
}

Kernel QuantizedSqrt(const PrepareContext& context, EndParams params) {
  const auto root = [=](int32_t q) {
    const float real = std::sqrt(params.in.scale * static_cast<float>(q - params.in.zero_point));
    return int64_t{TruncateAndSaturate<int32_t>(real / params.out.scale)} + params.out.zero_point;
  };
  return RefusingNegatives(StoredValueKernel(context, root), params.in.zero_point);
}

Kernel FixedPointRsqrt(const PrepareContext& context, EndParams params) {
  constexpr int kSpareBits = 20;
  const double step = ForMicro(context) ? std::sqrt(double{params.in.scale}) * params.out.scale
                                        : std::sqrt(params.in.scale) * params.out.scale;
  Multiplier scale = ToMultiplier(1 / step);
  scale.exponent -= kSpareBits;
  return StoredValueKernel(context, [=](int32_t q) -> int64_t {
    if (q <= params.in.zero_point) return INT32_MAX;
    Multiplier inverse = InverseSqrt(q - params.in.zero_point);
    inverse.exponent += kSpareBits;
    return int64_t{MultiplyDoubleRounding(MultiplyDoubleRounding(1, inverse), scale)} +
           params.out.zero_point;
  });
}

Kernel QuantizedRsqrt(const PrepareContext& context, EndParams params) {
  const auto rsqrt = [highest = 32767 * params.out.scale](float x) {
    return x <= 0 ? highest : 1 / std::sqrt(x);
  };
  const bool tabulated = context.input(0).type == DType::kInt16 && !ForMicro(context);
  return RefusingNegatives(
      tabulated ? TabulatedKernel(context, params, rsqrt) : FixedPointRsqrt(context, params),
      params.in.zero_point);
}

template <typename T>
T Sign(T x) {
  return x > 0 ? 1 : x < 0 ? -1 : 0;
}

}  // namespace

void AddFunctions(OpList& ops) {
  const auto add = [&](OpCode code, UnaryForms forms, Versions versions = {},
                       Range responsive = kAllReals) {
    ops.push_back({.code = code,
                   .prepare = Elementwise(std::move(forms)),
                   .flow = Flow::kElementwise,
                   .responsive = responsive,
                   .versions = versions});
  };
  add(OpCode::kElu, {RealForm(kElu), Tabulated(kElu)}, {}, {-6.5f, kInfinity});
  add(OpCode::kGelu, {RealGelu, QuantizedGelu}, {2, 1}, {-4, kInfinity});
  add(OpCode::kExp, {RealForm(kExp), Tabulated(kExp)}, {2, 2});
  add(OpCode::kLog, {RealForm([](double x) { return std::log(x); }), QuantizedLog}, {2, 2});
  add(OpCode::kSqrt, {RealForm(kSqrt), QuantizedSqrt}, {2, 2});
  ops.back().needs_nonnegative_input = true;
  add(OpCode::kRsqrt, {RealForm(kRsqrt), QuantizedRsqrt}, {2, 3});
  ops.back().needs_nonnegative_input = true;

  add(OpCode::kNeg, {RealForm(kNegate), {}, [](int64_t x) { return Minus(int64_t{0}, x); }});
  add(OpCode::kSquare, {RealForm(kSquare)});
  add(OpCode::kSign, {RealForm(Sign<double>), {}, Sign<int64_t>});
  add(OpCode::kSin, {RealForm([](double x) { return std::sin(x); })});
  add(OpCode::kCos, {RealForm([](double x) { return std::cos(x); })});
  add(OpCode::kFloor, {RealForm([](double x) { return std::floor(x); })});
  add(OpCode::kCeil, {RealForm([](double x) { return std::ceil(x); })});
  add(OpCode::kRound, {RealForm([](double x) { return std::nearbyint(x); })});
  add(OpCode::kLogicalNot, {.integer = [](int64_t x) -> int64_t { return x == 0 ? 1 : 0; }});
}

}  // namespace tflq::math
