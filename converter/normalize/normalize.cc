#include "converter/normalize/normalize.h"

#include "converter/normalize/passes.h"
#include "graph/edit.h"
#include "graph/validate.h"
#include "runtime/registry.h"

namespace tflq {

absl::Status Normalize(Model& model, const NormalizeOptions& options,
                       std::vector<std::string>& notes) {
  const auto note = [&](std::string_view what, int64_t count) {
    if (count > 0) notes.push_back(Cat(what, ": ", count));
  };
  TFLQ_RETURN_IF_ERROR(CheckOps(model, options.runtime));
  TFLQ_RETURN_IF_ERROR(RefuseUnreadableConstants(model));
  RemoveUnreachableSubgraphs(model);
  TFLQ_ASSIGN_OR_RETURN(const int64_t inlined, InlineComposites(model));
  note("composite operators replaced by their decompositions", inlined);
  RemoveUnreachableSubgraphs(model);

  TFLQ_RETURN_IF_ERROR(RefuseIntegerModel(model, options.runtime));
  TFLQ_ASSIGN_OR_RETURN(const int64_t widened, WidenConstants(model, options.runtime));
  note("narrow, sparse or quantized constants widened to float32", widened);
  TFLQ_RETURN_IF_ERROR(RefuseMistypedLayers(model, options.runtime));
  int64_t lifted = 0;
  for (Subgraph& graph : model.subgraphs) {
    TFLQ_ASSIGN_OR_RETURN(const int64_t count, LiftTrainedRanges(graph));
    lifted += count;
  }
  note("ranges taken from quantization-aware training", lifted);

  const FixedShapes fixed = FoldConstants(model, options);
  for (size_t s = 0; s < model.subgraphs.size(); ++s) {
    Subgraph& graph = model.subgraphs[s];
    FoldBroadcasts(graph, fixed[s], options.runtime);
    FusePatterns(graph);
    TFLQ_RETURN_IF_ERROR(LowerOperators(graph, fixed[s], options));
  }
  // A dead reader must not keep a tensor apart from its rounded twin.
  RemoveDeadNodes(model, options.runtime);
  RemoveUnreachableSubgraphs(model);
  for (Subgraph& graph : model.subgraphs) TFLQ_RETURN_IF_ERROR(ResolveIdentities(graph));
  RemoveUnusedTensors(model);
  // Again, for operands that have only now become constants.
  TFLQ_RETURN_IF_ERROR(RefuseMistypedLayers(model, options.runtime));
  return Validate(model, options.runtime.limits);
}

}  // namespace tflq
