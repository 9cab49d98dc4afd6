#include <cmath>
#include <numeric>

#include "kernels/elementwise.h"
#include "kernels/softmax.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/float_math.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"
#include "kernels/simd/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflq::HWY_NAMESPACE {
namespace {

using namespace lanes;  // NOLINT(google-build-using-namespace)

// c0 + c1 x + c2 x^2 + ...
template <typename... Rest>
HWY_INLINE FloatVec Polynomial(FloatVec x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Splat(c0);
  } else {
    return hn::MulAdd(Polynomial(x, rest...), x, Splat(c0));
  }
}

// Splits exp(x) into 2^n (1 + result). The sum with 1.5 * 2^23 rounds n and leaves it in the low
// bits of a float.
HWY_INLINE FloatVec ExpFraction(FloatVec x, IntVec& n) {
  constexpr float kRounder = 0x1.8p23f;
  const FloatVec biased_n = hn::MulAdd(x, Splat(1.44269504f), Splat(kRounder));
  const FloatVec whole = hn::Sub(biased_n, Splat(kRounder));
  n = hn::Sub(hn::BitCast(Ints(), biased_n), hn::BitCast(Ints(), Splat(kRounder)));
  // ln 2 in two parts, the first short enough for an exact product.
  FloatVec r = hn::NegMulAdd(whole, Splat(0.693359375f), x);
  r = hn::NegMulAdd(whole, Splat(-2.12194440e-4f), r);
  return hn::Mul(
      r, Polynomial(r, 1.0f, 1.0f / 2, 1.0f / 6, 1.0f / 24, 1.0f / 120, 1.0f / 720, 1.0f / 5040));
}

// 0 for n = -127, and infinity for n = 128.
HWY_INLINE FloatVec PowerOfTwo(IntVec n) {
  return hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::Add(n, Splat(127))));
}

// What is under 2^-125 may become 0, which keeps slow subnormal numbers out.
HWY_INLINE FloatVec Exp(FloatVec x) {
  IntVec n;
  const FloatVec fraction = ExpFraction(Bound(x, -87.3f, 89.0f), n);
  return hn::Mul(hn::MulAdd(fraction, Splat(2.0f), Splat(2.0f)), PowerOfTwo(hn::Sub(n, Splat(1))));
}

// exp(x) - 1 for x <= 0, accurate near 0.
HWY_INLINE FloatVec Expm1(FloatVec x) {
  IntVec n;
  const FloatVec fraction = ExpFraction(Bound(x, -20.0f, 0.0f), n);
  const FloatVec power = PowerOfTwo(n);
  return hn::MulAdd(power, fraction, hn::Sub(power, Splat(1.0f)));
}

HWY_INLINE FloatVec Logistic(FloatVec x) {
  return hn::Div(Splat(1.0f), hn::Add(Splat(1.0f), Exp(hn::Neg(x))));
}

HWY_INLINE FloatVec Tanh(FloatVec x) {
  const FloatVec e = Expm1(hn::Mul(hn::Abs(x), Splat(-2.0f)));
  return hn::CopySign(hn::Div(e, hn::Add(e, Splat(2.0f))), x);
}

// The normal distribution function by Abramowitz and Stegun's formula 26.2.17, to 7.5e-8.
HWY_INLINE FloatVec Gelu(FloatVec x) {
  const FloatVec t = hn::Div(Splat(1.0f), hn::MulAdd(hn::Abs(x), Splat(0.2316419f), Splat(1.0f)));
  const FloatVec density = hn::Mul(Exp(hn::Mul(hn::Mul(x, x), Splat(-0.5f))), Splat(0.39894228f));
  const FloatVec tail = hn::Mul(
      hn::Mul(density, t),
      Polynomial(t, 0.319381530f, -0.356563782f, 1.781477937f, -1.821255978f, 1.330274429f));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, Splat(0.0f)), tail, hn::Sub(Splat(1.0f), tail)));
}

// (1 + tanh(y)) / 2 is the logistic function of 2 y.
HWY_INLINE FloatVec GeluByTanh(FloatVec x) {
  constexpr float kSlope = 1.59576912f;
  return hn::Mul(x, Logistic(hn::Mul(x, Polynomial(hn::Mul(x, x), kSlope, kSlope * 0.044715f))));
}

HWY_INLINE FloatVec HardSwish(FloatVec x) {
  return hn::Mul(hn::Mul(x, Splat(1.0f / 6)), Bound(hn::Add(x, Splat(3.0f)), 0, 6));
}

