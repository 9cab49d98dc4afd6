#include "converter/fitting/gptq.h"

#include <algorithm>

#include "kernels/weight_rounding.h"

namespace tflq {
namespace {

constexpr int64_t kPanelColumns = 32;
// The scales that are tried for a block, as shares of the one at which its weights just fit. They
// reach from a little spare room to clipping the largest weight by two levels.
constexpr int kBlockScales = 12;
constexpr float kLargestBlockShare = 1.08f;
constexpr float kLeastBlockShare = 0.76f;

// Rounds some outputs in one block of the Hessian. A lane is one output with one candidate set.
class PieceRounder {
 public:
  PieceRounder(const HessianBlock& block, OutputSpan piece, std::span<const float> weights,
               const WeightGrouping& grouping, int64_t candidates)
      : block_(block),
        piece_(piece),
        grouping_(grouping),
        lanes_((piece.count * candidates + RoundingPanel::kOutputMultiple - 1) /
               RoundingPanel::kOutputMultiple * RoundingPanel::kOutputMultiple),
        weights_(block.columns(), lanes_),
        changes_(block.columns(), lanes_),
        steps_(lanes_, 1),
        losses_(lanes_) {
    block.Gather(piece, weights, weights_.view());
    for (int64_t j = 0; j < block.columns(); ++j) {
      for (int64_t k = 1; k < candidates; ++k)
        std::copy_n(&weights_(j, 0), piece.count, &weights_(j, k * piece.count));
    }
  }

  // Adds the error that is left to each candidate's entry for each output.
  void Round(std::vector<QuantizedWeights>& candidates, std::vector<std::vector<double>>& errors) {
    for (size_t k = 0; k < candidates.size(); ++k) {
      for (int64_t o = 0; o < piece_.count; ++o)
        steps_[k * piece_.count + o] = candidates[k].scales[ScaleOf(o, 0)];
    }
    const int64_t size = grouping_.block_size > 0 ? grouping_.block_size : kPanelColumns;
    const ConstMatrix factor = block_.factor.view();
    for (int64_t end = block_.columns(); end > 0; end -= size) {
      const int64_t count = std::min(size, end), first = end - count, done = block_.columns() - end;
      Matrix carried(count, lanes_), levels(count, lanes_);
      AddProduct(1, factor.Rows(first, count).Columns(end, done), changes_.view().Rows(end, done),
                 carried.view());
      const RoundingPanel panel = {factor.Square(first, count), weights_.view().Rows(first, count),
                                   carried.view(), steps_, grouping_.levels()};
      if (grouping_.block_size > 0) {
        ChooseBlockSteps(panel, levels);
        for (int64_t o = 0; o < piece_.count; ++o)
          candidates[0].scales[ScaleOf(o, first)] = steps_[o];
      }
      RoundPanel(panel, levels.view(), losses_);
      for (size_t k = 0; k < candidates.size(); ++k) {
        for (int64_t o = 0; o < piece_.count; ++o) {
          const int64_t lane = static_cast<int64_t>(k) * piece_.count + o;
          errors[k][block_.first_output + piece_.first + o] += losses_[lane];
          Keep(levels, first, lane,
               &candidates[k]
                    .values[(block_.first_output + piece_.first + o) * block_.output_stride]);
        }
      }
    }
  }

 private:
  int64_t ScaleOf(int64_t output, int64_t column) const {
    return grouping_.ScaleOf(block_.At(piece_.first + output, column));
  }

  // `stored` is the first weight of the lane's output.
  void Keep(const Matrix& levels, int64_t first, int64_t lane, int8_t* stored) {
    const ConstMatrix own = levels.view(), weights = weights_.view().Rows(first, own.rows);
    const MutableMatrix changes = changes_.view().Rows(first, own.rows);
    const int64_t* offsets = &block_.offsets[first];
    const float step = steps_[lane];
    for (int64_t j = 0; j < own.rows; ++j) {
      changes(j, lane) = step * own(j, lane) - weights(j, lane);
      stored[offsets[j]] = static_cast<int8_t>(own(j, lane));
    }
  }

