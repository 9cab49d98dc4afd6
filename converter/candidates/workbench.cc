#include "converter/candidates/workbench.h"

#include "converter/extents/extents.h"
#include "converter/fitting/refine.h"
#include "converter/normalize/normalize.h"
#include "converter/quantize/apply_plan.h"
#include "converter/targets/faster_forms.h"
#include "converter/targets/target.h"
#include "runtime/decoder.h"
#include "runtime/registry.h"
#include "schema/linked_model.h"
#include "schema/model_file.h"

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

// A fit does not see what follows a layer, and so serves mostly the values that do not count where
// that is flat. This finds the ramps of hard swishes, whose input is clipped there, and the layers
// that give a detector's logits.
std::set<NodeId> MostlyIgnoredLayers(const Model& model, const Ranges& ranges,
                                     const RangeOptions& options, const RuntimeOptions& runtime) {
  std::set<NodeId> layers;
  for (int32_t s = 0; s < ranges.int8.size(); ++s) {
    const std::vector<Node>& nodes = model.subgraphs[s].nodes;
    std::set<int32_t> logits;
    for (const auto& [output, window] : options.output_windows) {
      if (output.subgraph == s) logits.insert(output.tensor);
    }
    for (auto n = static_cast<int32_t>(nodes.size()) - 1; n >= 0; --n) {
      const OpDef& def = *FindOp(nodes[n], runtime);
      const bool gives_logits = !nodes[n].outputs.empty() && logits.contains(nodes[n].outputs[0]);
      if (gives_logits && def.flow == Flow::kCopy)
        logits.insert(nodes[n].inputs.begin(), nodes[n].inputs.end());
      const bool is_ramp = def.weights.layout == WeightLayout::kDepthwise &&
                           ranges.int8[s].windows[n][0] != kAllReals;
      if (is_ramp || (gives_logits && def.flow == Flow::kDotProduct)) layers.insert({s, n});
    }
  }
  return layers;
}

}  // namespace

void FinishForTarget(Model& model, const PlanOptions& options) {
  const TargetDescription& target = DescriptionOf(options.target);
  if (options.uses_faster_forms && !options.costs.xnnpack.empty())
    UseFasterForms(options.costs, options.runtime, options.release, model);
  const RepairOptions repairs = {options.runtime, options.integer_only, options.release,
                                 options.may_add_floats && !options.integer_only};
  // These need the open extents, which guarding restores to the declared ones.
  if (target.accelerator_faults != nullptr)
    RepairKernelFaults(target.accelerator_faults(), repairs, model);
  if (options.uses_faster_forms && target.lowerings != nullptr) {
    RepairKernelFaults(target.lowerings(), repairs, model);
    MergeAddedReshapes(options.runtime, model);
  }
  // A guard can itself be overwritten, and a repair can assume an extent.
  for (int round = 0; round < 2; ++round) {
    if (!target.static_shapes) GuardAssumedExtents(model, options.runtime);
    if (target.faults != nullptr) RepairKernelFaults(target.faults(), repairs, model);
  }
  FinishModel(model, options.runtime);
}

int64_t FinishedSize(Model model, const PlanOptions& options) {
  // Room for the metadata that is still to be added.
  int64_t bytes = 128;
  RemoveSequenceEntry(model);
  FinishForTarget(model, options);
  for (const auto& [role, part] : Unlink(model)) {
    for (const Bytes& piece : WriteModel(part).value_or(std::vector<Bytes>()))
      bytes += std::ssize(piece);
  }
  return bytes;
}

Workbench Workbench::ForTrials() const {
  Workbench copy = *this;
  copy.fit_options.weight_rounding = false;
  if (rounding == nullptr) copy.rounding = std::make_shared<NearestRounding>();
  return copy;
}

absl::StatusOr<Candidate> Workbench::Build(const Choices& choices) const {
  Candidate candidate;
  RangeOptions own = range_options;
  if (follows_widening && range_options.use_saturation)
    own.widened = WidenedSaturatingNodes(model, choices, run.runtime);
  std::optional<Ranges> wider;
  if (!own.widened.empty()) wider = ChooseRanges(model, statistics, own, run.runtime);
  TFLQ_ASSIGN_OR_RETURN(candidate.plan, MakePlan({model, statistics, wider ? *wider : ranges},
                                                 choices, plan_options));
  candidate.model = ApplyPlan(model, candidate.plan, run.runtime, rounding.get());

  FitOptions fit = fit_options;
  fit.unfitted.merge(MostlyIgnoredLayers(model, wider ? *wider : ranges, own, run.runtime));
  TFLQ_ASSIGN_OR_RETURN(candidate.fitted,
                        Refine(model, candidate.plan, feeds, fit, run, candidate.model));
  return candidate;
}

}  // namespace tflq
