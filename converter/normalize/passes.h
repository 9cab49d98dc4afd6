#ifndef TFLQ_CONVERTER_NORMALIZE_PASSES_H_
#define TFLQ_CONVERTER_NORMALIZE_PASSES_H_

#include <cstdint>
#include <vector>

#include "converter/normalize/normalize.h"

// The steps of Normalize, in its order. Each takes a model that passed Validate and CheckOps.
// Those that return a number count what they changed.

namespace tflq {

absl::Status RefuseUnreadableConstants(const Model& model);
absl::Status RefuseIntegerModel(const Model& model, const RuntimeOptions& options);
// Once constants are widened, a float layer's weights and bias are float. Kernels check this too,
// but not every conversion runs them.
absl::Status RefuseMistypedLayers(const Model& model, const RuntimeOptions& options);

absl::StatusOr<int64_t> InlineComposites(Model& model);

// Makes float32 of constants that are stored narrow, sparse or quantized.
absl::StatusOr<int64_t> WidenConstants(Model& model, const RuntimeOptions& options);

// Turns QUANTIZE, DEQUANTIZE and FAKE_QUANT into identities whose outputs have Tensor::trained.
absl::StatusOr<int64_t> LiftTrainedRanges(Subgraph& graph);

// For each subgraph and tensor: whether its shape is the same in every run. False where unsure.
using FixedShapes = std::vector<std::vector<bool>>;

// Also works out shapes, and corrects the file's, in subgraphs where some pass depends on them.
FixedShapes FoldConstants(Model& model, const NormalizeOptions& options);

void FoldBroadcasts(Subgraph& graph, const std::vector<bool>& fixed, const RuntimeOptions& options);

// Finds the softmax and the reciprocal root in the divisions that spell them out.
void FusePatterns(Subgraph& graph);

// Rewrites operators as others that have integer kernels.
absl::Status LowerOperators(Subgraph& graph, const std::vector<bool>& fixed,
                            const NormalizeOptions& options);

void RemoveDeadNodes(Model& model, const RuntimeOptions& options);
void RemoveUnreachableSubgraphs(Model& model);

// Removes each identity, or makes it a RESHAPE where its two tensors must stay apart.
absl::Status ResolveIdentities(Subgraph& graph);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_NORMALIZE_PASSES_H_
