#ifndef TFLQ_KERNELS_FIXED_POINT_FUNCTIONS_H_
#define TFLQ_KERNELS_FIXED_POINT_FUNCTIONS_H_

#include <cstdint>

#include "kernels/fixed_point.h"

// Transcendental functions in fixed point, bit for bit as the runtimes have them. T is int16_t or
// int32_t. An argument has `integer_bits` bits between its sign and its point, which is clamped to
// what the word can hold; a result has none unless its comment says so.

namespace tflq {

// exp(a) for a <= 0.
template <typename T>
T FixedExp(T a, int integer_bits);

// 1 / (1 + a) for a in [0, 1).
template <typename T>
T FixedOneOverOnePlus(T a);

template <typename T>
T FixedLogistic(T a, int integer_bits);

template <typename T>
T FixedTanh(T a, int integer_bits);

// ln(a) for a >= 1, with `result_integer_bits`.
int32_t FixedLog(int32_t a, int integer_bits, int result_integer_bits);

// 1 / a for a > 0. The exponent may be positive.
Multiplier FixedReciprocal(int32_t a, int integer_bits);

// 1 / sqrt(value) for an integer; 1 for any value under 2. The exponent is never positive.
Multiplier InverseSqrt(int32_t value);

}  // namespace tflq

#endif  // TFLQ_KERNELS_FIXED_POINT_FUNCTIONS_H_
