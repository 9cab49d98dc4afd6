#include "verification/layers/matching.h"

#include <algorithm>
#include <map>
#include <string_view>

#include "verification/census.h"
#include "verification/layers/structure.h"

namespace tflq {
namespace {

using TensorsByName = std::map<std::string_view, std::vector<int32_t>>;

// Each list is in the order of execution.
TensorsByName ActivationsByName(const Subgraph& graph, bool with_conversions) {
  const std::vector<bool> is_activation = FindActivations(graph);
  TensorsByName named;
  const auto add = [&](const std::vector<int32_t>& tensors) {
    for (const int32_t t : tensors) {
      if (is_activation[t]) named[graph.tensors[t].name].push_back(t);
    }
  };
  add(graph.inputs);
  for (const Node& node : graph.nodes) {
    if (with_conversions || !IsConversion(node)) add(node.outputs);
  }
  return named;
}

// Tensors that share a name, or have none, are paired in order if both sides have as many.
void MatchNames(const Subgraph& reference, const Subgraph& candidate, bool with_conversions,
                std::vector<int32_t>& counterpart) {
  const TensorsByName wanted = ActivationsByName(reference, with_conversions);
  for (const auto& [name, tensors] : ActivationsByName(candidate, with_conversions)) {
    const auto found = wanted.find(name);
    if (found == wanted.end() || found->second.size() != tensors.size()) continue;
    for (size_t i = 0; i < tensors.size(); ++i) {
      const int32_t other = found->second[i];
      const bool fits = reference.tensors[other].size() == candidate.tensors[tensors[i]].size();
      if (fits && counterpart[tensors[i]] == kNoTensor) counterpart[tensors[i]] = other;
    }
  }
}

void MatchEnds(const EntryPair& entries, const Subgraph& candidate,
               std::vector<int32_t>& counterpart) {
  const auto pair = [&](const std::vector<NamedTensor>& wanted, const std::vector<NamedTensor>& own,
                        const std::vector<size_t>& place) {
    for (size_t i = 0; i < place.size(); ++i) {
      const int32_t tensor = own[place[i]].tensor;
      if (HoldsReals(candidate.tensors[tensor])) counterpart[tensor] = wanted[i].tensor;
    }
  };
  pair(entries.reference.inputs, entries.candidate.inputs, entries.input_of);
  pair(entries.reference.outputs, entries.candidate.outputs, entries.output_of);
}

bool JoinsTwoForms(const Node& node) {
  return IsConversion(node) && node.input(0) != kNoTensor && node.outputs.size() == 1;
}

void SpreadThroughConversions(const Subgraph& graph, std::vector<int32_t>& counterpart) {
  const auto spread = [&](int32_t from, int32_t to) {
    const Tensor& tensor = graph.tensors[to];
    if (counterpart[to] == kNoTensor && HoldsReals(tensor) && !tensor.is_constant()) {
      counterpart[to] = counterpart[from];
    }
  };
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (JoinsTwoForms(*node)) spread(node->outputs[0], node->inputs[0]);
  }
  for (const Node& node : graph.nodes) {
    if (JoinsTwoForms(node)) spread(node.inputs[0], node.outputs[0]);
  }
}

}  // namespace

std::vector<bool> FindActivations(const Subgraph& graph) {
  std::vector<bool> fixed(graph.tensors.size());
  for (size_t t = 0; t < fixed.size(); ++t) fixed[t] = graph.tensors[t].is_constant();
  for (const Node& node : graph.nodes) {
    const auto is_fixed = [&](int32_t t) { return t == kNoTensor || fixed[t]; };
    if (node.inputs.empty() || !std::ranges::all_of(node.inputs, is_fixed)) continue;
    for (const int32_t output : node.outputs) fixed[output] = true;
  }
  std::vector<bool> is_activation(fixed.size());
  for (size_t t = 0; t < fixed.size(); ++t) {
    is_activation[t] = !fixed[t] && HoldsReals(graph.tensors[t]);
  }
  return is_activation;
}

std::vector<GraphMatch> MatchTensors(const ModelPair& pair) {
  const Model& reference = pair.reference();
  const Model& candidate = pair.candidate();
  std::vector<GraphMatch> matches(candidate.subgraphs.size());
  for (int32_t s = 0; s < matches.size(); ++s) {
    const Subgraph& graph = candidate.subgraphs[s];
    GraphMatch& match = matches[s];
    match.counterpart.assign(graph.tensors.size(), kNoTensor);
    match.is_activation = FindActivations(graph);
    match.producer = UseIndex(graph).producer;
    match.views = FindViews(graph, pair.programs[kCandidate]->options());
    if (reference.subgraphs.size() == matches.size()) match.reference_subgraph = s;
    const auto entries = std::ranges::find_if(
        pair.entries, [&](const EntryPair& e) { return e.candidate.subgraph == s; });
    if (entries != pair.entries.end()) {
      match.reference_subgraph = entries->reference.subgraph;
      MatchEnds(*entries, graph, match.counterpart);
    }
    if (match.reference_subgraph < 0) continue;
    for (const bool with_conversions : {false, true}) {
      MatchNames(reference.subgraphs[match.reference_subgraph], graph, with_conversions,
                 match.counterpart);
    }
    SpreadThroughConversions(graph, match.counterpart);
    MatchStructure(reference.subgraphs[match.reference_subgraph], graph, match.counterpart);
    SpreadThroughConversions(graph, match.counterpart);
  }
  return matches;
}

}  // namespace tflq
