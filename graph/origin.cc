#include "graph/origin.h"

#include "graph/model.h"

namespace tflq {

Origin Origin::Step(std::string_view name) const {
  Origin child = *this;
  if (!child.step.empty() && !name.empty()) child.step += '/';
  child.step += name;
  return child;
}

Origin Origin::Parent() const {
  const size_t slash = step.rfind('/');
  return {subgraph, index, step.substr(0, slash == std::string::npos ? 0 : slash)};
}

bool Origin::IsWithin(const Origin& other) const {
  return subgraph == other.subgraph && index == other.index &&
         (other.step.empty() || step == other.step || step.starts_with(other.step + '/'));
}

void MarkOrigins(Model& model) {
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    Subgraph& graph = model.subgraphs[s];
    graph.origin = s;
    for (int32_t t = 0; t < graph.tensors.size(); ++t) graph.tensors[t].origin = {s, t};
    for (int32_t n = 0; n < graph.nodes.size(); ++n) graph.nodes[n].origin = {s, n};
  }
}

}  // namespace tflq
