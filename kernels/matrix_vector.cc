#include "kernels/matrix_vector.h"

#include <algorithm>
#include <cmath>

#include "kernels/fixed_point.h"

namespace tflq {
namespace {

// Inner loops of a fixed length are the ones that compilers vectorize at -O2.
constexpr int kLanes = 8;
constexpr int kIntegerBlock = 16;

}  // namespace

float DotFloats(const float* a, const float* b, int64_t count) {
  float lanes[kLanes] = {};
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    for (int k = 0; k < kLanes; ++k) lanes[k] += a[i + k] * b[i + k];
  }
  float sum = 0;
  for (; i < count; ++i) sum += a[i] * b[i];
  for (const float lane : lanes) sum += lane;
  return sum;
}

int64_t DotIntegers(const int8_t* a, const int16_t* b, int64_t count) {
  int64_t sum = 0;
  int64_t i = 0;
  for (; i + kIntegerBlock <= count; i += kIntegerBlock) {
    int32_t block = 0;
    for (int k = 0; k < kIntegerBlock; ++k) block += a[i + k] * b[i + k];
    sum += block;
  }
  for (; i < count; ++i) sum += int64_t{a[i]} * b[i];
  return sum;
}

void AddMatrixVector(const float* matrix, int64_t rows, int64_t columns, const float* x, float* y) {
  for (int64_t row = 0; row < rows; ++row) y[row] += DotFloats(matrix + row * columns, x, columns);
}

void AddVectorMatrix(const float* x, const float* matrix, int64_t rows, int64_t columns, float* y) {
  int64_t column = 0;
  for (; column + kLanes <= columns; column += kLanes) {
    float lanes[kLanes];
    std::copy_n(y + column, kLanes, lanes);
    for (int64_t row = 0; row < rows; ++row) {
      for (int k = 0; k < kLanes; ++k) lanes[k] += x[row] * matrix[row * columns + column + k];
    }
    std::copy_n(lanes, kLanes, y + column);
  }
  for (; column < columns; ++column) {
    for (int64_t row = 0; row < rows; ++row) y[column] += x[row] * matrix[row * columns + column];
  }
}

float QuantizeVector(const float* x, int64_t count, bool asymmetric, int16_t* steps) {
  float lo = 0, hi = 0;
  for (int64_t i = 0; i < count; ++i) {
    lo = std::min(lo, x[i]);
    hi = std::max(hi, x[i]);
  }
  if (lo == hi) {
    std::fill_n(steps, count, 0);
    return 1;
  }
  if (!asymmetric) {
    const float magnitude = std::max(-lo, hi);
    const float inverse = 127 / magnitude;
    for (int64_t i = 0; i < count; ++i) steps[i] = RoundAndSaturate<int8_t>(x[i] * inverse);
    return magnitude / 127;
  }
  const double scale = (double{hi} - lo) / 255;
  const int8_t zero_point = RoundAndSaturate<int8_t>(-128 - lo / scale);
  const float inverse = 1 / static_cast<float>(scale);
  for (int64_t i = 0; i < count; ++i) {
    const float shifted = static_cast<float>(zero_point) + x[i] * inverse;
    steps[i] = static_cast<int16_t>(RoundAndSaturate<int8_t>(shifted) - zero_point);
  }
  return static_cast<float>(scale);
}

}  // namespace tflq
