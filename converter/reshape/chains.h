#ifndef TFLQ_CONVERTER_RESHAPE_CHAINS_H_
#define TFLQ_CONVERTER_RESHAPE_CHAINS_H_

#include <functional>

#include "converter/reshape/passes.h"

// Exporters spell one function of an element in many ways. So passes look for no spelling: they
// take the nodes between two tensors, and run them to see what they compute.

namespace tflq {

// Elementwise nodes that compute one float tensor from another and from constants. Nothing else
// reads what lies between the two.
struct Chain {
  int32_t input = kNoTensor;
  // From the last to the first.
  std::vector<int32_t> nodes;

  // Puts `last` in the place of all its nodes.
  void Replace(GraphEditor& editor, Replacement& with, Node last, std::string_view step) const;
};

// Offers `rule` the chains whose nodes are all asked in one integer precision, each before those
// that lie within it. The rule returns whether it has replaced the chain.
int64_t ApplyToChains(
    Model& model, const RewriteContext& context,
    const std::function<bool(GraphEditor&, int32_t subgraph, const Chain&)>& rule);

// A chain's function. It differs between channels if the constants do.
struct Curves {
  // The shape of those constants, without leading ones.
  Shape channels;
  // For each point, for each channel.
  std::vector<float> values;
};

std::optional<Curves> CurvesOf(const GraphEditor& editor, const Chain& chain,
                               std::span<const float> points, const RuntimeOptions& runtime);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_RESHAPE_CHAINS_H_
