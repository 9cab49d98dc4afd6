#include "converter/allocate/divergence.h"

#include <algorithm>
#include <cmath>

#include "converter/fitting/sweep.h"
#include "graph/constants.h"
#include "runtime/registry.h"
#include "verification/classifier.h"

namespace tflq {
namespace {

// Each set costs a run of the layers after it on all probes, so these are budgets of time.
constexpr int64_t kProbedTokens = 256;
constexpr int64_t kMostProbes = 32;
// Less likely tokens add next to nothing to a divergence, and are most of the work.
constexpr float kLeastLogRatio = -14;

// One output on one sample, in the float model.
class ReferenceOutput {
 public:
  ReferenceOutput(const Subgraph& graph, int32_t tensor, const TensorView& view, bool logits) {
    const std::span<const float> values = view.Span<const float>();
    const bool scores = view.rank() > 0 && view.dim(-1) > 1 &&
                        (logits || ScoresTokens(graph, tensor) || IsClassifier(graph, tensor));
    size_ = values.size();
    if (!scores) {
      values_.assign(values.begin(), values.end());
      return;
    }
    are_probabilities_ = KindOfScores(graph, tensor) == ScoreKind::kProbabilities;
    for (size_t first = 0; first < values.size(); first += view.dim(-1)) {
      const std::span<const float> row = values.subspan(first, view.dim(-1));
      const float top = Logit(std::ranges::max(row));
      std::vector<Likely>& likely = rows_.emplace_back();
      for (size_t i = 0; i < row.size(); ++i) {
        const float logit = Logit(row[i]);
        if (logit - top > kLeastLogRatio)
          likely.push_back({first + i, logit, std::exp(logit - top)});
      }
    }
  }

  double DivergenceOf(std::span<const float> values) const {
    if (values.size() != size_ || size_ == 0) return 0;
    if (rows_.empty()) return NormalDivergence(values);
    // With d the change of the logits, KL = log E[exp d] - E[d].
    double sum = 0;
    for (const std::vector<Likely>& row : rows_) {
      double total = 0, mean = 0, mean_exp = 0;
      for (const Likely& token : row) {
        const double change = Logit(values[token.at]) - token.logit;
        total += token.odds;
        mean += token.odds * change;
        mean_exp += token.odds * std::exp(change);
      }
      if (total > 0) sum += std::log(mean_exp / total) - mean / total;
    }
    return sum / static_cast<double>(rows_.size());
  }

 private:
  struct Likely {
    size_t at = 0;
    float logit = 0;
    float odds = 0;
  };

  float Logit(float score) const {
    return are_probabilities_ ? std::log(std::max(score, 1e-30f)) : score;
  }

  double NormalDivergence(std::span<const float> values) const {
    double error = 0, power = 0;
    for (size_t i = 0; i < size_; ++i) {
      if (!std::isfinite(values_[i])) continue;
      error += std::pow(double{values[i]} - values_[i], 2);
      power += std::pow(double{values_[i]}, 2);
    }
    return power > 0 ? error / power / 2 : 0;
  }

  size_t size_ = 0;
  bool are_probabilities_ = false;
  // One of these two.
  std::vector<std::vector<Likely>> rows_;
  std::vector<float> values_;
};

// Takes the outputs of the float model first, and then those of each changed one in the same order.
class OutputJudge {
 public:
  void Add(const Subgraph& graph, int32_t tensor, const TensorView& view, bool logits = false) {
    if (view.type != DType::kFloat32) return;
    if (!has_reference_) {
      reference_.emplace_back(graph, tensor, view, logits);
    } else if (next_ < reference_.size()) {
      sum_ += reference_[next_++].DivergenceOf(view.Span<const float>());
    }
  }

  // The mean since the last call.
  double Finish() {
    has_reference_ = true;
    const double mean = std::exchange(sum_, 0) / std::max<double>(std::exchange(next_, 0), 1);
    return std::isfinite(mean) ? std::max(mean, 0.0) : 1e9;
  }

