#ifndef TFLQ_CONVERTER_TRANSFORMER_COMPOSITE_NORMS_H_
#define TFLQ_CONVERTER_TRANSFORMER_COMPOSITE_NORMS_H_

#include <map>

#include "converter/transformer/parts.h"

namespace tflq {

// Where activations stay float, composite operators are kept for accelerators to fuse. One that is
// a norm can still be rotated, once its gain is an operator of its own.
class CompositeNorms {
 public:
  CompositeNorms(Model model, const RuntimeOptions& runtime);

  // Hands each of them a gain of ones, and multiplies its result by the gain that it had.
  void SeparateGains(GraphEditor& editor) const;
  // Those that have no gain other than ones.
  std::vector<Norm> Find(const GraphEditor& editor) const;

 private:
  struct Decomposition {
    bool centres = false;
    // The position of the gain among the operands; 0 without one.
    int gain = 0;
  };

  // Null unless the node is such a norm, with a constant gain for each channel if any.
  const Decomposition* DecompositionOf(const GraphEditor& editor, const Node& node) const;

  // By subgraph.
  std::map<int32_t, Decomposition> decompositions_;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TRANSFORMER_COMPOSITE_NORMS_H_
