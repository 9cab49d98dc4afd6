#include "converter/search/validator.h"

#include "runtime/decoder.h"
#include "schema/model_file.h"

namespace tflq {
namespace {

// Outputs that take more than this part of the memory budget are computed anew each time.
constexpr int64_t kKeptShare = 4;

}  // namespace

absl::StatusOr<Validator> Validator::Create(const Workbench& bench, std::vector<Feed> feeds,
                                            std::optional<int64_t> most_bytes,
                                            const Evaluator::FloatPass& pass) {
  Selections selections = FindSelections(bench.model, bench.run.runtime);
  TFLQ_ASSIGN_OR_RETURN(
      Evaluator evaluator,
      Evaluator::Create(WithSelectionInputs(bench.model, bench.model, selections), std::move(feeds),
                        {.run = bench.run, .meanings = bench.meanings}));
  TFLQ_RETURN_IF_ERROR(
      evaluator.KeepOutputs(most_bytes.value_or(bench.run.job.memory_budget / kKeptShare), pass));
  return Validator(std::move(evaluator), bench, std::move(selections));
}

absl::StatusOr<Validator> Validator::ForGate(const Workbench& bench, std::vector<Feed> feeds,
                                             MetricPtr metric) {
  TFLQ_ASSIGN_OR_RETURN(Evaluator evaluator, Evaluator::Create(bench.model, std::move(feeds),
                                                               {.run = bench.run,
                                                                .metric = std::move(metric),
                                                                .meanings = bench.meanings}));
  TFLQ_RETURN_IF_ERROR(evaluator.KeepOutputs(bench.run.job.memory_budget / kKeptShare));
  Validator validator(std::move(evaluator), bench, {});
  validator.finishes_ = !HasSequenceEntry(bench.model);
  return validator;
}

absl::StatusOr<Comparison> Validator::Measure(const Model& candidate,
                                              std::string_view stage) const {
  Model judged = Exposed(candidate);
  if (finishes_) FinishForTarget(judged, plan_options_);
  absl::StatusOr<Comparison> comparison = evaluator_.Evaluate(judged, stage);
  if (absl::IsCancelled(comparison.status())) return comparison;
  if (!comparison.ok()) return Comparison::OfFailure();
  const MetricPtr& metric = evaluator_.options().metric;
  if (!metric || metric->input() != MetricInput::kModelFile) return comparison;
  if (!finishes_) {
    RemoveSequenceEntry(judged);
    FinishForTarget(judged, plan_options_);
  }
  TFLQ_ASSIGN_OR_RETURN(const std::vector<Bytes> pieces, WriteModel(judged));
  TFLQ_ASSIGN_OR_RETURN(const Observations seen, metric->ObserveFile(Join(pieces)));
  TFLQ_ASSIGN_OR_RETURN(comparison->metric, metric->Summarize(seen, Intervals::kSkip));
  return comparison;
}

}  // namespace tflq