  void ChooseBlockSteps(RoundingPanel panel, Matrix& levels) {
    std::vector<float> fitting(lanes_), trial(lanes_), least(lanes_, kInfinity);
    const float per_low = 1 / panel.levels.lo, per_high = 1 / panel.levels.hi;
    for (int64_t j = 0; j < panel.factor.rows; ++j) {
      const float inverse = 1 / panel.factor(j, j);
      for (int64_t o = 0; o < lanes_; ++o) {
        const float aim = panel.weights(j, o) - panel.carried(j, o) * inverse;
        fitting[o] = std::max({fitting[o], aim * per_low, aim * per_high});
      }
    }
    panel.steps = trial;
    for (int k = 0; k < kBlockScales; ++k) {
      const float share = std::lerp(kLargestBlockShare, kLeastBlockShare,
                                    static_cast<float>(k) / (kBlockScales - 1));
      for (int64_t o = 0; o < lanes_; ++o) trial[o] = grouping_.Storable(fitting[o] * share);
      RoundPanel(panel, levels.view(), losses_);
      for (int64_t o = 0; o < lanes_; ++o) {
        if (k > 0 && !(losses_[o] < least[o])) continue;
        least[o] = losses_[o];
        steps_[o] = trial[o];
      }
    }
  }

  const HessianBlock& block_;
  OutputSpan piece_;
  const WeightGrouping& grouping_;
  int64_t lanes_;
  // A row for each column of the block, and a column for each lane.
  Matrix weights_;
  Matrix changes_;
  // For each lane.
  std::vector<float> steps_;
  std::vector<float> losses_;
};

// Takes each scale, with its weights, from the candidate that left its outputs the least error.
QuantizedWeights BestOfCandidates(const WeightedLayer& layer, const WeightGrouping& grouping,
                                  std::vector<QuantizedWeights> candidates,
                                  const std::vector<std::vector<double>>& errors) {
  std::vector<size_t> winner(grouping.scales);
  std::vector<double> least(grouping.scales, kInfinity);
  for (size_t k = 0; k < candidates.size(); ++k) {
    std::vector<double> total(grouping.scales);
    for (int64_t o = 0; o < layer.outputs; ++o)
      total[grouping.ScaleOf(o * layer.output_stride)] += errors[k][o];
    for (int64_t s = 0; s < grouping.scales; ++s) {
      if (!(total[s] < least[s])) continue;
      least[s] = total[s];
      winner[s] = k;
    }
  }
  QuantizedWeights& best = candidates[0];
  for (int64_t s = 0; s < grouping.scales; ++s) best.scales[s] = candidates[winner[s]].scales[s];
  for (int64_t at = 0; at < best.values.size(); at += grouping.run) {
    if (const size_t k = winner[grouping.ScaleOf(at)]; k > 0)
      std::copy_n(&candidates[k].values[at], grouping.run, &best.values[at]);
  }
  return std::move(best);
}

}  // namespace

absl::StatusOr<QuantizedWeights> RoundWithGptq(const WeightedLayer& layer,
                                               const LayerHessian& hessian,
                                               std::span<const float> weights,
                                               const WeightGrouping& grouping,
                                               std::vector<std::vector<float>> candidate_scales,
                                               const Job& job) {
  std::vector<QuantizedWeights> candidates;
  for (std::vector<float>& scales : candidate_scales)
    candidates.push_back({std::vector<int8_t>(weights.size()), std::move(scales)});
  std::vector errors(candidates.size(), std::vector<double>(layer.outputs));
  TFLQ_RETURN_IF_ERROR(hessian.ForEachPiece(job, [&](const HessianBlock& block, OutputSpan piece) {
    PieceRounder(block, piece, weights, grouping, std::ssize(candidates)).Round(candidates, errors);
  }));
  if (candidates.size() == 1) return std::move(candidates[0]);
  return BestOfCandidates(layer, grouping, std::move(candidates), errors);
}

}  // namespace tflq
