#include "verification/evaluator.h"

#include <algorithm>
#include <array>

#include "calibration/tensor_bytes.h"
#include "kernels/statistics.h"
#include "runtime/decoder.h"
#include "verification/classifier.h"
#include "verification/comparison_warnings.h"
#include "verification/in_order.h"
#include "verification/logit_windows.h"
#include "verification/wording.h"

namespace tflq {
namespace {

bool IsComparable(const Tensor& tensor) {
  return HoldsReals(tensor) || IsDiscrete(tensor) || tensor.type == DType::kComplex64;
}

FedInput TallyInput(const Array& array, const Tensor& input) {
  const std::vector<float> converted =
      array.type != DType::kFloat32 && IsDiscrete(input) ? RealValues(array) : std::vector<float>();
  const std::span<const float> values =
      array.type == DType::kFloat32 ? array.As<float>() : converted;
  FedInput fed = {.range = FindExtent(values).finite, .clipped = {0, std::ssize(values)}};
  if (IsAffine(input) && Hull(fed.range, RepresentableRange(input)) != RepresentableRange(input))
    fed.clipped.hits = CountClipped(input, values);
  return fed;
}

// Shows one sample's outputs to the metric and to the gallery.
class SampleObserver {
 public:
  SampleObserver(const EvaluatorOptions& options, const SampleSource& samples)
      : options_(options), samples_(samples), outputs_(std::max(1, options.run.job.threads)) {
    if (!options.metric || options.metric->input() == MetricInput::kModelFile) return;
    seen_.reference.resize(samples.size());
    seen_.candidate.resize(samples.size());
  }

  absl::Status Observe(const SampleStep& step, std::span<const TensorView> reference,
                       std::span<const TensorView> candidate, std::span<const OutputError> errors,
                       RowWindow rows) {
    if (seen_.reference.empty() && options_.gallery == nullptr) return absl::OkStatus();
    auto& [want, got] = outputs_[step.worker];
    want.resize(reference.size());
    got.resize(want.size());
    for (size_t i = 0; i < want.size(); ++i) {
      want[i].Assign(reference[i]);
      got[i].Assign(candidate[i]);
      // Another tool may have dropped or added axes of extent 1.
      if (got[i].values.size() == want[i].values.size()) got[i].shape = want[i].shape;
    }
    const MetricSample sample = {step.index, step.sample, got, want, rows};
    const auto observe = [&](const MetricSample& shown, Observation& kept) -> absl::Status {
      TFLQ_ASSIGN_OR_RETURN(Observation seen, options_.metric->Observe(shown));
      kept = rows.first == 0 ? std::move(seen) : options_.metric->Join(kept, seen);
      return absl::OkStatus();
    };
    if (!seen_.reference.empty()) {
      TFLQ_RETURN_IF_ERROR(
          observe({step.index, step.sample, want, want, rows}, seen_.reference[step.index]));
      TFLQ_RETURN_IF_ERROR(observe(sample, seen_.candidate[step.index]));
    }
    if (options_.gallery == nullptr || rows.first > 0) return absl::OkStatus();
    double lowest_db = kSqnrLimit;
    for (const OutputError& output : errors) lowest_db = std::min(lowest_db, output.error.SqnrDb());
    options_.gallery->Offer(sample, samples_.Name(step.index), lowest_db);
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<MetricResult>> Summarize(Intervals intervals) const {
    if (seen_.reference.empty()) return std::nullopt;
    return options_.metric->Summarize(seen_, intervals);
  }

 private:
  const EvaluatorOptions& options_;
  const SampleSource& samples_;
  // For each worker, those of the reference and of the candidate.
  std::vector<std::array<std::vector<RealOutput>, 2>> outputs_;
  Observations seen_;
};

}  // namespace

// Of one sample, or of many.
struct Evaluator::Tally {
  std::vector<FedInput> inputs;
  std::vector<OutputError> outputs;

  void Merge(const Tally& other) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      inputs[i].range = Hull(inputs[i].range, other.inputs[i].range);
      inputs[i].clipped.Merge(other.inputs[i].clipped);
    }
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].Merge(other.outputs[i]);
  }
};

