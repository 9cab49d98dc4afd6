#include "converter/fitting/hessian.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>

namespace tflq {
namespace {

// Depthwise channels are gathered a cache line at a time.
constexpr int64_t kGroupsPerTask = 16;
// Outputs are rounded apart, so a wide layer is shared out in pieces of this many.
constexpr int64_t kOutputsPerTask = 32;
// Shares of the diagonal that are added to it, tuned on the models of benchmarks/accuracy.py.
constexpr float kDamping = 0.1f;
constexpr float kLeastDamping = 1e-4f;

// So many adjacent blocks, each of so many input channels.
struct Task {
  int64_t first_channel = 0;
  int64_t channels = 0;
  int64_t blocks = 1;
};

std::vector<Task> SplitIntoTasks(const WeightedLayer& layer, int64_t most_columns) {
  std::vector<Task> tasks;
  const int64_t channels = layer.group_channels();
  if (channels == 1) {
    for (int64_t g = 0; g < layer.groups; g += kGroupsPerTask)
      tasks.push_back({g, 1, std::min(kGroupsPerTask, layer.groups - g)});
    return tasks;
  }
  const int64_t pieces =
      std::min(channels, (channels * layer.taps() + most_columns - 1) / most_columns);
  for (int64_t g = 0; g < layer.groups; ++g) {
    for (int64_t piece = 0; piece < pieces; ++piece) {
      const int64_t from = channels * piece / pieces;
      tasks.push_back({g * channels + from, channels * (piece + 1) / pieces - from});
    }
  }
  return tasks;
}

absl::Status Factor(const Moments& moments, const std::vector<int64_t>& columns,
                    const LayerHessian::BlockObserver& observer, HessianBlock& block) {
  using RowMajor = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const int64_t d = moments.columns;
  const auto part = [&](int half, int64_t which) -> Eigen::MatrixXf {
    return Eigen::Map<const RowMajor>(moments.products[half].data() + which * d * d, d, d)(columns,
                                                                                           columns);
  };
  Eigen::MatrixXf covariance = part(0, 0) + part(1, 0);
  block.variance = covariance.diagonal();
  const float typical = block.variance.mean();
  if (!(typical > 0)) return absl::OkStatus();
  // Few patches show correlations that are not real, so the damping grows as they get fewer.
  const float scarcity = static_cast<float>(d) / static_cast<float>(moments.rows);
  for (float damping = kDamping * std::pow(scarcity, 1.5f) + kLeastDamping; damping < 1e4f;
       damping *= 10) {
    covariance.diagonal() =
        block.variance * (1 + damping) + Eigen::VectorXf::Constant(d, damping * typical / 10);
    const Eigen::LLT<Eigen::MatrixXf> cholesky(covariance);
    if (cholesky.info() != Eigen::Success) continue;
    block.factor = cholesky.matrixL();
    return scarcity < 0.5f ? observer(block, {part(0, 1), part(1, 1)}) : absl::OkStatus();
  }
  return absl::OkStatus();
}

// Sorts the columns, and fills in all but the factor. Returns the order, or nothing if the moments
// are not finite.
std::vector<int64_t> StartBlock(const WeightedLayer& layer, const Moments& moments,
                                int64_t first_channel, int64_t channels, HessianBlock& block) {
  const int64_t d = moments.columns;
  const bool has_products = !moments.products[0].empty();
  std::vector<int64_t> columns(d);
  std::iota(columns.begin(), columns.end(), 0);
  const auto power = [&](int64_t j) {
    return has_products ? moments.products[0][j * d + j] + moments.products[1][j * d + j] : 0;
  };
  const auto finite = [&](int64_t j) {
    return std::isfinite(moments.mean[j] + moments.mean_error[j] + power(j));
  };
  if (!std::ranges::all_of(columns, finite)) return {};
  std::ranges::stable_sort(columns, {}, power);

  block.first_output = first_channel / layer.group_channels() * layer.group_outputs();
  block.output_stride = layer.output_stride;
  block.mean = Eigen::Map<const Eigen::VectorXf>(moments.mean.data(), d)(columns);
  block.mean_error = Eigen::Map<const Eigen::VectorXf>(moments.mean_error.data(), d)(columns);
  for (const int64_t j : columns) {
    block.offsets.push_back(
        layer.Index(0, j / channels, first_channel % layer.group_channels() + j % channels));
  }
  return columns;
}

}  // namespace

Eigen::MatrixXf HessianBlock::Gather(OutputSpan outputs, std::span<const float> weights) const {
  Eigen::MatrixXf rows(outputs.count, offsets.size());
  for (int64_t o = 0; o < rows.rows(); ++o) {
    for (int64_t j = 0; j < rows.cols(); ++j) rows(o, j) = weights[At(outputs.first + o, j)];
  }
  return rows;
}

absl::StatusOr<std::optional<LayerHessian>> LayerHessian::Measure(
    const WeightedLayer& layer, const Patches& patches, Patches::Order order, int64_t most_columns,
    const BlockObserver& observer, const Job& job) {
  const std::vector<Task> tasks = SplitIntoTasks(layer, most_columns);
  LayerHessian hessian(layer);
  hessian.blocks_.resize(tasks.size());
  std::atomic<bool> finite = true;
  const auto measure = [&](int, int64_t t) -> absl::Status {
    const auto [first_channel, channels, blocks] = tasks[t];
    TFLQ_ASSIGN_OR_RETURN(const std::vector<Moments> moments,
                          patches.Measure(first_channel, channels, blocks, order, job));
    for (int64_t b = 0; b < blocks; ++b) {
      HessianBlock& block = hessian.blocks_[t].emplace_back();
      const std::vector<int64_t> columns =
          StartBlock(layer, moments[b], first_channel + b * channels, channels, block);
      if (columns.empty()) {
        finite = false;
      } else if (order != Patches::Order::kMeans) {
        TFLQ_RETURN_IF_ERROR(Factor(moments[b], columns, observer, block));
      }
    }
    return absl::OkStatus();
  };
  TFLQ_RETURN_IF_ERROR(ParallelFor(job, "", std::ssize(tasks), measure));
  return finite ? std::optional(std::move(hessian)) : std::nullopt;
}

void LayerHessian::ForEachBlock(const std::function<void(const HessianBlock&)>& body) const {
  for (const std::vector<HessianBlock>& blocks : blocks_) std::ranges::for_each(blocks, body);
}

absl::Status LayerHessian::ForEachPiece(
    const Job& job, const std::function<void(const HessianBlock&, OutputSpan)>& body) const {
  const int64_t outputs = layer_->group_outputs();
  const int64_t pieces = (outputs + kOutputsPerTask - 1) / kOutputsPerTask;
  const int64_t tasks_per_group = std::max<int64_t>(std::ssize(blocks_) / layer_->groups, 1);
  const auto run = [&](int, int64_t index) {
    const int64_t first = index % pieces * kOutputsPerTask;
    for (const std::vector<HessianBlock>& blocks :
         std::span(blocks_).subspan(index / pieces * tasks_per_group, tasks_per_group)) {
      for (const HessianBlock& block : blocks)
        body(block, {first, std::min(kOutputsPerTask, outputs - first)});
    }
    return absl::OkStatus();
  };
  return ParallelFor(job, "", std::ssize(blocks_) / tasks_per_group * pieces, run);
}

}  // namespace tflq
