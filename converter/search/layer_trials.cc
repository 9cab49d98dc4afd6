#include "converter/search/layer_trials.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "calibration/tensor_bytes.h"
#include "converter/core/layer.h"
#include "converter/core/roles.h"
#include "converter/quantize/apply_plan.h"
#include "runtime/registry.h"
#include "verification/comparison.h"
#include "verification/metrics.h"

namespace tflq {
namespace {

// With this many patches for each weight of an output, a least-squares fit holds on new data.
constexpr int64_t kAmplePatchesPerWeight = 16;

struct LayerTrial {
  NodeId layer;
  // The outputs of the float layer, the fitted one and its twin, or of the sigmoids after them.
  int32_t exact = kNoTensor;
  int32_t fitted = kNoTensor;
  int32_t twin = kNoTensor;
};

// Copies a node of the unfitted graph with its constants, and returns the copy's output.
int32_t AddTwin(Node node, const Subgraph& unfitted, GraphEditor& editor, int32_t before) {
  Subgraph& graph = editor.graph();
  for (int32_t& input : node.inputs) {
    if (input == kNoTensor) continue;
    const int32_t producer = editor.producer(input);
    const Node* source = producer < 0 ? nullptr : &editor.node(producer);
    if (unfitted.tensors[input].is_constant()) {
      Tensor constant = unfitted.tensors[input];
      if (auto& blocks = constant.quant.blocks)
        blocks->scales = AddTensor(graph, unfitted.tensors[blocks->scales]);
      input = AddTensor(graph, std::move(constant));
    } else if (source != nullptr && source->code == OpCode::kDequantize &&
               unfitted.tensors[source->inputs[0]].is_constant()) {
      input = AddTwin(*source, unfitted, editor, before);
    }
  }
  const int32_t output = node.outputs[0] = AddTensor(graph, unfitted.tensors[node.outputs[0]]);
  editor.InsertBefore(before, std::move(node));
  return output;
}

bool MayBeOverfitted(const Workbench& bench, const TensorBytes& sizes, int32_t subgraph,
                     const Node& node) {
  const Subgraph& graph = bench.model.subgraphs[subgraph];
  const std::optional<WeightedLayer> layer = LayerOf(graph, node, *FindOp(node, bench.run.runtime));
  if (!layer || layer->outputs == 0) return false;
  const int64_t values = sizes[subgraph][node.outputs[0]] / static_cast<int64_t>(sizeof(float));
  const int64_t patches =
      std::min(bench.statistics.samples, kMostFittingSamples) * (values / layer->outputs);
  return patches < kAmplePatchesPerWeight * layer->taps() * layer->group_channels();
}

// The LOGISTIC that alone reads a layer's output, or -1.
int32_t SigmoidAfter(const GraphEditor& editor, const Node& layer) {
  const auto& uses = editor.uses(layer.outputs[0]);
  if (uses.size() != 1) return -1;
  const Node& reader = editor.node(uses[0].node);
  return reader.code == OpCode::kLogistic && reader.float_node >= 0 ? uses[0].node : -1;
}

std::vector<LayerTrial> AddTwins(const Workbench& bench, const TensorBytes& sizes, const Plan& plan,
                                 Model& model) {
  std::optional<Model> unfitted;
  std::vector<LayerTrial> trials;
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    GraphEditor editor(model.subgraphs[s]);
    for (const int32_t n : editor.Nodes()) {
      const Node& node = editor.node(n);
      if (node.float_node < 0) continue;
      // Float weights are not fitted, and under 8 bits plain rounding is no rival.
      const Choice& choice = plan[s].nodes[node.float_node].choice;
      if (!HasIntegerWeights(choice.precision) || choice.weight_bits < 8) continue;
      const Node& original = bench.model.subgraphs[s].nodes[node.float_node];
      if (node.code != original.code ||
          !LayerOf(bench.model.subgraphs[s], original, *FindOp(original, bench.run.runtime)))
        continue;
      const int32_t sigmoid = SigmoidAfter(editor, node);
      if (sigmoid < 0 && !MayBeOverfitted(bench, sizes, s, original)) continue;
      if (!unfitted) unfitted = ApplyPlan(bench.model, plan, bench.run.runtime);
      LayerTrial& trial = trials.emplace_back(
          LayerTrial{{s, node.float_node}, original.outputs[0], node.outputs[0]});
      trial.twin = AddTwin(node, unfitted->subgraphs[s], editor, n);
      if (sigmoid < 0) continue;
      // A fit weighs an error in a logit of 20 like one near zero, where alone it matters.
      Node copy = editor.node(sigmoid);
      trial.exact = bench.model.subgraphs[s].nodes[copy.float_node].outputs[0];
      trial.fitted = copy.outputs[0];
      copy.inputs[0] = trial.twin;
      trial.twin = copy.outputs[0] = AddTensor(editor.graph(), editor.tensor(trial.fitted));
      editor.InsertBefore(sigmoid, std::move(copy));
    }
  }
  return trials;
}

// Keeps the last values that some tensors had in a run.
struct LastValues : Observer {
  void OnTensor(int32_t subgraph, int32_t tensor, const TensorView& view) override {
    if (const auto found = values.find({subgraph, tensor}); found != values.end())
      ToReal(view, found->second);
  }
  std::map<TensorId, std::vector<float>> values;
};

// Measures some tensors against given values as they appear, so that it need not keep them.
struct LastNoise : Observer {
  void OnTensor(int32_t subgraph, int32_t tensor, const TensorView& view) override {
    const auto want = wanted.find({subgraph, tensor});
    if (want == wanted.end()) return;
    db.erase(want->first);
    if (want->second.empty() || view.size() != want->second.size()) return;
    ToReal(view, got);
    ErrorSums sums;
    sums.Add(want->second, got);
    db[want->first] = -sums.SqnrDb();
  }
  std::map<TensorId, std::span<const float>> wanted;
  std::map<TensorId, double> db;
  std::vector<float> got;
};

}  // namespace

