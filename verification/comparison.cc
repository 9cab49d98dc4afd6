#include "verification/comparison.h"

#include <algorithm>
#include <cstring>

#include "kernels/statistics.h"
#include "runtime/decoder.h"
#include "verification/classifier.h"
#include "verification/comparison_warnings.h"
#include "verification/in_order.h"
#include "verification/model_pair.h"
#include "verification/parts.h"
#include "verification/wording.h"

namespace tflq {
namespace {

// How one output is judged.
struct OutputPlan {
  size_t index = 0;
  int32_t tensor = kNoTensor;
  bool discrete = false;
  // For a classifier, the length of a row; else 0.
  int64_t scores = 0;
  OutputParts parts;
  bool judges_variation = false;
};

struct OutputTally {
  ErrorSums error;
  Share agreement;
  int64_t shape_mismatches = 0;
  std::vector<ErrorSums> parts;
  SpreadSums spread;
};

// Of one sample, or of many.
struct Tally {
  std::vector<Range> ranges;
  std::vector<Share> clipped;
  std::vector<OutputTally> outputs;

  void Merge(const Tally& other) {
    for (size_t i = 0; i < ranges.size(); ++i) {
      ranges[i] = Hull(ranges[i], other.ranges[i]);
      clipped[i].Merge(other.clipped[i]);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const OutputTally& more = other.outputs[i];
      outputs[i].error.Merge(more.error);
      outputs[i].spread.Merge(more.spread);
      outputs[i].agreement.Merge(more.agreement);
      outputs[i].shape_mismatches += more.shape_mismatches;
      for (size_t p = 0; p < more.parts.size(); ++p) outputs[i].parts[p].Merge(more.parts[p]);
    }
  }
};

// One worker's real values of an output, from each model.
struct Values {
  std::vector<float> want;
  std::vector<float> got;
};

bool IsDiscrete(const Tensor& tensor) {
  const bool integer = BoundsOf(tensor.type).hi > 0 && TypeBits(tensor.type) >= 8;
  return !HoldsReals(tensor) && (integer || tensor.type == DType::kBool);
}

bool IsComparable(const Tensor& tensor) {
  return HoldsReals(tensor) || IsDiscrete(tensor) || tensor.type == DType::kComplex64;
}

std::vector<OutputPlan> PlanOutputs(const Model& model, const Entry& entry,
                                    const RuntimeOptions& options,
                                    std::vector<std::string>& warnings) {
  const Subgraph& graph = model.subgraphs[entry.subgraph];
  std::vector<OutputPlan> plans;
  for (size_t i = 0; i < entry.outputs.size(); ++i) {
    const int32_t output = entry.outputs[i].tensor;
    const Tensor& tensor = graph.tensors[output];
    if (!IsComparable(tensor)) {
      warnings.push_back(Cat("output ", Quoted(entry.outputs[i].name), " has the type ",
                             TypeName(tensor.type), ", and was not compared."));
      continue;
    }
    OutputPlan& plan = plans.emplace_back(OutputPlan{i, output, IsDiscrete(tensor)});
    if (IsClassifier(graph, output)) plan.scores = ScoresPerRow(tensor);
    if (HoldsReals(tensor)) plan.parts = FindParts(model, entry.subgraph, output, options);
    plan.judges_variation = JudgesVariation(graph, output);
    if (plan.parts.names.size() < 2) plan.parts = {};
  }
  return plans;
}

void TallyInputs(const Sample& sample, const Subgraph& candidate, const EntryPair& entries,
                 Tally& tally) {
  std::vector<float> converted;
  for (size_t i = 0; i < entries.input_of.size(); ++i) {
    const Tensor& input = candidate.tensors[entries.candidate.inputs[entries.input_of[i]].tensor];
    const Array& array = sample[i];
    std::span<const float> values;
    if (array.type == DType::kFloat32) {
      values = array.As<float>();
    } else if (IsDiscrete(input)) {
      converted = RealValues(array);
      values = converted;
    }
    const Range range = tally.ranges.emplace_back(FindExtent(values).finite);
    Share& clipped = tally.clipped.emplace_back(Share{0, static_cast<int64_t>(values.size())});
    if (IsAffine(input) && Hull(range, RepresentableRange(input)) != RepresentableRange(input)) {
      clipped.hits = CountClipped(input, values);
    }
  }
}

Share EqualElements(const TensorView& want, const TensorView& got, const Values& values) {
  Share share{0, std::max(want.size(), got.size())};
  const int64_t width = ByteSize(want.type, 1);
  for (int64_t i = 0; i < std::min(want.size(), got.size()); ++i) {
    // Bytes are compared where possible, since a float cannot hold every large integer.
    share.hits += want.type == got.type ? std::memcmp(want.As<char>() + i * width,
                                                      got.As<char>() + i * width, width) == 0
                                        : values.want[i] == values.got[i];
  }
  return share;
}

OutputTally TallyOutput(const OutputPlan& plan, const TensorView& want, const TensorView& got,
                        Values& values) {
  OutputTally tally;
  ToReal(want, values.want);
  ToReal(got, values.got);

  tally.shape_mismatches = values.want.size() != values.got.size();
  const size_t size = std::max(values.want.size(), values.got.size());
  values.want.resize(size);
  values.got.resize(size);
  tally.error.Add(values.want, values.got);
  tally.spread =
      SpreadSums::Of(tally.error, std::span(values.want).first(plan.judges_variation ? size : 0));

  if (plan.discrete) tally.agreement = EqualElements(want, got, values);
  for (size_t at = 0; plan.scores > 0 && at + plan.scores <= size; at += plan.scores) {
    tally.agreement.Add(PredictedClass(std::span(values.want).subspan(at, plan.scores)) ==
                        PredictedClass(std::span(values.got).subspan(at, plan.scores)));
  }

  tally.parts.resize(plan.parts.names.size());
  const std::vector<int32_t>& part_of = plan.parts.part_of;
  // The parts were found at the declared shape. They repeat in a larger batch, but after any other
  // change of shape they are unknown.
  const Shape& declared = want.tensor->shape;
  const bool known = !part_of.empty() && size % part_of.size() == 0 && want.rank() > 0 &&
                     declared.size() == want.shape.size() &&
                     std::equal(declared.begin() + 1, declared.end(), want.shape.begin() + 1);
  for (size_t at = 0; known && at < size; at += part_of.size()) {
    for (size_t i = 0; i < part_of.size(); ++i) {
      if (part_of[i] >= 0) tally.parts[part_of[i]].Add(values.want[at + i], values.got[at + i]);
    }
  }
  return tally;
}

// Shows one sample's outputs to the metric and to the gallery.
class SampleObserver {
 public:
  SampleObserver(const CompareOptions& options, const SampleSource& samples)
      : options_(options), samples_(samples), outputs_(std::max(1, options.run.job.threads)) {
    if (!options.metric || options.metric->input() == MetricInput::kModelFile) return;
    seen_.reference.resize(samples.size());
    seen_.candidate.resize(samples.size());
  }

