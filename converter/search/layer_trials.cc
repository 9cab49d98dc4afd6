#include "converter/search/layer_trials.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "converter/layer.h"
#include "converter/quantize/apply_plan.h"
#include "converter/search/scorer.h"
#include "runtime/registry.h"
#include "verification/metrics.h"

namespace tflq {
namespace {

// A layer's own loss has to be this large, and twice its standard error, for a new draft to be
// worth its time.
constexpr double kLeastLayerLossDb = 0.2;
// With this many patches for each weight of an output, a least-squares fit holds on new data.
constexpr int64_t kAmplePatchesPerWeight = 16;

struct LayerTrial {
  NodeId layer;
  // The outputs of the float layer, the fitted one and its twin.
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

bool MayBeOverfitted(const Workbench& bench, int32_t subgraph, const Node& node) {
  const Subgraph& graph = bench.model.subgraphs[subgraph];
  const std::optional<WeightedLayer> layer = LayerOf(graph, node, *FindOp(node, bench.run.runtime));
  if (!layer || layer->outputs == 0) return false;
  const int64_t patches = std::min(bench.statistics.samples, kMostFittingSamples) *
                          (graph.tensors[node.outputs[0]].size() / layer->outputs);
  return patches < kAmplePatchesPerWeight * layer->taps() * layer->group_channels();
}

std::vector<LayerTrial> AddTwins(const Workbench& bench, const Plan& plan, Model& model) {
  std::optional<Model> unfitted;
  std::vector<LayerTrial> trials;
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    GraphEditor editor(model.subgraphs[s]);
    for (const int32_t n : editor.Nodes()) {
      const Node& node = editor.node(n);
      // Plain rounding is no rival under 8 bits.
      if (node.float_node < 0 || plan[s].nodes[node.float_node].choice.weight_bits < 8) continue;
      const Node& original = bench.model.subgraphs[s].nodes[node.float_node];
      if (node.code != original.code || !MayBeOverfitted(bench, s, original)) continue;
      if (!unfitted) unfitted = ApplyPlan(bench.model, plan, bench.run.runtime);
      trials.push_back({{s, node.float_node},
                        original.outputs[0],
                        node.outputs[0],
                        AddTwin(node, unfitted->subgraphs[s], editor, n)});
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

double NoiseDb(std::span<const float> want, std::span<const float> got) {
  ErrorSums sums;
  sums.Add(want, got);
  return -sums.SqnrDb();
}

}  // namespace

absl::StatusOr<std::set<NodeId>> FindLosingFits(const Workbench& bench, const Draft& draft,
                                                std::span<const Feed> feeds) {
  std::set<NodeId> losing;
  Model twinned = draft.model;
  const std::vector<LayerTrial> trials = AddTwins(bench, draft.plan, twinned);
  if (trials.empty()) return losing;
  TFLQ_ASSIGN_OR_RETURN(const auto exact, Program::Create(bench.model, bench.run.runtime));
  TFLQ_ASSIGN_OR_RETURN(const auto both, Program::Create(std::move(twinned), bench.run.runtime));

  // For each feed, sample and trial: the fit's loss in dB, unless the sample passed the layer by.
  std::vector<std::vector<std::map<size_t, double>>> losses;
  for (const Feed& feed : feeds) losses.emplace_back(feed.samples->size());
  TFLQ_RETURN_IF_ERROR(
      ForEachSample(std::array{exact, both}, feeds, bench.run, "", [&](const SampleStep& step) {
        std::array<LastValues, 2> seen;
        for (const LayerTrial& trial : trials) {
          seen[0].values[{trial.layer.subgraph, trial.exact}];
          for (const int32_t t : {trial.fitted, trial.twin})
            seen[1].values[{trial.layer.subgraph, t}];
        }
        for (size_t p = 0; p < seen.size(); ++p) {
          step.sessions[p]->SetObserver(&seen[p]);
          // A draft that cannot be run loses as a whole, when it is scored.
          if (!step.Run(p).ok()) return absl::OkStatus();
        }
        for (size_t i = 0; i < trials.size(); ++i) {
          const int32_t s = trials[i].layer.subgraph;
          const std::vector<float>& want = seen[0].values[{s, trials[i].exact}];
          const std::vector<float>& fitted = seen[1].values[{s, trials[i].fitted}];
          const std::vector<float>& twin = seen[1].values[{s, trials[i].twin}];
          if (!want.empty() && fitted.size() == want.size() && twin.size() == want.size())
            losses[step.feed][step.index][i] = NoiseDb(want, fitted) - NoiseDb(want, twin);
        }
        return absl::OkStatus();
      }));

  std::vector<std::vector<double>> by_trial(trials.size());
  for (const auto& feed : losses) {
    for (const auto& sample : feed) {
      for (const auto& [trial, loss] : sample) by_trial[trial].push_back(loss);
    }
  }
  for (size_t i = 0; i < trials.size(); ++i) {
    const TypicalGain loss(by_trial[i]);
    if (by_trial[i].size() > 1 && loss.db > std::max(kLeastLayerLossDb, 2 * loss.standard_error))
      losing.insert(trials[i].layer);
  }
  return losing;
}

}  // namespace tflq
