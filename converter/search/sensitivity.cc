#include "converter/search/sensitivity.h"

#include <cmath>
#include <queue>

#include "converter/roles.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

struct Stretch {
  double noise = 0;
  size_t begin = 0;
  size_t end = 0;
  friend bool operator<(const Stretch& a, const Stretch& b) {
    return std::pair(a.noise, b.begin) < std::pair(b.noise, a.begin);
  }
};

// Few probes would overfit the weights, but without its corrected bias a layer looks far worse
// than it will be.
Workbench ProbingBench(Workbench bench, std::vector<Feed> probes) {
  bench.plan_options.input_type = bench.plan_options.output_type = DType::kFloat32;
  bench.plan_options.pins.clear();
  bench.plan_options.quantize_idle_copies = true;
  bench.follows_widening = false;
  bench.feeds = std::move(probes);
  bench.run.job.progress = nullptr;
  return bench;
}

double NoiseOf(const Score& score, const std::vector<std::string>& pieces) {
  double noise = 0;
  for (const ScoredPiece& piece : score.pieces) {
    if (pieces.empty() || std::ranges::count(pieces, piece.name) > 0)
      noise += std::pow(10.0, -piece.HealthDb() / 10);
  }
  return noise;
}

}  // namespace

absl::StatusOr<std::vector<Sensitivity>> RankBySensitivity(const Workbench& bench,
                                                           const Choices& choices,
                                                           std::vector<Feed> probes,
                                                           const SensitivityOptions& options) {
  std::vector<NodeId> nodes;
  Choices all_float = choices;
  for (int32_t s = 0; s < choices.size(); ++s) {
    for (int32_t n = 0; n < choices[s].size(); ++n) {
      const Precision precision = std::exchange(all_float[s][n].precision, Precision::kFloat);
      if (precision != Precision::kFloat && precision != Precision::kUntouched)
        nodes.push_back({s, n});
    }
  }
  TFLQ_ASSIGN_OR_RETURN(const Scorer scorer, Scorer::Create(bench.model, probes, bench.run));
  const Workbench probing = ProbingBench(bench.ForTrials(), std::move(probes));
  int measured = 0;
  const auto measure = [&](size_t begin, size_t end) -> absl::StatusOr<Stretch> {
    TFLQ_RETURN_IF_ERROR(
        bench.run.job.Report("ranking operators", measured++, options.most_measurements + 2));
    Choices some = all_float;
    for (size_t i = begin; i < end; ++i)
      some[nodes[i].subgraph][nodes[i].node] = choices[nodes[i].subgraph][nodes[i].node];
    TFLQ_ASSIGN_OR_RETURN(const Draft draft, probing.Build(some));
    const absl::StatusOr<Score> score = scorer.Measure(draft.model, "");
    // A kernel that refuses its values, as RSQRT does below zero, is as bad as it gets.
    return Stretch{score.ok() ? NoiseOf(*score, options.pieces) : 1e9, begin, end};
  };

  std::vector<Sensitivity> ranking;
  std::priority_queue<Stretch> open;
  if (!nodes.empty()) open.push({kInfinity, 0, nodes.size()});
  while (!open.empty()) {
    const Stretch stretch = open.top();
    open.pop();
    const size_t count = stretch.end - stretch.begin;
    if (count == 1 || stretch.noise < options.negligible || measured >= options.most_measurements) {
      for (size_t i = stretch.begin; i < stretch.end; ++i)
        ranking.push_back({nodes[i], stretch.noise / static_cast<double>(count)});
      continue;
    }
    const size_t middle = stretch.begin + count / 2;
    for (const auto& [begin, end] :
         {std::pair(stretch.begin, middle), std::pair(middle, stretch.end)}) {
      TFLQ_ASSIGN_OR_RETURN(const Stretch half, measure(begin, end));
      open.push(half);
    }
  }
  std::ranges::stable_sort(ranking, std::greater(), &Sensitivity::noise);
  return ranking;
}

}  // namespace tflq
