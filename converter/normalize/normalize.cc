#include "converter/normalize/normalize.h"

#include "converter/normalize/passes.h"
#include "graph/edit.h"
#include "graph/validate.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

RewriteCount Admit(Model& model, RewriteContext& context) {
  TFLQ_RETURN_IF_ERROR(CheckOps(model, context.runtime));
  TFLQ_RETURN_IF_ERROR(RefuseUnreadableConstants(model));
  MarkOrigins(model);
  return RemoveUnreachableSubgraphs(model);
}

RewriteCount Tidy(Model& model, RewriteContext& context) {
  RemoveUnusedTensors(model);
  // WidenConstants checked this too, but folding has made constants of more operands.
  TFLQ_RETURN_IF_ERROR(RefuseMistypedLayers(model, context.runtime));
  TFLQ_RETURN_IF_ERROR(Validate(model, context.runtime.limits));
  return 0;
}

constexpr GraphRewrite kNormalization[] = {
    {"admit", Admit},
    {"inline composites", InlineComposites, "composite operators replaced by their decompositions"},
    {"widen constants", WidenConstants, "narrow, sparse or quantized constants widened to float32",
     true},
    {"lift trained ranges", LiftTrainedRanges, "ranges taken from quantization-aware training"},
    {"fold constants", FoldConstants},
    {"fold broadcasts", FoldBroadcasts},
    {"fuse divisions", FuseDivisions},
    {"lower operators", LowerOperators},
    // A dead reader must not keep a tensor apart from its rounded twin, so this comes first.
    {"remove dead code", RemoveDeadCode},
    {"resolve identities", ResolveIdentities},
    {"tidy", Tidy},
};

}  // namespace

std::span<const GraphRewrite> NormalizationPasses() { return kNormalization; }

}  // namespace tflq
