#include "converter/transforms/free_pools.h"

#include "graph/edit.h"
#include "graph/query.h"

namespace tflq {
namespace {

bool IsGlobalAveragePool(const Subgraph& graph, const Node& node) {
  if (node.code != OpCode::kAveragePool2D || FusedActivation(node) != Activation::kNone)
    return false;
  const Tensor& input = graph.tensors[node.inputs[0]];
  const Tensor& output = graph.tensors[node.outputs[0]];
  const Shape& open = input.shape_signature;
  return input.shape.size() == 4 && output.shape.size() == 4 && !input.trained && !output.trained &&
         (open.empty() || (open[1] > 0 && open[2] > 0)) && output.shape[1] == 1 &&
         output.shape[2] == 1 && node.options.Int("filter_height") == input.shape[1] &&
         node.options.Int("filter_width") == input.shape[2];
}

}  // namespace

int FreeGlobalPools(Model& model, Statistics& statistics) {
  int freed = 0;
  for (size_t s = 0; s < model.subgraphs.size(); ++s) {
    Subgraph& graph = model.subgraphs[s];
    const auto width = [&](int32_t tensor) {
      return WithZero(statistics.tensors[s][tensor].finite).width();
    };
    for (Node& node : graph.nodes) {
      if (!IsGlobalAveragePool(graph, node) ||
          !(2 * width(node.outputs[0]) < width(node.inputs[0])))
        continue;
      const std::string name = graph.tensors[node.outputs[0]].name + "_axes";
      node.inputs.push_back(
          AddTensor(graph, ConstantTensor(name, DType::kInt32, {2}, std::vector{1, 2})));
      node.code = OpCode::kMean;
      node.version = 1;
      node.options = Attributes("ReducerOptions").Set("keep_dims", 1);
      ++freed;
    }
    statistics.tensors[s].resize(graph.tensors.size());
  }
  return freed;
}

}  // namespace tflq
