#ifndef TFLQ_CONVERTER_NORMALIZE_NORMALIZE_H_
#define TFLQ_CONVERTER_NORMALIZE_NORMALIZE_H_

#include <span>

#include "converter/core/graph_rewrite.h"
#include "runtime/op_def.h"

namespace tflq {

// The passes that turn a valid model into plain float32. Ranges from training leave the graph and
// become Tensor::trained. A model that is wholly integer is refused.
//
// Flags, and recipes and statistics of format version 1, name the operators and tensors of the
// normalized model. So a new rewrite of models that were accepted before must come after these.
std::span<const GraphRewrite> NormalizationPasses();

// The names of the variables that hold a layer's weights and that the model itself overwrites.
std::vector<std::string> FindTrainedWeights(const Model& model, const RuntimeOptions& runtime);

// The version that a node needs for its options and the types of its tensors.
int VersionOf(const Subgraph& graph, const Node& node, const OpDef& def);

// After quantization: sets operator versions, drops stale metadata and unused tensors.
void FinishModel(Model& model, const RuntimeOptions& options);

// Turns TensorFlow's tensor lists into plain tensors, and their operators into builtin ones. The
// model need not have passed CheckOps.
absl::StatusOr<int64_t> LowerTensorLists(Model& model, RewriteContext& context);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_NORMALIZE_NORMALIZE_H_
