#include "converter/workbench.h"

#include "converter/fitting/refine.h"
#include "converter/quantize/apply_plan.h"

namespace tflq {

absl::StatusOr<Draft> Workbench::Build(const Choices& choices) const {
  Draft draft;
  TFLQ_ASSIGN_OR_RETURN(draft.plan, MakePlan(calibrated(), choices, plan_options));
  draft.model = ApplyPlan(model, draft.plan, run.runtime);
  TFLQ_RETURN_IF_ERROR(Refine(model, draft.plan, feeds, fit_options, run, draft.model));
  return draft;
}

}  // namespace tflq
