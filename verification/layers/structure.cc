#include "verification/layers/structure.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>

#include "graph/query.h"
#include "verification/census.h"
#include "verification/layers/matching.h"

namespace tflq {
namespace {

// An operator's code, the size of its output, and the roots of its activations.
using Operation = std::tuple<OpCode, int64_t, std::vector<int32_t>>;

// Converters differ in where they convert and in whether padding is an operator of its own. A
// tensor's root is the reference's tensor before all such steps.
bool KeepsRoot(const Node& node) {
  return (IsConversion(node) || node.code == OpCode::kPad) && node.input(0) != kNoTensor;
}

Operation OperationOf(const Subgraph& graph, const Node& node,
                      const std::vector<bool>& is_activation, const std::vector<int32_t>& root) {
  std::vector<int32_t> roots;
  for (const int32_t input : node.inputs) {
    if (input != kNoTensor && is_activation[input]) roots.push_back(root[input]);
  }
  if (node.code == OpCode::kAdd || node.code == OpCode::kMul) std::ranges::sort(roots);
  return {node.code, graph.tensors[node.outputs[0]].size(), std::move(roots)};
}

// The RELU or RELU6 that alone reads a tensor, if there is one.
const Node* RectifierAfter(const Subgraph& graph, const UseIndex& uses, int32_t tensor) {
  if (uses.consumers[tensor].size() != 1) return nullptr;
  const Node& next = graph.nodes[uses.consumers[tensor][0].node];
  const bool rectifies = next.code == OpCode::kRelu || next.code == OpCode::kRelu6;
  return rectifies && next.outputs.size() == 1 ? &next : nullptr;
}

}  // namespace

void MatchStructure(const Subgraph& reference, const Subgraph& candidate,
                    std::vector<int32_t>& counterpart) {
  const std::vector<bool> wanted_activation = FindActivations(reference);
  std::vector<int32_t> wanted_root(reference.tensors.size());
  std::iota(wanted_root.begin(), wanted_root.end(), 0);
  std::map<Operation, std::vector<int32_t>> results;
  for (const Node& node : reference.nodes) {
    if (node.outputs.size() != 1 || !wanted_activation[node.outputs[0]]) continue;
    if (KeepsRoot(node)) {
      wanted_root[node.outputs[0]] = wanted_root[node.inputs[0]];
    } else {
      results[OperationOf(reference, node, wanted_activation, wanted_root)].push_back(
          node.outputs[0]);
    }
  }

  const UseIndex wanted_uses(reference);
  const UseIndex uses(candidate);
  const std::vector<bool> is_activation = FindActivations(candidate);
  std::vector<int32_t> root(counterpart.size());
  std::ranges::transform(counterpart, root.begin(),
                         [&](int32_t t) { return t == kNoTensor ? t : wanted_root[t]; });
  for (const Node& node : candidate.nodes) {
    if (node.outputs.size() != 1) continue;
    const int32_t output = node.outputs[0];
    if (!is_activation[output] || counterpart[output] != kNoTensor) continue;
    if (KeepsRoot(node)) {
      root[output] = root[node.inputs[0]];
      continue;
    }
    const auto found = results.find(OperationOf(candidate, node, is_activation, root));
    if (found == results.end() || found->second.size() != 1) continue;
    int32_t match = found->second[0];
    // The candidate may have fused the rectifier, or left its work to the output's range.
    const Node* rectifier = RectifierAfter(reference, wanted_uses, match);
    if (rectifier && !RectifierAfter(candidate, uses, output)) match = rectifier->outputs[0];
    counterpart[output] = root[output] = match;
  }
}

}  // namespace tflq
