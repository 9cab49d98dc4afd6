#include "converter/pipeline/swishes.h"

#include <map>

#include "calibration/calibrate.h"
#include "converter/allocate/preferences.h"
#include "converter/allocate/sensitivity.h"
#include "converter/reshape/passes.h"
#include "graph/query.h"
#include "verification/wording.h"

namespace tflq {
namespace {

// An image gives each swish many values, and only rough figures are needed.
constexpr int64_t kSamplesForSwishes = 4;
// Ordinary channels reach about half as far as their tensor. Equalization leaves them some room, so
// it removes about half of the noise.
constexpr double kEqualizedShare = 0.5;
// On Hexagon an opened swish takes as many more steps as three or four average operators do. So
// this keeps the cost of all under a tenth.
constexpr size_t kOperatorsForEachOpened = 40;

double GateNanoseconds(const Workbench& bench, Tensor x) {
  x.type = DType::kInt8;
  x.quant = QuantParams::Of({1, 0});
  Tensor filter =
      ConstantTensor("", x.type, {1, 1, 1, x.shape[3]}, std::vector<int8_t>(x.shape[3]));
  filter.quant = x.quant;
  Tensor bias = ConstantTensor("", DType::kInt32, {x.shape[3]}, std::vector<int32_t>(x.shape[3]));
  bias.quant = x.quant;
  Node gate = DepthwiseNode({0, 1, 2});
  gate.outputs = {3};
  return Nanoseconds(bench.plan_options.costs, {.tensors = {x, filter, bias, x}}, gate,
                     bench.run.runtime);
}

// With int8 throughout, so that a saved recipe leads to the same choice as the run that saved it.
absl::StatusOr<std::multimap<double, NodeId, std::greater<>>> WorthOpening(
    const PipelineState& state, std::span<const Swish> swishes) {
  Workbench bench = state.bench;
  const std::vector<Feed> probes =
      state.samples->Some(std::min(kSamplesForSwishes, AffordableProbes(bench)));
  TFLQ_ASSIGN_OR_RETURN(bench.statistics, Calibrate(bench.model, probes, {}, bench.run));
  bench.range_options.use_saturation = true;
  bench.UpdateRanges();
  TFLQ_ASSIGN_OR_RETURN(const Candidate plain,
                        bench.Build(Request(bench.model, {}).For(bench.model)));
  TFLQ_ASSIGN_OR_RETURN(const Validator validator, Validator::Create(bench, probes));
  TFLQ_ASSIGN_OR_RETURN(const Comparison measured, validator.Measure(plain.model));
  std::multimap<double, NodeId, std::greater<>> worthy;

  // On two healthy detectors, the decibel that this gained moved no task's metric.
  if (WorstQuality(measured).db >= kPoorDb) return worthy;
  TFLQ_ASSIGN_OR_RETURN(const Sensitivities table,
                        SensitivitiesByGradient(bench, plain.plan, validator, measured, probes));
  const double time =
      kUnnoticedNanoseconds + Nanoseconds(bench.plan_options.costs, plain.model, bench.run.runtime);
  size_t operators = 0;
  for (const Subgraph& graph : bench.model.subgraphs) operators += graph.nodes.size();
  for (const auto& [s, layer, gate, product] : swishes) {
    const Subgraph& graph = bench.model.subgraphs[s];
    const double loss = table[s][layer].own + table[s][product].own;
    const double price = kConversionShare * PriceOfOneAmong(operators) +
                         kPriceOfTwiceTheTime / time *
                             GateNanoseconds(bench, graph.tensors[graph.nodes[gate].inputs[0]]);
    if (PriceOfLoss(kEqualizedShare * loss) > price) worthy.emplace(loss, NodeId{s, gate});
  }

  while (!state.target.accelerators.empty() &&
         worthy.size() > std::max<size_t>(operators / kOperatorsForEachOpened, 1))
    worthy.erase(std::prev(worthy.end()));
  return worthy;
}

}  // namespace

absl::Status OpenSensitiveSwishes(PipelineState& state) {
  // On a CPU a float swish is as fast as an opened one, and far more exact.
  if (state.may_rescue() && state.target.accelerators.empty()) return absl::OkStatus();
  if (!state.options.graph_rewrites || !state.equalizes() || state.stored || state.samples->empty())
    return absl::OkStatus();
  Model& model = state.bench.model;
  const RewriteContext context = {.runtime = state.bench.run.runtime, .request = &*state.request};
  const std::vector<Swish> swishes = FindClosedSwishes(model, context);
  if (swishes.empty()) return absl::OkStatus();
  const auto worthy = WorthOpening(state, swishes);
  // Gradients can be blind, and the conversion proper reports any other fault.
  if (!worthy.ok() || worthy->empty())
    return absl::IsCancelled(worthy.status()) ? worthy.status() : absl::OkStatus();
  std::set<NodeId> gates;
  for (const auto& [loss, gate] : *worthy) gates.insert(gate);
  OpenSwishes(model, gates, context);
  state.record.notes.push_back(Cat("To let channels be equalized, ",
                                   Counted(std::ssize(gates), "swish gate"),
                                   " got a depthwise convolution."));
  return absl::OkStatus();
}

}  // namespace tflq
