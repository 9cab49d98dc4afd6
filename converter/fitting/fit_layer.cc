#include "converter/fitting/fit_layer.h"

#include <Eigen/Cholesky>
#include <numeric>

namespace tflq {
namespace {

using Matrix = Eigen::MatrixXf;
using RowMajor = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// The work grows with the square of a block's width, and correlations across blocks are ignored.
constexpr int64_t kMostColumns = 256;
// Depthwise channels are gathered a cache line at a time.
constexpr int64_t kGroupsPerTask = 16;
// Outputs are rounded apart, so a wide layer is shared out in pieces of this many.
constexpr int64_t kOutputsPerTask = 32;
constexpr int64_t kMostTaps = 1024;
constexpr int64_t kWeightsTriedPerOutput = 512;
constexpr float kDamping = 0.1f;
constexpr float kLeastDamping = 1e-4f;

// Some input channels of one group. Columns are in the order of rising variance.
struct Block {
  int64_t first_output = 0;
  // Of each column's weight, from that of the output's first.
  std::vector<int64_t> offsets;
  Eigen::VectorXf mean;
  Eigen::VectorXf mean_error;
  Eigen::VectorXf variance;
  // The lower Cholesky factor of the inputs' damped covariance; empty if there is none.
  Matrix factor;
  bool finite = true;
};

struct Task {
  int64_t first_channel = 0;
  int64_t channels = 0;
  int64_t blocks = 1;
};

// Adjacent outputs of one group.
struct Outputs {
  int64_t first = 0;
  int64_t count = 0;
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

class Fitter {
 public:
  Fitter(const LayerTask& task, const FitOptions& options, const Job& job)
      : task_(task),
        layer_(task.layer),
        options_(options),
        job_(job),
        original_(layer_.weights->data.As<float>()),
        rounds_(options.weight_rounding && !task.kept_weights),
        target_(original_.begin(), original_.end()) {}

  absl::StatusOr<std::optional<LayerFit>> Fit() {
    const std::vector<Task> tasks = SplitIntoTasks(layer_, kMostColumns * options_.thoroughness);
    blocks_.resize(tasks.size());
    TFLQ_RETURN_IF_ERROR(
        ParallelFor(job_, "", static_cast<int64_t>(tasks.size()),
                    [&](int, int64_t t) { return Analyze(tasks[t], blocks_[t]); }));
    for (const std::vector<Block>& blocks : blocks_) {
      if (!std::ranges::all_of(blocks, &Block::finite)) return std::nullopt;
    }
    LayerFit fit;
    if (layer_.bias != nullptr)
      fit.bias.assign(layer_.bias->data.As<float>().begin(), layer_.bias->data.As<float>().end());
    if (rounds_) {
      TFLQ_ASSIGN_OR_RETURN(fit.weights, Round(fit.bias));
    }
    if (task_.corrects_bias) TFLQ_RETURN_IF_ERROR(CorrectBias(fit));
    return fit;
  }

 private:
  Matrix WeightsOf(const Block& block, Outputs outputs, std::span<const float> values) const {
    Matrix weights(outputs.count, block.offsets.size());
    for (int64_t o = 0; o < weights.rows(); ++o) {
      for (int64_t j = 0; j < weights.cols(); ++j)
        weights(o, j) = values[At(block, outputs.first + o, j)];
    }
    return weights;
  }

  // Calls `body` on all threads, for pieces that share no output. A piece gets its blocks in order.
  absl::Status ForEachPiece(const std::function<void(const Block&, Outputs)>& body) const {
    const int64_t outputs = layer_.group_outputs();
    const int64_t pieces = (outputs + kOutputsPerTask - 1) / kOutputsPerTask;
    const int64_t tasks_per_group = std::max<int64_t>(std::ssize(blocks_) / layer_.groups, 1);
    const auto run = [&](int, int64_t index) {
      const int64_t first = index % pieces * kOutputsPerTask;
      for (const std::vector<Block>& blocks :
           std::span(blocks_).subspan(index / pieces * tasks_per_group, tasks_per_group)) {
        for (const Block& block : blocks)
          body(block, {first, std::min(kOutputsPerTask, outputs - first)});
      }
      return absl::OkStatus();
    };
    return ParallelFor(job_, "", std::ssize(blocks_) / tasks_per_group * pieces, run);
  }

