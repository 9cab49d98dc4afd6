#include "converter/fitting/hessian.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>

namespace tflq {
namespace {

// Depthwise channels are gathered a cache line at a time.
constexpr int64_t kGroupsPerTask = 16;
// Wider blocks are measured one at a time, since only one fits the memory budget.
constexpr int64_t kWidestSideBySide = 512;
// Shares of the diagonal that are added to it, tuned on the models of benchmarks/accuracy.py, and
// for narrow weights on SmolLM2-135M.
constexpr float kDamping = 0.1f;
constexpr float kNarrowDamping = 0.2f;
constexpr float kLeastDamping = 1e-4f;
// The share of the damping that goes by the mean diagonal, and not by each column's own.
constexpr float kRidge = 0.1f;
// Noise is regressed only with so many patches for each column. Narrow weights are damped more, and
// so can do with fewer.
constexpr float kPatchesNeeded = 2;
constexpr float kNarrowPatchesNeeded = 0.5f;
// A lookup's Hessian is a multiple of the identity. This is its share of the mean diagonal of the
// layers that read the same table, tuned on SmolLM2-135M.
constexpr float kLookupShare = 0.05f;

std::vector<Patches::Stretch> SplitIntoStretches(const WeightedLayer& layer,
                                                 const HessianOptions& options) {
  std::vector<Patches::Stretch> stretches;
  const int64_t channels = layer.group_channels();
  if (channels == 1) {
    for (int64_t g = 0; g < layer.groups; g += kGroupsPerTask)
      stretches.push_back({g, 1, std::min(kGroupsPerTask, layer.groups - g)});
    return stretches;
  }
  const int64_t unit = std::max<int64_t>(options.block_size, 1), units = channels / unit;
  const int64_t pieces =
      std::min(units, (channels * layer.taps() + options.most_columns - 1) / options.most_columns);
  for (int64_t g = 0; g < layer.groups; ++g) {
    for (int64_t piece = 0; piece < pieces; ++piece) {
      const int64_t from = units * piece / pieces * unit;
      stretches.push_back({g * channels + from, units * (piece + 1) / pieces * unit - from});
    }
  }
  return stretches;
}

// Empty if the moments are not finite.
std::vector<int64_t> ActivationOrder(const Moments& moments, int64_t block_size) {
  std::vector<float> variance(moments.columns);
  const int64_t together = block_size > 0 ? block_size : moments.columns;
  std::vector<float> block_variance(moments.columns / together);
  for (int64_t j = 0; j < moments.columns; ++j) {
    if (!moments.products[0].empty()) variance[j] = moments.Product(j, j);
    if (!std::isfinite(moments.mean[j] + moments.mean_error[j] + variance[j])) return {};
    block_variance[j / together] += variance[j];
  }
  std::vector<int64_t> order(moments.columns);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t j) {
    return std::tuple(block_variance[j / together], j / together, variance[j]);
  });
  return order;
}

// Returns false if the inputs never varied. The factor then leads to plain rounding.
bool Factor(const Moments& moments, const std::vector<int64_t>& order,
            const HessianOptions& options, Matrix& factor) {
  const int64_t d = moments.columns;
  float typical = 0;
  for (int64_t j = 0; j < d; ++j) typical += moments.Product(j, j) / static_cast<float>(d);
  // Few patches show correlations that are not real, so the damping grows as they get fewer.
  const float scarcity = static_cast<float>(d) / static_cast<float>(moments.rows);
  const float first_damping =
      options.narrow ? kNarrowDamping * scarcity : kDamping * std::pow(scarcity, 1.5f);
  factor = Matrix(d, d);
  for (float damping = first_damping + kLeastDamping; typical > 0 && damping < 1e4f;
       damping *= 10) {
    const float ridge = typical * (damping * kRidge + (options.looked_up ? kLookupShare : 0));
    for (int64_t i = 0; i < d; ++i) {
      for (int64_t j = i; j < d; ++j) factor(i, j) = moments.Product(order[i], order[j]);
      factor(i, i) = factor(i, i) * (1 + damping) + ridge;
    }
    if (FactorCholesky(factor.view())) return true;
  }
  factor = Matrix(d, d);
  for (int64_t i = 0; i < d; ++i) factor(i, i) = 1e-9f;
  return false;
}

// Gives up each half's products as it goes.
std::array<Matrix, 2> TakeErrorProducts(Moments& moments, const std::vector<int64_t>& order) {
  const int64_t d = moments.columns;
  std::array<Matrix, 2> sorted;
  for (const int half : {0, 1}) {
    const Matrix products = std::exchange(moments.products[half], {});
    sorted[half] = Matrix(d, d);
    for (int64_t e = 0; e < d; ++e) {
      for (int64_t x = 0; x < d; ++x) sorted[half](e, x) = products(d + order[e], order[x]);
    }
  }
  return sorted;
}

