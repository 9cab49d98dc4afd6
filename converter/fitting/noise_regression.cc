#include "converter/fitting/noise_regression.h"

namespace tflq {

absl::Status RegressNoise(const WeightedLayer& layer, const HessianBlock& block,
                          const std::array<Eigen::MatrixXf, 2>& error_products, const Job& job,
                          std::span<float> target) {
  const Eigen::MatrixXf weights =
      block.Gather({0, layer.group_outputs()}, layer.weights->data.As<float>());
  const auto lower = block.factor.triangularView<Eigen::Lower>();
  std::array<Eigen::MatrixXf, 2> halves;
  const auto solve = [&](int, int64_t half) {
    halves[half] = lower.solve((weights * error_products[half]).transpose());
    return absl::OkStatus();
  };
  TFLQ_RETURN_IF_ERROR(ParallelFor(job, "", 2, solve));
  const Eigen::MatrixXf both = halves[0] + halves[1];
  const float agreed = 4 * halves[0].cwiseProduct(halves[1]).sum() / both.squaredNorm();
  if (!(agreed > 0)) return absl::OkStatus();
  const Eigen::MatrixXf change = lower.transpose().solve(both) * agreed;
  if (!change.allFinite()) return absl::OkStatus();
  for (int64_t o = 0; o < weights.rows(); ++o) {
    for (int64_t j = 0; j < weights.cols(); ++j) target[block.At(o, j)] += change(j, o);
  }
  return absl::OkStatus();
}

}  // namespace tflq
