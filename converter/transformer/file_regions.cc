#include "converter/transformer/file_regions.h"

#include <algorithm>

#include "converter/transformer/rewrites.h"
#include "graph/names.h"

namespace tflq {

Model WithTransformerRegions(const Model& original, Model normalized,
                             const RuntimeOptions& runtime) {
  const Request request(normalized, {});
  LowerPlainLayers(normalized, {runtime, request});
  SweepDeadNodes(normalized, runtime);
  MarkTransformerRegions(normalized, runtime);
  Model marked = original;
  for (const Subgraph& graph : normalized.subgraphs) {
    // For each subgraph of the file and each region here, its place there.
    std::map<std::pair<int32_t, int32_t>, int32_t> places;
    for (const Node& node : graph.nodes) {
      if (!IsRegionKindName(RegionKindName(RegionKind(graph, node)))) continue;
      std::vector<Origin> origins = node.absorbed;
      origins.push_back(node.origin);
      for (const Origin& origin : origins) {
        Subgraph& source = marked.subgraphs[origin.subgraph];
        if (source.nodes[origin.index].region >= 0) continue;
        const auto [place, added] =
            places.try_emplace({origin.subgraph, node.region}, source.regions.size());
        if (added) source.regions.push_back(graph.regions[node.region]);
        source.nodes[origin.index].region = place->second;
      }
    }
  }
  return marked;
}

bool IsRegionKindName(std::string_view name) {
  return std::ranges::any_of(
      std::array{kNormRegion, kAttentionRegion, kFeedForwardRegion, kResidualRegion},
      [&](std::string_view kind) { return RegionKindName(kind) == name; });
}

}  // namespace tflq
