#include "converter/fitting/gptq.h"

#include <algorithm>

namespace tflq {
namespace {

// Returns the error that is left at each output, for each candidate.
Eigen::ArrayXf RoundBlock(const HessianBlock& block, OutputSpan piece,
                          std::span<const float> weights, const WeightGrouping& grouping,
                          const std::vector<std::vector<float>>& scales,
                          std::vector<std::vector<int8_t>>& values) {
  const auto [first, outputs] = piece;
  Eigen::MatrixXf wanted(outputs * std::ssize(scales), block.offsets.size());
  wanted.topRows(outputs) = block.Gather(piece, weights);
  for (int64_t k = 1; k < std::ssize(scales); ++k)
    wanted.middleRows(k * outputs, outputs) = wanted.topRows(outputs);
  const auto largest = static_cast<float>(LargestWeight(grouping.bits));
  const auto least = static_cast<float>(grouping.least);
  Eigen::MatrixXf error(wanted.rows(), wanted.cols());
  Eigen::ArrayXf loss = Eigen::ArrayXf::Zero(wanted.rows());
  Eigen::ArrayXf step(wanted.rows());
  Eigen::VectorXf aim(wanted.rows());
  Eigen::ArrayXf rounded(wanted.rows());
  for (int64_t j = wanted.cols() - 1; j >= 0; --j) {
    const int64_t done = wanted.cols() - 1 - j;
    for (int64_t o = 0; o < outputs && (done == 0 || grouping.block_size > 0); ++o) {
      const int64_t scale = grouping.ScaleOf(block.At(first + o, j));
      for (size_t k = 0; k < scales.size(); ++k) step[k * outputs + o] = scales[k][scale];
    }
    const float pivot = block.factor.size() > 0 ? block.factor(j, j) : 0;
    aim = wanted.col(j);
    if (pivot > 0 && done > 0)
      aim.noalias() -= (1 / pivot) * error.rightCols(done) * block.factor.col(j).tail(done);
    rounded = (aim.array() / step).max(least).min(largest).rint();
    error.col(j) = (rounded * step).matrix() - wanted.col(j);
    loss += (pivot * (rounded * step - aim.array())).square();
    for (size_t k = 0; k < scales.size(); ++k) {
      int8_t* column = &values[k][block.At(first, j)];
      const float* from = &rounded[k * outputs];
      for (int64_t o = 0, stride = block.output_stride; o < outputs; ++o)
        column[o * stride] = static_cast<int8_t>(from[o]);
    }
  }
  return loss;
}

}  // namespace

absl::StatusOr<QuantizedWeights> RoundWithGptq(
    const WeightedLayer& layer, const LayerHessian& hessian, std::span<const float> weights,
    const WeightGrouping& grouping, const std::vector<std::vector<float>>& candidate_scales,
    const Job& job) {
  const std::vector<std::vector<float>>& scales = candidate_scales;
  std::vector<std::vector<int8_t>> values(scales.size(), std::vector<int8_t>(weights.size()));
  Eigen::MatrixXd losses = Eigen::MatrixXd::Zero(std::ssize(scales), layer.outputs);
  TFLQ_RETURN_IF_ERROR(hessian.ForEachPiece(job, [&](const HessianBlock& block, OutputSpan piece) {
    const Eigen::ArrayXf loss = RoundBlock(block, piece, weights, grouping, scales, values);
    for (int64_t k = 0; k < losses.rows(); ++k) {
      for (int64_t o = 0; o < piece.count; ++o)
        losses(k, block.first_output + piece.first + o) += loss[k * piece.count + o];
    }
  }));
  QuantizedWeights best = {std::move(values[0]), scales[0]};
  if (scales.size() == 1) return best;

  Eigen::MatrixXd total = Eigen::MatrixXd::Zero(losses.rows(), grouping.scales);
  for (int64_t o = 0; o < layer.outputs; ++o)
    total.col(grouping.ScaleOf(o * layer.output_stride)) += losses.col(o);
  std::vector<int64_t> winner(grouping.scales);
  for (int64_t s = 0; s < grouping.scales; ++s) {
    total.col(s).minCoeff(&winner[s]);
    best.scales[s] = scales[winner[s]][s];
  }
  for (int64_t at = 0; at < best.values.size(); at += grouping.run) {
    if (const int64_t k = winner[grouping.ScaleOf(at)]; k > 0)
      std::copy_n(&values[k][at], grouping.run, &best.values[at]);
  }
  return best;
}

}  // namespace tflq
