#include "converter/search/scorer.h"

#include <algorithm>

namespace tflq {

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
                                      const RunSettings& settings) {
  Scorer scorer(reference, std::move(feeds), settings);
  scorer.selections_ = FindSelections(reference, settings.runtime);
  TFLQ_RETURN_IF_ERROR(scorer.RecordOutputs());
  return scorer;
}

absl::StatusOr<Scorer> Scorer::ForGate(const Model& reference, std::vector<Feed> feeds,
                                       const RunSettings& settings, std::vector<int64_t> labels) {
  Scorer scorer(reference, std::move(feeds), settings);
  scorer.labels_ = std::move(labels);
  TFLQ_RETURN_IF_ERROR(scorer.RecordOutputs());
  return scorer;
}

absl::Status Scorer::RecordOutputs() {
  const Model model = WithSelectionInputs(reference_, reference_, selections_);
  double bytes = 0;
  for (const Feed& feed : feeds_) {
    TFLQ_ASSIGN_OR_RETURN(const Entry entry, FindEntry(model, feed.signature));
    FeedOutputs& outputs = wanted_.emplace_back();
    for (const NamedTensor& output : entry.outputs) {
      const bool judged =
          model.subgraphs[entry.subgraph].tensors[output.tensor].type == DType::kFloat32 &&
          !selections_.downstream.contains({entry.subgraph, output.tensor});
      outputs.names.push_back(output.name);
      outputs.judged.push_back(judged);
      outputs.parts.push_back(
          judged ? FindParts(model, entry.subgraph, output.tensor, settings_.runtime)
                 : OutputParts());
    }
    for (const NamedTensor& output : entry.outputs) {
      bytes += 4.0 *
               static_cast<double>(model.subgraphs[entry.subgraph].tensors[output.tensor].size()) *
               static_cast<double>(feed.samples->size());
    }
  }
  TFLQ_ASSIGN_OR_RETURN(const auto program, Program::Create(model, settings_.runtime));
  if (bytes > static_cast<double>(settings_.job.memory_budget) / 4) {
    rerun_ = program;
    return absl::OkStatus();
  }
  for (size_t f = 0; f < feeds_.size(); ++f) {
    wanted_[f].values.assign(feeds_[f].samples->size(),
                             std::vector<std::vector<float>>(wanted_[f].names.size()));
  }
  return ForEachSample({&program, 1}, feeds_, settings_, "", [&](const SampleStep& step) {
    TFLQ_RETURN_IF_ERROR(step.Run(0));
    std::vector<std::vector<float>>& values = wanted_[step.feed].values[step.index];
    for (size_t i = 0; i < values.size(); ++i) ToReal(step.Output(0, i), values[i]);
    return absl::OkStatus();
  });
}

std::vector<ScoredPiece> Scorer::EmptyPieces(size_t feed) const {
  std::vector<ScoredPiece> pieces;
  const FeedOutputs& outputs = wanted_[feed];
  for (size_t i = 0; i < outputs.names.size(); ++i) {
    pieces.push_back({OutputLabel(outputs.names[i])});
    for (const std::string& part : outputs.parts[i].names) {
      pieces.push_back({Cat("part '", part, "' of ", OutputLabel(outputs.names[i])), true});
    }
  }
  return pieces;
}

absl::StatusOr<Score> Scorer::Measure(const Model& candidate, std::string_view stage) const {
  struct SampleScore {
    std::vector<ErrorSums> errors;
    int lost = 0;
  };
  std::vector<std::vector<SampleScore>> scores;
  for (const Feed& feed : feeds_) scores.emplace_back(feed.samples->size());
  struct Buffers {
    std::vector<float> want;
    std::vector<float> got;
  };
  std::vector<Buffers> buffers(std::max(settings_.job.threads, 1));
  TFLQ_ASSIGN_OR_RETURN(
      const auto program,
      Program::Create(WithSelectionInputs(candidate, reference_, selections_), settings_.runtime));
  std::vector programs = {program};
  if (rerun_ != nullptr) programs.push_back(rerun_);
  TFLQ_RETURN_IF_ERROR(
      ForEachSample(programs, feeds_, settings_, stage, [&](const SampleStep& step) {
        for (size_t p = 0; p < programs.size(); ++p) TFLQ_RETURN_IF_ERROR(step.Run(p));
        const FeedOutputs& outputs = wanted_[step.feed];
        SampleScore& score = scores[step.feed][step.index];
        std::vector<float>& got = buffers[step.worker].got;
        for (size_t i = 0; i < outputs.names.size(); ++i) {
          if (rerun_ != nullptr) ToReal(step.Output(1, i), buffers[step.worker].want);
          const std::vector<float>& want =
              rerun_ != nullptr ? buffers[step.worker].want : outputs.values[step.index][i];
          const OutputParts& parts = outputs.parts[i];
          ToReal(step.Output(0, i), got);
          // Outputs whose size depends on the data may differ in it; what is missing counts as
          // zero.
          got.resize(want.size());
          const size_t whole = score.errors.size();
          score.errors.resize(whole + 1 + parts.names.size());
          if (outputs.judged[i]) score.errors[whole].Add(want, got);
          for (size_t at = 0; parts.part_of.size() == want.size() && at < want.size(); ++at) {
            if (parts.part_of[at] >= 0)
              score.errors[whole + 1 + parts.part_of[at]].Add(want[at], got[at]);
          }
          if (i == 0 && step.feed == 0 && step.index < labels_.size() && !want.empty()) {
            score.lost = int{TopClass(want) == labels_[step.index]} -
                         int{TopClass(got) == labels_[step.index]};
          }
        }
        return absl::OkStatus();
      }));

  // Summed in the samples' order, so that threads cannot change the result.
  Score total;
  int64_t lost = 0;
  double terms = 0;
  for (size_t f = 0; f < feeds_.size(); ++f) {
    std::vector<ScoredPiece> pieces = EmptyPieces(f);
    for (const SampleScore& score : scores[f]) {
      for (size_t p = 0; p < pieces.size(); ++p) {
        pieces[p].error.Merge(score.errors[p]);
        if (pieces[p].is_part || score.errors[p].signal == 0) continue;
        total.typical_db += (score.errors[p].SqnrDb() - total.typical_db) / ++terms;
      }
      lost += score.lost;
    }
    std::ranges::copy_if(pieces, std::back_inserter(total.pieces), [](const ScoredPiece& piece) {
      return piece.error.signal > 0 || piece.error.broken > 0;
    });
  }
  if (!labels_.empty())
    total.drop = 100.0 * static_cast<double>(lost) / static_cast<double>(labels_.size());
  return total;
}

}  // namespace tflq
