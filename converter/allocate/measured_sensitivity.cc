#include <algorithm>
#include <cmath>
#include <queue>

#include "converter/allocate/sensitivity.h"
#include "converter/core/roles.h"
#include "converter/plan/record.h"
#include "converter/targets/cost_model.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// A measurement takes about four runs on each probe, and this much predicted time bounds them all.
constexpr double kBudgetNanoseconds = 20e9;
constexpr double kRunsPerProbe = 4;
constexpr int kFewestMeasurements = 14;
constexpr int kMostMeasurements = 160;
// A stretch with less than this share of the worst one's loss is not looked into.
constexpr double kNegligibleShare = 1.0 / 256;

struct NodeRun {
  double loss = 0;
  size_t begin = 0;
  size_t end = 0;

  friend bool operator<(const NodeRun& a, const NodeRun& b) {
    return std::pair(a.loss, b.begin) < std::pair(b.loss, a.begin);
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

// A measurement cannot tell a node's roundings apart. Narrow weights are taken to cause all of its
// loss. Otherwise it is mostly that of the fixed scales, and the weights have a quarter as much as
// a dynamic input.
NodeSensitivity Apportion(double loss, const Subgraph& graph, const Node& node, const OpDef& def,
                          const Choice& choice) {
  const Tensor* weights = WeightsOf(graph, node, def);
  if (weights == nullptr) return {.own = loss};
  const double error = std::max(RelativeWeightError(*weights, def.weights, choice), 1e-12);
  if (choice.weight_bits < 8 || choice.precision == Precision::kWeightOnly)
    return {.weights = loss / error};
  const double dynamic = IsInteger(choice.precision) ? loss / 4 : loss;
  return {.own = loss, .dynamic_input = dynamic, .weights = dynamic / 4 / error};
}

}  // namespace

absl::StatusOr<Sensitivities> SensitivitiesByMeasurement(const Workbench& bench, const Plan& plan,
                                                         std::vector<Feed> probes) {
  const Choices choices = ChoicesOf(plan);
  Sensitivities table;
  std::vector<NodeId> nodes;
  Choices all_float = choices;
  for (int32_t s = 0; s < choices.size(); ++s) {
    table.emplace_back(choices[s].size());
    for (int32_t n = 0; n < choices[s].size(); ++n) {
      const Precision precision = std::exchange(all_float[s][n].precision, Precision::kFloat);
      if (precision != Precision::kFloat && precision != Precision::kUntouched)
        nodes.push_back({s, n});
    }
  }
  const double each = kRunsPerProbe * static_cast<double>(probes[0].samples->size()) *
                      (1 + Nanoseconds(LiteRtCosts(), bench.model, bench.run.runtime));
  const auto most = static_cast<int>(
      std::clamp<double>(kBudgetNanoseconds / each, kFewestMeasurements, kMostMeasurements));
  TFLQ_ASSIGN_OR_RETURN(const Validator validator, Validator::Create(bench, probes));
  const Workbench probing = ProbingBench(bench.ForTrials(), std::move(probes));

  int measured = 0;
  double worst = 0;
  std::priority_queue<NodeRun> open;
  const auto measure = [&](size_t begin, size_t end) -> absl::Status {
    TFLQ_RETURN_IF_ERROR(bench.run.job.Report("finding sensitive operators", measured++, most + 2));
    Choices some = all_float;
    for (const auto [s, n] : std::span(nodes).subspan(begin, end - begin))
      some[s][n] = choices[s][n];
    TFLQ_ASSIGN_OR_RETURN(const Candidate candidate, probing.Build(some));
    TFLQ_ASSIGN_OR_RETURN(const Comparison comparison, validator.Measure(candidate.model, ""));
    open.push({std::pow(10.0, -WorstQuality(comparison).db / 10), begin, end});
    // A loss above 1 is ruin, whatever its size, and hides nothing that is smaller.
    worst = std::clamp(open.top().loss, worst, 1.0);
    return absl::OkStatus();
  };
  if (!nodes.empty()) open.push({kInfinity, 0, nodes.size()});
  while (!open.empty()) {
    const NodeRun stretch = open.top();
    open.pop();
    const size_t count = stretch.end - stretch.begin;
    if (count > 1 && stretch.loss >= worst * kNegligibleShare && measured < most) {
      TFLQ_RETURN_IF_ERROR(measure(stretch.begin, stretch.begin + count / 2));
      TFLQ_RETURN_IF_ERROR(measure(stretch.begin + count / 2, stretch.end));
      continue;
    }
    for (const auto [s, n] : std::span(nodes).subspan(stretch.begin, count)) {
      const Subgraph& graph = bench.model.subgraphs[s];
      table[s][n] =
          Apportion(std::min(stretch.loss, 1e3) / static_cast<double>(count), graph, graph.nodes[n],
                    *FindOp(graph.nodes[n], bench.run.runtime), choices[s][n]);
    }
  }
  return table;
}

}  // namespace tflq
