#include "converter/normalize/normalize.h"

#include "converter/extents/extents.h"
#include "converter/normalize/passes.h"
#include "graph/edit.h"
#include "graph/validate.h"

namespace tflq {
namespace {

RewriteCount Tidy(Model& model, RewriteContext& context) {
  RemoveUnusedTensors(model);
  // WidenConstants checked this too, but folding has made constants of more operands.
  TFLQ_RETURN_IF_ERROR(RefuseMistypedLayers(model, context.runtime));
  TFLQ_RETURN_IF_ERROR(Validate(model, context.runtime.limits));
  return 0;
}

constexpr GraphRewrite kNormalization[] = {
    {"keep signatures", KeepSignatures, "signatures that were left out"},
    {"lower tensor lists", LowerTensorLists, "TensorList operators replaced by builtin ones"},
    {"admit", Admit},
    {"freeze variables", FreezeVariables,
     "variables that became constants, since no signature that was kept writes them"},
    {"inline composites", InlineComposites, "composite operators replaced by their decompositions"},
    {"lift integer parts", LiftIntegerParts,
     "operators that were integer already, and keep their weights and scales", true},
    {"widen activations", WidenActivations, "float16 or bfloat16 activations widened to float32",
     true},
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
    {"mark free extents", MarkFreeExtents},
};

}  // namespace

std::span<const GraphRewrite> NormalizationPasses() { return kNormalization; }

}  // namespace tflq
