#include "converter/ranges/trained_reach.h"

#include <algorithm>
#include <utility>

#include "converter/core/encoding.h"
#include "graph/query.h"

namespace tflq {
namespace {

// Training often rounds a range up, or gives it the bounds of an activation. A few such ranges, or
// a small stretch, say nothing about the data.
constexpr size_t kLeastTrainedTensors = 8;
constexpr float kLeastTypicalStretch = 2.5f;
// This costs three of the eight bits.
constexpr float kMostTrainedStretch = 8;

// Empty for a tensor that tells nothing.
std::optional<float> StretchOf(const Tensor& tensor, const TensorStatistics& seen) {
  const std::optional<Encoding> trained = TrainedEncoding(tensor);
  if (!trained || trained->type != DType::kInt8 || !(seen.finite.width() > 0)) return std::nullopt;
  // A range that begins at zero may end at the bound of a RELU6 or a sigmoid.
  const Range range = RangeOf(*trained);
  if (range.lo >= 0) return std::nullopt;
  // Each side is judged by itself, since a symmetric range is wider than lopsided values.
  const float filled =
      std::max(seen.finite.lo / range.lo, range.hi > 0 ? seen.finite.hi / range.hi : 0);
  return 1 / std::clamp(filled, 1 / kMostTrainedStretch, 1.0f);
}

}  // namespace

TrainedReach FindTrainedReach(const Model& model, const Statistics& statistics) {
  TrainedReach reach;
  std::vector<float> found;
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    const Subgraph& graph = model.subgraphs[s];
    std::vector<int32_t> waiting = graph.inputs;
    const auto settle = [&](float stretch) {
      for (const int32_t t : std::exchange(waiting, {})) reach.stretches[{s, t}] = stretch;
    };
    const size_t before = found.size();
    for (const Node& node : graph.nodes) {
      for (const int32_t t : node.outputs) {
        waiting.push_back(t);
        if (const auto stretch = StretchOf(graph.tensors[t], statistics.tensors[s][t]))
          settle(found.emplace_back(*stretch));
      }
    }
    if (found.size() > before) settle(found.back());
  }
  if (found.size() < kLeastTrainedTensors) return {};
  std::ranges::sort(found);
  reach.typical = found[found.size() / 2];
  return reach.typical < kLeastTypicalStretch ? TrainedReach() : reach;
}

}  // namespace tflq