HWY_INLINE FloatVec Elu(FloatVec x) { return hn::IfThenElse(hn::Lt(x, Splat(0.0f)), Expm1(x), x); }

HWY_INLINE FloatVec Prelu(FloatVec x, FloatVec slope) {
  return hn::IfThenElse(hn::Lt(x, Splat(0.0f)), hn::Mul(x, slope), x);
}

HWY_INLINE FloatVec Square(FloatVec x) { return hn::Mul(x, x); }

void MapUnary(UnaryFunction function, const float* in, std::span<float> out) {
  switch (function) {
    case UnaryFunction::kAbs:
      return Map(
          out, [](FloatVec x) HWY_ATTR { return hn::Abs(x); }, in);
    case UnaryFunction::kNegate:
      return Map(
          out, [](FloatVec x) HWY_ATTR { return hn::Neg(x); }, in);
    case UnaryFunction::kSquare:
      return Map(
          out, [](FloatVec x) HWY_ATTR { return Square(x); }, in);
    case UnaryFunction::kCube:
      return Map(
          out, [](FloatVec x) HWY_ATTR { return hn::Mul(Square(x), x); }, in);
    case UnaryFunction::kSqrt:
      return Map(
          out, [](FloatVec x) HWY_ATTR { return hn::Sqrt(x); }, in);
    case UnaryFunction::kRsqrt:
      return Map(
          out, [](FloatVec x) HWY_ATTR { return hn::Div(Splat(1.0f), hn::Sqrt(x)); }, in);
    case UnaryFunction::kHardSwish:
      return Map(
          out, [](FloatVec x) HWY_ATTR { return HardSwish(x); }, in);
    case UnaryFunction::kExp:
      return Map(
          out, [](FloatVec x) HWY_ATTR { return Exp(x); }, in);
    case UnaryFunction::kLogistic:
      return Map(
          out, [](FloatVec x) HWY_ATTR { return Logistic(x); }, in);
    case UnaryFunction::kTanh:
      return Map(
          out, [](FloatVec x) HWY_ATTR { return Tanh(x); }, in);
    case UnaryFunction::kElu:
      return Map(
          out, [](FloatVec x) HWY_ATTR { return Elu(x); }, in);
    case UnaryFunction::kGelu:
      return Map(
          out, [](FloatVec x) HWY_ATTR { return Gelu(x); }, in);
    case UnaryFunction::kGeluByTanh:
      return Map(
          out, [](FloatVec x) HWY_ATTR { return GeluByTanh(x); }, in);
  }
}

void MapLeakyRelu(const float* in, float slope, std::span<float> out) {
  Map(
      out, [=](FloatVec x) HWY_ATTR { return Prelu(x, Splat(slope)); }, in);
}

void MapClamp(const float* in, Range bounds, std::span<float> out) {
  Map(
      out, [=](FloatVec x) HWY_ATTR { return Bound(x, bounds.lo, bounds.hi); }, in);
}

void MapBinary(BinaryFunction function, const float* left, const float* right, Range bounds,
               std::span<float> out) {
  const auto map = [&](auto f) HWY_ATTR {
    const auto bounded = [=](FloatVec a, FloatVec b)
                             HWY_ATTR { return Bound(f(a, b), bounds.lo, bounds.hi); };
    Map(out, bounded, left, right);
  };
  switch (function) {
    case BinaryFunction::kAdd:
      return map([](FloatVec a, FloatVec b) HWY_ATTR { return hn::Add(a, b); });
    case BinaryFunction::kSub:
      return map([](FloatVec a, FloatVec b) HWY_ATTR { return hn::Sub(a, b); });
    case BinaryFunction::kMul:
      return map([](FloatVec a, FloatVec b) HWY_ATTR { return hn::Mul(a, b); });
    case BinaryFunction::kDiv:
      return map([](FloatVec a, FloatVec b) HWY_ATTR { return hn::Div(a, b); });
    case BinaryFunction::kSquaredDifference:
      return map([](FloatVec a, FloatVec b) HWY_ATTR { return Square(hn::Sub(a, b)); });
    case BinaryFunction::kPrelu:
      return map([](FloatVec a, FloatVec b) HWY_ATTR { return Prelu(a, b); });
    case BinaryFunction::kMaximum:
      return map([](FloatVec a, FloatVec b) HWY_ATTR { return Greater(a, b); });
    case BinaryFunction::kMinimum:
      return map([](FloatVec a, FloatVec b) HWY_ATTR { return Lesser(a, b); });
  }
}

