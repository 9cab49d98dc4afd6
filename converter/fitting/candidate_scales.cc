#include "converter/fitting/candidate_scales.h"

#include <algorithm>

namespace tflq {
namespace {

// These bound the work: each candidate rounds all weights once more.
constexpr int64_t kWeightsTriedPerOutput = 512;
constexpr int64_t kMostCandidates = 16;
// How much larger than the first the last scale is. At 8 bits, 4% moves the largest weight by five
// steps; at 4 bits, 30% moves it by two.
constexpr float kSpread = 0.04f;
constexpr float kNarrowSpread = 0.3f;
constexpr int64_t kLeastNarrowCandidates = 4;

// Where all outputs have the same Hessian and their weights are adjacent, it covers only the first.
std::vector<float> ImportanceOfWeights(const WeightedLayer& layer, const LayerHessian& hessian) {
  const int64_t depth = layer.taps() * layer.group_channels();
  const bool repeats = layer.groups == 1 && layer.output_stride == depth;
  std::vector<float> importance(repeats ? depth : layer.weights->size());
  hessian.ForEachBlock([&](const HessianBlock& block) {
    for (int64_t o = 0; o < (repeats ? 1 : layer.group_outputs()); ++o) {
      for (int64_t j = 0; j < block.columns(); ++j)
        importance[block.At(o, j)] = block.factor(j, j) * block.factor(j, j);
    }
  });
  return importance;
}

}  // namespace

std::vector<std::vector<float>> CandidateScales(const LayerTask& task, const LayerHessian& hessian,
                                                std::span<const float> weights, int thoroughness) {
  const WeightGrouping& grouping = task.grouping;
  // GPTQ chooses the scales of blocks as it goes.
  if (grouping.block_size > 0) return {std::vector<float>(grouping.scales, 1)};
  const bool narrow = grouping.bits < 8;
  const int64_t depth = task.layer.taps() * task.layer.group_channels();
  const int64_t count = std::clamp<int64_t>(kWeightsTriedPerOutput * thoroughness / depth,
                                            narrow ? kLeastNarrowCandidates * thoroughness : 1,
                                            kMostCandidates * thoroughness);
  std::vector candidates(
      count, narrow ? SearchScales(weights, ImportanceOfWeights(task.layer, hessian), grouping)
                    : MinMaxScales(weights, grouping));
  const float spread = narrow ? kNarrowSpread : kSpread;
  for (int64_t k = 0; k < count; ++k) {
    const float factor = 1 + spread * static_cast<float>(k) / static_cast<float>(count);
    for (float& scale : candidates[k]) scale = std::min(scale * factor, task.largest_scale);
    RaiseScales(task.least_scales, candidates[k]);
  }
  return candidates;
}

}  // namespace tflq
