#include "graph/edit.h"

#include <functional>

namespace tflq {
namespace {

void ForEachReference(Model& model, size_t subgraph, const std::function<void(int32_t&)>& visit) {
  const auto visit_all = [&](std::vector<int32_t>& indices) {
    for (int32_t& index : indices) {
      if (index != kNoTensor) visit(index);
    }
  };
  Subgraph& graph = model.subgraphs[subgraph];
  visit_all(graph.inputs);
  visit_all(graph.outputs);
  for (Node& node : graph.nodes) {
    visit_all(node.inputs);
    visit_all(node.outputs);
    visit_all(node.intermediates);
  }
  for (Signature& signature : model.signatures) {
    if (signature.subgraph != subgraph) continue;
    for (NamedTensor& end : signature.inputs) visit(end.tensor);
    for (NamedTensor& end : signature.outputs) visit(end.tensor);
  }
}

void ForEachBlockReference(Tensor& tensor, const std::function<void(int32_t&)>& visit) {
  if (!tensor.quant.blocks) return;
  for (int32_t* index : {&tensor.quant.blocks->scales, &tensor.quant.blocks->zero_points}) {
    if (*index != kNoTensor) visit(*index);
  }
}

}  // namespace

int32_t AddTensor(Subgraph& graph, Tensor tensor) {
  graph.tensors.push_back(std::move(tensor));
  return static_cast<int32_t>(graph.tensors.size()) - 1;
}

Tensor TensorLike(const Tensor& like, std::string name, DType type, QuantParams quant) {
  return {.name = std::move(name),
          .type = type,
          .shape = like.shape,
          .shape_signature = like.shape_signature,
          .has_rank = like.has_rank,
          .quant = std::move(quant),
          .undeclared_axes = like.undeclared_axes};
}

void RemoveUnusedTensors(Model& model) {
  for (size_t s = 0; s < model.subgraphs.size(); ++s) {
    std::vector<Tensor>& tensors = model.subgraphs[s].tensors;
    std::vector<bool> used(tensors.size());
    std::function<void(int32_t&)> mark = [&](int32_t& index) {
      if (used[index]) return;
      used[index] = true;
      ForEachBlockReference(tensors[index], mark);
    };
    ForEachReference(model, s, mark);

    std::vector<int32_t> new_index(tensors.size(), kNoTensor);
    std::vector<Tensor> kept;
    for (size_t t = 0; t < tensors.size(); ++t) {
      if (!used[t]) continue;
      new_index[t] = static_cast<int32_t>(kept.size());
      kept.push_back(std::move(tensors[t]));
    }
    tensors = std::move(kept);
    const auto renumber = [&](int32_t& index) { index = new_index[index]; };
    ForEachReference(model, s, renumber);
    for (Tensor& tensor : tensors) ForEachBlockReference(tensor, renumber);
  }
}

}  // namespace tflq