// All but the factor.
HessianBlock StartBlock(const WeightedLayer& layer, const Moments& moments,
                        const std::vector<int64_t>& order, int64_t first_channel,
                        int64_t channels) {
  HessianBlock block = {first_channel / layer.group_channels() * layer.group_outputs(),
                        layer.output_stride};
  for (const int64_t j : order) {
    block.offsets.push_back(
        layer.Index(0, j / channels, first_channel % layer.group_channels() + j % channels));
    block.mean.push_back(moments.mean[j]);
    block.mean_error.push_back(moments.mean_error[j]);
  }
  return block;
}

}  // namespace

// At the peak there are six squares: four of products, one sorted from those, and the factor.
int64_t WidestHessian(int64_t memory_budget) {
  return static_cast<int64_t>(
      std::sqrt(static_cast<double>(memory_budget) / 2 / 6 / sizeof(float)));
}

void HessianBlock::Gather(OutputSpan outputs, std::span<const float> weights,
                          MutableMatrix to) const {
  // A few outputs at a time, so that both their weights and the rows stay in the cache.
  constexpr int64_t kTogether = 8;
  for (int64_t first = 0; first < outputs.count; first += kTogether) {
    const int64_t end = std::min(first + kTogether, outputs.count);
    for (int64_t j = 0; j < columns(); ++j) {
      for (int64_t o = first; o < end; ++o) to(j, o) = weights[At(outputs.first + o, j)];
    }
  }
}

absl::StatusOr<std::optional<LayerHessian>> LayerHessian::Measure(const WeightedLayer& layer,
                                                                  const Patches& patches,
                                                                  const HessianOptions& options,
                                                                  const BlockObserver& observer,
                                                                  const Job& job) {
  const std::vector<Patches::Stretch> stretches = SplitIntoStretches(layer, options);
  const int64_t width = stretches[0].channels * layer.taps();
  const bool observes =
      observer && (options.narrow ? kNarrowPatchesNeeded : kPatchesNeeded) * width < patches.rows();
  LayerHessian hessian(layer);
  hessian.blocks_.resize(stretches.size());
  std::atomic<bool> finite = true;
  const auto measure = [&](int, int64_t s) -> absl::Status {
    const auto [first_channel, channels, blocks] = stretches[s];
    TFLQ_ASSIGN_OR_RETURN(std::vector<Moments> all,
                          patches.Measure(stretches[s], options.order, observes, job));
    for (int64_t b = 0; b < blocks; ++b) {
      const std::vector<int64_t> order = ActivationOrder(all[b], options.block_size);
      if (order.empty()) {
        finite = false;
        continue;
      }
      HessianBlock& block = hessian.blocks_[s].emplace_back(
          StartBlock(layer, all[b], order, first_channel + b * channels, channels));
      if (options.order == Patches::Order::kMeans) continue;
      if (Factor(all[b], order, options, block.factor) && observes)
        TFLQ_RETURN_IF_ERROR(observer(block, TakeErrorProducts(all[b], order)));
    }
    return absl::OkStatus();
  };
  if (width <= kWidestSideBySide) {
    TFLQ_RETURN_IF_ERROR(ParallelFor(job, "", std::ssize(stretches), measure));
  } else {
    for (int64_t s = 0; s < std::ssize(stretches); ++s) TFLQ_RETURN_IF_ERROR(measure(0, s));
  }
  return finite ? std::optional(std::move(hessian)) : std::nullopt;
}

void LayerHessian::ForEachBlock(const std::function<void(const HessianBlock&)>& body) const {
  for (const std::vector<HessianBlock>& blocks : blocks_) std::ranges::for_each(blocks, body);
}

absl::Status LayerHessian::ForEachPiece(
    const Job& job, const std::function<void(const HessianBlock&, OutputSpan)>& body) const {
  // Each piece reads the whole factor, so a wide one is worth more outputs.
  const int64_t together = blocks_[0][0].columns() > kWidestSideBySide ? 64 : 32;
  const int64_t outputs = layer_->group_outputs();
  const int64_t pieces = (outputs + together - 1) / together;
  const int64_t per_group = std::max<int64_t>(std::ssize(blocks_) / layer_->groups, 1);
  const auto run = [&](int, int64_t index) {
    const int64_t first = index % pieces * together;
    for (const std::vector<HessianBlock>& blocks :
         std::span(blocks_).subspan(index / pieces * per_group, per_group)) {
      for (const HessianBlock& block : blocks)
        body(block, {first, std::min(together, outputs - first)});
    }
    return absl::OkStatus();
  };
  return ParallelFor(job, "", std::ssize(blocks_) / per_group * pieces, run);
}

}  // namespace tflq
