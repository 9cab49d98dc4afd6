#ifndef TFLQ_KERNELS_ELEMENTWISE_H_
#define TFLQ_KERNELS_ELEMENTWISE_H_

#include <array>
#include <cstdint>
#include <span>

#include "base/range.h"
#include "kernels/fixed_point.h"

// Functions of one or two runs of values. Inputs are as long as `out`, and do not overlap it.

namespace tflq {

enum class UnaryFunction {
  kAbs,
  kNegate,
  kSquare,
  kCube,
  kSqrt,
  kRsqrt,
  kHardSwish,
  kExp,
  kLogistic,
  kTanh,
  kElu,
  kGelu,
  kGeluByTanh,
};

enum class BinaryFunction {
  kAdd,
  kSub,
  kMul,
  kDiv,
  kSquaredDifference,
  kPrelu,
  kMaximum,
  kMinimum,
};

// Operands lose their zero points first. Sums and differences then shift each to the left and bring
// it to a common scale. PRELU scales by `a` where its input is not negative. Extrema compare the
// stored values and use nothing here.
struct BinaryQuantization {
  int32_t zero_a = 0;
  int32_t zero_b = 0;
  int left_shift = 0;
  Multiplier a;
  Multiplier b;
  Multiplier result;
  int32_t zero_result = 0;
  int32_t lo = 0;
  int32_t hi = 0;
};

// From one scale and zero point to another, clamped.
struct ScaleChange {
  int32_t zero_in = 0;
  Multiplier scale;
  int32_t zero_out = 0;
  int32_t lo = 0;
  int32_t hi = 0;

  int32_t operator()(int32_t q) const {
    const int64_t steps = MultiplyDoubleRounding(WrappingSub(q, zero_in), scale);
    return static_cast<int32_t>(std::clamp<int64_t>(steps + zero_out, lo, hi));
  }
};

// The result for each byte, by its unsigned value.
using ByteTable = std::array<uint8_t, 256>;

void Unary(UnaryFunction function, const float* x, std::span<float> out);
// x where it is positive, else slope * x.
void LeakyRelu(const float* x, float slope, std::span<float> out);
// NaN stays NaN, here and under the bounds of Binary.
void Clamp(const float* x, Range bounds, std::span<float> out);
void Binary(BinaryFunction function, const float* a, const float* b, Range bounds,
            std::span<float> out);
// For int8, uint8 and int16. A division by zero saturates, and 0 / 0 is 0.
template <typename T>
void QuantizedBinary(BinaryFunction function, const T* a, const T* b,
                     const BinaryQuantization& quantization, std::span<T> out);
void Lookup(const ByteTable& table, const uint8_t* x, std::span<uint8_t> out);
// For the pairs of types that are too wide for a table of bytes.
void Rescale(const int8_t* x, ScaleChange rescaling, std::span<int16_t> out);
void Rescale(const int16_t* x, ScaleChange rescaling, std::span<int8_t> out);
void Rescale(const int16_t* x, ScaleChange rescaling, std::span<int16_t> out);

namespace reference {

void Unary(UnaryFunction function, const float* x, std::span<float> out);
void LeakyRelu(const float* x, float slope, std::span<float> out);
void Clamp(const float* x, Range bounds, std::span<float> out);
void Binary(BinaryFunction function, const float* a, const float* b, Range bounds,
            std::span<float> out);
template <typename T>
void QuantizedBinary(BinaryFunction function, const T* a, const T* b,
                     const BinaryQuantization& quantization, std::span<T> out);
void Lookup(const ByteTable& table, const uint8_t* x, std::span<uint8_t> out);

}  // namespace reference
}  // namespace tflq

#endif  // TFLQ_KERNELS_ELEMENTWISE_H_
