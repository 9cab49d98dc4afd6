#include <algorithm>

#include "base/disjoint_sets.h"
#include "converter/core/roles.h"
#include "converter/plan/precisions.h"
#include "runtime/registry.h"

namespace tflq {

void KeepIdleCopiesInFloat(const Subgraph& graph, const RuntimeOptions& runtime,
                           std::vector<Choice>& choices) {
  const UseIndex uses(graph);
  const auto count = static_cast<int32_t>(graph.nodes.size());
  std::vector<bool> copies(count);
  for (int32_t n = 0; n < count; ++n) {
    const Node& node = graph.nodes[n];
    copies[n] = IsInteger(choices[n].precision) && FindOp(node, runtime)->flow == Flow::kCopy &&
                std::ranges::none_of(node.inputs, [&](int32_t t) {
                  return t != kNoTensor && IsLargeConstant(graph.tensors[t]);
                });
  }
  DisjointSets chains(count);
  std::vector<std::pair<int32_t, int32_t>> borders;
  for (int32_t t = 0; t < graph.tensors.size(); ++t) {
    const int32_t from = uses.producer[t];
    if (from < 0 || !IsFloat(graph, t)) continue;
    for (const Use& use : uses.consumers[t]) {
      if (copies[from] && copies[use.node]) chains.Join(from, use.node);
      if (copies[from] && !copies[use.node]) borders.emplace_back(from, use.node);
      if (!copies[from] && copies[use.node]) borders.emplace_back(use.node, from);
    }
  }
  std::vector<bool> meets_float(count);
  std::vector<bool> meets_integer(count);
  for (const auto& [copy, neighbour] : borders) {
    const Precision precision = choices[neighbour].precision;
    if (precision != Precision::kUntouched)
      (IsInteger(precision) ? meets_integer : meets_float)[chains.Find(copy)] = true;
  }
  for (int32_t n = 0; n < count; ++n) {
    if (copies[n] && meets_float[chains.Find(n)] && !meets_integer[chains.Find(n)]) {
      choices[n] = InFloat("it only moves values to or from float operators");
    }
  }
}

}  // namespace tflq
