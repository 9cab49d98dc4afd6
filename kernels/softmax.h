#ifndef TFLQ_KERNELS_SOFTMAX_H_
#define TFLQ_KERNELS_SOFTMAX_H_

#include <array>
#include <cstdint>
#include <span>

#include "kernels/fixed_point.h"
#include "kernels/interpolated_table.h"

// Softmax over rows of `depth` values, where depth is positive. `out` is as long as `x`.

namespace tflq {

// What 8-bit softmax needs for each distance, in steps, of a value below its row's maximum.
struct SoftmaxTable {
  // `step` is beta times the input's scale.
  explicit SoftmaxTable(double step);

  // The exponent, with 5 integer bits. Distances from `reach` on count as infinite.
  std::array<int32_t, 256> logit{};
  // Its exponential, with 31 fraction bits.
  std::array<int32_t, 256> weight{};
  int reach = 0;
};

struct Int16SoftmaxTables {
  // Built once, in float or in double.
  template <typename Real>
  static const Int16SoftmaxTables& Get();

  InterpolatedTable exp;                // over [-10, 0]
  InterpolatedTable one_over_one_plus;  // over [0, 1]
};

// The fraction bits of a sum of weights, each of which is rounded to them first.
inline constexpr int kSoftmaxSumBits = 19;

// What takes a weight to its share of `sum`, with `bits` fraction bits. A sum that overflows in the
// runtimes still gives the right share here.
Multiplier SoftmaxNormalizer(int64_t sum, int bits);
// The logarithm of such a sum, with 5 integer bits.
int32_t LogOfSoftmaxSum(int64_t sum);

void Softmax(std::span<const float> x, int64_t depth, float beta, float* out);
// Probabilities span the output's whole type.
void Softmax(std::span<const int8_t> x, int64_t depth, const SoftmaxTable& table, int8_t* out);
void LogSoftmax(std::span<const float> x, int64_t depth, float* out);
void LogSoftmax(std::span<const int8_t> x, int64_t depth, const SoftmaxTable& table, int8_t* out);

namespace reference {

void Softmax(std::span<const float> x, int64_t depth, float beta, float* out);
// From int8 or uint8 to the same type or to int16.
template <typename In, typename Out>
void Softmax(std::span<const In> x, int64_t depth, const SoftmaxTable& table, Out* out);
// Probabilities have 15 fraction bits. `step` is beta times the input's scale.
void Softmax(std::span<const int16_t> x, int64_t depth, const Int16SoftmaxTables& tables,
             double step, int16_t* out);

void LogSoftmax(std::span<const float> x, int64_t depth, float* out);
// Results have the scale 1/16, and zero is the type's largest value.
template <typename T>
void LogSoftmax(std::span<const T> x, int64_t depth, const SoftmaxTable& table, T* out);

}  // namespace reference
}  // namespace tflq

#endif  // TFLQ_KERNELS_SOFTMAX_H_
