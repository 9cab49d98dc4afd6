#ifndef TFLQ_CONVERTER_TRANSFORMER_PARTS_H_
#define TFLQ_CONVERTER_TRANSFORMER_PARTS_H_

#include <string_view>
#include <vector>

#include "converter/transformer/nodes.h"

namespace tflq {

// The parts of a transformer, recognized by their structure and by what they compute, and never by
// name. Each function takes an editor that has made no edit yet, so that ids follow the order of
// execution.

// output = gain * (x - mean) / sqrt(variance + epsilon) + shift, for each row x of the input. An
// RMS norm takes no mean off. Where the gain and the shift are separate operators after it, they
// are not a part of the norm.
struct Norm {
  int32_t input = kNoTensor;
  int32_t output = kNoTensor;
  bool centres = false;
  float epsilon = 0;
  // Empty for ones, and for zeros.
  std::vector<float> gain;
  std::vector<float> shift;
  // In order. Nothing else reads what they compute, but for the output.
  std::vector<int32_t> nodes;
};
std::vector<Norm> FindNorms(const GraphEditor& editor, const RuntimeOptions& runtime);

// The way from a dense layer to a product, through copies and constant terms and factors.
struct Projection {
  // -1 where the operand comes some other way, as keys with rotary positions do.
  int32_t dense = -1;
  std::vector<int32_t> nodes;
};

// mix = softmax(scores + mask) * values, with scores = queries * keys.
struct Attention {
  int32_t scores = -1;
  int32_t softmax = -1;
  int32_t mix = -1;
  // The ADD of a mask, or -1, and the mask's position in it.
  int32_t masking = -1;
  int mask_operand = 0;
  int keys_operand = 1;
  int values_operand = 1;
  // The copies between the softmax and the mix.
  std::vector<int32_t> after_softmax;
  Projection keys;
  Projection values;
  // From the mix to the layer that reads it.
  Projection output;
  // All of it, with the dense layers at both ends.
  std::vector<int32_t> nodes;
};
std::vector<Attention> FindAttentions(const GraphEditor& editor, const RuntimeOptions& runtime);

// One dense layer, or two in a gated block, widen the rows. Each neuron is then computed by itself,
// and a last layer brings the rows back to their width.
struct FeedForward {
  std::vector<int32_t> ups;
  // In order.
  std::vector<int32_t> activation;
  int32_t down = -1;
};
std::vector<FeedForward> FindFeedForwards(const GraphEditor& editor, const RuntimeOptions& runtime);

// The tensors that sums and reshapes add up to `sum`, and the nodes that do it, the last one first.
// A partial sum that has other readers is a term.
struct ResidualSum {
  std::vector<int32_t> terms;
  std::vector<int32_t> nodes;
};
ResidualSum FindResidualSum(const GraphEditor& editor, int32_t sum);

// The kinds of Region that these parts become.
inline constexpr std::string_view kNormRegion = "norm";
// A norm as the model spelled it, where the rewrites were left out.
inline constexpr std::string_view kPlainNormRegion = "plain norm";
inline constexpr std::string_view kAttentionRegion = "attention";
inline constexpr std::string_view kFeedForwardRegion = "feed-forward";
inline constexpr std::string_view kResidualRegion = "residual";
inline constexpr std::string_view kPoolingRegion = "pooling";

// Empty for a node in no region.
inline std::string_view RegionKind(const Subgraph& graph, const Node& node) {
  return node.region < 0 ? std::string_view() : graph.regions[node.region].kind;
}

struct PartCounts {
  int64_t norms = 0;
  int64_t attentions = 0;
  int64_t feed_forwards = 0;
  // Roots of a row's mean or sum, and softmaxes between products, that fit none of the parts.
  int64_t unknown_norms = 0;
  int64_t unknown_attentions = 0;
};
// Makes each part a region, in the place of any that its nodes had.
PartCounts MarkTransformerRegions(Model& model, const RuntimeOptions& runtime);
// Makes a new region of the nodes, named after the last one's output.
void MarkRegion(GraphEditor& editor, std::string_view kind, std::span<const int32_t> nodes);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TRANSFORMER_PARTS_H_
