#include "converter/pipeline/state_parts.h"

#include <set>

#include "converter/normalize/common.h"
#include "converter/pipeline/box_decoding.h"
#include "runtime/registry.h"
#include "verification/wording.h"

namespace tflq {
namespace {

// At this ratio of ranges, the smaller part has lost four of its eight bits.
constexpr float kLargestPartRatio = 16;

// The operators that only move the values of one state, at both ends of its subgraph.
class StateCopies {
 public:
  StateCopies(const Workbench& bench, int32_t subgraph)
      : bench_(bench), subgraph_(subgraph), graph_(bench.model.subgraphs[subgraph]) {}

  const std::set<NodeId>& nodes() const { return nodes_; }

  // Returns the ratio of the largest to the smallest of the parts that are joined into the output.
  float AddJoins(int32_t output) {
    std::set<int32_t> parts = {output};
    for (auto n = static_cast<int32_t>(graph_.nodes.size()); n-- > 0;) {
      const Node& node = graph_.nodes[n];
      if (DefOf(node).flow != Flow::kCopy) continue;
      size_t written = 0;
      for (const int32_t t : node.outputs) written += parts.erase(t);
      if (written == 0) continue;
      nodes_.insert({subgraph_, n});
      for (const int32_t t : DataInputs(node, DefOf(node))) parts.insert(t);
    }
    Range magnitudes;
    for (const int32_t t : parts) {
      const Range seen = bench_.statistics.tensors[subgraph_][t].finite;
      if (!seen.empty() && seen.magnitude() > 0)
        magnitudes = Hull(magnitudes, {seen.magnitude(), seen.magnitude()});
    }
    return magnitudes.empty() ? 1 : magnitudes.hi / magnitudes.lo;
  }

  void AddSplits(int32_t input) {
    std::set<int32_t> pieces = {input};
    for (int32_t n = 0; n < graph_.nodes.size(); ++n) {
      const Node& node = graph_.nodes[n];
      const std::vector<int32_t> data = DataInputs(node, DefOf(node));
      if (DefOf(node).flow != Flow::kCopy || data.size() != 1 || !pieces.contains(data[0]))
        continue;
      nodes_.insert({subgraph_, n});
      pieces.insert(node.outputs.begin(), node.outputs.end());
    }
  }

 private:
  const OpDef& DefOf(const Node& node) const { return *FindOp(node, bench_.run.runtime); }

  const Workbench& bench_;
  int32_t subgraph_;
  const Subgraph& graph_;
  std::set<NodeId> nodes_;
};

absl::Status WidenCopiesOf(const Entry& entry, const FedBackState& link, PipelineState& state) {
  const auto output = std::ranges::find(entry.outputs, link.output, &NamedTensor::name);
  const auto input = std::ranges::find(entry.inputs, link.input, &NamedTensor::name);
  if (output == entry.outputs.end() || input == entry.inputs.end()) return absl::OkStatus();
  StateCopies copies(state.bench, entry.subgraph);
  const float ratio = copies.AddJoins(output->tensor);
  if (ratio < kLargestPartRatio) return absl::OkStatus();
  copies.AddSplits(input->tensor);

  const std::vector<Node>& all = state.bench.model.subgraphs[entry.subgraph].nodes;
  std::vector<NodeId> nodes;
  std::ranges::copy_if(copies.nodes(), std::back_inserter(nodes), [&](NodeId id) {
    return state.request->Of(all[id.node]).precision == Precision::kInt8;
  });
  if (nodes.empty()) return absl::OkStatus();

  const PlanOptions& plan = state.bench.plan_options;
  std::optional<Precision> precision;
  if (state.options.rescue && !state.options.recipe && !plan.integer_only &&
      TypeBits(plan.input_type) > 8 && TypeBits(plan.output_type) > 8) {
    TFLQ_ASSIGN_OR_RETURN(precision, AffordablePrecision(state, nodes));
  }
  if (!precision) {
    state.record.warnings.push_back(
        Cat("The parts of the state ", Quoted(link.output), " differ ", Fixed(ratio, 0),
            " times in range, so one 8-bit scale leaves little of the small ones. Export them as ",
            "separate outputs, or use " TFLQ_OPTION(mode) " int16x8."));
    return absl::OkStatus();
  }
  for (const NodeId id : nodes) {
    Choice choice = state.request->Of(all[id.node]);
    choice.precision = *precision;
    choice.reason = "the parts of the state differ too much for one 8-bit scale; " TFLQ_OPTION(
        no_rescue) " turns this off";
    state.request->Adopt(all[id.node], choice);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status WidenStateCopies(PipelineState& state) {
  for (const Entry& entry : Entries(state.bench.model)) {
    for (const FedBackState& link : state.options.run.runtime.fed_back)
      TFLQ_RETURN_IF_ERROR(WidenCopiesOf(entry, link, state));
  }
  return absl::OkStatus();
}

}  // namespace tflq
