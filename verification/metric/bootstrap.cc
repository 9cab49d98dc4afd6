#include "verification/metric/bootstrap.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace tflq {
namespace {

// The usual number for a percentile interval. Each end then rests on 25 draws.
constexpr int kBootstrapDraws = 1000;

std::optional<Interval> PercentileInterval(const Statistic& drop, size_t samples) {
  // A fixed seed, so that equal runs give equal reports.
  std::mt19937_64 random(0);
  std::vector<int32_t> weights(samples);
  std::vector<double> drops;
  for (int draw = 0; draw < kBootstrapDraws; ++draw) {
    std::ranges::fill(weights, 0);
    for (size_t i = 0; i < samples; ++i) ++weights[random() % samples];
    if (const double value = drop(weights); !std::isnan(value)) drops.push_back(value);
  }
  if (drops.empty()) return std::nullopt;
  std::ranges::sort(drops);
  const size_t tail = drops.size() / 40;
  return Interval{drops[tail], drops[drops.size() - 1 - tail]};
}

}  // namespace

PairedFigure MeasureFigure(PairedFigure figure, const Observations& observations,
                           const Pooling& pooling, Intervals intervals) {
  const Statistic reference = pooling(observations.reference);
  const Statistic candidate = pooling(observations.candidate);
  const auto drop = [&](double before, double after) {
    return figure.scale == FigureScale::kLoss ? after - before : before - after;
  };
  const std::vector<int32_t> once(observations.reference.size(), 1);
  figure.reference = reference(once);
  figure.candidate = candidate(once);
  figure.drop = drop(figure.reference, figure.candidate);
  if (intervals == Intervals::kCompute && once.size() > 1) {
    figure.interval = PercentileInterval(
        [&](auto weights) { return drop(reference(weights), candidate(weights)); }, once.size());
  }
  return figure;
}

Statistic MeanQuality(std::span<const Observation> observations) {
  return [observations](std::span<const int32_t> weights) {
    double sum = 0;
    for (size_t i = 0; i < weights.size(); ++i) sum += weights[i] * observations[i].quality;
    return sum / static_cast<double>(weights.size());
  };
}

}  // namespace tflq
