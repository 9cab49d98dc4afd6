#include "verification/spread.h"

#include <algorithm>
#include <cmath>

#include "graph/pattern.h"

namespace tflq {
namespace {

// On fewer samples, the variation that is seen is far below the real one.
constexpr int64_t kLeastSamplesForVariation = 4;
constexpr int64_t kMostFollowedElements = 1 << 14;

double RatioDb(double signal, double noise) {
  return noise > 0
             ? std::clamp(10 * std::log10(std::max(signal, 0.0) / noise), -kSqnrLimit, kSqnrLimit)
             : kSqnrLimit;
}

}  // namespace

SpreadSums SpreadSums::Of(const ErrorSums& error, std::span<const float> want) {
  double squares = 0;
  for (const double value : want) squares += value * value;
  return {1, error.noise, squares, {want.begin(), want.end()}};
}

void SpreadSums::Merge(const SpreadSums& other) {
  if (samples == 0) totals.resize(other.totals.size());
  if (totals.size() != other.totals.size()) totals.clear();
  for (size_t i = 0; i < totals.size(); ++i) totals[i] += other.totals[i];
  samples += other.samples;
  squares += other.squares;
  worst_noise = std::max(worst_noise, other.worst_noise);
}

Spread::Spread(const SpreadSums& sums, const ErrorSums& error) {
  if (sums.samples == 0 || !(error.signal > 0)) return;
  const auto samples = static_cast<double>(sums.samples);
  worst_sample_db = RatioDb(error.signal / samples, sums.worst_noise);
  if (sums.totals.empty() || sums.samples < kLeastSamplesForVariation) return;
  double variation = sums.squares;
  for (const double total : sums.totals) variation -= total * total / samples;
  // An output that is constant in the reference too still varies by its own rounding.
  constexpr double kLeastShare = 1e-8;
  if (variation > kLeastShare * error.signal)
    variation_db = RatioDb(variation * samples / (samples - 1), error.noise);
}

bool JudgesVariation(const Subgraph& graph, int32_t output) {
  if (graph.tensors[output].size() > kMostFollowedElements) return false;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::count(node->outputs, output) == 0) continue;
    if (!IsReshape(node->code))
      return node->code != OpCode::kSoftmax && node->code != OpCode::kLogistic &&
             node->code != OpCode::kIf;
    output = node->inputs[0];
  }
  return true;
}

}  // namespace tflq
