#include <bit>

#include "kernels/elementwise.h"
#include "kernels/fixed_point_functions.h"

namespace tflq::reference {
namespace {

int32_t Divide(int32_t a, int32_t b, Multiplier scale) {
  if (b == 0) return SaturatingShiftLeft(a, 31);
  if (b < 0) return Divide(-a, -b, scale);
  const Multiplier inverse = FixedReciprocal(b, 31);
  const int headroom = std::countl_zero(static_cast<uint32_t>(a < 0 ? ~a : a)) - 1;
  const int32_t quotient = HighMul(WrappingShiftLeft(a, headroom), inverse.mantissa);
  const int exponent = scale.exponent + inverse.exponent - headroom;
  const int32_t product = HighMul(quotient, scale.mantissa);
  // The runtimes shift past the word for a dividend near zero, and the processor takes the count
  // modulo 32. Repeating that lets verification show the damage.
  if (exponent < -31) return (product >> (-exponent % 32)) + (product >= 0 ? 1 : 0);
  return exponent > 0 ? SaturatingShiftLeft(product, exponent)
                      : RoundingShiftRight(product, -exponent);
}

// Of operands without their zero points, in steps of the output.
int32_t EvaluateQuantized(BinaryFunction function, int32_t a, int32_t b,
                          const BinaryQuantization& q) {
  if (function == BinaryFunction::kDiv) return Divide(a, b, q.result);
  if (function == BinaryFunction::kPrelu && a >= 0) return MultiplyDoubleRounding(a, q.a);
  if (function == BinaryFunction::kPrelu || function == BinaryFunction::kMul) {
    return MultiplyDoubleRounding(WrappingMul(a, b), q.result);
  }
  a = MultiplyDoubleRounding(WrappingShiftLeft(a, q.left_shift), q.a);
  b = MultiplyDoubleRounding(WrappingShiftLeft(b, q.left_shift), q.b);
  int32_t value = function == BinaryFunction::kAdd ? WrappingAdd(a, b) : WrappingSub(a, b);
  if (function == BinaryFunction::kSquaredDifference) value = WrappingMul(value, value);
  return MultiplyDoubleRounding(value, q.result);
}

}  // namespace

template <typename T>
void QuantizedBinary(BinaryFunction function, const T* a, const T* b,
                     const BinaryQuantization& quantization, std::span<T> out) {
  const BinaryQuantization q = quantization;
  for (size_t i = 0; i < out.size(); ++i) {
    if (function == BinaryFunction::kMaximum) {
      out[i] = std::max(a[i], b[i]);
    } else if (function == BinaryFunction::kMinimum) {
      out[i] = std::min(a[i], b[i]);
    } else {
      const int64_t steps = EvaluateQuantized(function, a[i] - q.zero_a, b[i] - q.zero_b, q);
      out[i] = static_cast<T>(std::clamp<int64_t>(steps + q.zero_result, q.lo, q.hi));
    }
  }
}

template void QuantizedBinary(BinaryFunction, const int8_t*, const int8_t*,
                              const BinaryQuantization&, std::span<int8_t>);
template void QuantizedBinary(BinaryFunction, const uint8_t*, const uint8_t*,
                              const BinaryQuantization&, std::span<uint8_t>);
template void QuantizedBinary(BinaryFunction, const int16_t*, const int16_t*,
                              const BinaryQuantization&, std::span<int16_t>);

void Lookup(const ByteTable& table, const uint8_t* x, std::span<uint8_t> out) {
  for (uint8_t& result : out) result = table[*x++];
}

}  // namespace tflq::reference