absl::StatusOr<std::set<NodeId>> FindLosingFits(const Workbench& bench, const Candidate& candidate,
                                                std::span<const Feed> feeds) {
  std::set<NodeId> losing;
  Model twinned = candidate.model;
  TFLQ_ASSIGN_OR_RETURN(const TensorBytes sizes, TensorBytesOn(bench.model, feeds, bench.run));
  const std::vector<LayerTrial> trials = AddTwins(bench, sizes, candidate.plan, twinned);
  if (trials.empty()) return losing;
  TFLQ_ASSIGN_OR_RETURN(const auto exact, Program::Create(bench.model, bench.run.runtime));
  TFLQ_ASSIGN_OR_RETURN(const auto both, Program::Create(std::move(twinned), bench.run.runtime));

  // For each feed, sample and trial: the fit's loss in dB, unless the sample passed the layer by.
  std::vector<std::vector<std::map<size_t, double>>> losses;
  for (const Feed& feed : feeds) losses.emplace_back(feed.samples->size());
  const auto try_sample = [&](const SampleStep& step) {
    LastValues floats;
    for (const LayerTrial& trial : trials) floats.values[{trial.layer.subgraph, trial.exact}];
    step.sessions[0]->SetObserver(&floats);
    if (!step.Run(0).ok()) return absl::OkStatus();
    LastNoise noise;
    for (const LayerTrial& trial : trials) {
      const int32_t s = trial.layer.subgraph;
      for (const int32_t t : {trial.fitted, trial.twin})
        noise.wanted[{s, t}] = floats.values[{s, trial.exact}];
    }
    step.sessions[1]->SetObserver(&noise);
    // A candidate that cannot be run loses as a whole, when it is scored.
    if (!step.Run(1).ok()) return absl::OkStatus();
    for (size_t i = 0; i < trials.size(); ++i) {
      const auto fitted = noise.db.find({trials[i].layer.subgraph, trials[i].fitted});
      const auto twin = noise.db.find({trials[i].layer.subgraph, trials[i].twin});
      if (fitted != noise.db.end() && twin != noise.db.end())
        losses[step.feed][step.index][i] = fitted->second - twin->second;
    }
    return absl::OkStatus();
  };
  int64_t seen_bytes = 0;
  for (const LayerTrial& trial : trials) seen_bytes += sizes[trial.layer.subgraph][trial.exact];
  TFLQ_RETURN_IF_ERROR(ForEachSample(std::array{exact, both}, feeds, bench.run, "trying layers",
                                     try_sample, seen_bytes));

  std::vector<std::vector<double>> by_trial(trials.size());
  for (const auto& feed : losses) {
    for (const auto& sample : feed) {
      for (const auto& [trial, loss] : sample) by_trial[trial].push_back(-loss);
    }
  }
  for (size_t i = 0; i < trials.size(); ++i) {
    if (by_trial[i].size() > 1 && !Gain::MeanOf(by_trial[i]).Favours(Gain::Prior::kUsuallyHelps))
      losing.insert(trials[i].layer);
  }
  return losing;
}

}  // namespace tflq