 private:
  std::vector<ReferenceOutput> reference_;
  bool has_reference_ = false;
  size_t next_ = 0;
  double sum_ = 0;
};

// The float model's tensors for a set's weights, with the candidate's values.
absl::StatusOr<std::vector<std::pair<TensorId, Tensor>>> RoundedTensors(const Workbench& bench,
                                                                        const Candidate& candidate,
                                                                        const WeightSet& set) {
  const auto [subgraph, first] = set.readers[0];
  const Subgraph& graph = candidate.model.subgraphs[subgraph];
  const Node& node = *std::ranges::find(graph.nodes, first, &Node::float_node);
  int32_t stored = node.inputs[WeightsOperand(*FindOp(node, bench.run.runtime))];
  if (!graph.tensors[stored].is_constant())
    stored = graph.nodes[UseIndex(graph).producer[stored]].inputs[0];
  TFLQ_ASSIGN_OR_RETURN(std::vector<float> real, RealValues(graph, graph.tensors[stored]));
  const Bytes values = Bytes::Of(std::move(real));
  std::vector<std::pair<TensorId, Tensor>> tensors;
  for (const auto [s, n] : set.readers) {
    const Subgraph& source = bench.model.subgraphs[s];
    const int32_t t =
        source.nodes[n].inputs[WeightsOperand(*FindOp(source.nodes[n], bench.run.runtime))];
    tensors.emplace_back(TensorId{s, t}, source.tensors[t]).second.data = values;
  }
  return tensors;
}

absl::Status JudgeRest(const Model& model, std::span<const SampleStream> streams, Sweep& sweep,
                       OutputJudge& judge) {
  for (size_t s = 0; s < streams.size(); ++s) {
    const std::optional<DecoderCall>& decode = streams[s].decode;
    const int32_t subgraph = decode ? decode->subgraph() : streams[s].subgraphs[0];
    const Subgraph& graph = model.subgraphs[subgraph];
    TFLQ_RETURN_IF_ERROR(sweep.Finish(s));
    for (const int32_t output : decode ? std::vector{decode->logits} : graph.outputs) {
      for (const TensorView* view : sweep.Values(s, {subgraph, output}))
        judge.Add(graph, output, *view, decode.has_value());
    }
  }
  return absl::OkStatus();
}

absl::Status JudgeWholeRuns(const Model& model, std::span<const Feed> probes, RunSettings settings,
                            OutputJudge& judge) {
  // The judge takes the samples in their order.
  settings.job.threads = 1;
  TFLQ_ASSIGN_OR_RETURN(const auto program, Program::Create(model, settings.runtime));
  return ForEachSample({&program, 1}, probes, settings, "", [&](const SampleStep& step) {
    TFLQ_RETURN_IF_ERROR(step.Run(0));
    const Entry& entry = step.entries[0];
    for (size_t i = 0; i < entry.outputs.size(); ++i)
      judge.Add(model.subgraphs[entry.subgraph], entry.outputs[i].tensor, step.Output(0, i));
    return absl::OkStatus();
  });
}

absl::StatusOr<std::vector<Feed>> FewProbes(const Workbench& bench, std::span<const Feed> probes) {
  Sample sample;
  TFLQ_RETURN_IF_ERROR(probes[0].samples->Read(0, sample));
  int64_t tokens = 1;
  for (const Array& input : sample) {
    if (input.type != DType::kFloat32) tokens = std::max(tokens, NumElements(input.shape));
  }
  return SomeSamples(probes, std::clamp<int64_t>(kProbedTokens / tokens, 1, kMostProbes),
                     CarriesState(bench.model, bench.run));
}

}  // namespace

absl::StatusOr<std::vector<double>> MeasureDivergences(const Workbench& bench,
                                                       const Candidate& candidate,
                                                       std::span<const WeightSet> sets,
                                                       std::span<const Feed> all_probes) {
  TFLQ_ASSIGN_OR_RETURN(const std::vector<Feed> probes, FewProbes(bench, all_probes));
  TFLQ_ASSIGN_OR_RETURN(
      const std::vector<SampleStream> streams,
      MakeStreams(bench.model, probes, bench.run, bench.run.job.memory_budget / 4));
  // Where wavefronts can run the model, each measurement starts from the float values at its layer.
  Sweep front(streams);
  TFLQ_RETURN_IF_ERROR(front.Load(bench.model, bench.run, /*keeps_outputs=*/true));
  OutputJudge judge;
  const auto measure = [&](std::span<const std::pair<TensorId, Tensor>> changes,
                           bool from_front) -> absl::StatusOr<double> {
    Model model = bench.model;
    Sweep rest = from_front ? front : Sweep(streams);
    for (const auto& [id, tensor] : changes)
      model.subgraphs[id.subgraph].tensors[id.tensor] = tensor;
    if (!from_front) TFLQ_RETURN_IF_ERROR(rest.Load(model, bench.run, /*keeps_outputs=*/true));
    for (const auto& [id, tensor] : changes) rest.ReplaceConstant(id, tensor);
    TFLQ_RETURN_IF_ERROR(streams.empty() ? JudgeWholeRuns(model, probes, bench.run, judge)
                                         : JudgeRest(model, streams, rest, judge));
    return judge.Finish();
  };
  TFLQ_RETURN_IF_ERROR(measure({}, /*from_front=*/true).status());

  std::vector<double> divergences(sets.size(), -1);
  int64_t done = 0;
  const auto measure_set = [&](size_t set, bool from_front) -> absl::Status {
    TFLQ_RETURN_IF_ERROR(bench.run.job.Report("ranking layers", done++, std::ssize(sets)));
    TFLQ_ASSIGN_OR_RETURN(const auto changes, RoundedTensors(bench, candidate, sets[set]));
    TFLQ_ASSIGN_OR_RETURN(divergences[set], measure(changes, from_front));
    return absl::OkStatus();
  };
  for (const SweepStop& stop : PlanStops(streams, sets)) {
    if (!stop.is_first) continue;
    for (const Visit visit : stop.visits)
      TFLQ_RETURN_IF_ERROR(front.AdvanceTo(visit.stream, sets[stop.set].readers[visit.reader]));
    TFLQ_RETURN_IF_ERROR(measure_set(stop.set, /*from_front=*/true));
  }
  for (size_t set = 0; set < sets.size(); ++set) {
    if (divergences[set] < 0) TFLQ_RETURN_IF_ERROR(measure_set(set, /*from_front=*/false));
  }
  return divergences;
}

}  // namespace tflq
