#include "converter/pipeline/hard_swishes.h"

#include <map>

#include "calibration/calibrate.h"
#include "converter/reshape/passes.h"
#include "converter/search/validator.h"
#include "runtime/registry.h"
#include "verification/wording.h"

namespace tflq {
namespace {

// Each candidate takes a run over them, and only a rough figure is needed.
constexpr int64_t kSamplesForSwishes = 4;
// One rounding that leaves less than this makes the whole model's result poor.
constexpr double kSensitiveDb = 14;
// On Hexagon a lowered one takes as many more steps as three or four average operators do. So this
// keeps the cost of all under a tenth.
constexpr size_t kOperatorsForEachLowered = 40;

// The interpreter rounds a tensor to its trained grid.
Model RoundedAround(Model model, std::span<const NodeId> nodes, const Statistics& statistics) {
  for (const NodeId id : nodes) {
    Subgraph& graph = model.subgraphs[id.subgraph];
    const Node& node = graph.nodes[id.node];
    for (const int32_t t : {node.inputs[0], node.outputs[0]}) {
      const Range seen = statistics.tensors[id.subgraph][t].finite;
      if (seen.empty() || graph.tensors[t].trained) continue;
      const Encoding grid = EncodingFor(ClampTo(seen, FindOp(node, {})->responsive), DType::kInt8);
      graph.tensors[t].trained = {grid.type, QuantParams::Of(grid.params)};
    }
  }
  return model;
}

}  // namespace

absl::Status LowerSensitiveHardSwishes(PipelineState& state) {
  Workbench& bench = state.bench;
  if (state.target.accelerators.empty() || !state.options.graph_rewrites || !state.calibrates ||
      !state.equalizes() || state.stored || state.samples->empty())
    return absl::OkStatus();
  std::vector<NodeId> swishes;
  size_t operators = 0;
  for (int32_t s = 0; s < bench.model.subgraphs.size(); ++s) {
    operators += bench.model.subgraphs[s].nodes.size();
    for (int32_t n = 0; n < bench.model.subgraphs[s].nodes.size(); ++n) {
      if (bench.model.subgraphs[s].nodes[n].code == OpCode::kHardSwish) swishes.push_back({s, n});
    }
  }
  if (swishes.empty()) return absl::OkStatus();
  const std::vector<Feed> feeds = state.samples->Some(kSamplesForSwishes);
  TFLQ_ASSIGN_OR_RETURN(const Statistics statistics, Calibrate(bench.model, feeds, {}, bench.run));
  TFLQ_ASSIGN_OR_RETURN(const Validator validator, Validator::Create(bench, feeds));

  std::multimap<double, NodeId> sensitive;
  // Noise adds up, so a group that does no harm clears all its members.
  std::vector<std::span<const NodeId>> groups = {swishes};
  while (!groups.empty()) {
    const std::span<const NodeId> group = groups.back();
    groups.pop_back();
    TFLQ_ASSIGN_OR_RETURN(const Comparison rounded,
                          validator.Measure(RoundedAround(bench.model, group, statistics)));
    if (WorstQuality(rounded).db >= kSensitiveDb) continue;
    if (group.size() > 1) {
      groups.insert(groups.end(), {group.first(group.size() / 2), group.subspan(group.size() / 2)});
    } else {
      sensitive.emplace(WorstQuality(rounded).db, group[0]);
    }
  }
  // The lowering leaves alone what is not asked in int8.
  Request chosen(bench.model, {.precision = Precision::kFloat});
  size_t affordable = std::max<size_t>(operators / kOperatorsForEachLowered, 1);
  for (auto worst = sensitive.begin(); worst != sensitive.end() && affordable-- > 0; ++worst) {
    const Node& node = bench.model.subgraphs[worst->second.subgraph].nodes[worst->second.node];
    chosen.Set(node.origin, state.request->Of(node));
  }
  RewriteContext context = {.runtime = bench.run.runtime, .request = &chosen};
  TFLQ_ASSIGN_OR_RETURN(const int64_t lowered, LowerActivations(bench.model, context));
  if (lowered > 0) {
    state.record.notes.push_back(Cat("To let channels be equalized, ",
                                     Counted(lowered, "HARD_SWISH operator"),
                                     " became a product with a ramp."));
  }
  return absl::OkStatus();
}

}  // namespace tflq