absl::StatusOr<Evaluator> Evaluator::Create(const Model& reference, std::vector<Feed> feeds,
                                            EvaluatorOptions options) {
  if (feeds.empty()) return Misuse("comparing two models needs data");
  Evaluator evaluator(reference, std::move(feeds), std::move(options));
  const EvaluatorOptions& own = evaluator.options_;
  for (const Feed& feed : evaluator.feeds_) {
    TFLQ_ASSIGN_OR_RETURN(Entry entry, FindEntry(reference, feed.signature));
    std::vector<OutputMeaning>& meanings = evaluator.options_.meanings[entry.key];
    while (meanings.size() < entry.outputs.size()) {
      meanings.push_back(MeaningInGraph(reference, entry.subgraph,
                                        entry.outputs[meanings.size()].tensor, own.run.runtime));
    }
    // If the user measures top-1 on an output, it has classes even where the graph does not show
    // that.
    if (const auto classes = own.metric ? own.metric->class_output() : std::nullopt;
        classes && evaluator.entries_.empty())
      meanings[*classes].row =
          ScoresPerRow(reference.subgraphs[entry.subgraph].tensors[entry.outputs[*classes].tensor]);
    evaluator.entries_.push_back(std::move(entry));
  }
  return evaluator;
}

absl::Status Evaluator::KeepOutputs(int64_t most_bytes, const FloatPass& pass) {
  TFLQ_ASSIGN_OR_RETURN(const TensorBytes sizes, TensorBytesOn(reference_, feeds_, options_.run));
  for (size_t f = 0; f < feeds_.size() && most_bytes >= 0; ++f) {
    for (const NamedTensor& output : entries_[f].outputs)
      most_bytes -= sizes[entries_[f].subgraph][output.tensor] * feeds_[f].samples->size();
  }
  if (std::ranges::count(feeds_, kSequenceKey, &Feed::signature) > 0) most_bytes = -1;
  if (most_bytes < 0) return pass ? pass(reference_, nullptr) : absl::OkStatus();
  for (const Feed& feed : feeds_) kept_.emplace_back(feed.samples->size());
  const auto keep = [&](const SampleStep& step) {
    for (size_t i = 0; i < entries_[step.feed].outputs.size(); ++i)
      kept_[step.feed][step.index].push_back(ToArray(step.Output(0, i)));
    return absl::OkStatus();
  };
  if (pass) return pass(reference_, keep);
  TFLQ_ASSIGN_OR_RETURN(const auto program, Program::Create(reference_, options_.run.runtime));
  return ForEachSample({&program, 1}, feeds_, options_.run, "running in float",
                       [&](const SampleStep& step) {
                         TFLQ_RETURN_IF_ERROR(step.Run(0));
                         return keep(step);
                       });
}

std::vector<TensorView> Evaluator::ReferenceOutputs(const SampleStep& step) const {
  const Entry& entry = entries_[step.feed];
  std::vector<TensorView> views;
  for (size_t i = 0; i < entry.outputs.size(); ++i) {
    if (kept_.empty()) {
      views.push_back(step.Output(kReference, i));
      continue;
    }
    const Array& array = kept_[step.feed][step.index][i];
    views.push_back({&reference_.subgraphs[entry.subgraph].tensors[entry.outputs[i].tensor],
                     array.type, array.shape, const_cast<uint8_t*>(array.bytes.data())});
  }
  return views;
}

Evaluator::Tally Evaluator::TallySample(const SampleStep& step, std::span<const TensorView> want,
                                        std::span<const TensorView> got,
                                        RealValuePair& values) const {
  const std::vector<OutputMeaning>& meanings = options_.meanings.at(entries_[step.feed].key);
  // The boxes decide which detections are the same, for their scores and classes too.
  std::vector<int32_t> row_order;
  for (size_t i = 0; i < want.size() && row_order.empty(); ++i) {
    if (meanings[i].kind == OutputKind::kDetections && want[i].rank() > 1 && want[i].dim(-1) >= 4 &&
        want[i].size() > want[i].dim(-1))
      row_order = MatchRows(want[i], got[i]);
  }
  Tally tally;
  for (size_t i = 0; i < want.size(); ++i) {
    tally.outputs.push_back(IsComparable(*want[i].tensor)
                                ? MeasureOutput(meanings[i], want[i], got[i], row_order, values)
                                : OutputError());
  }
  return tally;
}

void Evaluator::AppendFigures(const Entry& entry, const Tally& tally,
                              Comparison& comparison) const {
  const std::string signature = reference_.signatures.size() > 1 ? entry.key : "";
  for (size_t i = 0; i < entry.inputs.size(); ++i)
    comparison.inputs.push_back(
        {signature, entry.inputs[i].name, tally.inputs[i].range, tally.inputs[i].clipped});
  for (size_t i = 0; i < entry.outputs.size(); ++i) {
    const Tensor& tensor = reference_.subgraphs[entry.subgraph].tensors[entry.outputs[i].tensor];
    if (!IsComparable(tensor)) {
      comparison.warnings.push_back(Cat("output ", Quoted(entry.outputs[i].name), " has the type ",
                                        TypeName(tensor.type), ", and was not compared."));
      continue;
    }
    OutputComparison output = {.signature = signature,
                               .name = entry.outputs[i].name,
                               .discrete = IsDiscrete(tensor),
                               .entry = entry.key,
                               .index = i};
    SetFigures(options_.meanings.at(entry.key)[i], tally.outputs[i], output);
    comparison.outputs.push_back(std::move(output));
  }
}

