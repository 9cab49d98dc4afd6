#include "converter/record.h"

#include <cmath>

#include "converter/roles.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

constexpr int kHistogramBins = 64;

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

TensorRecord RecordTensor(const Evidence& evidence, TensorId id, const Encoding& encoding,
                          bool with_histogram) {
  const TensorStatistics& seen = evidence.statistics.tensors[id.subgraph][id.tensor];
  TensorRecord record = {id.subgraph, evidence.model.subgraphs[id.subgraph].tensors[id.tensor].name,
                         seen.finite, RangeOf(encoding)};
  if (!with_histogram || seen.histogram.empty() || seen.finite.empty()) return record;
  // A mask would squeeze all other values into one bin.
  const float reach = 4 * record.chosen.width();
  record.histogram_range = ClampTo(Hull(seen.finite, record.chosen),
                                   {record.chosen.lo - reach, record.chosen.hi + reach});
  for (const double count : seen.histogram.Resample(record.histogram_range, kHistogramBins)) {
    record.histogram.push_back(static_cast<uint64_t>(std::min(std::ceil(count), 0x1p62)));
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
                bool with_histograms, ConversionRecord& record) {
  record.calibration_samples = evidence.statistics.samples;
  for (int32_t s = 0; s < plan.size(); ++s) {
    const Subgraph& graph = evidence.model.subgraphs[s];
    std::vector<bool> recorded(graph.tensors.size());
    const auto add_tensors = [&](const std::vector<int32_t>& tensors,
                                 const std::vector<Encoding>& encodings) {
      for (size_t i = 0; i < tensors.size(); ++i) {
        if (encodings[i].is_float() || recorded[tensors[i]] ||
            graph.tensors[tensors[i]].is_constant())
          continue;
        recorded[tensors[i]] = true;
        record.tensors.push_back(
            RecordTensor(evidence, {s, tensors[i]}, encodings[i], with_histograms));
      }
    };
    for (size_t n = 0; n < graph.nodes.size(); ++n) {
      const Node& node = graph.nodes[n];
      record.operators.push_back(
          RecordNode(graph, s, node, *FindOp(node, runtime), plan[s].nodes[n].choice));
      add_tensors(node.inputs, plan[s].nodes[n].inputs);
      add_tensors(node.outputs, plan[s].nodes[n].outputs);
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
