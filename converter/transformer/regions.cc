#include <algorithm>

#include "converter/transformer/parts.h"

namespace tflq {
namespace {

constexpr size_t kMostSumNodes = 32;
// Between a mean and its root stand an epsilon and reshapes.
constexpr int kMostStepsFromMean = 4;

bool FollowsReduction(const GraphEditor& editor, const Node& root) {
  const Node* node = &root;
  for (int step = 0; step < kMostStepsFromMean; ++step) {
    const std::vector<int> computed = ComputedOperands(editor, *node);
    if (computed.size() != 1 || editor.producer(node->inputs[computed[0]]) < 0) break;
    node = &editor.node(editor.producer(node->inputs[computed[0]]));
    if (node->code == OpCode::kMean || node->code == OpCode::kSum) return true;
  }
  return false;
}

void CountUnknownParts(const GraphEditor& editor, PartCounts& counts) {
  for (const int32_t id : editor.Nodes()) {
    const Node& node = editor.node(id);
    const std::string_view kind = RegionKind(editor.graph(), node);
    if (node.code == OpCode::kRsqrt || node.code == OpCode::kSqrt)
      counts.unknown_norms += kind != kNormRegion && FollowsReduction(editor, node) ? 1 : 0;
    if (node.code == OpCode::kSoftmax && kind != kAttentionRegion)
      counts.unknown_attentions += editor.uses(node.outputs[0]).empty() ? 0 : 1;
  }
}

}  // namespace

ResidualSum FindResidualSum(const GraphEditor& editor, int32_t sum) {
  ResidualSum found;
  for (std::vector<int32_t> open = {sum}; !open.empty();) {
    const int32_t tensor = open.back();
    open.pop_back();
    const int32_t id = editor.producer(tensor);
    const Node* node = id < 0 ? nullptr : &editor.node(id);
    const bool inside = node != nullptr && (tensor == sum || editor.HasOneUse(tensor)) &&
                        found.nodes.size() < kMostSumNodes;
    if (inside && node->code == OpCode::kAdd && FusedActivation(*node) == Activation::kNone) {
      open.insert(open.end(), node->inputs.rbegin(), node->inputs.rend());
    } else if (inside && IsReshape(node->code) && MovesWholeRows(editor, *node)) {
      open.push_back(node->inputs[0]);
    } else {
      found.terms.push_back(tensor);
      continue;
    }
    found.nodes.push_back(id);
  }
  return found;
}

void MarkRegion(GraphEditor& editor, std::string_view kind, std::span<const int32_t> nodes) {
  std::vector<Region>& regions = editor.graph().regions;
  const auto region = static_cast<int32_t>(regions.size());
  regions.push_back({std::string(kind), editor.tensor(editor.node(nodes.back()).outputs[0]).name});
  for (const int32_t id : nodes) editor.Edit(id, [&](Node& node) { node.region = region; });
}

PartCounts MarkTransformerRegions(Model& model, const RuntimeOptions& runtime) {
  PartCounts counts;
  for (Subgraph& graph : model.subgraphs) {
    GraphEditor editor(graph);
    // Later kinds win where the parts overlap, as with norms of the queries and keys.
    for (const Attention& attention : FindAttentions(editor, runtime)) {
      MarkRegion(editor, kAttentionRegion, attention.nodes);
      ++counts.attentions;
    }
    const std::vector<Norm> norms = FindNorms(editor, runtime);
    if (norms.empty() && counts.attentions == 0) continue;
    for (const FeedForward& block : FindFeedForwards(editor, runtime)) {
      std::vector<int32_t> nodes = block.ups;
      nodes.insert(nodes.end(), block.activation.begin(), block.activation.end());
      nodes.push_back(block.down);
      MarkRegion(editor, kFeedForwardRegion, nodes);
      ++counts.feed_forwards;
    }
    for (const Norm& norm : norms) {
      ResidualSum sum = FindResidualSum(editor, norm.input);
      std::ranges::reverse(sum.nodes);
      if (sum.terms.size() > 1) MarkRegion(editor, kResidualRegion, sum.nodes);
      MarkRegion(editor, kNormRegion, norm.nodes);
      ++counts.norms;
    }
    CountUnknownParts(editor, counts);
  }
  return counts;
}

}  // namespace tflq
