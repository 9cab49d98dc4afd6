#include "converter/quantize/nearest_rounding.h"

namespace tflq {

NearestRounding::Known& NearestRounding::KnownOf(const WeightSet& set) {
  const Bytes& source = set.weights->data;
  for (auto [each, end] = known_.equal_range(source.data()); each != end; ++each) {
    if (each->second.source.size() == source.size() && each->second.grouping == set.grouping)
      return each->second;
  }
  return known_.emplace(source.data(), Known{source, set.grouping})->second;
}

std::vector<NodeWeights> NearestRounding::Round(const Model& model, const Plan& plan,
                                                const RuntimeOptions& runtime) {
  std::vector<NodeWeights> all;
  for (const Subgraph& graph : model.subgraphs) all.emplace_back(graph.nodes.size());
  for (const WeightSet& set : FindWeightSets(model, plan, runtime)) {
    Known& known = KnownOf(set);
    const std::span<const float> values = set.weights->data.As<float>();
    std::optional<std::vector<float>> scales = TrainedScales(*set.weights, set.grouping);
    if (set.fixed_scale) scales.emplace(1, *set.fixed_scale);
    if (!scales) {
      if (known.min_max_scales.empty()) known.min_max_scales = MinMaxScales(values, set.grouping);
      scales = known.min_max_scales;
    }
    RaiseScales(LeastScales(model, plan, set, runtime), *scales);
    if (known.stored == nullptr || known.scales != *scales) {
      known.stored = std::make_shared<const StoredWeights>(
          QuantizedWeights{RoundWeights(values, set.grouping, *scales), *scales}, set.grouping);
      known.scales = *std::move(scales);
    }
    for (const auto [subgraph, node] : set.readers) all[subgraph][node] = known.stored;
  }
  return all;
}

}  // namespace tflq
