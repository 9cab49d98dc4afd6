#ifndef TFLQ_CONVERTER_EXTENTS_EXTENTS_H_
#define TFLQ_CONVERTER_EXTENTS_EXTENTS_H_

#include <vector>

#include "base/disjoint_sets.h"
#include "converter/core/graph_rewrite.h"

// Apps resize a model's inputs whether or not the file marks any extent as open, and LiteRT lets
// them if every operator takes the new shapes. This finds which extents of which tensors can
// change.
//
// Each axis of each input is a symbol. An operator gives each axis of its output the symbol of an
// input's axis, or a function of some. Broadcasting makes two symbols equal, and a constant that
// must match one fixes it. Where an operator has no rule here, its extents are taken to change.

namespace tflq {

class Extents {
 public:
  // What can change an extent, as bits.
  enum Cause : uint8_t {
    kBatch = 1,     // the first axis of an input that has several
    kSize = 2,      // any other axis of an input, which the file does not mark as open
    kDeclared = 4,  // one that it does
  };

  Extents(const Subgraph& graph, const RuntimeOptions& runtime);

  // 0 for an extent that is the same in every run.
  uint8_t CausesOf(int32_t tensor, size_t axis) { return causes_[equal_.Find(Of(tensor, axis))]; }
  // Notes that the model now runs only with the file's extent there.
  void Pin(int32_t tensor, size_t axis);

 private:
  using Symbols = std::vector<int32_t>;
  struct Symbol {
    uint8_t cause = 0;
    // It is some function of these.
    Symbols sources;
  };
  static constexpr int32_t kFixed = 0;

  int32_t Of(int32_t tensor, size_t axis) const;
  int32_t AddSymbol(Symbol symbol);
  int32_t FunctionOf(Symbols sources);
  void PinBatchBehind(Symbols open);
  Symbols Follow(const Node& node, const OpDef& def, const Tensor& output);
  Symbols FollowBroadcast(std::span<const int32_t> operands, size_t rank, size_t skipped = 0);
  Symbols FollowReshape(const Node& node, const Tensor& output);
  Symbols FollowLayer(const Node& node, const OpDef& def, size_t rank);
  Symbols FollowAny(const Node& node, const Tensor& output);
  void Settle();

  const Subgraph& graph_;
  // For each tensor, for each axis.
  std::vector<Symbols> axes_;
  std::vector<Symbol> symbols_;
  DisjointSets equal_;
  // For each set of equal symbols.
  std::vector<uint8_t> causes_;
};

// Gives every tensor a shape signature with -1 where the batch or a declared extent reaches it, and
// sets Tensor::undeclared_axes. Rewrites then treat the batch as open, whatever the file says.
absl::StatusOr<int64_t> MarkFreeExtents(Model& model, RewriteContext& context);

// Gives the model back the shape signatures that its file declared.
void RestoreDeclaredExtents(Model& model);

// Makes a float or quantized model fail to allocate wherever a rewrite's assumption about an extent
// would not hold. Also restores the declared extents.
void GuardAssumedExtents(Model& model, const RuntimeOptions& runtime);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_EXTENTS_EXTENTS_H_
