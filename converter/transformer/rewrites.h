#ifndef TFLQ_CONVERTER_TRANSFORMER_REWRITES_H_
#define TFLQ_CONVERTER_TRANSFORMER_REWRITES_H_

#include <functional>
#include <set>
#include <span>
#include <string_view>

#include "converter/core/request.h"
#include "converter/reshape/passes.h"
#include "converter/transformer/parts.h"
#include "converter/transformer/survey.h"

namespace tflq {

// The rewrites that let integers hold a transformer. Each keeps the float model's function, and its
// file describes it. docs/transformers.md derives them.

struct TransformerContext {
  const RuntimeOptions& runtime;
  const Request& request;
  // Of the activations. Float where only the weights are quantized.
  Precision precision = Precision::kInt8;
  // Whether the target has an operator in that precision.
  std::function<bool(OpCode)> has_operator = nullptr;
  // Of the model as it was before the rewrite, or before those that share a survey with it.
  Survey survey = {};
  // No operator may stay in float.
  bool integer_only = false;
  // Whether no accelerator leaves such an operator to the CPU.
  std::function<bool(OpCode)> accelerates = nullptr;
  // Accelerators launch each matrix of a batch by itself, so a product for each token is slow.
  bool has_accelerator = false;
  // Asks for a node in a wider form that the accelerator has. Null where there is none.
  std::function<void(const Node&)> widen = nullptr;

  // For a rewrite that takes the place of float operators. Where those may stay, it is not worth
  // fixing a length that apps could change.
  std::optional<Shape> ShapeOf(const Tensor& tensor) const {
    return tensor.is_resizable() && !integer_only ? std::nullopt : AssumedShape(tensor);
  }
};

// Each returns how many things it changed, and leaves dead nodes behind.
int64_t LowerPlainLayers(Model& model, const TransformerContext& context);
int64_t LookUpMasks(Model& model, const TransformerContext& context);
int64_t PoolInIntegers(Model& model, const TransformerContext& context);
int64_t RotateStreams(Model& model, const TransformerContext& context);
int64_t CentreKeys(Model& model, const TransformerContext& context);
int64_t BalanceValues(Model& model, const TransformerContext& context);
int64_t SplitSoftmaxes(Model& model, const TransformerContext& context);
int64_t KeepSmallShares(Model& model, const TransformerContext& context);
int64_t GroupNeurons(Model& model, const TransformerContext& context);
int64_t ShrinkMassiveTokens(Model& model, const TransformerContext& context);
int64_t LowerIntegerNorms(Model& model, const TransformerContext& context);

// Whether a node is a layer that RotateStreams has added.
bool IsBridgeLayer(const Node& node);

// What they share.

void SweepDeadNodes(Model& model, const RuntimeOptions& runtime);
// The bytes of all constants that nodes read, with shared ones counted once.
int64_t BytesOfConstants(const Model& model);

// Moves each norm's gain and shift into operators of their own. Returns how many norms had any.
int64_t SeparateGains(GraphEditor& editor, const RuntimeOptions& runtime);

// The tensor of integers or booleans, with an entry for each token, that a mask is computed from,
// and the nodes on the way.
struct MaskSource {
  int32_t tensor = kNoTensor;
  std::vector<int32_t> nodes;
};
std::optional<MaskSource> FindMaskSource(const GraphEditor& editor, int32_t mask, int64_t tokens);
// The source as int32 zeros and ones, to look values up with.
int32_t AddMaskBits(GraphEditor& editor, Replacement& with, int32_t source, const Shape& shape);
int32_t AddLookup(GraphEditor& editor, Replacement& with, std::string_view step,
                  std::vector<float> table, int32_t indices);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TRANSFORMER_REWRITES_H_
