#include "converter/plan/record.h"

#include "converter/core/roles.h"
#include "converter/core/weights.h"
#include "converter/plan/hazards.h"
#include "converter/targets/target.h"
#include "runtime/registry.h"
#include "verification/wording.h"

namespace tflq {
namespace {

SourceOperator NameOf(const Subgraph& graph, const Node& node) {
  const int32_t named = node.outputs.empty() ? node.input(1) : node.outputs[0];
  return {OpName(node), named == kNoTensor ? "" : graph.tensors[named].name};
}

OperatorRecord RecordNode(const Model& original, const Subgraph& graph, int32_t subgraph,
                          const Node& node, const OpDef& def, const Choice& choice) {
  auto [type, name] = NameOf(graph, node);
  OperatorRecord record = {subgraph, std::move(type), std::move(name), choice.precision,
                           choice.reason};
  const auto add_origin = [&](const Origin& origin) {
    const Subgraph& source = original.subgraphs[origin.subgraph];
    record.origins.push_back(NameOf(source, source.nodes[origin.index]));
  };
  add_origin(node.origin);
  std::ranges::for_each(node.absorbed, add_origin);
  if (node.region >= 0) {
    record.region =
        Cat(graph.regions[node.region].kind, " ", Quoted(graph.regions[node.region].name));
  }
  // Passing floats along is not computing in float.
  if (def.flow == Flow::kCall) record.precision = Precision::kUntouched;
  if (const Tensor* weights = WeightsOf(graph, node, def)) {
    record.weights = weights->size();
    record.weight_bits = choice.precision == Precision::kFloat     ? 32
                         : choice.precision == Precision::kFloat16 ? 16
                                                                   : choice.weight_bits;
  }
  return record;
}

void WarnOfGapsInData(const CalibratedModel& calibrated, const Plan& plan,
                      std::vector<std::string>& warnings) {
  const Model& model = calibrated.model;
  bool named_nan = false;
  for (int32_t s = 0; s < model.subgraphs.size() && calibrated.statistics.samples > 0; ++s) {
    const Subgraph& graph = model.subgraphs[s];
    const bool computes = std::ranges::any_of(plan[s].nodes, [](const NodePlan& node) {
      return node.choice.precision == Precision::kFloat;
    });
    if (!calibrated.statistics.entered[s] && computes) {
      const auto signature = std::ranges::find(model.signatures, s, &Signature::subgraph);
      warnings.push_back(
          signature != model.signatures.end()
              ? Cat("Signature '", signature->key,
                    "' had no data, so it stays in float. Add " TFLQ_OPTION(calib) " ",
                    signature->key, "=PATH.")
              : Cat("The calibration data never entered subgraph ", s, " ('", graph.name,
                    "'), so it stays in float. Add samples that take that branch."));
    }
    for (const Node& node : graph.nodes) {
      if (named_nan || node.outputs.empty() ||
          !calibrated.statistics.tensors[s][node.outputs[0]].has_nan)
        continue;
      warnings.push_back(Cat(Describe(graph, node),
                             " gives NaN on the calibration data, which integers cannot hold. "
                             "Check the data's preprocessing."));
      named_nan = true;
    }
  }
}

// A detector that never fired on the calibration data has ranges that were made without a
// detection.
void WarnOfSilentScores(const CalibratedModel& calibrated, const Plan& plan,
                        const RuntimeOptions& runtime, std::vector<std::string>& warnings) {
  for (const Entry& entry : Entries(calibrated.model)) {
    const Subgraph& graph = calibrated.model.subgraphs[entry.subgraph];
    const UseIndex uses(graph);
    for (size_t n = 0; n < graph.nodes.size(); ++n) {
      const Node& node = graph.nodes[n];
      if (node.code != OpCode::kLogistic ||
          !IsInteger(plan[entry.subgraph].nodes[n].choice.precision))
        continue;
      const Range seen = calibrated.statistics.tensors[entry.subgraph][node.outputs[0]].finite;
      if (seen.empty() || seen.hi >= 0.5f || !EndsInDecision(graph, uses, node.outputs[0], runtime))
        continue;
      warnings.push_back(Cat("The score ", Quoted(graph.tensors[node.outputs[0]].name),
                             " never passed 0.5 on the calibration data (at most ", Brief(seen.hi),
                             "), so the layers before it may clip what a positive sample gives "
                             "them. Add positive samples."));
      return;
    }
  }
}

void WarnOfVendorFaults(const Model& model, const Plan& plan, const TargetDescription& target,
                        std::vector<std::string>& warnings) {
  for (size_t s = 0; s < plan.size() && target.vendor_fault != nullptr; ++s) {
    const Subgraph& graph = model.subgraphs[s];
    for (size_t n = 0; n < graph.nodes.size(); ++n) {
      const std::string fault = target.vendor_fault(graph, graph.nodes[n], plan[s].nodes[n].choice);
      if (fault.empty()) continue;
      warnings.push_back(
          Cat(Describe(graph, graph.nodes[n]), ": ", fault,
              ". Use the reference kernel for it, or leave out " TFLQ_OPTION(integer_only) "."));
    }
  }
}

// The hazards that the options gave the planner no way around.
void WarnOfHazards(const CalibratedModel& calibrated, const Plan& plan,
                   const RuntimeOptions& runtime, std::vector<std::string>& warnings) {
  const std::vector<Hazard> hazards = FindHazards(calibrated, ChoicesOf(plan), runtime);
  if (!hazards.empty()) {
    warnings.push_back(
        Cat("The tensor ", hazards[0].reason,
            hazards.size() > 1 ? Cat(" (and ", hazards.size() - 1, " more)") : "",
            ". Change the model, or leave out " TFLQ_OPTION(integer_only) " to keep it in float."));
  }
  for (const Entry& entry : Entries(calibrated.model)) {
    const Subgraph& graph = calibrated.model.subgraphs[entry.subgraph];
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      if (plan[entry.subgraph].outputs[i].is_float() ||
          !HoldsMask(calibrated.ranges.int8[entry.subgraph].tensors[graph.outputs[i]])) {
        continue;
      }
      warnings.push_back(
          Cat("The output '", graph.tensors[graph.outputs[i]].name,
              "' holds a mask, beside which its scale wipes out all other values. "
              "Use " TFLQ_OPTION(io_type) " float, or apply the mask outside the model."));
    }
  }
}

// What the list of operators does not show.
void NoteDepartures(const Subgraph& graph, const Node& node, const OpDef& def, const Choice& choice,
                    int64_t& rescaled_weights, std::vector<std::string>& notes) {
  if (def.flow == Flow::kCall && choice.precision == Precision::kFloat && !choice.reason.empty())
    notes.push_back(
        Cat(Describe(graph, node), " passes its values in float: ", choice.reason, "."));
  const Tensor* weights = WeightsOf(graph, node, def);
  if (weights != nullptr && weights->trained && IsInteger(choice.precision) &&
      RoleOf(graph, node, def, def.weights.input, choice.precision) == Role::kWeights &&
      !TrainedScales(*weights, GroupingOf(*weights, def.weights, choice))) {
    ++rescaled_weights;
  }
}

}  // namespace

