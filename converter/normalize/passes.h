#ifndef TFLQ_CONVERTER_NORMALIZE_PASSES_H_
#define TFLQ_CONVERTER_NORMALIZE_PASSES_H_

#include "converter/core/graph_rewrite.h"

namespace tflq {

// The passes of normalization, in their order. Each takes a model that passed Validate and,
// from Admit on, CheckOps.
using RewriteCount = absl::StatusOr<int64_t>;

absl::Status RefuseUnreadableConstants(const Model& model);
// The indices of the nodes that compute with quantized values.
std::vector<int32_t> FindIntegerNodes(const Subgraph& graph, const RuntimeOptions& options);
absl::Status RefuseIntegerModel(const Model& model, const RuntimeOptions& options);
// Once constants are widened, a float layer's weights and bias are float. Kernels check this too,
// but not every conversion runs them.
absl::Status RefuseMistypedLayers(const Model& model, const RuntimeOptions& options);

// Marks the origins, then drops the signatures that were not asked for, and their subgraphs.
RewriteCount KeepSignatures(Model& model, RewriteContext& context);
RewriteCount Admit(Model& model, RewriteContext& context);

// Makes constants of the variables that only dropped signatures wrote.
RewriteCount FreezeVariables(Model& model, RewriteContext& context);

// Each composite that the context does not keep becomes a region that holds its decomposition.
RewriteCount InlineComposites(Model& model, RewriteContext& context);

// Where only a part of the model is integer, spells that part in float between conversions.
RewriteCount LiftIntegerParts(Model& model, RewriteContext& context);

// Makes float32 of float16 and bfloat16 activations. The model's inputs and outputs keep their type
// behind a CAST, unless the context retypes them.
RewriteCount WidenActivations(Model& model, RewriteContext& context);
// Lets each operator on such values compute in float32 and round its result, so that it needs no
// kernel of its own for them.
void EmulateNarrowArithmetic(Model& model, const RuntimeOptions& options);

// Makes float32 of constants that are stored narrow, sparse or quantized.
RewriteCount WidenConstants(Model& model, RewriteContext& context);

// Turns QUANTIZE, DEQUANTIZE and FAKE_QUANT into identities whose outputs have Tensor::trained.
RewriteCount LiftTrainedRanges(Model& model, RewriteContext& context);

// Also works out shapes, and corrects the file's, in subgraphs where some pass depends on them.
RewriteCount FoldConstants(Model& model, RewriteContext& context);

// Lets operators that broadcast read the input of a BROADCAST_TO or TILE directly.
RewriteCount FoldBroadcasts(Model& model, RewriteContext& context);

// Finds the softmax and the reciprocal root in the divisions that spell them out.
RewriteCount FuseDivisions(Model& model, RewriteContext& context);

// Rewrites operators as others that have integer kernels.
RewriteCount LowerOperators(Model& model, RewriteContext& context);

// Removes the nodes and subgraphs that no output depends on.
RewriteCount RemoveDeadCode(Model& model, RewriteContext& context);
int64_t RemoveUnreachableSubgraphs(Model& model);

// Removes each identity, or makes it a RESHAPE where its two tensors must stay apart.
RewriteCount ResolveIdentities(Model& model, RewriteContext& context);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_NORMALIZE_PASSES_H_
