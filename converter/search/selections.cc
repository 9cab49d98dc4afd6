#include "converter/search/selections.h"

#include "converter/core/roles.h"
#include "runtime/registry.h"

namespace tflq {

Selections FindSelections(const Model& model, const RuntimeOptions& runtime) {
  Selections selections;
  std::set<int32_t> subgraphs;
  for (const Entry& entry : Entries(model)) subgraphs.insert(entry.subgraph);
  for (const int32_t s : subgraphs) {
    const Subgraph& graph = model.subgraphs[s];
    for (int32_t n = 0; n < graph.nodes.size(); ++n) {
      const Node& node = graph.nodes[n];
      const OpDef& def = *FindOp(node, runtime);
      const bool follows = std::ranges::any_of(node.inputs, [&](int32_t t) {
        return selections.downstream.contains({s, t});
      });
      if (!follows && !def.selects) continue;
      if (!follows) selections.nodes.push_back({s, n});
      for (const int32_t output : node.outputs) selections.downstream.insert({s, output});
    }
  }
  return selections;
}

Model WithSelectionInputs(Model model, const Model& reference, const Selections& selections) {
  for (const NodeId id : selections.nodes) {
    const Subgraph& source = reference.subgraphs[id.subgraph];
    Subgraph& graph = model.subgraphs[id.subgraph];
    const auto rewritten = std::ranges::find(graph.nodes, id.node, &Node::float_node);
    const Node& node = rewritten != graph.nodes.end() ? *rewritten : graph.nodes[id.node];
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const int32_t original = source.nodes[id.node].inputs[i];
      if (!IsFloat(source, original) || source.tensors[original].is_constant()) continue;
      if (std::ranges::count(source.outputs, original) > 0) continue;
      graph.outputs.push_back(node.inputs[i]);
      for (Signature& signature : model.signatures) {
        if (signature.subgraph == id.subgraph)
          signature.outputs.push_back({source.tensors[original].name, node.inputs[i]});
      }
    }
  }
  return model;
}

}  // namespace tflq
