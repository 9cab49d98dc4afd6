#include "converter/workbench.h"

#include "converter/fitting/refine.h"
#include "converter/quantize/apply_plan.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

std::set<NodeId> WidenedSaturatingNodes(const Model& model, const Choices& choices,
                                        const RuntimeOptions& runtime) {
  std::set<NodeId> nodes;
  for (int32_t s = 0; s < choices.size(); ++s) {
    for (int32_t n = 0; n < choices[s].size(); ++n) {
      const OpDef& def = *FindOp(model.subgraphs[s].nodes[n], runtime);
      const bool saturates = def.flow == Flow::kSoftmax ||
                             (def.flow == Flow::kElementwise && def.responsive != kAllReals);
      if (saturates && choices[s][n].precision != Precision::kInt8) nodes.insert({s, n});
    }
  }
  return nodes;
}

}  // namespace

absl::StatusOr<Draft> Workbench::Build(const Choices& choices) const {
  Draft draft;
  RangeOptions own = range_options;
  if (follows_widening && range_options.use_saturation)
    own.widened = WidenedSaturatingNodes(model, choices, run.runtime);
  std::optional<Ranges> wider;
  if (!own.widened.empty()) wider = ChooseRanges(model, statistics, own, run.runtime);
  TFLQ_ASSIGN_OR_RETURN(
      draft.plan, MakePlan({model, statistics, wider ? *wider : ranges}, choices, plan_options));
  draft.model = ApplyPlan(model, draft.plan, run.runtime);
  TFLQ_RETURN_IF_ERROR(Refine(model, draft.plan, feeds, fit_options, run, draft.model));
  return draft;
}

}  // namespace tflq
