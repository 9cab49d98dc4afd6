#include "converter/record.h"

#include "converter/roles.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

OperatorRecord RecordNode(const Subgraph& graph, int32_t subgraph, const Node& node,
                          const OpDef& def, const Choice& choice) {
  OperatorRecord record = {subgraph, OpName(node),
                           node.outputs.empty() ? "" : graph.tensors[node.outputs[0]].name,
                           choice.precision, choice.reason};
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

void WarnOfGapsInData(const Evidence& evidence, const Plan& plan,
                      std::vector<std::string>& warnings) {
  const Model& model = evidence.model;
  bool named_nan = false;
  for (int32_t s = 0; s < model.subgraphs.size() && evidence.statistics.samples > 0; ++s) {
    const Subgraph& graph = model.subgraphs[s];
    const bool computes = std::ranges::any_of(plan[s].nodes, [](const NodePlan& node) {
      return node.choice.precision == Precision::kFloat;
    });
    if (!evidence.statistics.entered[s] && computes) {
      const auto signature = std::ranges::find(model.signatures, s, &Signature::subgraph);
      warnings.push_back(
          signature != model.signatures.end()
              ? Cat("Signature '", signature->key,
                    "' had no data, so it stays in float. Add --calib ", signature->key, "=PATH.")
              : Cat("The calibration data never entered subgraph ", s, " ('", graph.name,
                    "'), so it stays in float. Add samples that take that branch."));
    }
    for (const Node& node : graph.nodes) {
      if (named_nan || node.outputs.empty() ||
          !evidence.statistics.tensors[s][node.outputs[0]].has_nan)
        continue;
      warnings.push_back(Cat(Describe(graph, node),
                             " gives NaN on the calibration data, which integers cannot hold. "
                             "Check the data's preprocessing."));
      named_nan = true;
    }
  }
}

}  // namespace

void RecordPlan(const Evidence& evidence, const Plan& plan, const RuntimeOptions& runtime,
                ConversionRecord& record) {
  record.calibration_samples = evidence.statistics.samples;
  for (int32_t s = 0; s < plan.size(); ++s) {
    const Subgraph& graph = evidence.model.subgraphs[s];
    for (size_t n = 0; n < graph.nodes.size(); ++n) {
      const Node& node = graph.nodes[n];
      record.operators.push_back(
          RecordNode(graph, s, node, *FindOp(node, runtime), plan[s].nodes[n].choice));
    }
  }
  WarnOfGapsInData(evidence, plan, record.warnings);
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
