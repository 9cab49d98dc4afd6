#include "converter/core/layer.h"
#include "converter/core/roles.h"
#include "converter/plan/precisions.h"
#include "converter/plan/weight_sets.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

bool AskSameWeights(const Choice& a, const Choice& b) {
  return a.precision == b.precision && a.weight_bits == b.weight_bits &&
         a.per_channel == b.per_channel && a.block_size == b.block_size;
}

// The dense layers whose weights equal a table.
std::vector<NodeId> TiedLayers(const Model& model, const Tensor& table,
                               const RuntimeOptions& runtime) {
  std::vector<NodeId> layers;
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    const Subgraph& graph = model.subgraphs[s];
    for (int32_t n = 0; n < graph.nodes.size(); ++n) {
      if (graph.nodes[n].code != OpCode::kFullyConnected) continue;
      const Tensor* weights = WeightsOf(graph, graph.nodes[n], *FindOp(graph.nodes[n], runtime));
      if (weights != nullptr && HaveEqualValues(*weights, table)) layers.push_back({s, n});
    }
  }
  return layers;
}

}  // namespace

absl::Status AgreeOnTiedTables(const CalibratedModel& calibrated, const Choices& wanted,
                               const PlanOptions& options, Choices& choices) {
  const Model& model = calibrated.model;
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    const Subgraph& graph = model.subgraphs[s];
    for (int32_t n = 0; n < graph.nodes.size(); ++n) {
      const Tensor* table = TableOf(graph, graph.nodes[n]);
      Choice& lookup = choices[s][n];
      if (table == nullptr || !IsLargeConstant(*table) || table->trained ||
          lookup.precision == Precision::kFloat) {
        continue;
      }
      for (const NodeId id : TiedLayers(model, *table, options.runtime)) {
        Choice& layer = choices[id.subgraph][id.node];
        if (!AskSameWeights(wanted[s][n], wanted[id.subgraph][id.node]) ||
            layer.precision == Precision::kFloat || layer.precision == Precision::kFloat16) {
          continue;
        }
        // An integer lookup copies bytes, so all rows must have one scale, and zero must be 0.
        if (lookup.precision == Precision::kInt8 && layer.weight_bits == 8) {
          if (!IsInteger(layer.precision)) continue;
          lookup.symmetric_activations = true;
          if (std::exchange(layer.per_channel, false))
            layer.reason = "its weights are also a table, so they have one scale";
          continue;
        }
        if (options.integer_only || graph.nodes[n].code != OpCode::kEmbeddingLookup) continue;
        Choice alike = layer;
        if (IsInteger(layer.precision)) alike.precision = Precision::kDynamic;
        alike.reason = "it shares its table with a dense layer";
        TFLQ_ASSIGN_OR_RETURN(const Choice possible,
                              SupportedChoice(calibrated, options, UseIndex(graph), {s, n}, alike));
        if (AskSameWeights(possible, alike) && !AskSameWeights(lookup, alike)) lookup = alike;
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace tflq
