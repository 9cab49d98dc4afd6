#include "converter/pipeline/rescaled_histograms.h"

#include <algorithm>
#include <utility>

#include "calibration/calibrate.h"
#include "converter/transforms/channel_classes.h"

namespace tflq {
namespace {

// Histograms shape a range and do not bound it, so more values than these change little.
constexpr int64_t kHistogramValues = 1 << 19;
constexpr int64_t kFewestHistogramSamples = 24;
constexpr int64_t kMostHistogramSamples = 128;
// The kept values take at most one part in so many of the memory budget.
constexpr int64_t kKeptShare = 8;

absl::Status MakeFromKeptValues(const std::deque<ChannelValues>& kept, Workbench& bench,
                                std::span<Statistics> halves) {
  struct Rescaled {
    TensorId id;
    std::span<const float> factors;
    std::array<Histogram, 2> histograms = {};
  };
  std::vector<Rescaled> all;
  for (const auto& [id, factors] : bench.channel_factors) all.push_back({id, factors});
  TFLQ_RETURN_IF_ERROR(ParallelFor(bench.run.job, "", std::ssize(all), [&](int, int64_t i) {
    for (const int half : {0, 1})
      all[i].histograms[half] = kept[half].RescaledHistogram(all[i].id, all[i].factors);
    return absl::OkStatus();
  }));
  for (const auto& [id, factors, histograms] : all) {
    if (std::ranges::any_of(histograms, &Histogram::empty)) continue;
    for (const int half : {0, 1}) {
      TensorStatistics& seen = halves[half].tensors[id.subgraph][id.tensor];
      seen.RescaleChannels(factors);
      seen.histogram = histograms[half];
      bench.statistics.tensors[id.subgraph][id.tensor].histogram.Merge(seen.histogram);
    }
  }
  return absl::OkStatus();
}

absl::Status GatherLacking(const SampleSets& samples, Workbench& bench,
                           std::vector<Statistics>& halves) {
  std::vector<TensorId> lacking;
  int64_t smallest = kHistogramValues;
  for (int32_t s = 0; s < bench.model.subgraphs.size(); ++s) {
    const std::vector<Tensor>& tensors = bench.model.subgraphs[s].tensors;
    for (int32_t t = 0; t < tensors.size(); ++t) {
      const TensorStatistics& seen = std::as_const(bench.statistics).tensors[s][t];
      if (seen.finite.empty() || !seen.histogram.empty()) continue;
      lacking.push_back({s, t});
      smallest = std::clamp<int64_t>(tensors[t].size(), 1, smallest);
    }
  }
  if (lacking.empty() || samples.empty()) return absl::OkStatus();
  const std::vector<std::vector<Feed>> parts = samples.Halves(
      std::clamp(kHistogramValues / smallest, kFewestHistogramSamples, kMostHistogramSamples));
  halves.resize(parts.size(), Statistics(bench.model));
  for (size_t half = 0; half < parts.size(); ++half) {
    TFLQ_ASSIGN_OR_RETURN(const Statistics anew,
                          Calibrate(bench.model, parts[half], {.histograms = true}, bench.run));
    for (const auto [s, t] : lacking) {
      halves[half].tensors[s][t] = anew.tensors[s][t];
      bench.statistics.tensors[s][t].histogram.Merge(anew.tensors[s][t].histogram);
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::deque<ChannelValues> ValuesToKeep(const PipelineState& state) {
  std::deque<ChannelValues> kept;
  if (!state.equalizes() || !state.selects_ranges()) return kept;
  const Workbench& bench = state.bench;
  const std::set<TensorId> tensors =
      RescalableTensors(bench.model, state.request->For(bench.model), bench.run.runtime);
  const int64_t bytes = std::ssize(tensors) * kHistogramValues * ChannelValues::kBytesPerValue;
  if (bytes > bench.run.job.memory_budget / kKeptShare) return kept;
  while (kept.size() < 2) kept.emplace_back(tensors, kHistogramValues / 2);
  return kept;
}

absl::Status RestoreHistograms(const PipelineState& state, Workbench& bench,
                               std::vector<Statistics>& halves) {
  if (!state.kept_values->empty())
    TFLQ_RETURN_IF_ERROR(MakeFromKeptValues(*state.kept_values, bench, halves));
  return GatherLacking(*state.samples, bench, halves);
}

}  // namespace tflq
