#include "converter/fitting/live_bytes.h"

#include <algorithm>
#include <numeric>

#include "converter/core/layer.h"
#include "converter/core/roles.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// Taking a byte of fresh memory, writing it and reading it back takes about as long as so many
// multiply-adds.
constexpr int64_t kWorkOfHeldByte = 10;
// For each element of a node that is no layer.
constexpr int64_t kWorkOfElement = 8;
// Calibration has left about so much memory free, which costs little to use again.
constexpr int64_t kCheapBytes = 16 << 20;

int64_t BytesOf(const Subgraph& graph, std::span<const int64_t> sizes, size_t t) {
  return sizes.empty() ? ByteSize(graph.tensors[t].type, graph.tensors[t].size()) : sizes[t];
}

// Before each node, and after the last.
std::vector<int64_t> LiveBytes(const Subgraph& graph, const UseIndex& uses,
                               std::span<const int64_t> sizes) {
  std::vector<int64_t> change(graph.nodes.size() + 2);
  for (size_t t = 0; t < graph.tensors.size(); ++t) {
    if (graph.tensors[t].is_constant() || uses.consumers[t].empty()) continue;
    const int32_t first = uses.is_input[t] ? uses.consumers[t][0].node : uses.producer[t] + 1;
    const int32_t last = std::ranges::max(uses.consumers[t], {}, &Use::node).node;
    change[first] += BytesOf(graph, sizes, t);
    change[last + 1] -= BytesOf(graph, sizes, t);
  }
  std::partial_sum(change.begin(), change.end(), change.begin());
  return change;
}

}  // namespace

int64_t BytesBesideLayers(const Subgraph& graph, const RuntimeOptions& runtime,
                          std::span<const int64_t> sizes) {
  const UseIndex uses(graph);
  const std::vector<int64_t> live = LiveBytes(graph, uses, sizes);
  int64_t most = 1;
  for (const int32_t input : graph.inputs) {
    if (!uses.consumers[input].empty()) most = std::max(most, BytesOf(graph, sizes, input));
  }
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    if (WeightsOf(graph, graph.nodes[n], *FindOp(graph.nodes[n], runtime)) != nullptr)
      most = std::max({most, live[n], live[n + 1]});
  }
  return most;
}

std::map<int32_t, int64_t> LayersToRecompute(const Subgraph& graph, const RuntimeOptions& runtime,
                                             std::span<const int64_t> sizes, int64_t samples) {
  const std::vector<int64_t> live = LiveBytes(graph, UseIndex(graph), sizes);
  std::map<int32_t, int64_t> recomputed;
  // Of the stops where the samples have to be held: the largest, the last, and the work since that.
  int64_t most = kCheapBytes / std::max<int64_t>(samples, 1), last = 0, work = 0;
  for (int32_t n = 0; n < graph.nodes.size(); ++n) {
    const Node& node = graph.nodes[n];
    const OpDef& def = *FindOp(node, runtime);
    const std::optional<WeightedLayer> layer = LayerOf(graph, node, def);
    if (WeightsOf(graph, node, def) != nullptr) {
      const bool convolves = layer && (layer->layout == WeightLayout::kConvolution ||
                                       layer->layout == WeightLayout::kDepthwise);
      if (convolves && live[n] > most && work < kWorkOfHeldByte * (live[n] - last)) {
        recomputed[n] = samples * sizes[layer->input];
      } else {
        most = std::max(most, last = live[n]);
        work = 0;
      }
    }
    for (const int32_t output : node.outputs) {
      work += sizes[output] / static_cast<int64_t>(sizeof(float)) *
              (layer ? layer->taps() * layer->group_channels() : kWorkOfElement);
    }
  }
  return recomputed;
}

}  // namespace tflq
