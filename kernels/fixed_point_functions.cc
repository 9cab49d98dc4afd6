#include "kernels/fixed_point_functions.h"

#include <array>
#include <bit>

namespace tflq {
namespace {

template <typename T>
constexpr int kFractionBits = std::numeric_limits<T>::digits;
template <typename T>
constexpr T kOne = std::numeric_limits<T>::max();

// A constant that is given for 32-bit words.
template <typename T>
constexpr T Constant(int32_t value) {
  return static_cast<T>(RoundingShiftRight(value, 31 - kFractionBits<T>));
}

template <typename T>
T Mul(T a, T b) {
  if constexpr (sizeof(T) == 2) {
    return HighMul16(a, b);
  } else {
    return HighMul(a, b);
  }
}
template <typename T>
T Add(T a, T b) {
  return static_cast<T>(WrappingAdd(a, b));
}
template <typename T>
T Sub(T a, T b) {
  return static_cast<T>(WrappingSub(a, b));
}
template <typename T>
T Halve(T a, int times) {
  return static_cast<T>(RoundingShiftRight(a, times));
}
template <typename T>
T NegativeMagnitude(T a) {
  return a > 0 ? static_cast<T>(-a) : a;
}

// exp(t) for t in [-1/4, 0): four terms of the series around -1/8.
template <typename T>
T ExpOfLastQuarter(T t) {
  constexpr T kExpOfCentre = Constant<T>(1895147668);
  constexpr T kThird = Constant<T>(715827883);
  const T x = Add<T>(t, T{1} << (kFractionBits<T> - 3));
  const T x2 = Mul(x, x);
  const T x3 = Mul(x2, x);
  const T x4 = Mul(x2, x2);
  const T higher_terms = Halve(Add(Mul(Add(Halve(x4, 2), x3), kThird), x2), 1);
  return Saturate<T>(int64_t{kExpOfCentre} + Mul(kExpOfCentre, Add(x, higher_terms)));
}

// 2 / (1 + a) with two integer bits, by Newton's method from the line 48/17 - 32/17 d.
template <typename T>
T TwoOverOnePlus(T a) {
  constexpr T kUnit = T{1} << (kFractionBits<T> - 2);
  const auto half = static_cast<T>((int64_t{a} + kOne<T> + 1) / 2);
  T y = Add(Constant<T>(1515870810), Mul(half, Constant<T>(-1010580540)));
  for (int round = 0; round < 3; ++round) {
    y = Add(y, SaturatingShiftLeft(Mul(y, Sub(kUnit, Mul(half, y))), 2));
  }
  return y;
}

// A positive value as 2^exponent * fraction, with the fraction in [1/2, 1).
Multiplier Normalize(int32_t value, int integer_bits) {
  const int headroom = std::countl_zero(static_cast<uint32_t>(value)) - 1;
  return {WrappingShiftLeft(value, headroom), integer_bits - headroom};
}

}  // namespace

template <typename T>
T FixedExp(T a, int integer_bits) {
  // exp(-1/4), exp(-1/2), ... exp(-16)
  constexpr std::array<int32_t, 7> kFactors = {1672461947, 1302514674, 790015084, 290630308,
                                               39332535,   720401,     242};
  if (a >= 0) return kOne<T>;
  integer_bits = std::clamp(integer_bits, 0, kFractionBits<T> - 2);
  const int point = kFractionBits<T> - integer_bits;
  if (integer_bits > 5 && a < -(int64_t{32} << point)) return 0;

  const int32_t quarter = 1 << (point - 2);
  const auto last = static_cast<T>((a & (quarter - 1)) - quarter);
  const int64_t quarters = (int64_t{last} - a) >> (point - 2);
  T y = ExpOfLastQuarter(SaturatingShiftLeft(last, integer_bits));
  for (size_t bit = 0; bit < kFactors.size(); ++bit) {
    if ((quarters >> bit) & 1) y = Mul(y, Constant<T>(kFactors[bit]));
  }
  return y;
}

template <typename T>
T FixedOneOverOnePlus(T a) {
  return SaturatingShiftLeft(TwoOverOnePlus(a), 1);
}

template <typename T>
T FixedLogistic(T a, int integer_bits) {
  if (a == 0) return T{1} << (kFractionBits<T> - 1);
  const T upper = FixedOneOverOnePlus(FixedExp(NegativeMagnitude(a), integer_bits));
  return a > 0 ? upper : Sub(kOne<T>, upper);
}

template <typename T>
T FixedTanh(T a, int integer_bits) {
  if (a == 0) return 0;
  // One more integer bit doubles the argument.
  const T e = FixedExp(NegativeMagnitude(a), std::min(integer_bits, kFractionBits<T>) + 1);
  const T magnitude =
      SaturatingShiftLeft(Sub<T>(TwoOverOnePlus(e), T{1} << (kFractionBits<T> - 2)), 2);
  return a > 0 ? magnitude : Sub<T>(0, magnitude);
}

int32_t FixedLog(int32_t a, int integer_bits, int result_integer_bits) {
  constexpr int32_t kLn2 = 1488522236;
  constexpr int32_t kFourthRootOfHalf = 1805811301;
  constexpr int32_t kRootOfHalf = 1518500250;
  if (a <= 0) return std::numeric_limits<int32_t>::min();
  integer_bits = std::clamp(integer_bits, 0, 31);
  // Sums carry one spare integer bit.
  const int point = 30 - std::clamp(result_integer_bits, 0, 28);
  const int32_t quarter = 1 << (point - 2);

  // Write a as 2^power * r / 2^(-1/4) with r in [2^(-1/2), 1), from whichever of a and
  // a / sqrt(2) lands there.
  const Multiplier plain = Normalize(a, integer_bits);
  const int turned_exponent = Normalize(HighMul(a, kRootOfHalf), integer_bits).exponent;
  const int32_t r = std::min(SaturatingShiftLeft(HighMul(plain.mantissa, kRootOfHalf), 1),
                             SaturatingShiftLeft(a, integer_bits - turned_exponent));
  const int32_t power =
      std::max(Saturate<int32_t>(int64_t{SaturatingShiftLeft(plain.exponent - 1, point)} + quarter),
               Saturate<int32_t>(int64_t{SaturatingShiftLeft(turned_exponent, point)} - quarter));

  // A rational approximation of ln(r / 2^(-1/4)).
  const auto mean = static_cast<int32_t>((int64_t{r} + kFourthRootOfHalf + 1) / 2);
  const int32_t gap = WrappingMul(WrappingSub(r, kFourthRootOfHalf), 2);
  const int32_t common = HighMul(gap, gap);
  const int32_t numerator = WrappingAdd(HighMul(gap, r), HighMul(HighMul(gap, common), 117049297));
  int32_t denominator =
      HighMul(mean, WrappingAdd(WrappingAdd(1057819769, gap), HighMul(127690142, common)));
  denominator = WrappingAdd(denominator, HighMul(638450708, gap));
  const int32_t fraction =
      HighMul(RoundingShiftRight(numerator, 31 - point), FixedOneOverOnePlus(denominator));
  return SaturatingShiftLeft(WrappingAdd(HighMul(power, kLn2), fraction), 1);
}

Multiplier FixedReciprocal(int32_t a, int integer_bits) {
  if (a <= 0) return {};
  const Multiplier normal = Normalize(a, std::clamp(integer_bits, 0, 31));
  // Doubling drops the leading one, which leaves what lies above it.
  const int32_t above_one = WrappingShiftLeft(normal.mantissa, 1) & kOne<int32_t>;
  return {FixedOneOverOnePlus(above_one), 1 - normal.exponent};
}

Multiplier InverseSqrt(int32_t value) {
  if (value <= 1) return {kOne<int32_t>, 0};
  int shift = 11;
  for (; value >= 1 << 29; value /= 4) ++shift;
  for (; value < 1 << 27; value *= 4) --shift;

  // Newton's method with three integer bits, from 1.
  const int32_t half_value = RoundingShiftRight(value / 2, 1);
  int32_t y = 1 << 28;
  for (int round = 0; round < 5; ++round) {
    const int32_t cube = SaturatingShiftLeft(HighMul(HighMul(y, y), y), 6);
    y = SaturatingShiftLeft(WrappingSub(HighMul(3 << 27, y), HighMul(half_value, cube)), 3);
  }
  const int32_t mantissa = HighMul(y, 1518500250);  // sqrt(1/2)
  if (shift < 0) return {WrappingShiftLeft(mantissa, -shift), 0};
  return {mantissa, -shift};
}

template int16_t FixedExp(int16_t, int);
template int32_t FixedExp(int32_t, int);
template int16_t FixedOneOverOnePlus(int16_t);
template int32_t FixedOneOverOnePlus(int32_t);
template int16_t FixedLogistic(int16_t, int);
template int32_t FixedLogistic(int32_t, int);
template int16_t FixedTanh(int16_t, int);
template int32_t FixedTanh(int32_t, int);

}  // namespace tflq
