#include "verification/comparison.h"

#include <algorithm>
#include <cstring>

#include "kernels/statistics.h"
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
  bool discrete = false;
  // For a classifier, the length of a row; else 0.
  int64_t scores = 0;
  bool labelled = false;
  OutputParts parts;
};

struct OutputTally {
  ErrorSums error;
  Share agreement;
  int64_t shape_mismatches = 0;
  std::vector<ErrorSums> parts;
};

// Of one sample, or of many.
struct Tally {
  std::vector<Range> ranges;
  std::vector<Share> clipped;
  std::vector<OutputTally> outputs;
  PairedScore top1;
  PairedScore top5;

  void Merge(const Tally& other) {
    for (size_t i = 0; i < ranges.size(); ++i) {
      ranges[i] = Hull(ranges[i], other.ranges[i]);
      clipped[i].Merge(other.clipped[i]);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const OutputTally& more = other.outputs[i];
      outputs[i].error.Merge(more.error);
      outputs[i].agreement.Merge(more.agreement);
      outputs[i].shape_mismatches += more.shape_mismatches;
      for (size_t p = 0; p < more.parts.size(); ++p) outputs[i].parts[p].Merge(more.parts[p]);
    }
    top1.Merge(other.top1);
    top5.Merge(other.top5);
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

int64_t ClassCount(const OutputPlan& plan) { return std::max<int64_t>(plan.scores, 2); }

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
    OutputPlan& plan = plans.emplace_back(OutputPlan{i, IsDiscrete(tensor)});
    if (IsClassifier(graph, output)) plan.scores = ScoresPerRow(tensor);
    if (HoldsReals(tensor)) plan.parts = FindParts(model, entry.subgraph, output, options);
    if (plan.parts.names.size() < 2) plan.parts = {};
  }
  return plans;
}

// Labels are the user's word that the model classifies, so any row of scores will do for them.
absl::Status PlanLabels(const Subgraph& graph, const Entry& entry, const SampleSource& samples,
                        std::span<const int64_t> labels, std::vector<OutputPlan>& plans) {
  TFLQ_ENSURE(labels.size() == samples.size(), "there are ", Counted(labels.size(), "label"),
              " for ", Counted(samples.size(), "sample"));
  const auto row = [&](const OutputPlan& plan) {
    return ScoresPerRow(graph.tensors[entry.outputs[plan.index].tensor]);
  };
  auto plan = std::ranges::find_if(plans, [](const OutputPlan& p) { return p.scores > 0; });
  if (plan == plans.end()) {
    plan = std::ranges::find_if(plans, [&](const OutputPlan& p) { return row(p) > 1; });
  }
  if (plan == plans.end()) {
    return Misuse("labels need a model with an output that holds one score for each class; ",
                  "leave them out, and gate this model with " TFLQ_OPTION(
                      min_sqnr) " or " TFLQ_OPTION(min_agreement));
  }
  plan->scores = row(*plan);
  plan->labelled = true;
  for (size_t i = 0; i < labels.size(); ++i) {
    TFLQ_ENSURE(labels[i] >= 0 && labels[i] < ClassCount(*plan), samples.Name(i), " has the label ",
                labels[i], ", but output ", Quoted(entry.outputs[plan->index].name),
                " has the classes 0 to ", ClassCount(*plan) - 1,
                "; check " TFLQ_OPTION(label_offset));
  }
  return absl::OkStatus();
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
      ToReal({&input, array.type, array.shape, const_cast<uint8_t*>(array.bytes.data())},
             converted);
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
    // Floats do not tell large integers apart.
    share.hits += want.type == got.type ? std::memcmp(want.As<char>() + i * width,
                                                      got.As<char>() + i * width, width) == 0
                                        : values.want[i] == values.got[i];
  }
  return share;
}

int64_t Prediction(std::span<const float> row) {
  return row.size() == 1 ? row[0] > 0.5f : TopClass(row);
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

  if (plan.discrete) tally.agreement = EqualElements(want, got, values);
  for (size_t at = 0; plan.scores > 0 && at + plan.scores <= size; at += plan.scores) {
    tally.agreement.Add(Prediction(std::span(values.want).subspan(at, plan.scores)) ==
                        Prediction(std::span(values.got).subspan(at, plan.scores)));
  }

  tally.parts.resize(plan.parts.names.size());
  const std::vector<int32_t>& part_of = plan.parts.part_of;
  // A larger batch repeats the pattern; any other change of shape leaves the parts unknown.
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

absl::Status TallyLabel(const OutputPlan& plan, const Values& values, int64_t label, Tally& tally) {
  TFLQ_ENSURE(values.want.size() == plan.scores, "there is one label for each sample, but the ",
              "model gives ", values.want.size(), " scores where one row has ", plan.scores);
  tally.top1.Add(Prediction(values.want) == label, Prediction(values.got) == label);
  if (plan.scores > 5) {
    tally.top5.Add(RankOf(values.want, label) < 5, RankOf(values.got, label) < 5);
  }
  return absl::OkStatus();
}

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
    for (size_t p = 0; p < sums.parts.size(); ++p) {
      if (sums.parts[p].count > 0) output.parts.push_back({plan.parts.names[p], sums.parts[p]});
    }
    if (plan.labelled) {
      comparison.accuracy = {output.name, ClassCount(plan), tally.top1};
      if (tally.top5.total() > 0) comparison.accuracy->top5 = tally.top5;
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
  if (!options.labels.empty()) {
    const Entry& entry = pair.entries[0].reference;
    TFLQ_RETURN_IF_ERROR(PlanLabels(reference.subgraphs[entry.subgraph], entry, *feeds[0].samples,
                                    options.labels, plans[0]));
  }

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
      if (plan.labelled && step.feed == 0) {
        TFLQ_RETURN_IF_ERROR(TallyLabel(plan, values, options.labels[step.index], tally));
      }
    }
    tallies[step.feed].Add(step.index, std::move(tally));
    return absl::OkStatus();
  };
  TFLQ_RETURN_IF_ERROR(ForEachSample(pair.programs, feeds, options.run, "verifying", tally_sample));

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
    const auto fed = [&](const EntryPair& other) { return other.reference.key == entry.key; };
    if (std::ranges::any_of(pair.entries, fed)) continue;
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
