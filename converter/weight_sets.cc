#include "converter/weight_sets.h"

#include <algorithm>
#include <bit>
#include <map>
#include <string_view>

#include "converter/roles.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// Tells most constants apart, so that few are compared whole.
std::string_view LeadingBytes(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data.data()),
          std::min<size_t>(tensor.data.size(), 4096)};
}

bool HasWeights(const WeightSet& set, const Tensor& weights, const WeightGrouping& grouping) {
  const Tensor& own = *set.weights;
  return set.grouping == grouping && own.shape == weights.shape &&
         TrainedScales(own, grouping) == TrainedScales(weights, grouping) &&
         (own.data.data() == weights.data.data() ||
          std::ranges::equal(own.data.span(), weights.data.span()));
}

}  // namespace

std::vector<WeightSet> FindWeightSets(const Model& model, const Plan& plan,
                                      const RuntimeOptions& runtime) {
  std::vector<WeightSet> sets;
  std::map<std::string_view, std::vector<size_t>> alike;
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    const Subgraph& graph = model.subgraphs[s];
    for (int32_t n = 0; n < graph.nodes.size(); ++n) {
      const Node& node = graph.nodes[n];
      const OpDef& def = *FindOp(node, runtime);
      const Choice& choice = plan[s].nodes[n].choice;
      const bool integer_weights = IsInteger(choice.precision) ||
                                   choice.precision == Precision::kDynamic ||
                                   choice.precision == Precision::kWeightOnly;
      if (!integer_weights || def.weights.input < 0 ||
          RoleOf(graph, node, def, def.weights.input, choice.precision) != Role::kWeights) {
        continue;
      }
      const Tensor& weights = graph.tensors[node.inputs[def.weights.input]];
      const WeightGrouping grouping = GroupingOf(weights, def.weights, choice);
      std::vector<size_t>& candidates = alike[LeadingBytes(weights)];
      const auto same = std::ranges::find_if(
          candidates, [&](size_t i) { return HasWeights(sets[i], weights, grouping); });
      if (same != candidates.end()) {
        sets[*same].readers.push_back({s, n});
      } else {
        candidates.push_back(sets.size());
        sets.push_back({&weights, grouping, {{s, n}}});
      }
    }
  }
  return sets;
}

std::vector<float> LeastScales(const Model& model, const Plan& plan, const WeightSet& set,
                               const RuntimeOptions& runtime) {
  std::vector<float> least(set.grouping.scales);
  for (const auto [s, n] : set.readers) {
    const NodePlan& planned = plan[s].nodes[n];
    if (!IsInteger(planned.choice.precision)) continue;
    const Node& node = model.subgraphs[s].nodes[n];
    const OpDef& def = *FindOp(node, runtime);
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