  int64_t At(const Block& block, int64_t output, int64_t column) const {
    return (block.first_output + output) * layer_.output_stride + block.offsets[column];
  }

  absl::Status Analyze(const Task& task, std::vector<Block>& blocks) {
    using Order = Patches::Order;
    // A bias takes up the mean error, which leaves the weights only the rest.
    const Order order = !rounds_              ? Order::kMeans
                        : task_.corrects_bias ? Order::kCentered
                                              : Order::kRaw;
    int64_t channel = task.first_channel;
    TFLQ_ASSIGN_OR_RETURN(
        const std::vector<Moments> measured,
        task_.patches.Measure(task.first_channel, task.channels, task.blocks, order, job_));
    for (const Moments& moments : measured) {
      Block& block =
          blocks.emplace_back(Block{channel / layer_.group_channels() * layer_.group_outputs()});
      const int64_t d = moments.columns;
      std::vector<int64_t> columns(d);
      std::iota(columns.begin(), columns.end(), 0);
      const auto power = [&](int64_t j) {
        return moments.products[0][j * d + j] + moments.products[1][j * d + j];
      };
      block.finite = std::ranges::all_of(columns, [&](int64_t j) {
        return std::isfinite(moments.mean[j] + moments.mean_error[j] + (rounds_ ? power(j) : 0));
      });
      if (!block.finite) break;
      if (rounds_) std::ranges::stable_sort(columns, {}, power);
      block.mean = Eigen::Map<const Eigen::VectorXf>(moments.mean.data(), d)(columns);
      block.mean_error = Eigen::Map<const Eigen::VectorXf>(moments.mean_error.data(), d)(columns);
      for (const int64_t j : columns) {
        block.offsets.push_back(layer_.Index(
            0, j / task.channels, channel % layer_.group_channels() + j % task.channels));
      }
      if (rounds_) TFLQ_RETURN_IF_ERROR(Factor(moments, columns, block));
      channel += task.channels;
    }
    return absl::OkStatus();
  }

  absl::Status Factor(const Moments& moments, const std::vector<int64_t>& columns, Block& block) {
    const int64_t d = moments.columns;
    const auto part = [&](int half, int64_t which) -> Matrix {
      return Eigen::Map<const RowMajor>(moments.products[half].data() + which * d * d, d, d)(
          columns, columns);
    };
    Matrix covariance = part(0, 0) + part(1, 0);
    block.variance = covariance.diagonal();
    const float typical = block.variance.mean();
    if (!(typical > 0)) return absl::OkStatus();
    // Few patches show correlations that are not there, so trust in them grows with their number.
    const float scarcity = static_cast<float>(d) / static_cast<float>(moments.rows);
    for (float damping = kDamping * std::pow(scarcity, 1.5f) + kLeastDamping; damping < 1e4f;
         damping *= 10) {
      covariance.diagonal() =
          block.variance * (1 + damping) + Eigen::VectorXf::Constant(d, damping * typical / 10);
      const Eigen::LLT<Matrix> cholesky(covariance);
      if (cholesky.info() != Eigen::Success) continue;
      block.factor = cholesky.matrixL();
      return scarcity < 0.5f ? Refit({part(0, 1), part(1, 1)}, block) : absl::OkStatus();
    }
    return absl::OkStatus();
  }

