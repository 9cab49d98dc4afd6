#include "runtime/repacking.h"

#include <algorithm>

namespace tflq {
namespace {

// Packing takes about as long as multiplying by a few dozen rows.
constexpr int64_t kLeastRowsToRepack = 32;

struct PackedLayer {
  int64_t bytes = 0;
  size_t subgraph = 0;
  size_t node = 0;
};

}  // namespace

RepackedNodes ChooseRepackedNodes(const Program& program, int64_t kept_bytes) {
  const std::vector<Subgraph>& graphs = program.model().subgraphs;
  std::vector<PackedLayer> layers;
  for (size_t s = 0; s < graphs.size(); ++s) {
    for (size_t n = 0; n < graphs[s].nodes.size(); ++n) {
      const Node& node = graphs[s].nodes[n];
      const OpDef& def = *program.graph(static_cast<int32_t>(s)).nodes[n].def;
      const int32_t weights =
          def.flow == Flow::kDotProduct ? node.input(def.weights.input) : kNoTensor;
      if (weights == kNoTensor || !graphs[s].tensors[weights].is_constant()) continue;
      const Tensor& output = graphs[s].tensors[node.outputs[0]];
      if (output.shape.empty() || output.size() < kLeastRowsToRepack * output.shape.back())
        continue;
      layers.push_back({ByteSize(output.type, graphs[s].tensors[weights].size()), s, n});
    }
  }
  std::ranges::stable_sort(layers, std::greater(), &PackedLayer::bytes);
  RepackedNodes repacked;
  for (const PackedLayer& layer : layers) {
    if (kept_bytes > 0) {
      kept_bytes -= layer.bytes;
      continue;
    }
    repacked.resize(graphs.size());
    repacked[layer.subgraph].resize(graphs[layer.subgraph].nodes.size());
    repacked[layer.subgraph][layer.node] = true;
  }
  return repacked;
}

}  // namespace tflq
