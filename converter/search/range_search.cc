#include "converter/search/range_search.h"

#include <cmath>
#include <numeric>

#include "calibration/range_estimators.h"
#include "converter/core/roles.h"
#include "converter/fitting/wavefront.h"
#include "kernels/quantize.h"
#include "kernels/statistics.h"
#include "runtime/decoder.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

constexpr float kShares[] = {0.85f, 0.7f, 0.57f, 0.45f, 0.35f, 0.25f, 0.17f};
// Rounding noise is much the same on every sample, but clipping is rare and needs them all.
constexpr int64_t kRoundingSamples = 32;
constexpr int64_t kLeastSamples = 8;
// The few samples that pass a cut understate what other data will lose there, and the more so
// the fewer samples there are.
constexpr double kClippingWeight = 3;
constexpr double kTrustedSamples = 80;
// Widths and errors that differ by less than this are not worth a change, since each change draws
// all later rounding errors anew.
constexpr double kClearlyLess = 0.85;
// Work is counted, not timed, so that the result is the same on any machine. This many
// multiply-adds take about two minutes on one core.
constexpr double kWorkBudget = 4e12;
constexpr double kWorkPerElement = 16;
constexpr double kRunsPerTensor = 3;
// A trial runs all that follows its tensor, so trying every tensor would take time in the square of
// the model's depth. One trial of each chosen tensor may together cost this many whole runs, which
// covers every tensor of a MobileNet.
constexpr double kMostWholeRuns = 48;

// For each node, the work of running it and all later ones. One more entry follows the last node's.
std::vector<double> WorkFromEachNode(const Subgraph& graph, const RuntimeOptions& runtime) {
  std::vector<double> work(graph.nodes.size() + 1, 1);
  for (size_t n = graph.nodes.size(); n-- > 0;) {
    const Node& node = graph.nodes[n];
    work[n] = work[n + 1];
    if (node.outputs.empty()) continue;
    const Tensor& output = graph.tensors[node.outputs[0]];
    const OpDef& def = *FindOp(node, runtime);
    double depth = 0;
    if (def.flow == Flow::kDotProduct && !output.shape.empty() && output.shape.back() > 0) {
      depth = static_cast<double>(graph.tensors[node.inputs[def.weights.input]].size()) /
              output.shape.back();
    }
    work[n] += static_cast<double>(output.size()) * (kWorkPerElement + depth);
  }
  return work;
}

// What is left of the graph at the front, as a model whose inputs are the live tensors.
struct Tail {
  Entry entry;
  std::shared_ptr<const Program> program;
  // With as many threads as the budget holds sessions.
  Job job;
  std::vector<std::unique_ptr<Session>> sessions;
  // For each input, for each sample.
  std::vector<std::vector<const TensorView*>> values;
};

// An end of a range, and the error at the outputs from clipping there.
struct ClipPoint {
  float at = 0;
  double error = 0;
};

class RangeSearch {
 public:
  RangeSearch(const Workbench& bench, const Entry& entry, const Comparison& measured)
      : bench_(bench),
        entry_(entry),
        graph_(bench.model.subgraphs[entry.subgraph]),
        front_(bench.model, entry, bench.run),
        buffers_(std::max(bench.run.job.threads, 1)) {
    importance_.resize(entry.outputs.size());
    for (const OutputComparison& output : measured.outputs) {
      const bool counts = output.entry == entry.key && output.index < importance_.size() &&
                          !output.discrete && output.kind != OutputKind::kDetections &&
                          output.error.noise > 0;
      if (counts)
        importance_[output.index] = static_cast<double>(output.error.count) / output.error.noise;
    }
  }

