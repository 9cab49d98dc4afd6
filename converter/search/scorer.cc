#include "converter/search/scorer.h"

#include <algorithm>
#include <numeric>

#include "calibration/tensor_bytes.h"
#include "converter/narrow/divergence.h"
#include "converter/normalize/normalize.h"
#include "runtime/decoder.h"
#include "schema/model_file.h"

namespace tflq {
namespace {

void CentreRows(RealOutput& output) {
  const auto width = static_cast<size_t>(output.shape.back());
  for (size_t at = 0; at < output.values.size(); at += width) {
    const std::span<float> row = std::span(output.values).subspan(at, width);
    const auto mean = static_cast<float>(std::accumulate(row.begin(), row.end(), 0.0) /
                                         static_cast<double>(width));
    for (float& value : row) value -= mean;
  }
}

}  // namespace

double ScoredPiece::HealthDb() const {
  // With these allowances, an output counts as ruined about where the summary starts to warn of it.
  constexpr double kWorstSampleAllowance = 14;
  constexpr double kVariationAllowance = 8;
  return std::min({error.SqnrDb(), spread.worst_sample_db + kWorstSampleAllowance,
                   spread.variation_db + kVariationAllowance});
}

TypicalGain::TypicalGain(std::span<const double> gains) {
  const auto n = static_cast<double>(gains.size());
  double squares = 0;
  for (const double gain : gains) {
    db += gain / n;
    squares += gain * gain;
  }
  if (n > 1) standard_error = std::sqrt(std::max(squares / n - db * db, 0.0) / (n - 1));
}

TypicalGain TypicalGain::Of(const Score& before, const Score& after) {
  std::vector<double> gains = after.sample_db;
  // A model that could not be run has no figures for its samples.
  if (gains.empty() || gains.size() != before.sample_db.size())
    return TypicalGain(std::array{after.MeanDb() - before.MeanDb()});
  for (size_t i = 0; i < gains.size(); ++i) gains[i] -= before.sample_db[i];
  return TypicalGain(gains);
}

const ScoredPiece* Score::LeastHealthy() const {
  const auto least = std::ranges::min_element(pieces, {}, &ScoredPiece::HealthDb);
  return least == pieces.end() ? nullptr : &*least;
}

double Score::MeanDb() const {
  double sum = 0;
  int count = 0;
  for (const ScoredPiece& piece : pieces) {
    if (piece.is_part) continue;
    sum += piece.error.SqnrDb();
    ++count;
  }
  return count == 0 ? kSqnrLimit : sum / count;
}

const ScoredPiece* Score::Worst() const {
  const auto worst = std::ranges::min_element(
      pieces, {}, [](const ScoredPiece& piece) { return piece.error.SqnrDb(); });
  return worst == pieces.end() ? nullptr : &*worst;
}

double Score::WorstDb() const { return pieces.empty() ? kSqnrLimit : Worst()->error.SqnrDb(); }

absl::StatusOr<Scorer> Scorer::Create(const Model& reference, std::vector<Feed> feeds,
                                      const RunSettings& settings, const FloatPass& pass) {
  Scorer scorer(reference, std::move(feeds), settings);
  scorer.selections_ = FindSelections(reference, settings.runtime);
  TFLQ_RETURN_IF_ERROR(scorer.RecordReference(pass));
  return scorer;
}

absl::StatusOr<Scorer> Scorer::ForGate(const Model& reference, std::vector<Feed> feeds,
                                       const RunSettings& settings, MetricPtr metric) {
  Scorer scorer(reference, std::move(feeds), settings);
  scorer.metric_ = std::move(metric);
  TFLQ_RETURN_IF_ERROR(scorer.RecordReference());
  return scorer;
}

void Scorer::CentreTokenScores() {
  for (size_t f = 0; f < feeds_.size(); ++f) {
    const Subgraph& graph =
        reference_.subgraphs[FindEntry(reference_, feeds_[f].signature)->subgraph];
    for (size_t i = 0; i < wanted_[f].tensors.size(); ++i)
      wanted_[f].centred[i] = ScoresTokens(graph, wanted_[f].tensors[i]);
  }
}

bool Scorer::ObservesSamples() const {
  return metric_ && metric_->input() != MetricInput::kModelFile;
}

absl::Status Scorer::RecordReference(const FloatPass& pass) {
  const Model model = WithSelectionInputs(reference_, reference_, selections_);

  TFLQ_ASSIGN_OR_RETURN(const TensorBytes sizes, TensorBytesOn(model, feeds_, settings_));
  for (const Feed& feed : feeds_) {
    TFLQ_ASSIGN_OR_RETURN(const Entry entry, FindEntry(model, feed.signature));
    FeedOutputs& outputs = wanted_.emplace_back();
    for (const NamedTensor& output : entry.outputs) {
      const Tensor& tensor = model.subgraphs[entry.subgraph].tensors[output.tensor];
      const bool judged = tensor.type == DType::kFloat32 &&
                          !selections_.downstream.contains({entry.subgraph, output.tensor});
      outputs.names.push_back(output.name);
      outputs.tensors.push_back(output.tensor);
      outputs.centred.push_back(false);
      outputs.judged.push_back(judged);
      outputs.judges_variation.push_back(
          JudgesVariation(model.subgraphs[entry.subgraph], output.tensor));
      outputs.parts.push_back(
          judged ? FindParts(model, entry.subgraph, output.tensor, settings_.runtime)
                 : OutputParts());
      output_bytes_ += static_cast<double>(sizes[entry.subgraph][output.tensor]) * 32 /
                       std::max(TypeBits(tensor.type), 1) *
                       static_cast<double>(feed.samples->size());
    }
  }
  TFLQ_ASSIGN_OR_RETURN(const auto program, Program::Create(model, settings_.runtime));
  if (output_bytes_ > static_cast<double>(settings_.job.memory_budget) / 4) rerun_ = program;
  if (rerun_ && !ObservesSamples()) return pass ? pass(model, nullptr) : absl::OkStatus();
  for (size_t f = 0; f < feeds_.size() && !rerun_; ++f) {
    wanted_[f].values.resize(feeds_[f].samples->size());
  }
  if (ObservesSamples()) observed_.resize(feeds_[0].samples->size());
  const auto record = [&](const SampleStep& step) {
    std::vector<RealOutput> outputs;
    ReadOutputs(step, 0, outputs);
    if (ObservesSamples() && step.feed == 0) {
      TFLQ_ASSIGN_OR_RETURN(observed_[step.index],
                            metric_->Observe({step.index, step.sample, outputs, outputs}));
    }
    if (!rerun_) wanted_[step.feed].values[step.index] = std::move(outputs);
    return absl::OkStatus();
  };
  if (pass) return pass(model, record);
  return ForEachSample({&program, 1}, feeds_, settings_, "running in float",
                       [&](const SampleStep& step) {
                         TFLQ_RETURN_IF_ERROR(step.Run(0));
                         return record(step);
                       });
}

void Scorer::ReadOutputs(const SampleStep& step, size_t program,
                         std::vector<RealOutput>& outputs) const {
  outputs.resize(wanted_[step.feed].names.size());
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i].Assign(step.Output(program, i));
}