absl::StatusOr<Comparison> Evaluator::Evaluate(const Model& candidate, std::string_view stage,
                                               Intervals intervals) const {
  TFLQ_ASSIGN_OR_RETURN(const ModelPair pair,
                        PairModels(reference_, candidate, feeds_, options_.run.runtime,
                                   /*loads_reference=*/kept_.empty()));
  const auto programs = std::span(pair.programs).last(kept_.empty() ? 2 : 1);
  SampleObserver observer(options_, *feeds_[0].samples);
  std::vector<InOrder<Tally>> tallies(feeds_.size());
  std::vector<RealValuePair> scratch(std::max(1, options_.run.job.threads));
  TFLQ_RETURN_IF_ERROR(
      ForEachSample(programs, feeds_, options_.run, stage, [&](const SampleStep& step) {
        const EntryPair& entries = pair.entries[step.feed];
        std::optional<Tally> whole;
        const auto add = [&](std::span<const TensorView> want, std::span<const TensorView> got,
                             RowWindow rows) {
          const Tally part = TallySample(step, want, got, scratch[step.worker]);
          whole ? whole->Merge(part) : static_cast<void>(whole = part);
          return step.feed == 0 ? observer.Observe(step, want, got, part.outputs, rows)
                                : absl::OkStatus();
        };
        if (entries.reference.key == kSequenceKey) {
          TFLQ_RETURN_IF_ERROR(ForEachLogitWindow(step, add));
        } else {
          for (size_t p = 0; p < programs.size(); ++p) TFLQ_RETURN_IF_ERROR(step.Run(p));
          std::vector<TensorView> got;
          for (const size_t i : entries.output_of)
            got.push_back(step.Output(programs.size() - 1, i));
          TFLQ_RETURN_IF_ERROR(add(ReferenceOutputs(step), got, {}));
        }
        Tally& tally = *whole;
        const Subgraph& graph = candidate.subgraphs[entries.candidate.subgraph];
        for (size_t i = 0; i < entries.input_of.size(); ++i)
          tally.inputs.push_back(TallyInput(
              step.sample[i], graph.tensors[entries.candidate.inputs[entries.input_of[i]].tensor]));
        tallies[step.feed].Add(step.index, std::move(tally));
        return absl::OkStatus();
      }));

  Comparison comparison;
  TFLQ_ASSIGN_OR_RETURN(comparison.metric, observer.Summarize(intervals));
  // Feeds for the same entry add up to one set of figures.
  std::vector<bool> added(feeds_.size());
  for (size_t f = 0; f < feeds_.size(); ++f) {
    comparison.samples += feeds_[f].samples->size();
    if (added[f]) continue;
    Tally total = tallies[f].total();
    for (size_t later = f + 1; later < feeds_.size(); ++later) {
      if (entries_[later].key != entries_[f].key) continue;
      total.Merge(tallies[later].total());
      added[later] = true;
    }
    AppendFigures(entries_[f], total, comparison);
  }
  return comparison;
}

absl::StatusOr<Comparison> Compare(const Model& reference, const Model& candidate,
                                   std::span<const Feed> feeds, const EvaluatorOptions& options) {
  TFLQ_ASSIGN_OR_RETURN(const Evaluator evaluator,
                        Evaluator::Create(reference, {feeds.begin(), feeds.end()}, options));
  TFLQ_ASSIGN_OR_RETURN(Comparison comparison,
                        evaluator.Evaluate(candidate, "verifying", Intervals::kCompute));
  for (const Entry& entry : Entries(reference)) {
    const auto fed = [&](const Feed& feed) {
      const std::string key = FindEntry(reference, feed.signature)->key;
      return key == entry.key || (key == kSequenceKey && RunsOnSequences(reference, entry.key));
    };
    if (entry.key == kSequenceKey || std::ranges::any_of(feeds, fed)) continue;
    comparison.warnings.push_back(
        Cat("signature ", Quoted(entry.key), " has no data, and was not compared."));
  }
  std::ranges::move(ComparisonWarnings(comparison), std::back_inserter(comparison.warnings));
  return comparison;
}

}  // namespace tflq
