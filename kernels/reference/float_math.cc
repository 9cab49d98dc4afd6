#include <Eigen/Core>
#include <cmath>
#include <numbers>

#include "kernels/elementwise.h"
#include "kernels/softmax.h"

namespace tflq::reference {
namespace {

using ConstValues = Eigen::Map<const Eigen::ArrayXf>;
using Values = Eigen::Map<Eigen::ArrayXf>;

Values View(std::span<float> values) { return {values.data(), std::ssize(values)}; }

// The C library's functions are used throughout, since Eigen's own flush their tails.
float Evaluate(UnaryFunction function, float x) {
  constexpr float kRootOfHalf = std::numbers::sqrt2_v<float> / 2;
  constexpr auto kRootOfTwoOverPi =
      static_cast<float>(std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  switch (function) {
    case UnaryFunction::kAbs:
      return std::abs(x);
    case UnaryFunction::kNegate:
      return -x;
    case UnaryFunction::kSquare:
      return x * x;
    case UnaryFunction::kCube:
      return x * x * x;
    case UnaryFunction::kSqrt:
      return std::sqrt(x);
    case UnaryFunction::kRsqrt:
      return 1 / std::sqrt(x);
    case UnaryFunction::kHardSwish:
      return x * Range{0, 6}.Clamp(x + 3) / 6;
    case UnaryFunction::kExp:
      return std::exp(x);
    case UnaryFunction::kLogistic:
      return 1 / (1 + std::exp(-x));
    case UnaryFunction::kTanh:
      return std::tanh(x);
    case UnaryFunction::kElu:
      return x < 0 ? std::expm1(x) : x;
    case UnaryFunction::kGelu:
      return 0.5f * x * std::erfc(x * -kRootOfHalf);
    case UnaryFunction::kGeluByTanh:
      return 0.5f * x * (1 + std::tanh(kRootOfTwoOverPi * (x + 0.044715f * x * x * x)));
  }
  return x;
}

float Evaluate(BinaryFunction function, float a, float b) {
  switch (function) {
    case BinaryFunction::kAdd:
      return a + b;
    case BinaryFunction::kSub:
      return a - b;
    case BinaryFunction::kMul:
      return a * b;
    case BinaryFunction::kDiv:
      return a / b;
    case BinaryFunction::kSquaredDifference:
      return (a - b) * (a - b);
    case BinaryFunction::kPrelu:
      return a < 0 ? a * b : a;
    case BinaryFunction::kMaximum:
      return std::max(a, b);
    case BinaryFunction::kMinimum:
      return std::min(a, b);
  }
  return a;
}

float Exp(float x) { return std::exp(x); }

}  // namespace

void Unary(UnaryFunction function, const float* x, std::span<float> out) {
  View(out) = ConstValues(x, std::ssize(out)).unaryExpr([=](float value) {
    return Evaluate(function, value);
  });
}

void LeakyRelu(const float* x, float slope, std::span<float> out) {
  const ConstValues values(x, std::ssize(out));
  View(out) = (values < 0).select(values * slope, values);
}

void Clamp(const float* x, Range bounds, std::span<float> out) {
  View(out) =
      ConstValues(x, std::ssize(out)).unaryExpr([=](float value) { return bounds.Clamp(value); });
}

void Binary(BinaryFunction function, const float* a, const float* b, Range bounds,
            std::span<float> out) {
  View(out) = ConstValues(a, std::ssize(out))
                  .binaryExpr(ConstValues(b, std::ssize(out)), [=](float left, float right) {
                    return bounds.Clamp(Evaluate(function, left, right));
                  });
}

void Softmax(std::span<const float> x, int64_t depth, float beta, float* out) {
  for (size_t start = 0; start < x.size(); start += depth) {
    const ConstValues row(&x[start], depth);
    Values result(out + start, depth);
    result = ((row - row.maxCoeff()) * beta).unaryExpr(&Exp);
    result /= static_cast<float>(result.cast<double>().sum());
  }
}

void LogSoftmax(std::span<const float> x, int64_t depth, float* out) {
  for (size_t start = 0; start < x.size(); start += depth) {
    const ConstValues row(&x[start], depth);
    Values result(out + start, depth);
    result = row - row.maxCoeff();
    result -= static_cast<float>(std::log(result.unaryExpr(&Exp).cast<double>().sum()));
  }
}

}  // namespace tflq::reference