std::vector<ErrorSums> Scorer::FeedOutputs::Errors(std::span<const RealOutput> reference,
                                                   std::span<RealOutput> candidate) const {
  std::vector<ErrorSums> errors;
  for (size_t i = 0; i < names.size(); ++i) {
    const std::vector<float>& want = reference[i].values;
    std::vector<float>& got = candidate[i].values;
    // Outputs whose size depends on the data may differ in it; what is missing counts as zero.
    got.resize(want.size());
    const size_t whole = errors.size();
    errors.resize(whole + 1 + parts[i].names.size());
    if (judged[i]) errors[whole].Add(want, got);
    const std::vector<int32_t>& part_of = parts[i].part_of;
    for (size_t at = 0; part_of.size() == want.size() && at < want.size(); ++at) {
      if (part_of[at] >= 0) errors[whole + 1 + part_of[at]].Add(want[at], got[at]);
    }
  }
  return errors;
}

std::vector<ScoredPiece> Scorer::FeedOutputs::EmptyPieces() const {
  std::vector<ScoredPiece> pieces;
  for (size_t i = 0; i < names.size(); ++i) {
    pieces.push_back({OutputLabel(names[i])});
    for (const std::string& part : parts[i].names) {
      pieces.push_back({Cat("part '", part, "' of ", OutputLabel(names[i])), true});
    }
  }
  return pieces;
}

