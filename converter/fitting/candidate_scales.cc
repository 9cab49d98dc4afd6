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

}  // namespace

std::vector<std::vector<float>> CandidateScales(const LayerTask& task, const LayerHessian& hessian,
                                                std::span<const float> weights,
                                                std::span<const float> bias, int thoroughness) {
  const WeightGrouping& grouping = task.grouping;
  std::vector<float> base;
  if (grouping.bits < 8) {
    std::vector<float> importance(weights.size());
    hessian.ForEachBlock([&](const HessianBlock& block) {
      for (int64_t o = 0; o < task.layer.group_outputs(); ++o) {
        for (int64_t j = 0; j < block.offsets.size(); ++j)
          importance[block.At(o, j)] = block.variance[j];
      }
    });
    base = SearchScales(weights, importance, grouping);
  } else {
    base = MinMaxScales(weights, grouping);
  }
  const int64_t depth = task.layer.taps() * task.layer.group_channels();
  const int64_t count = grouping.block_size > 0
                            ? 1
                            : std::max<int64_t>(kWeightsTriedPerOutput * thoroughness / depth,
                                                grouping.bits < 8 ? 3 : 1);
  std::vector<std::vector<float>> candidates(
      std::min<int64_t>(count, kMostCandidates * thoroughness), base);
  const float spread = grouping.bits < 8 ? kNarrowSpread : kSpread;
  for (size_t k = 0; k < candidates.size(); ++k) {
    for (float& scale : candidates[k]) {
      scale = std::min(
          scale * (1 + spread * static_cast<float>(k) / static_cast<float>(candidates.size())),
          task.largest_scale);
    }
    if (!task.input.is_float()) MakeRoomForBias(bias, task.input, candidates[k]);
  }
  return candidates;
}

}  // namespace tflq