void RecordPlan(const Model& original, const CalibratedModel& calibrated, const Plan& plan,
                const PlanOptions& options, ConversionRecord& record) {
  const RuntimeOptions& runtime = options.runtime;
  int64_t rescaled_weights = 0;
  for (int32_t s = 0; s < plan.size(); ++s) {
    const Subgraph& graph = calibrated.model.subgraphs[s];
    for (size_t n = 0; n < graph.nodes.size(); ++n) {
      const Node& node = graph.nodes[n];
      const OpDef& def = *FindOp(node, runtime);
      record.operators.push_back(
          RecordNode(original, graph, s, node, def, plan[s].nodes[n].choice));
      NoteDepartures(graph, node, def, plan[s].nodes[n].choice, rescaled_weights, record.notes);
    }
  }
  if (rescaled_weights > 0) {
    record.notes.push_back(
        Cat("trained weights that got new scales, since the kernels do not take "
            "their zero point, width or axis: ",
            rescaled_weights));
  }
  WarnOfGapsInData(calibrated, plan, record.warnings);
  WarnOfSilentScores(calibrated, plan, runtime, record.warnings);
  WarnOfVendorFaults(calibrated.model, plan, DescriptionOf(options.target), record.warnings);
  WarnOfHazards(calibrated, plan, runtime, record.warnings);
}

Choices ChoicesOf(const Plan& plan) {
  Choices choices;
  for (const GraphPlan& graph : plan) {
    choices.emplace_back();
    for (const NodePlan& node : graph.nodes) choices.back().push_back(node.choice);
  }
  return choices;
}

}  // namespace tflq
