#include "converter/fitting/noise_regression.h"

#include <algorithm>
#include <cmath>

namespace tflq {
namespace {

// The two halves are compared on so many outputs, and as many are corrected in one task.
constexpr int64_t kOutputsAtOnce = 128;

// U'^-1 (sum x e') w, with a column for each output.
Matrix Whitened(const HessianBlock& block, const Matrix& error_products, const Matrix& weights,
                float factor) {
  Matrix result(block.columns(), weights.view().columns);
  AddProduct(factor, error_products.view().Transposed(), weights.view(), result.view());
  SolveTransposedUpper(block.factor.view(), result.view());
  return result;
}

}  // namespace

absl::Status RegressNoise(const WeightedLayer& layer, const HessianBlock& block,
                          std::array<Matrix, 2> error_products, const Job& job,
                          std::span<float> target) {
  const std::span<const float> exact = layer.weights->data.As<float>();
  const int64_t outputs = layer.group_outputs(), compared = std::min(outputs, kOutputsAtOnce);
  Matrix some(block.columns(), compared);
  for (int64_t k = 0; k < compared; ++k)
    block.Gather({k * outputs / compared, 1}, exact, some.view().Columns(k, 1));
  std::array<Matrix, 2> halves;
  TFLQ_RETURN_IF_ERROR(ParallelFor(job, "", 2, [&](int, int64_t half) {
    halves[half] = Whitened(block, error_products[half], some, 1);
    return absl::OkStatus();
  }));
  double product = 0, square = 0;
  for (size_t i = 0; i < some.values().size(); ++i) {
    const double a = halves[0].values()[i], b = halves[1].values()[i];
    product += a * b;
    square += (a + b) * (a + b);
  }
  const auto agreed = static_cast<float>(4 * product / square);
  if (!(agreed > 0)) return absl::OkStatus();

  std::vector<float>& both = error_products[0].values();
  std::ranges::transform(both, error_products[1].values(), both.begin(), std::plus());
  const int64_t pieces = (outputs + kOutputsAtOnce - 1) / kOutputsAtOnce;
  return ParallelFor(job, "", pieces, [&](int, int64_t index) {
    const int64_t first = index * kOutputsAtOnce, count = std::min(kOutputsAtOnce, outputs - first);
    Matrix weights(block.columns(), count);
    block.Gather({first, count}, exact, weights.view());
    Matrix change = Whitened(block, error_products[0], weights, agreed);
    SolveUpper(block.factor.view(), change.view());
    if (!std::ranges::all_of(change.values(), [](float value) { return std::isfinite(value); }))
      return absl::OkStatus();
    for (int64_t o = 0; o < count; ++o) {
      for (int64_t j = 0; j < block.columns(); ++j) target[block.At(first + o, j)] += change(j, o);
    }
    return absl::OkStatus();
  });
}

}  // namespace tflq