absl::StatusOr<Score> Scorer::Measure(const Model& candidate, std::string_view stage) const {
  Observations seen = {observed_, std::vector<Observation>(observed_.size())};
  Score score;
  if (measures_error_ || ObservesSamples()) {
    TFLQ_ASSIGN_OR_RETURN(score, RunSamples(candidate, stage, seen.candidate));
  }
  if (!metric_) return score;
  if (!ObservesSamples()) {
    Model finished = candidate;
    RemoveSequenceEntry(finished);
    FinishModel(finished, settings_.runtime);
    TFLQ_ASSIGN_OR_RETURN(const std::vector<Bytes> pieces, WriteModel(finished));
    absl::StatusOr<Observations> scores = metric_->ObserveFile(Join(pieces));
    if (!scores.ok()) return Score{.metric_failure = scores.status()};
    seen = *std::move(scores);
  }
  const absl::StatusOr<MetricResult> result = metric_->Summarize(seen, Intervals::kSkip);
  if (!result.ok()) return Score{.metric_failure = result.status()};
  score.metric = result->main();
  return score;
}

absl::StatusOr<Score> Scorer::RunSamples(const Model& candidate, std::string_view stage,
                                         std::vector<Observation>& observed) const {
  // For each feed, for each sample, for each piece.
  std::vector<std::vector<std::vector<ErrorSums>>> errors;
  // For each feed, for each sample, for each output.
  std::vector<std::vector<std::vector<SpreadSums>>> spreads;
  for (const Feed& feed : feeds_) {
    errors.emplace_back(feed.samples->size());
    spreads.emplace_back(feed.samples->size());
  }
  struct Buffers {
    std::vector<RealOutput> want;
    std::vector<RealOutput> got;
  };
  std::vector<Buffers> buffers(std::max(settings_.job.threads, 1));
  TFLQ_ASSIGN_OR_RETURN(
      const auto program,
      Program::Create(WithSelectionInputs(candidate, reference_, selections_), settings_.runtime));
  std::vector programs = {program};
  if (rerun_ && (measures_error_ || metric_->input() == MetricInput::kBothOutputs)) {
    programs.push_back(rerun_);
  }
  TFLQ_RETURN_IF_ERROR(
      ForEachSample(programs, feeds_, settings_, stage, [&](const SampleStep& step) {
        for (size_t p = 0; p < programs.size(); ++p) TFLQ_RETURN_IF_ERROR(step.Run(p));
        const FeedOutputs& outputs = wanted_[step.feed];
        Buffers& buffer = buffers[step.worker];
        ReadOutputs(step, 0, buffer.got);
        if (programs.size() > 1) ReadOutputs(step, 1, buffer.want);
        std::span<const RealOutput> want = rerun_ ? buffer.want : outputs.values[step.index];
        if (ObservesSamples() && step.feed == 0) {
          TFLQ_ASSIGN_OR_RETURN(observed[step.index],
                                metric_->Observe({step.index, step.sample, buffer.got, want}));
        }
        if (!measures_error_) return absl::OkStatus();
        if (std::ranges::any_of(outputs.centred, std::identity())) {
          if (!rerun_) buffer.want = outputs.values[step.index];
          want = buffer.want;
          for (size_t i = 0; i < want.size(); ++i) {
            for (RealOutput* output : {&buffer.want[i], &buffer.got[i]}) {
              if (outputs.centred[i]) CentreRows(*output);
            }
          }
        }
        const std::vector<ErrorSums>& own = errors[step.feed][step.index] =
            outputs.Errors(want, buffer.got);
        for (size_t i = 0, piece = 0; i < want.size();
             piece += 1 + outputs.parts[i++].names.size()) {
          spreads[step.feed][step.index].push_back(SpreadSums::Of(
              own[piece], std::span(want[i].values)
                              .first(outputs.judges_variation[i] ? want[i].values.size() : 0)));
        }
        return absl::OkStatus();
      }));

  // Summed in the samples' order, so that threads cannot change the result.
  Score total;
  for (size_t f = 0; f < feeds_.size(); ++f) {
    std::vector<ScoredPiece> pieces = wanted_[f].EmptyPieces();
    for (const std::vector<ErrorSums>& sample : errors[f]) {
      for (size_t p = 0; p < sample.size(); ++p) {
        pieces[p].error.Merge(sample[p]);
        if (pieces[p].is_part || sample[p].signal == 0) continue;
        total.sample_db.push_back(sample[p].SqnrDb());
      }
    }
    size_t output = 0;
    for (ScoredPiece& piece : pieces) {
      if (piece.is_part || !measures_error_) continue;
      SpreadSums sums;
      for (const std::vector<SpreadSums>& sample : spreads[f]) sums.Merge(sample[output]);
      piece.spread = {sums, piece.error};
      ++output;
    }
    std::ranges::copy_if(pieces, std::back_inserter(total.pieces), [](const ScoredPiece& piece) {
      return piece.error.signal > 0 || piece.error.broken > 0;
    });
  }
  return total;
}

}  // namespace tflq