  // Regresses the error that arrives on the input itself. Where inputs are redundant, that filters
  // noise out. Only the share of the correction that both halves of the samples agree on is made.
  absl::Status Refit(const std::array<Matrix, 2>& error_products, const Block& block) {
    const Matrix weights = WeightsOf(block, {0, layer_.group_outputs()}, original_);
    const auto lower = block.factor.triangularView<Eigen::Lower>();
    std::array<Matrix, 2> halves;
    const auto solve = [&](int, int64_t half) {
      halves[half] = lower.solve((weights * error_products[half]).transpose());
      return absl::OkStatus();
    };
    TFLQ_RETURN_IF_ERROR(ParallelFor(job_, "", 2, solve));
    const Matrix both = halves[0] + halves[1];
    const float agreed = 4 * halves[0].cwiseProduct(halves[1]).sum() / both.squaredNorm();
    if (!(agreed > 0)) return absl::OkStatus();
    const Matrix change = lower.transpose().solve(both) * agreed;
    if (!change.allFinite()) return absl::OkStatus();
    for (int64_t o = 0; o < weights.rows(); ++o) {
      for (int64_t j = 0; j < weights.cols(); ++j) target_[At(block, o, j)] += change(j, o);
    }
    return absl::OkStatus();
  }

  std::vector<std::vector<float>> CandidateScales(std::span<const float> bias) const {
    const WeightGrouping& grouping = task_.grouping;
    std::vector<float> base;
    if (grouping.bits < 8) {
      std::vector<float> importance(target_.size());
      for (const std::vector<Block>& blocks : blocks_) {
        for (const Block& block : blocks) {
          for (int64_t o = 0; o < layer_.group_outputs(); ++o) {
            for (int64_t j = 0; j < block.offsets.size(); ++j)
              importance[At(block, o, j)] = block.variance[j];
          }
        }
      }
      base = SearchScales(target_, importance, grouping);
    } else {
      base = MinMaxScales(target_, grouping);
    }
    // Among few weights, some scale happens to round well; among many, luck averages out.
    const int64_t depth = layer_.taps() * layer_.group_channels();
    const int64_t count =
        grouping.block_size > 0
            ? 1
            : std::max<int64_t>(kWeightsTriedPerOutput * options_.thoroughness / depth,
                                grouping.bits < 8 ? 3 : 1);
    std::vector<std::vector<float>> candidates(std::min<int64_t>(count, 16 * options_.thoroughness),
                                               base);
    const float spread = grouping.bits < 8 ? 0.3f : 0.04f;
    for (size_t k = 0; k < candidates.size(); ++k) {
      for (float& scale : candidates[k]) {
        scale = std::min(
            scale * (1 + spread * static_cast<float>(k) / static_cast<float>(candidates.size())),
            task_.largest_scale);
      }
      if (!task_.input.is_float()) MakeRoomForBias(bias, task_.input, candidates[k]);
    }
    return candidates;
  }

  // Rounds the columns from the last to the first, each making up for the errors before it, as far
  // as the inputs' correlations allow. Returns the error left at each output, for each candidate.
  Eigen::ArrayXf RoundBlock(const Block& block, Outputs piece,
                            const std::vector<std::vector<float>>& scales,
                            std::vector<std::vector<int8_t>>& values) const {
    const auto [first, outputs] = piece;
    Matrix wanted(outputs * std::ssize(scales), block.offsets.size());
    wanted.topRows(outputs) = WeightsOf(block, piece, target_);
    for (int64_t k = 1; k < std::ssize(scales); ++k)
      wanted.middleRows(k * outputs, outputs) = wanted.topRows(outputs);
    const auto largest = static_cast<float>(LargestWeight(task_.grouping.bits));
    const float least = task_.grouping.bits < 8 ? -largest - 1 : -largest;
    Matrix error(wanted.rows(), wanted.cols());
    Eigen::ArrayXf loss = Eigen::ArrayXf::Zero(wanted.rows());
    Eigen::ArrayXf step(wanted.rows());
    Eigen::VectorXf aim(wanted.rows());
    Eigen::ArrayXf rounded(wanted.rows());
    for (int64_t j = wanted.cols() - 1; j >= 0; --j) {
      const int64_t done = wanted.cols() - 1 - j;
      for (int64_t o = 0; o < outputs && (done == 0 || task_.grouping.block_size > 0); ++o) {
        const int64_t scale = task_.grouping.ScaleOf(At(block, first + o, j));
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
        int8_t* column = &values[k][At(block, first, j)];
        const float* from = &rounded[k * outputs];
        for (int64_t o = 0, stride = layer_.output_stride; o < outputs; ++o)
          column[o * stride] = static_cast<int8_t>(from[o]);
      }
    }
    return loss;
  }

