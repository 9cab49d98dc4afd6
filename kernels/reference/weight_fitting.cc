#include <Eigen/Core>
#include <cmath>

#include "kernels/matrix.h"
#include "kernels/weight_rounding.h"

namespace tflq::reference {
namespace {

// `count` elements that lie `stride` apart.
auto Strided(const float* first, int64_t count, int64_t stride) {
  return Eigen::Map<const Eigen::VectorXf, 0, Eigen::InnerStride<>>(first, count,
                                                                    Eigen::InnerStride<>(stride));
}

}  // namespace

void CopyMatrix(ConstMatrix from, MutableMatrix to) {
  for (int64_t row = 0; row < to.rows; ++row) {
    for (int64_t column = 0; column < to.columns; ++column) to(row, column) = from(row, column);
  }
}

void AddProduct(float factor, ConstMatrix a, ConstMatrix b, MutableMatrix sum) {
  for (int64_t row = 0; row < sum.rows && a.columns > 0; ++row) {
    for (int64_t column = 0; column < sum.columns; ++column) {
      sum(row, column) += factor * Strided(&a(row, 0), a.columns, a.column_stride)
                                       .dot(Strided(&b(0, column), b.rows, b.row_stride));
    }
  }
}

void AddRoundingErrors(std::span<const float> values, std::span<const float> importance,
                       std::span<const float> steps, Range levels, std::span<double> errors) {
  for (size_t s = 0; s < steps.size(); ++s) {
    for (size_t i = 0; i < values.size(); ++i) {
      const float error = steps[s] * std::rint(levels.Clamp(values[i] / steps[s])) - values[i];
      errors[s] += error * error * (importance.empty() ? 1 : importance[i]);
    }
  }
}

void RoundPanel(const RoundingPanel& panel, MutableMatrix levels, std::span<float> losses) {
  for (int64_t o = 0; o < levels.columns; ++o) {
    const auto change = [&](int64_t j) {
      return panel.steps[o] * levels(j, o) - panel.weights(j, o);
    };
    losses[o] = 0;
    for (int64_t j = levels.rows - 1; j >= 0; --j) {
      float term = panel.carried(j, o);
      for (int64_t k = levels.rows - 1; k > j; --k) term += panel.factor(j, k) * change(k);
      const float aim = panel.weights(j, o) - term / panel.factor(j, j);
      levels(j, o) = std::rint(panel.levels.Clamp(aim / panel.steps[o]));
      term += panel.factor(j, j) * change(j);
      losses[o] += term * term;
    }
  }
}

}  // namespace tflq::reference