  absl::Status Run(const SourcePtr& source, const GraphPlan& plan,
                   std::map<TensorId, Range>& found) {
    // Each tensor, after the node that writes it.
    std::vector<std::pair<int32_t, int32_t>> wanted;
    for (const int32_t input : graph_.inputs) {
      if (bench_.ranges.int8[entry_.subgraph].estimated[input] &&
          !found.contains({entry_.subgraph, input}))
        wanted.emplace_back(-1, input);
    }
    for (int32_t n = 0; n < graph_.nodes.size(); ++n) {
      const Node& node = graph_.nodes[n];
      if (FindOp(node, bench_.run.runtime)->scale_rule == ScaleRule::kFixed) continue;
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        const bool open = plan.nodes[n].outputs[i].type == DType::kInt8 &&
                          bench_.ranges.int8[entry_.subgraph].estimated[node.outputs[i]];
        if (open) wanted.emplace_back(n, node.outputs[i]);
      }
    }
    const std::vector<double> work_from = WorkFromEachNode(graph_, bench_.run.runtime);
    KeepMostPromising(work_from, wanted);
    const double work = kRunsPerTensor * static_cast<double>(wanted.size() + 1) * work_from[0];
    TFLQ_ASSIGN_OR_RETURN(const int64_t affordable, front_.AffordableSamples(source));
    samples_ = std::min(
        {source->size(), affordable, static_cast<int64_t>(std::min(kWorkBudget / work, 256.0))});
    if (samples_ < kLeastSamples) return absl::OkStatus();
    TFLQ_RETURN_IF_ERROR(front_.Load(SubsetSource(source, EvenSubset(source->size(), samples_))));
    TFLQ_RETURN_IF_ERROR(front_.AdvanceTo(0));
    TFLQ_RETURN_IF_ERROR(RecordOutputs());
    for (size_t i = 0; i < wanted.size(); ++i) {
      TFLQ_RETURN_IF_ERROR(
          bench_.run.job.Report("searching ranges", static_cast<int64_t>(i), std::ssize(wanted)));
      const auto [node, tensor] = wanted[i];
      TFLQ_RETURN_IF_ERROR(front_.AdvanceTo(node + 1));
      TFLQ_RETURN_IF_ERROR(BuildTail(node + 1));
      const size_t input = std::ranges::find(tail_.entry.inputs, tensor, &NamedTensor::tensor) -
                           tail_.entry.inputs.begin();
      if (input == tail_.entry.inputs.size()) continue;
      TFLQ_ASSIGN_OR_RETURN(const std::optional<Range> better, BetterRange(tensor, input));
      if (better) found[{entry_.subgraph, tensor}] = *better;
    }
    return absl::OkStatus();
  }

 private:
  // Clipping gains most where a tensor's rare values reach far beyond its usual ones.
  void KeepMostPromising(const std::vector<double>& work_from,
                         std::vector<std::pair<int32_t, int32_t>>& wanted) const {
    std::multimap<float, size_t> by_usual_share;
    for (size_t i = 0; i < wanted.size(); ++i) {
      const Histogram& histogram =
          bench_.statistics.tensors[entry_.subgraph][wanted[i].second].histogram;
      const Range whole = WithZero(bench_.ranges.int8[entry_.subgraph].unclipped[wanted[i].second]);
      const bool known = !histogram.empty() && std::isnormal(whole.width());
      by_usual_share.emplace(known ? PercentileRange(histogram, whole).width() / whole.width() : 1,
                             i);
    }
    std::vector<std::pair<int32_t, int32_t>> kept;
    std::vector<bool> chosen(wanted.size());
    double room = kMostWholeRuns * work_from[0];
    for (const auto& [share, i] : by_usual_share) {
      // Setting up a trial goes through the whole graph, so none counts as less than this.
      room -= std::max(work_from[wanted[i].first + 1], work_from[0] / 8);
      chosen[i] = room >= 0;
    }
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (chosen[i]) kept.push_back(wanted[i]);
    }
    wanted = std::move(kept);
  }

  absl::Status BuildTail(int32_t first_node) {
    Model model = ModelOfEntry(bench_.model, entry_);
    model.signatures.clear();
    Subgraph& graph = model.subgraphs[0];
    graph.nodes.erase(graph.nodes.begin(), graph.nodes.begin() + first_node);
    graph.inputs = front_.LiveTensors();
    tail_ = {{.outputs = entry_.outputs}};
    for (const int32_t input : graph.inputs) {
      tail_.entry.inputs.push_back({graph.tensors[input].name, input});
      tail_.values.push_back(front_.Values(input));
      graph.tensors[input].shape = tail_.values.back()[0]->shape;
      graph.tensors[input].shape_signature.assign(graph.tensors[input].shape.size(), -1);
    }
    TFLQ_ASSIGN_OR_RETURN(tail_.program, Program::Create(std::move(model), bench_.run.runtime));
    // A worker also copies the inputs, and rounds one of them.
    int64_t bytes = tail_.program->graph(0).arena_bytes;
    for (const auto& values : tail_.values) bytes += 2 * values[0]->bytes();
    tail_.job = bench_.run.job;
    tail_.job.threads = AffordableThreads(tail_.job, bytes);
    for (int w = 0; w < tail_.job.threads; ++w)
      tail_.sessions.push_back(std::make_unique<Session>(tail_.program));
    return absl::OkStatus();
  }

  Sample& Stage(int worker, int64_t sample) {
    Sample& inputs = buffers_[worker].inputs;
    inputs.resize(tail_.values.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const TensorView& view = *tail_.values[i][sample];
      inputs[i].Reset(view.type, view.shape);
      std::copy_n(view.As<uint8_t>(), view.bytes(), inputs[i].bytes.begin());
    }
    return inputs;
  }

  absl::Status RecordOutputs() {
    TFLQ_RETURN_IF_ERROR(BuildTail(0));
    outputs_.assign(samples_, std::vector<std::vector<float>>(entry_.outputs.size()));
    return ParallelFor(tail_.job, "", samples_, [&](int worker, int64_t sample) {
      TFLQ_RETURN_IF_ERROR(tail_.sessions[worker]->Run(tail_.entry, Stage(worker, sample)));
      for (size_t o = 0; o < entry_.outputs.size(); ++o)
        ToReal(tail_.sessions[worker]->Output(tail_.entry, o), outputs_[sample][o]);
      return absl::OkStatus();
    });
  }

  // The summed error at the outputs, when one input is changed on these samples.
  absl::StatusOr<double> ErrorOf(size_t input, const std::vector<int64_t>& samples,
                                 const std::function<void(std::span<float>)>& change) {
    std::vector<double> errors(samples.size());
    TFLQ_RETURN_IF_ERROR(
        ParallelFor(tail_.job, "", std::ssize(samples), [&](int worker, int64_t i) {
          Sample& inputs = Stage(worker, samples[i]);
          change(inputs[input].As<float>());
          if (!tail_.sessions[worker]->Run(tail_.entry, inputs).ok()) {
            // As when changed values serve as indices.
            errors[i] = kInfinity;
            return absl::OkStatus();
          }
          std::vector<float>& got = buffers_[worker].output;
          for (size_t o = 0; o < importance_.size(); ++o) {
            const std::vector<float>& want = outputs_[samples[i]][o];
            ToReal(tail_.sessions[worker]->Output(tail_.entry, o), got);
            got.resize(want.size());
            ErrorSums sums;
            sums.Add(want, got);
            errors[i] += sums.broken > 0 ? kInfinity : importance_[o] * sums.MeanSquaredError();
          }
          return absl::OkStatus();
        }));
    return std::accumulate(errors.begin(), errors.end(), 0.0);
  }

  // Moves one end inward until clipping alone costs more than all rounding does.
  absl::StatusOr<std::vector<ClipPoint>> ClipPointsOf(size_t input,
                                                      const std::vector<Range>& extents, float end,
                                                      float outermost, double rounding) {
    const auto samples = static_cast<double>(samples_);
    const double weight = kClippingWeight * std::max(kTrustedSamples / samples, 1.0) / samples;
    std::vector<ClipPoint> points = {{outermost, 0}};
    for (const float share : kShares) {
      const Range kept = end > 0 ? Range{-kInfinity, end * share} : Range{end * share, kInfinity};
      std::vector<int64_t> clipped;
      for (int64_t sample = 0; sample < samples_; ++sample) {
        if (ClampTo(extents[sample], kept) != extents[sample]) clipped.push_back(sample);
      }
      TFLQ_ASSIGN_OR_RETURN(const double error,
                            ErrorOf(input, clipped, [&](std::span<float> values) {
                              for (float& value : values) value = kept.Clamp(value);
                            }));
      points.push_back({end * share, std::max(weight * error, points.back().error)});
      if (!(points.back().error < rounding / 2)) break;
    }
    return points;
  }

  // For one sample. Each channel's mean error is left out, as bias correction will remove it.
  absl::StatusOr<double> RoundingError(size_t input, Range range) {
    const Affine params = EncodingFor(range, DType::kInt8).params;
    const auto round = [&](std::span<float> values) {
      std::vector<int8_t> stored(values.size());
      Quantize(values, params.scale, params.zero_point, stored.data());
      Dequantize(stored, params.scale, params.zero_point, values.data());
    };
    const std::vector<int64_t> some = EvenSubset(samples_, kRoundingSamples);
    const TensorView& first = *tail_.values[input][0];
    std::vector<float> offsets(first.rank() > 0 ? std::max(first.dim(-1), 1) : 1);
    double rows = 0;
    std::vector<float> errors;
    for (const int64_t sample : some) {
      const std::span<const float> exact = tail_.values[input][sample]->Span<const float>();
      if (exact.size() % offsets.size() != 0) continue;
      errors.assign(exact.begin(), exact.end());
      round(errors);
      for (size_t i = 0; i < exact.size(); ++i) errors[i] -= range.Clamp(exact[i]);
      AddChannelSums(errors, offsets);
      rows += static_cast<double>(exact.size()) / static_cast<double>(offsets.size());
    }
    for (float& offset : offsets) offset /= static_cast<float>(std::max(rows, 1.0));
    TFLQ_ASSIGN_OR_RETURN(const double error, ErrorOf(input, some, [&](std::span<float> values) {
                            round(values);
                            for (size_t i = 0, c = 0; i < values.size();
                                 ++i, c = c + 1 == offsets.size() ? 0 : c + 1)
                              values[i] -= offsets[c];
                          }));
    return error / static_cast<double>(some.size());
  }

  // Empty unless a range clearly beats the one that the tensor has.
  absl::StatusOr<std::optional<Range>> BetterRange(int32_t tensor, size_t input) {
    const Range estimate = WithZero(bench_.ranges.int8[entry_.subgraph].tensors[tensor]);
    const Range needed = WithZero(bench_.ranges.int8[entry_.subgraph].unclipped[tensor]);
    const Range widest = Hull(needed, estimate);
    if (!(needed.width() > 0)) return std::nullopt;
    TFLQ_ASSIGN_OR_RETURN(const double rounding, RoundingError(input, widest));
    if (!(rounding > 0 && rounding < kInfinity)) return std::nullopt;

    std::vector<Range> extents;
    for (const TensorView* view : tail_.values[input])
      extents.push_back(FindExtent(view->Span<const float>()).finite);
    std::vector<ClipPoint> lows = {{widest.lo, 0}};
    std::vector<ClipPoint> highs = {{widest.hi, 0}};
    if (-needed.lo > needed.width() / 16) {
      TFLQ_ASSIGN_OR_RETURN(lows, ClipPointsOf(input, extents, needed.lo, widest.lo, rounding));
    }
    if (needed.hi > needed.width() / 16) {
      TFLQ_ASSIGN_OR_RETURN(highs, ClipPointsOf(input, extents, needed.hi, widest.hi, rounding));
    }
    Range best = widest;
    double least = rounding;
    double clipping = 0;
    for (const ClipPoint& low : lows) {
      for (const ClipPoint& high : highs) {
        const double shrink = (high.at - low.at) / widest.width();
        const double error = rounding * shrink * shrink + low.error + high.error;
        if (!(error < least)) continue;
        least = error;
        clipping = low.error + high.error;
        best = {low.at, high.at};
      }
    }
    // So far the rounding error was only scaled to each width, which misses how values meet a grid.
    if (best.width() > kClearlyLess * estimate.width() &&
        estimate.width() > kClearlyLess * best.width())
      return std::nullopt;
    TFLQ_ASSIGN_OR_RETURN(const double before,
                          estimate == widest ? rounding : RoundingError(input, estimate));
    TFLQ_ASSIGN_OR_RETURN(const double after,
                          best == widest ? rounding : RoundingError(input, best));
    return after + clipping < kClearlyLess * before ? std::optional(best) : std::nullopt;
  }

  struct Buffers {
    Sample inputs;
    std::vector<float> output;
  };

  const Workbench& bench_;
  const Entry& entry_;
  const Subgraph& graph_;
  Wavefront front_;
  std::vector<Buffers> buffers_;
  // For each output, one over its mean squared error in the candidate.
  std::vector<double> importance_;
  int64_t samples_ = 0;
  // For each sample, for each output.
  std::vector<std::vector<std::vector<float>>> outputs_;
  Tail tail_;
};

}  // namespace

absl::StatusOr<std::map<TensorId, Range>> SearchRanges(const Workbench& bench,
                                                       const Candidate& candidate,
                                                       const Comparison& measured) {
  std::map<TensorId, Range> found = bench.range_options.overrides;
  for (const Feed& feed : bench.feeds) {
    TFLQ_ASSIGN_OR_RETURN(const Entry entry, FindEntry(bench.model, feed.signature));
    const Subgraph& graph = bench.model.subgraphs[entry.subgraph];
    if (feed.signature == kSequenceKey || !IsPlainGraph(bench.model, graph, bench.run.runtime))
      continue;
    TFLQ_RETURN_IF_ERROR(RangeSearch(bench, entry, measured)
                             .Run(feed.samples, candidate.plan[entry.subgraph], found));
  }
  return found;
}

}  // namespace tflq