// Rows that do not fill a vector share their exponentials' vectors with their neighbours.
void SoftmaxShortRows(std::span<const float> x, size_t depth, float beta, float* out) {
  float logits[1024];
  const size_t batch = std::size(logits) / depth * depth;
  for (size_t start = 0; start < x.size(); start += batch) {
    const std::span result(out + start, std::min(batch, x.size() - start));
    for (size_t row = 0; row < result.size(); row += depth) {
      const float* values = &x[start + row];
      float top = values[0];
      for (size_t i = 1; i < depth; ++i) top = std::max(top, values[i]);
      for (size_t i = 0; i < depth; ++i) logits[row + i] = (values[i] - top) * beta;
    }
    MapUnary(UnaryFunction::kExp, logits, result);
    for (size_t row = 0; row < result.size(); row += depth) {
      const float inverse = 1 / std::accumulate(&result[row], &result[row] + depth, 0.0f);
      for (float& share : result.subspan(row, depth)) share *= inverse;
    }
  }
}

void SoftmaxRows(std::span<const float> x, int64_t depth, float beta, float* out) {
  if (x.empty()) return;
  if (depth < static_cast<int64_t>(hn::Lanes(Floats())))
    return SoftmaxShortRows(x, depth, beta, out);
  for (size_t start = 0; start < x.size(); start += depth) {
    const std::span<float> result(out + start, depth);
    const float top = RowMaximum(x.subspan(start, depth));
    const auto weigh = [=](FloatVec v)
                           HWY_ATTR { return Exp(hn::Mul(hn::Sub(v, Splat(top)), Splat(beta))); };
    Map(result, weigh, &x[start]);
    const float inverse = 1 / RowSum<float>(result, [](FloatVec v) HWY_ATTR { return v; });
    size_t i = 0;
    for (const size_t lanes = hn::Lanes(Floats()); i + lanes <= result.size(); i += lanes) {
      StoreWide(hn::Mul(LoadWide(&result[i]), Splat(inverse)), &result[i]);
    }
    for (; i < result.size(); ++i) result[i] *= inverse;
  }
}

void LogSoftmaxRows(std::span<const float> x, int64_t depth, float* out) {
  if (x.empty()) return;
  if (depth < static_cast<int64_t>(hn::Lanes(Floats())))
    return reference::LogSoftmax(x, depth, out);
  for (size_t start = 0; start < x.size(); start += depth) {
    const std::span<float> result(out + start, depth);
    const float top = RowMaximum(x.subspan(start, depth));
    const auto below_top = [=](FloatVec v) HWY_ATTR { return hn::Sub(v, Splat(top)); };
    // The row is at least one vector long, so no padding is summed.
    const float log_sum = std::log(RowSum<float>(
        x.subspan(start, depth), [=](FloatVec v) HWY_ATTR { return Exp(below_top(v)); }));
    const auto normalize = [=](FloatVec v)
                               HWY_ATTR { return hn::Sub(below_top(v), Splat(log_sum)); };
    Map(result, normalize, &x[start]);
  }
}

}  // namespace
}  // namespace tflq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflq {

HWY_EXPORT(MapUnary);
HWY_EXPORT(MapLeakyRelu);
HWY_EXPORT(MapClamp);
HWY_EXPORT(MapBinary);
HWY_EXPORT(SoftmaxRows);
HWY_EXPORT(LogSoftmaxRows);

void Unary(UnaryFunction function, const float* x, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(MapUnary)(function, x, out);
}
void LeakyRelu(const float* x, float slope, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(MapLeakyRelu)(x, slope, out);
}
void Clamp(const float* x, Range bounds, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(MapClamp)(x, bounds, out);
}
void Binary(BinaryFunction function, const float* a, const float* b, Range bounds,
            std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(MapBinary)(function, a, b, bounds, out);
}
void Softmax(std::span<const float> x, int64_t depth, float beta, float* out) {
  HWY_DYNAMIC_DISPATCH(SoftmaxRows)(x, depth, beta, out);
}
void LogSoftmax(std::span<const float> x, int64_t depth, float* out) {
  HWY_DYNAMIC_DISPATCH(LogSoftmaxRows)(x, depth, out);
}

}  // namespace tflq
#endif
