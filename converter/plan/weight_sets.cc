#include "converter/plan/weight_sets.h"

#include <algorithm>
#include <bit>
#include <map>
#include <string_view>

#include "converter/core/roles.h"
#include "converter/plan/record.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// Tells most constants apart, so that few are compared whole.
std::string_view LeadingBytes(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data.data()),
          std::min<size_t>(tensor.data.size(), 4096)};
}

// Readers may differ in their least level.
bool HasWeights(const WeightSet& set, const Tensor& weights, WeightGrouping grouping) {
  grouping.least = set.grouping.least;
  return set.grouping == grouping && HaveEqualValues(*set.weights, weights) &&
         TrainedScales(*set.weights, grouping) == TrainedScales(weights, grouping);
}

bool CanShare(const WeightSet& set, const Tensor& table, const Encoding& encoding) {
  return set.grouping.bits == 8 && set.grouping.scales == 1 && encoding.type == DType::kInt8 &&
         encoding.params.zero_point == 0 && !table.trained && !set.weights->trained &&
         set.fixed_scale.value_or(encoding.params.scale) == encoding.params.scale &&
         HaveEqualValues(*set.weights, table);
}

}  // namespace

std::vector<WeightSet> FindWeightSets(const Model& model, const Choices& choices,
                                      const RuntimeOptions& runtime) {
  std::vector<WeightSet> sets;
  std::map<std::string_view, std::vector<size_t>> alike;
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    const Subgraph& graph = model.subgraphs[s];
    for (int32_t n = 0; n < graph.nodes.size(); ++n) {
      const Node& node = graph.nodes[n];
      const OpDef& def = *FindOp(node, runtime);
      const Choice& choice = choices[s][n];
      if (!HasIntegerWeights(choice.precision) || def.weights.input < 0 ||
          RoleOf(graph, node, def, def.weights.input, choice.precision) != Role::kWeights) {
        continue;
      }
      const Tensor& weights = graph.tensors[node.inputs[def.weights.input]];
      const WeightGrouping grouping = GroupingOf(weights, def.weights, choice);
      std::vector<size_t>& candidates = alike[LeadingBytes(weights)];
      const auto same = std::ranges::find_if(
          candidates, [&](size_t i) { return HasWeights(sets[i], weights, grouping); });
      if (same != candidates.end()) {
        WeightSet& set = sets[*same];
        set.readers.push_back({s, n});
        set.grouping.least = std::max(set.grouping.least, grouping.least);
      } else {
        candidates.push_back(sets.size());
        sets.push_back({&weights, grouping, {{s, n}}});
      }
    }
  }
  return sets;
}

std::vector<WeightSet> FindWeightSets(const Model& model, const Plan& plan,
                                      const RuntimeOptions& runtime) {
  std::vector<WeightSet> sets = FindWeightSets(model, ChoicesOf(plan), runtime);
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    const Subgraph& graph = model.subgraphs[s];
    for (int32_t n = 0; n < graph.nodes.size(); ++n) {
      const Tensor* table = TableOf(graph, graph.nodes[n]);
      if (table == nullptr || plan[s].nodes[n].choice.precision != Precision::kInt8) continue;
      const Encoding& encoding =
          plan[s].nodes[n].inputs[WeightsOperand(*FindOp(graph.nodes[n], runtime))];
      for (WeightSet& set : sets) {
        if (!CanShare(set, *table, encoding) ||
            LeastScales(model, plan, set, runtime)[0] > encoding.params.scale) {
          continue;
        }
        set.fixed_scale = encoding.params.scale;
        set.readers.push_back({s, n});
        break;
      }
    }
  }
  return sets;
}

int WeightsOperand(const OpDef& def) { return std::max(def.weights.input, 0); }

const Tensor* TableOf(const Subgraph& graph, const Node& node) {
  const bool gathers = node.code == OpCode::kGather && node.options.Int("axis") == 0 &&
                       node.options.Int("batch_dims") == 0;
  if (!gathers && node.code != OpCode::kEmbeddingLookup) return nullptr;
  const Tensor& table = graph.tensors[node.inputs[gathers ? 0 : 1]];
  return table.is_constant() && table.type == DType::kFloat32 && table.shape.size() == 2 ? &table
                                                                                         : nullptr;
}

bool HaveEqualValues(const Tensor& a, const Tensor& b) {
  return a.shape == b.shape &&
         (a.data.data() == b.data.data() || std::ranges::equal(a.data.span(), b.data.span()));
}

std::vector<float> LeastScales(const Model& model, const Plan& plan, const WeightSet& set,
                               const RuntimeOptions& runtime) {
  std::vector<float> least(set.grouping.scales, set.fixed_scale.value_or(0));
  for (const auto [s, n] : set.readers) {
    const NodePlan& planned = plan[s].nodes[n];
    if (!IsInteger(planned.choice.precision)) continue;
    const Node& node = model.subgraphs[s].nodes[n];
    const OpDef& def = *FindOp(node, runtime);
    if (def.weights.bias < 0) continue;
    const Encoding& input = DataEncoding(planned, def);
    const std::span<const float> bias = FloatBias(model.subgraphs[s], node, def);
    for (size_t c = 0; c < bias.size(); ++c) {
      float& scale = least[c % least.size()];
      scale = std::max(scale, static_cast<float>(std::abs(bias[c]) /
                                                 (LargestBias(input.type) * input.params.scale)));
    }
  }
  return least;
}

std::span<const float> FloatBias(const Subgraph& graph, const Node& node, const OpDef& def) {
  const int32_t bias = def.weights.bias < 0 ? kNoTensor : node.input(def.weights.bias);
  return bias == kNoTensor ? std::span<const float>() : graph.tensors[bias].data.As<float>();
}

const Encoding& DataEncoding(const NodePlan& plan, const OpDef& def) {
  return plan.inputs[std::countr_zero(def.data_inputs & ~Inputs(def.weights.input))];
}

}  // namespace tflq
