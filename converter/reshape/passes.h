#ifndef TFLQ_CONVERTER_RESHAPE_PASSES_H_
#define TFLQ_CONVERTER_RESHAPE_PASSES_H_

#include <optional>
#include <set>
#include <vector>

#include "converter/core/graph_rewrite.h"
#include "converter/core/layer.h"
#include "graph/pattern.h"
#include "graph/replacement.h"

namespace tflq {

// The passes. Each file describes its own.
absl::StatusOr<int64_t> LowerArgmaxPools(Model& model, RewriteContext& context);
absl::StatusOr<int64_t> LowerConv3Ds(Model& model, RewriteContext& context);
absl::StatusOr<int64_t> DequantizeByteInputs(Model& model, RewriteContext& context);
absl::StatusOr<int64_t> FoldByteNormalization(Model& model, RewriteContext& context);
absl::StatusOr<int64_t> RecognizeActivations(Model& model, RewriteContext& context);
absl::StatusOr<int64_t> FitGates(Model& model, RewriteContext& context);
absl::StatusOr<int64_t> LowerToTables(Model& model, RewriteContext& context);
absl::StatusOr<int64_t> LowerDivisionsAndCasts(Model& model, RewriteContext& context);
absl::StatusOr<int64_t> LowerMissingGelus(Model& model, RewriteContext& context);
absl::StatusOr<int64_t> FoldDilations(Model& model, RewriteContext& context);
absl::StatusOr<int64_t> SinkTransposes(Model& model, RewriteContext& context);
absl::StatusOr<int64_t> SinkReshapes(Model& model, RewriteContext& context);
absl::StatusOr<int64_t> FoldPads(Model& model, RewriteContext& context);
absl::StatusOr<int64_t> FoldAffine(Model& model, RewriteContext& context);
absl::StatusOr<int64_t> FuseActivations(Model& model, RewriteContext& context);
absl::StatusOr<int64_t> LowerSums(Model& model, RewriteContext& context);
absl::StatusOr<int64_t> SplitLargeWindows(Model& model, RewriteContext& context);
absl::StatusOr<int64_t> LowerPools(Model& model, RewriteContext& context);
absl::StatusOr<int64_t> FoldGateFactors(Model& model, RewriteContext& context);
absl::StatusOr<int64_t> LowerL2Norms(Model& model, RewriteContext& context);
absl::StatusOr<int64_t> LowerGlobalPools(Model& model, RewriteContext& context);
absl::StatusOr<int64_t> LowerActivations(Model& model, RewriteContext& context);
absl::StatusOr<int64_t> LowerGelus(Model& model, RewriteContext& context);
absl::StatusOr<int64_t> LowerReshapes(Model& model, RewriteContext& context);
absl::StatusOr<int64_t> UnfuseBlockwiseActivations(Model& model, RewriteContext& context);

// A layer's output times a gate of that output, as nodes of one subgraph. A HARD_SWISH is both the
// gate and the product.
struct Swish {
  int32_t subgraph = 0;
  int32_t layer = 0;
  int32_t gate = 0;
  int32_t product = 0;
};
// Those whose gate reads the layer directly, so that no channel can be rescaled.
std::vector<Swish> FindClosedSwishes(Model& model, const RewriteContext& context);
// Lets the gates of some of those read through a depthwise 1x1 convolution.
void OpenSwishes(Model& model, const std::set<NodeId>& gates, const RewriteContext& context);

// What they share.

// Older runtimes broadcast no further in int8.
inline constexpr size_t kHighestBroadcastRank = 4;

// Whether nothing but these nodes reads the tensor, and the graph does not hand it out.
bool IsReadOnlyBy(const GraphEditor& editor, int32_t tensor, std::span<const int32_t> nodes);
// Each output element depends only on the input elements in its place.
bool IsElementwise(const Node& node, const RuntimeOptions& runtime);
// Marks a tensor whose values a rewrite has changed, so that nothing takes it for the file's.
void MarkChanged(Tensor& tensor, std::string_view step);

// Whether the same form was asked of all these nodes.
bool HaveOneChoice(const RewriteContext& context, const GraphEditor& editor,
                   const std::vector<int32_t>& ids);
bool IsAskedInInt8(const RewriteContext& context, const Node& node);

// A tensor's shape with -1 for a batch that can change. Empty if another extent can.
std::optional<Shape> ShapeUpToBatch(const Subgraph& graph, int32_t tensor);

// The same, but extents that the file does not declare open count as fixed. It is for a rewrite
// that has no form for other extents and is too valuable to leave out. That must set
// Node::assumed_axes.
std::optional<Shape> AssumedShape(const Tensor& tensor);
// A RESHAPE to such a shape, with its constant as a step of the replacement.
Node ReshapeNode(Replacement& with, std::string_view step, int32_t input, const Shape& shape);

// Whether a node's choice suits a small layer in its place: int8, with 8-bit weights per channel.
bool CanAddLayer(const RewriteContext& context, const Node& node);
// A VALID depthwise convolution without strides.
Node DepthwiseNode(std::vector<int32_t> inputs);
// One with equal weights and equal biases, as steps of the replacement.
Node DepthwiseNode(Replacement& with, int32_t input, const Shape& filter, float weight, float bias,
                   Activation activation);

// The MEAN along the last axis, which stays with an extent of 1.
int32_t AddRowMean(GraphEditor& editor, Replacement& with, std::string_view step, int32_t input);
Node LeakyNode(int32_t input, float slope);
// A GATHER from a list of values, which is a step of the replacement.
Node LookupNode(Replacement& with, std::string_view step, std::vector<float> table,
                int32_t indices);

// The value of a float constant whose elements are all equal.
std::optional<float> UniformValue(const Tensor& tensor);

// Whether a constant has one value, or one for each index of `like`'s last axis, and broadcasts to
// `like` without changing its shape.
bool IsPerChannel(const Tensor& constant, const Tensor& like);

// Whether every runtime applies this activation if it is fused into the node.
bool CanFuseActivation(const Node& node, Activation activation);
void SetActivation(Node& node, Activation activation);

// Erases a node. `producer`, which wrote its input, takes over its output and absorbs its origins.
void MergeIntoProducer(GraphEditor& editor, int32_t id, int32_t producer);

// Lets the readers of a node's output read `source`, which has the same values and shape, and
// erases the node. Returns false where the two tensors must stay apart.
bool Bypass(GraphEditor& editor, int32_t id, int32_t source);

// A layer whose constants a rewrite may change: they are neither trained nor shared.
class LayerEditor {
 public:
  static std::optional<LayerEditor> Of(GraphEditor& editor, int32_t id,
                                       const RewriteContext& context,
                                       const std::set<const uint8_t*>& shared);

  int64_t outputs() const { return outputs_; }
  bool takes_bias() const { return def_->weights.bias >= 0; }
  // Each has one value, or one for each output. These two leave a fused activation as it is.
  void ScaleOutputs(std::span<const float> factors);
  void ShiftOutputs(std::span<const float> terms);
  void ScaleInput(float factor);
  // Makes it compute what it did for gain * x + offset, which have a value for each input channel.
  void MapInputs(std::span<const float> gain, std::span<const float> offset);

 private:
  LayerEditor(GraphEditor& editor, int32_t id, const OpDef& def, int64_t outputs)
      : editor_(&editor), id_(id), def_(&def), outputs_(outputs) {}

  void ScaleWeights(std::span<const float> factors);
  void SetConstant(int operand, Tensor tensor, std::vector<float> values);

  GraphEditor* editor_;
  int32_t id_;
  const OpDef* def_;
  int64_t outputs_;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_RESHAPE_PASSES_H_
