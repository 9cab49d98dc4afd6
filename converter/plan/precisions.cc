#include "converter/plan/precisions.h"

#include <algorithm>

#include "converter/core/roles.h"
#include "converter/plan/hazards.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// The subgraphs that only tell a scatter or a reduction how to combine values. Runtimes recognize
// them by their form and never run them.
std::vector<bool> FindPatternBodies(const Model& model, const RuntimeOptions& runtime) {
  std::vector<bool> bodies(model.subgraphs.size());
  for (const Subgraph& graph : model.subgraphs) {
    for (const Node& node : graph.nodes) {
      if (FindOp(node, runtime)->flow == Flow::kCall) continue;
      for (const int32_t body : CalledSubgraphs(node)) bodies[body] = true;
    }
  }
  return bodies;
}

// Int8 operators would add a coarser rounding to what was trained with 16 bits.
void FollowTrainedWidth(const Subgraph& graph, const RuntimeOptions& runtime,
                        std::vector<Choice>& choices) {
  std::vector<bool> wide;
  for (const Tensor& tensor : graph.tensors) {
    const std::optional<Encoding> trained = TrainedEncoding(tensor);
    wide.push_back(trained && trained->type == DType::kInt16 && !tensor.is_constant());
  }
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    const Node& node = graph.nodes[n];
    const auto is_wide = [&](int32_t t) { return t != kNoTensor && wide[t]; };
    const bool passes_on = FindOp(node, runtime)->scale_rule == ScaleRule::kSame &&
                           std::ranges::any_of(node.inputs, is_wide);
    for (const int32_t output : node.outputs) {
      if (passes_on && !graph.tensors[output].trained) wide[output] = true;
    }
    if (choices[n].precision != Precision::kInt8 || std::ranges::none_of(node.outputs, is_wide))
      continue;
    choices[n].precision = Precision::kInt16;
    choices[n].reason = "it was trained with 16-bit activations";
  }
}

}  // namespace

absl::StatusOr<Choices> ChoosePrecisions(const CalibratedModel& calibrated, const Choices& wanted,
                                         const PlanOptions& options) {
  const Model& model = calibrated.model;
  Choices choices = wanted;
  const std::vector<bool> patterns = FindPatternBodies(model, options.runtime);
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    if (patterns[s]) {
      std::ranges::fill(choices[s], Choice{.precision = Precision::kUntouched});
      continue;
    }
    FollowTrainedWidth(model.subgraphs[s], options.runtime, choices[s]);
    const UseIndex uses(model.subgraphs[s]);
    for (int32_t n = 0; n < choices[s].size(); ++n) {
      TFLQ_ASSIGN_OR_RETURN(choices[s][n],
                            SupportedChoice(calibrated, options, uses, {s, n}, choices[s][n]));
    }
  }
  if (!options.integer_only) {
    for (const Hazard& hazard : FindHazards(calibrated, choices, options.runtime)) {
      for (const NodeId id : hazard.nodes) {
        const Subgraph& graph = model.subgraphs[id.subgraph];
        const Node& node = graph.nodes[id.node];
        Choice& choice = choices[id.subgraph][id.node];
        const bool keeps_weights =
            hazard.layers_are_dynamic && IsInteger(choice.precision) &&
            WeightsOf(graph, node, *FindOp(node, options.runtime)) != nullptr;
        choice.precision = keeps_weights ? Precision::kDynamic : Precision::kFloat;
        TFLQ_ASSIGN_OR_RETURN(choice, SupportedChoice(calibrated, options, UseIndex(graph), id,
                                                      keeps_weights ? choice : InFloat("")));
        choice.reason = hazard.reason;
      }
    }
  }
  TFLQ_RETURN_IF_ERROR(AgreeOnTiedTables(calibrated, wanted, options, choices));
  AgreeAcrossCrossings(model, options.runtime, choices);
  if (options.integer_only || options.quantize_idle_copies) return choices;
  for (size_t s = 0; s < choices.size(); ++s)
    KeepIdleCopiesInFloat(model.subgraphs[s], options.runtime, choices[s]);
  return choices;
}

}  // namespace tflq
