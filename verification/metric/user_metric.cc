#include "verification/metric/user_metric.h"

#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/file.h"
#include "base/process.h"
#include "verification/metric/bootstrap.h"
#include "verification/wording.h"

namespace tflq {
namespace {

// Enough for the end of a traceback.
constexpr size_t kShownOutputBytes = 2000;

absl::StatusOr<std::vector<Observation>> ScoreFile(const FileScorer& scorer, const Bytes& model) {
  TFLQ_ASSIGN_OR_RETURN(const std::vector<double> scores, scorer(model));
  TFLQ_ENSURE(!scores.empty(), "it gave no score");
  std::vector<Observation> observations;
  for (const double score : scores) {
    TFLQ_ENSURE(std::isfinite(score), "it gave ", score, ", which is not a finite number");
    observations.push_back({score});
  }
  return observations;
}

class UserMetric : public Metric {
 public:
  UserMetric(FileScorer scorer, std::string name, std::vector<Observation> reference)
      : scorer_(std::move(scorer)), name_(std::move(name)), reference_(std::move(reference)) {}

  MetricInput input() const override { return MetricInput::kModelFile; }

  absl::StatusOr<Observations> ObserveFile(const Bytes& candidate) const override {
    absl::StatusOr<std::vector<Observation>> scores = ScoreFile(scorer_, candidate);
    if (!scores.ok()) return Annotate(scores.status(), Cat(name_, ", on the quantized model"));
    TFLQ_ENSURE(scores->size() == reference_.size(), name_, " gave ",
                Counted(reference_.size(), "score"), " for the reference, but ", scores->size(),
                " for the quantized model");
    return Observations{reference_, *std::move(scores)};
  }

  absl::StatusOr<MetricResult> Summarize(const Observations& seen,
                                         Intervals intervals) const override {
    const int64_t count = std::ssize(seen.reference);
    return MetricResult{
        .figures = {MeasureFigure({"custom", "score", FigureScale::kScore}, seen, MeanQuality,
                                  intervals)},
        .truth = "its own labels",
        .subject = count > 1 ? Cat("the mean of ", count, " scores from ", name_)
                             : Cat("the one score from ", name_,
                                   " (a score for each sample would give a confidence interval)"),
        .labelled = true,
        .own_data = true,
        .samples = count};
  }

 private:
  FileScorer scorer_;
  std::string name_;
  std::vector<Observation> reference_;
};

// Empty unless the line holds only numbers, which may be printed as a list.
std::vector<double> NumbersOnLine(absl::string_view line) {
  std::vector<double> numbers;
  for (const absl::string_view word :
       absl::StrSplit(line, absl::ByAnyChar(" \t\r[]"), absl::SkipEmpty())) {
    // A comma only counts before a space, so that a decimal comma is an error and not two scores.
    if (!absl::SimpleAtod(absl::StripSuffix(word, ","), &numbers.emplace_back())) return {};
  }
  return numbers;
}

std::string ShownOutput(const ProgramResult& result) {
  std::string shown;
  for (const auto& [stream, whole] :
       {std::pair("output", &result.standard_output), std::pair("error", &result.standard_error)}) {
    const std::string text(absl::StripAsciiWhitespace(*whole));
    const size_t cut = text.size() - std::min(text.size(), kShownOutputBytes);
    if (text.empty()) continue;
    shown += Cat("; its standard ", stream, ": ", cut > 0 ? "..." : "");
    // A message is one line.
    for (const char c : text.substr(cut)) shown += c == '\n' ? " | " : std::string(1, c);
  }
  return shown.empty() ? "; it printed nothing" : shown;
}

absl::StatusOr<std::vector<double>> ReadScores(const ProgramResult& result) {
  TFLQ_ENSURE(result.signal == 0, "it was ended by signal ", result.signal, ShownOutput(result));
  TFLQ_ENSURE(result.exit_status == 0, "it failed with exit status ", result.exit_status,
              ShownOutput(result));
  const std::vector<absl::string_view> lines =
      absl::StrSplit(result.standard_output, '\n', absl::SkipWhitespace());
  std::vector<double> scores = NumbersOnLine(lines.empty() ? "" : lines.back());
  TFLQ_ENSURE(!scores.empty(), "the last line that it prints must hold a number and nothing else",
              ShownOutput(result));
  TFLQ_ENSURE(lines.size() == 1 || NumbersOnLine(lines[lines.size() - 2]).empty(),
              "it printed several lines of numbers; print the score alone, or the scores of all ",
              "samples on one line", ShownOutput(result));
  return scores;
}

}  // namespace

absl::StatusOr<MetricPtr> MakeUserMetric(FileScorer scorer, std::string name,
                                         const Bytes& reference) {
  absl::StatusOr<std::vector<Observation>> scores = ScoreFile(scorer, reference);
  if (!scores.ok()) return Annotate(scores.status(), Cat(name, ", on the reference"));
  return std::make_shared<const UserMetric>(std::move(scorer), std::move(name), *std::move(scores));
}

FileScorer ProgramScorer(std::vector<std::string> command, Job job) {
  return [command = std::move(command),
          job = std::move(job)](const Bytes& model) -> absl::StatusOr<std::vector<double>> {
    TFLQ_ASSIGN_OR_RETURN(const TemporaryFolder folder, TemporaryFolder::Create());
    std::vector<std::string> arguments = command;
    arguments.push_back(folder.Path("model.tflite"));
    TFLQ_RETURN_IF_ERROR(WriteFileAtomically(arguments.back(), {&model, 1}));
    TFLQ_ASSIGN_OR_RETURN(const ProgramResult result,
                          RunProgram(arguments, job, "running the metric"));
    return ReadScores(result);
  };
}

}  // namespace tflq
