#include "converter/quantize/apply_plan.h"

#include <map>
#include <set>

namespace tflq {
namespace {

// Callers go by the names of the ends, so those win over the inner tensors that took them.
void RestoreEndNames(const Subgraph& source, Subgraph& graph) {
  std::set<int32_t> ends;
  std::set<std::string> names;
  const auto restore = [&](const std::vector<int32_t>& before, const std::vector<int32_t>& after) {
    for (size_t i = 0; i < before.size(); ++i) {
      ends.insert(after[i]);
      names.insert(graph.tensors[after[i]].name = source.tensors[before[i]].name);
    }
  };
  restore(source.outputs, graph.outputs);
  restore(source.inputs, graph.inputs);
  for (auto t = static_cast<int32_t>(source.tensors.size()); t < graph.tensors.size(); ++t) {
    Tensor& tensor = graph.tensors[t];
    if (!ends.contains(t) && names.contains(tensor.name))
      tensor.name += Cat("_", TypeName(tensor.type));
  }
}

void Renumber(const std::vector<int32_t>& before, const std::vector<int32_t>& after,
              std::vector<NamedTensor>& ends) {
  for (NamedTensor& end : ends) {
    const auto position = std::ranges::find(before, end.tensor);
    if (position != before.end()) end.tensor = after[position - before.begin()];
  }
}

}  // namespace

Model ApplyPlan(const Model& model, const Plan& plan, const RuntimeOptions& runtime,
                NearestRounding* rounding) {
  Model result = model;
  const std::vector<NodeWeights> weights = rounding != nullptr
                                               ? rounding->Round(model, plan, runtime)
                                               : NearestRounding().Round(model, plan, runtime);
  for (size_t s = 0; s < model.subgraphs.size(); ++s) {
    Subgraph& graph = result.subgraphs[s];
    GraphEditor editor(graph);
    InsertPairs(plan[s], editor);
    FoldPairs(plan[s], runtime, editor);
    GuardRoots(runtime, editor);
    QuantizeOperands(model.subgraphs[s], plan[s], weights[s], runtime, editor);
    RestoreEndNames(model.subgraphs[s], graph);
    for (Tensor& tensor : graph.tensors) tensor.trained.reset();
  }
  for (Signature& signature : result.signatures) {
    const Subgraph& before = model.subgraphs[signature.subgraph];
    const Subgraph& after = result.subgraphs[signature.subgraph];
    Renumber(before.inputs, after.inputs, signature.inputs);
    Renumber(before.outputs, after.outputs, signature.outputs);
  }
  return result;
}

}  // namespace tflq
