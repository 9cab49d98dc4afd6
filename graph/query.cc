#include "graph/query.h"

#include <algorithm>
#include <map>

#include "graph/names.h"

namespace tflq {
namespace {

constexpr std::string_view kSubgraphFields[] = {"then_subgraph_index",
                                                "else_subgraph_index",
                                                "cond_subgraph_index",
                                                "body_subgraph_index",
                                                "init_subgraph_index",
                                                "decomposition_subgraph_index",
                                                "comparator_subgraph_index",
                                                "update_computation_subgraph_index",
                                                "subgraph"};
constexpr std::string_view kSubgraphListFields[] = {"branch_subgraph_indices",
                                                    "called_computations"};

std::vector<NamedTensor> InGraphOrder(std::vector<NamedTensor> named,
                                      const std::vector<int32_t>& order) {
  // A tensor that is listed twice takes its two places in turn.
  std::multimap<int32_t, size_t> places;
  for (size_t i = 0; i < order.size(); ++i) places.emplace(order[i], i);
  std::multimap<size_t, NamedTensor> sorted;
  for (NamedTensor& end : named) {
    const auto [first, last] = places.equal_range(end.tensor);
    sorted.emplace(first == last ? order.size() : first->second, std::move(end));
    if (first != last && std::next(first) != last) places.erase(first);
  }
  named.clear();
  for (auto& [place, end] : sorted) named.push_back(std::move(end));
  return named;
}

std::vector<NamedTensor> ByTensorName(const Subgraph& graph, const std::vector<int32_t>& tensors) {
  std::vector<NamedTensor> named;
  for (const int32_t tensor : tensors) named.push_back({graph.tensors[tensor].name, tensor});
  return named;
}

Entry EntryOf(const Model& model, const Signature& signature) {
  const Subgraph& graph = model.subgraphs[signature.subgraph];
  return {signature.key, signature.subgraph, InGraphOrder(signature.inputs, graph.inputs),
          InGraphOrder(signature.outputs, graph.outputs)};
}

}  // namespace

std::string OpName(const Node& node) {
  return node.code == OpCode::kCustom ? node.custom_name : OpCodeName(node.code);
}

std::string Describe(const Subgraph& graph, const Node& node) {
  if (node.outputs.empty() || static_cast<size_t>(node.outputs[0]) >= graph.tensors.size()) {
    return OpName(node);
  }
  return Cat(OpName(node), " '", ShortName(graph.tensors[node.outputs[0]].name), "'");
}

Activation FusedActivation(const Node& node) {
  return static_cast<Activation>(node.options.Int("fused_activation_function"));
}

Range ActivationBounds(Activation activation) {
  switch (activation) {
    case Activation::kRelu:
      return {0, kInfinity};
    case Activation::kReluN1To1:
      return {-1, 1};
    case Activation::kRelu6:
      return {0, 6};
    default:
      return kAllReals;
  }
}

std::vector<int32_t> CalledSubgraphs(const Node& node) {
  std::vector<int32_t> called;
  for (const std::string_view field : kSubgraphFields) {
    if (node.options.Has(field)) called.push_back(static_cast<int32_t>(node.options.Int(field)));
  }
  for (const std::string_view field : kSubgraphListFields) {
    for (const int64_t index : node.options.Ints(field)) {
      called.push_back(static_cast<int32_t>(index));
    }
  }
  return called;
}

void SetCalledSubgraphs(Node& node, const std::vector<int32_t>& subgraphs) {
  auto next = subgraphs.begin();
  for (const std::string_view field : kSubgraphFields) {
    if (node.options.Has(field)) node.options.Set(field, int64_t{*next++});
  }
  for (const std::string_view field : kSubgraphListFields) {
    if (!node.options.Has(field)) continue;
    std::vector<int64_t> list = node.options.Ints(field);
    for (int64_t& index : list) index = *next++;
    node.options.Set(field, std::move(list));
  }
}

UseIndex::UseIndex(const Subgraph& graph)
    : producer(graph.tensors.size(), -1),
      consumers(graph.tensors.size()),
      is_input(graph.tensors.size()),
      is_output(graph.tensors.size()) {
  for (int32_t n = 0; n < graph.nodes.size(); ++n) {
    const Node& node = graph.nodes[n];
    for (int32_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] != kNoTensor) consumers[node.inputs[i]].push_back({n, i});
    }
    for (const int32_t output : node.outputs) producer[output] = n;
  }
  for (const int32_t input : graph.inputs) is_input[input] = true;
  for (const int32_t output : graph.outputs) is_output[output] = true;
}

std::vector<Entry> Entries(const Model& model) {
  std::vector<Entry> entries;
  for (const Signature& signature : model.signatures) entries.push_back(EntryOf(model, signature));
  if (entries.empty() && !model.subgraphs.empty()) {
    const Subgraph& graph = model.subgraphs[0];
    entries.push_back(
        {"", 0, ByTensorName(graph, graph.inputs), ByTensorName(graph, graph.outputs)});
  }
  return entries;
}

absl::StatusOr<Entry> FindEntry(const Model& model, std::string_view key) {
  const auto named = std::ranges::find(model.signatures, key, &Signature::key);
  if (named != model.signatures.end()) return EntryOf(model, *named);
  std::vector<Entry> entries = Entries(model);
  std::string keys;
  for (Entry& entry : entries) {
    if (entry.key == key || (key.empty() && entries.size() == 1)) return std::move(entry);
    keys += Cat(keys.empty() ? "'" : ", '", entry.key, "'");
  }
  if (model.signatures.empty()) {
    return Misuse("the model has no signatures, so there is no '", key, "'; leave the name out");
  }
  if (key.empty()) return Misuse("the model has several signatures; name one of ", keys);
  return Misuse("the model has no signature '", key, "'; it has ", keys);
}

}  // namespace tflq
