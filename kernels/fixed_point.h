#ifndef TFLQ_KERNELS_FIXED_POINT_H_
#define TFLQ_KERNELS_FIXED_POINT_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

// The integer arithmetic that quantized operators are defined by. Every function is defined for
// every argument: where a runtime would overflow, these wrap as its machine code does, or saturate.

namespace tflq {

template <typename T>
constexpr T Saturate(int64_t value) {
  return static_cast<T>(
      std::clamp<int64_t>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
}

// Drops the fraction. NaN gives 0. For types of up to 32 bits.
template <typename T>
constexpr T TruncateAndSaturate(double value) {
  if (value != value) return 0;
  return static_cast<T>(
      std::clamp<double>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
}

// To the nearest integer, ties away from zero. NaN gives 0.
template <typename T>
T RoundAndSaturate(double value) {
  return TruncateAndSaturate<T>(std::round(value));
}

constexpr int32_t WrappingAdd(int32_t a, int32_t b) { return static_cast<int32_t>(int64_t{a} + b); }
constexpr int32_t WrappingSub(int32_t a, int32_t b) { return static_cast<int32_t>(int64_t{a} - b); }
constexpr int32_t WrappingMul(int32_t a, int32_t b) { return static_cast<int32_t>(int64_t{a} * b); }

constexpr int32_t WrappingShiftLeft(int32_t x, int bits) {
  return bits > 31 ? 0 : static_cast<int32_t>(static_cast<uint32_t>(x) << std::max(bits, 0));
}

template <typename T>
constexpr T SaturatingShiftLeft(T x, int bits) {
  static_assert(sizeof(T) <= 4);
  return Saturate<T>(int64_t{x} << std::clamp(bits, 0, 31));
}

// x / 2^bits, ties away from zero.
constexpr int32_t RoundingShiftRight(int32_t x, int bits) {
  if (bits <= 0) return x;
  bits = std::min(bits, 62);
  return static_cast<int32_t>((int64_t{x} + (int64_t{1} << (bits - 1)) - (x < 0)) >> bits);
}

// a * b / 2^31, ties up: the product of two fractions. Only -1 * -1 saturates.
constexpr int32_t HighMul(int32_t a, int32_t b) {
  return Saturate<int32_t>((int64_t{a} * b + (1 << 30)) >> 31);
}

// a * b / 2^15, likewise.
constexpr int16_t HighMul16(int16_t a, int16_t b) {
  return Saturate<int16_t>((int32_t{a} * b + (1 << 14)) >> 15);
}

// The real number mantissa * 2^(exponent - 31).
struct Multiplier {
  int32_t mantissa = 0;
  int32_t exponent = 0;

  friend bool operator==(const Multiplier&, const Multiplier&) = default;
};

// The mantissa's magnitude is at least 2^30. What is under 2^-32 or not finite gives zero.
inline Multiplier ToMultiplier(double real) {
  if (real == 0 || !std::isfinite(real)) return {};
  int exponent = 0;
  auto mantissa = static_cast<int64_t>(std::round(std::frexp(real, &exponent) * 0x1p31));
  if (mantissa == int64_t{1} << 31) {
    mantissa /= 2;
    ++exponent;
  }
  if (exponent < -31) return {};
  return {static_cast<int32_t>(mantissa), exponent};
}

// The mantissa with 15 fraction bits.
constexpr int16_t ShortMantissa(Multiplier m) {
  return Saturate<int16_t>((int64_t{m.mantissa} + (1 << 15)) >> 16);
}

// x * m as the reference kernels compute it: rounded once after the product, once after the shift.
constexpr int32_t MultiplyDoubleRounding(int32_t x, Multiplier m) {
  if (m.exponent > 0) return HighMul(WrappingShiftLeft(x, m.exponent), m.mantissa);
  return RoundingShiftRight(HighMul(x, m.mantissa), -std::max(m.exponent, -62));
}

// x * m rounded once, ties up.
constexpr int32_t MultiplySingleRounding(int32_t x, Multiplier m) {
  const int shift = 31 - std::clamp(m.exponent, -31, 30);
  return Saturate<int32_t>((int64_t{x} * m.mantissa + (int64_t{1} << (shift - 1))) >> shift);
}

// x * m for 64-bit accumulators, with only 15 bits of m; ties up. Runtimes need |x| < 2^47 and an
// exponent under 8.
constexpr int32_t MultiplyWide(int64_t x, Multiplier m) {
  constexpr int64_t kLimit = int64_t{1} << 47;
  const int shift = 15 - std::clamp(m.exponent, -47, 14);
  const int64_t product = std::clamp(x, -kLimit, kLimit) * ShortMantissa(m);
  return Saturate<int32_t>((product + (int64_t{1} << (shift - 1))) >> shift);
}

}  // namespace tflq

#endif  // TFLQ_KERNELS_FIXED_POINT_H_
