#include "converter/transformer/rewrites.h"

#include <map>

#include "converter/normalize/passes.h"

namespace tflq {

void SweepDeadNodes(Model& model, const RuntimeOptions& runtime) {
  RewriteContext context = {.runtime = runtime};
  RemoveDeadCode(model, context).IgnoreError();
}

int64_t BytesOfConstants(const Model& model) {
  std::set<const uint8_t*> counted;
  int64_t bytes = 0;
  for (const Subgraph& graph : model.subgraphs) {
    for (const Node& node : graph.nodes) {
      for (const int32_t input : node.inputs) {
        if (input != kNoTensor && counted.insert(graph.tensors[input].data.data()).second)
          bytes += std::ssize(graph.tensors[input].data);
      }
    }
  }
  return bytes;
}

}  // namespace tflq