  absl::StatusOr<QuantizedWeights> Round(std::span<const float> bias) const {
    const WeightGrouping& grouping = task_.grouping;
    const std::vector<std::vector<float>> scales = CandidateScales(bias);
    std::vector<std::vector<int8_t>> values(scales.size(), std::vector<int8_t>(target_.size()));
    Eigen::MatrixXd losses = Eigen::MatrixXd::Zero(std::ssize(scales), layer_.outputs);
    TFLQ_RETURN_IF_ERROR(ForEachPiece([&](const Block& block, Outputs piece) {
      const Eigen::ArrayXf loss = RoundBlock(block, piece, scales, values);
      for (int64_t k = 0; k < losses.rows(); ++k) {
        for (int64_t o = 0; o < piece.count; ++o)
          losses(k, block.first_output + piece.first + o) += loss[k * piece.count + o];
      }
    }));
    QuantizedWeights best = {std::move(values[0]), scales[0]};
    if (scales.size() == 1) return best;

    Eigen::MatrixXd total = Eigen::MatrixXd::Zero(losses.rows(), grouping.scales);
    for (int64_t o = 0; o < layer_.outputs; ++o)
      total.col(grouping.ScaleOf(o * layer_.output_stride)) += losses.col(o);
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

  // The mean of the layer's sum becomes what it is in the float network.
  absl::Status CorrectBias(LayerFit& fit) const {
    std::vector<float> stored = task_.kept_weights.value_or(std::vector<float>(original_.size()));
    for (int64_t at = 0; fit.weights && at < stored.size(); at += task_.grouping.run) {
      const float scale = fit.weights->scales[task_.grouping.ScaleOf(at)];
      for (int64_t i = at; i < at + task_.grouping.run; ++i)
        stored[i] = scale * static_cast<float>(fit.weights->values[i]);
    }
    fit.bias.resize(layer_.outputs);
    return ForEachPiece([&](const Block& block, Outputs piece) {
      for (int64_t o = piece.first; o < piece.first + piece.count; ++o) {
        float shift = 0;
        for (int64_t j = 0; j < block.mean.size(); ++j) {
          const int64_t at = At(block, o, j);
          shift +=
              original_[at] * block.mean_error[j] + (original_[at] - stored[at]) * block.mean[j];
        }
        fit.bias[block.first_output + o] += shift;
      }
    });
  }

  const LayerTask& task_;
  const WeightedLayer& layer_;
  const FitOptions& options_;
  const Job& job_;
  std::span<const float> original_;
  bool rounds_;
  // The real weights that rounding aims at.
  std::vector<float> target_;
  std::vector<std::vector<Block>> blocks_;
};

}  // namespace

int64_t PatchesWanted(const WeightedLayer& layer, const FitOptions& options) {
  const int64_t columns = std::min(layer.taps() * layer.group_channels(), kMostColumns);
  if (!options.weight_rounding) return 1024;
  const int64_t least = layer.group_channels() == 1 ? 384 : 1536;
  return options.thoroughness * options.thoroughness * std::max<int64_t>(least, 12 * columns);
}

absl::StatusOr<std::optional<LayerFit>> FitLayer(const LayerTask& task, const FitOptions& options,
                                                 const Job& job) {
  if (task.patches.rows() == 0 || task.layer.taps() > kMostTaps) return std::nullopt;
  return Fitter(task, options, job).Fit();
}

}  // namespace tflq
