#include "graph/print.h"

#include "graph/query.h"

namespace tflq {
namespace {

std::string OriginText(const Origin& origin) {
  return Cat(origin.subgraph, ":", origin.index, origin.step.empty() ? "" : "/", origin.step);
}

std::string TensorsText(const Subgraph& graph, const std::vector<int32_t>& tensors) {
  std::string text;
  for (const int32_t index : tensors) {
    if (!text.empty()) text += ", ";
    if (index == kNoTensor) {
      text += "-";
      continue;
    }
    const Tensor& tensor = graph.tensors[index];
    text += Cat(tensor.is_constant() ? "$" : "%", index, " ", TypeName(tensor.type),
                ShapeText(tensor.shape));
    if (tensor.quant.scale.size() == 1) {
      text += Cat("{", tensor.quant.scale[0], ", ", tensor.quant.affine().zero_point, "}");
    }
  }
  return text;
}

std::string NodeText(const Subgraph& graph, const Node& node) {
  std::string text = Cat("  ", TensorsText(graph, node.outputs), " = ", OpName(node), "(",
                         TensorsText(graph, node.inputs), ")");
  for (const auto& [name, value] : node.options.fields()) {
    const int64_t* number = std::get_if<int64_t>(&value);
    if (number != nullptr && *number != 0) text += Cat(" ", name, "=", *number);
  }
  if (node.origin.known()) text += Cat("  from ", OriginText(node.origin));
  for (const Origin& origin : node.absorbed) text += Cat(" + ", OriginText(origin));
  if (node.region >= 0) text += Cat("  in ", graph.regions[node.region].kind, " ", node.region);
  if (!node.outputs.empty()) text += Cat("  '", graph.tensors[node.outputs[0]].name, "'");
  return text + "\n";
}

}  // namespace

std::string PrintModel(const Model& model) {
  std::string text;
  for (size_t s = 0; s < model.subgraphs.size(); ++s) {
    const Subgraph& graph = model.subgraphs[s];
    text += Cat("subgraph ", s, " (", TensorsText(graph, graph.inputs), ")\n");
    for (const Node& node : graph.nodes) text += NodeText(graph, node);
    text += Cat("  return ", TensorsText(graph, graph.outputs), "\n");
  }
  return text;
}

}  // namespace tflq
