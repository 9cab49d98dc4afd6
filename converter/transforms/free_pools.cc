#include "converter/transforms/free_pools.h"

#include "graph/edit.h"
#include "graph/query.h"
#include "graph/replacement.h"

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

int64_t FreeGlobalPools(Model& model, const Statistics& statistics) {
  int64_t freed = 0;
  for (size_t s = 0; s < model.subgraphs.size(); ++s) {
    GraphEditor editor(model.subgraphs[s]);
    const auto width = [&](int32_t t) { return WithZero(statistics.tensors[s][t].finite).width(); };
    freed += ApplyRule(editor, [&](int32_t id) {
      const Node& pool = editor.node(id);
      if (!IsGlobalAveragePool(editor.graph(), pool) ||
          !(2 * width(pool.outputs[0]) < width(pool.inputs[0]))) {
        return false;
      }
      Replacement with(editor, id);
      with.Finish({.code = OpCode::kMean,
                   .inputs = {pool.inputs[0], with.Ints("axes", {1, 2})},
                   .options = Attributes("ReducerOptions").Set("keep_dims", 1)});
      return true;
    });
  }
  return freed;
}

}  // namespace tflq
