#include "converter/targets/faster_forms.h"

#include "converter/targets/xnnpack.h"
#include "graph/edit.h"

namespace tflq {
namespace {

// A file stores a float32 and an int64 for each scale.
double StoredBytes(std::span<const Tensor> tensors) {
  double bytes = 0;
  for (const Tensor& tensor : tensors)
    bytes += static_cast<double>(tensor.data.size() + 12 * tensor.quant.scale.size());
  return bytes;
}

// Of the constants that only this node reads.
double OwnBytes(const Subgraph& graph, const UseIndex& uses, const Node& node) {
  double bytes = 0;
  for (const int32_t t : node.inputs) {
    if (t != kNoTensor && t < std::ssize(uses.consumers) && graph.tensors[t].is_constant() &&
        uses.consumers[t].size() == 1)
      bytes += StoredBytes({&graph.tensors[t], 1});
  }
  return bytes;
}

}  // namespace

void Proposal::Become(OpCode code, std::vector<int32_t> inputs, Attributes options) {
  node.code = code;
  node.version = 1;
  node.inputs = std::move(inputs);
  node.options = std::move(options);
}

int32_t Proposal::Constant(std::string_view step, Tensor tensor) {
  tensor.name = Cat(out().name, "/", step);
  tensor.origin = {};
  return AddTensor(graph, std::move(tensor));
}

int32_t Proposal::Computed(std::string_view step, Node producer, const Tensor& like) {
  const int32_t made =
      AddTensor(graph, TensorLike(like, Cat(out().name, "/", step), like.type, like.quant));
  producer.outputs = {made};
  before.push_back(std::move(producer));
  return made;
}

int32_t Proposal::Ints(std::string_view step, std::vector<int32_t> values) {
  const Shape shape = {static_cast<int32_t>(values.size())};
  return Constant(step, ConstantTensor("", DType::kInt32, shape, std::move(values)));
}

void UseFasterForms(CostTable costs, const RuntimeOptions& runtime, std::optional<Release> release,
                    Model& quantized) {
  double model_bytes = 1;
  for (const Subgraph& graph : quantized.subgraphs) model_bytes += StoredBytes(graph.tensors);
  const double nanoseconds_per_byte = Nanoseconds(costs, quantized, runtime) / model_bytes;

  const auto apply = [&](const std::function<bool(Proposal&)>& rule, Subgraph& graph) {
    const UseIndex uses(graph);
    const auto time = [&](const Node& node) { return Nanoseconds(costs, graph, node, runtime); };
    std::vector<std::vector<Node>> places;
    for (const Node& node : graph.nodes) {
      places.push_back({node});
      const size_t tensors = graph.tensors.size();
      Proposal proposal = {graph, uses, release, node};
      if (node.outputs.size() != 1 || node.input(0) == kNoTensor || !rule(proposal)) continue;
      double saved = time(node) + (proposal.unread < 0 ? 0 : time(graph.nodes[proposal.unread]));
      double added =
          StoredBytes(std::span(graph.tensors).subspan(tensors)) - OwnBytes(graph, uses, node);
      proposal.before.push_back(std::move(proposal.node));
      for (const Node& made : proposal.before) {
        saved -= time(made);
        added += OwnBytes(graph, uses, made);
      }
      if (!proposal.is_free && saved <= std::max(added, 0.0) * nanoseconds_per_byte) continue;
      places.back() = std::move(proposal.before);
      if (proposal.unread >= 0) places[proposal.unread].clear();
    }
    graph.nodes.clear();
    for (std::vector<Node>& place : places)
      std::ranges::move(place, std::back_inserter(graph.nodes));
  };
  for (Subgraph& graph : quantized.subgraphs) {
    for (const FormRule rule : CheaperForms()) apply(rule, graph);
    for (const FormRule rule : DelegatedForms())
      apply([&](Proposal& p) { return !XnnpackTakes(graph, p.node) && rule(p); }, graph);
  }
  RemoveUnusedTensors(quantized);
}

}  // namespace tflq