  absl::Status Observe(const SampleStep& step, const EntryPair& entries, const Tally& tally) {
    if (seen_.reference.empty() && options_.gallery == nullptr) return absl::OkStatus();
    auto& [want, got] = outputs_[step.worker];
    want.resize(entries.output_of.size());
    got.resize(want.size());
    for (size_t i = 0; i < want.size(); ++i) {
      want[i].Assign(step.Output(kReference, i));
      got[i].Assign(step.Output(kCandidate, entries.output_of[i]));
      // Another tool may have dropped or added axes of extent 1.
      if (got[i].values.size() == want[i].values.size()) got[i].shape = want[i].shape;
    }
    const MetricSample sample = {step.index, step.sample, got, want};
    if (!seen_.reference.empty()) {
      TFLQ_ASSIGN_OR_RETURN(seen_.reference[step.index],
                            options_.metric->Observe({step.index, step.sample, want, want}));
      TFLQ_ASSIGN_OR_RETURN(seen_.candidate[step.index], options_.metric->Observe(sample));
    }
    if (options_.gallery == nullptr) return absl::OkStatus();
    double lowest_db = kSqnrLimit;
    for (const OutputTally& output : tally.outputs) {
      lowest_db = std::min(lowest_db, output.error.SqnrDb());
    }
    options_.gallery->Offer(sample, samples_.Name(step.index), lowest_db);
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<MetricResult>> Summarize() const {
    if (seen_.reference.empty()) return std::nullopt;
    return options_.metric->Summarize(seen_, Intervals::kCompute);
  }

 private:
  const CompareOptions& options_;
  const SampleSource& samples_;
  // For each worker, those of the reference and of the candidate.
  std::vector<std::array<std::vector<RealOutput>, 2>> outputs_;
  Observations seen_;
};

// Feeds for the same entry add up to one set of figures.
void AppendFigures(const Entry& entry, std::span<const OutputPlan> plans, const Tally& tally,
                   bool name_signature, Comparison& comparison) {
  const std::string signature = name_signature ? entry.key : "";
  for (size_t i = 0; i < entry.inputs.size(); ++i) {
    comparison.inputs.push_back(
        {signature, entry.inputs[i].name, tally.ranges[i], tally.clipped[i]});
  }
  for (size_t i = 0; i < plans.size(); ++i) {
    const OutputPlan& plan = plans[i];
    const OutputTally& sums = tally.outputs[i];
    OutputComparison output{signature, entry.outputs[plan.index].name, plan.discrete, sums.error};
    if (plan.discrete || plan.scores > 0) output.agreement = sums.agreement;
    output.shape_mismatches = sums.shape_mismatches;
    if (!plan.discrete) output.spread = {sums.spread, sums.error};
    for (size_t p = 0; p < sums.parts.size(); ++p) {
      if (sums.parts[p].count > 0) output.parts.push_back({plan.parts.names[p], sums.parts[p]});
    }
    comparison.outputs.push_back(std::move(output));
  }
}

// For each feed, the first one with the same entry.
std::vector<size_t> FirstOfSameEntry(const std::vector<EntryPair>& entries) {
  std::vector<size_t> first(entries.size());
  for (size_t f = 0; f < entries.size(); ++f) {
    while (entries[first[f]].reference.key != entries[f].reference.key) ++first[f];
  }
  return first;
}

}  // namespace

absl::StatusOr<Comparison> Compare(const Model& reference, const Model& candidate,
                                   std::span<const Feed> feeds, const CompareOptions& options) {
  TFLQ_ASSIGN_OR_RETURN(const ModelPair pair,
                        PairModels(reference, candidate, feeds, options.run.runtime));
  Comparison comparison;
  const std::vector<size_t> first = FirstOfSameEntry(pair.entries);
  std::vector<std::vector<OutputPlan>> plans(feeds.size());
  for (size_t f = 0; f < feeds.size(); ++f) {
    comparison.samples += feeds[f].samples->size();
    if (first[f] != f) continue;
    plans[f] =
        PlanOutputs(reference, pair.entries[f].reference, options.run.runtime, comparison.warnings);
  }
  // If the user measures top-1 on an output, it counts as a classifier's even where the graph does
  // not show that.
  const std::optional<size_t> classes =
      options.metric ? options.metric->class_output() : std::nullopt;
  for (OutputPlan& plan : plans[0]) {
    const Entry& entry = pair.entries[0].reference;
    if (plan.index != classes) continue;
    plan.scores =
        ScoresPerRow(reference.subgraphs[entry.subgraph].tensors[entry.outputs[plan.index].tensor]);
  }
  SampleObserver observer(options, *feeds[0].samples);

  std::vector<InOrder<Tally>> tallies(feeds.size());
  std::vector<Values> scratch(std::max(1, options.run.job.threads));

  const auto tally_sample = [&](const SampleStep& step) -> absl::Status {
    for (const size_t program : {kReference, kCandidate}) TFLQ_RETURN_IF_ERROR(step.Run(program));
    const EntryPair& entries = pair.entries[step.feed];
    Values& values = scratch[step.worker];

    Tally tally;
    TallyInputs(step.sample, candidate.subgraphs[entries.candidate.subgraph], entries, tally);
    for (const OutputPlan& plan : plans[first[step.feed]]) {
      tally.outputs.push_back(TallyOutput(plan, step.Output(kReference, plan.index),
                                          step.Output(kCandidate, entries.output_of[plan.index]),
                                          values));
    }
    if (step.feed == 0) TFLQ_RETURN_IF_ERROR(observer.Observe(step, entries, tally));
    tallies[step.feed].Add(step.index, std::move(tally));
    return absl::OkStatus();
  };
  TFLQ_RETURN_IF_ERROR(ForEachSample(pair.programs, feeds, options.run, "verifying", tally_sample));
  TFLQ_ASSIGN_OR_RETURN(comparison.metric, observer.Summarize());

  for (size_t f = 0; f < feeds.size(); ++f) {
    if (first[f] != f) continue;
    Tally total = tallies[f].total();
    for (size_t later = f + 1; later < feeds.size(); ++later) {
      if (first[later] == f) total.Merge(tallies[later].total());
    }
    AppendFigures(pair.entries[f].reference, plans[f], total, reference.signatures.size() > 1,
                  comparison);
  }
  for (const Entry& entry : Entries(reference)) {
    const auto fed = [&](const EntryPair& other) {
      return other.reference.key == entry.key ||
             (other.reference.key == kSequenceKey && IsDecoderKey(entry.key));
    };
    if (entry.key == kSequenceKey || std::ranges::any_of(pair.entries, fed)) continue;
    comparison.warnings.push_back(
        Cat("signature ", Quoted(entry.key), " has no data, and was not compared."));
  }
  for (std::string& warning : ComparisonWarnings(comparison)) {
    comparison.warnings.push_back(std::move(warning));
  }
  return comparison;
}

std::optional<WorstOutput> WorstSqnr(const Comparison& comparison) {
  std::optional<WorstOutput> worst;
  const auto consider = [&](const ErrorSums& error, std::string what) {
    if (!worst || error.SqnrDb() < worst->sqnr_db) worst = {std::move(what), error.SqnrDb()};
  };
  for (const OutputComparison& output : comparison.outputs) {
    if (output.discrete || output.error.count == 0) continue;
    consider(output.error, DescribeOutput(output));
    for (const PartComparison& part : output.parts) {
      consider(part.error, Cat("part ", Quoted(part.name), " of ", DescribeOutput(output)));
    }
  }
  return worst;
}

std::string DescribeOutput(const OutputComparison& output) {
  const std::string name = Cat("output ", Quoted(output.name));
  return output.signature.empty() ? name : Cat(name, " of ", Quoted(output.signature));
}

}  // namespace tflq
