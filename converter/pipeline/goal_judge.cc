#include "converter/pipeline/goal_judge.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "verification/gates.h"
#include "verification/wording.h"

namespace tflq {
namespace {

constexpr double kBitDb = 6;

double DropOf(const Comparison& comparison) {
  return comparison.metric ? comparison.metric->main().drop : kInfinity;
}

// In percent.
double LeastAgreement(const Comparison& comparison) {
  double least = comparison.samples > 0 ? 100 : 0;
  for (const OutputComparison& output : comparison.outputs) {
    if (output.agreement && output.agreement->total > 0)
      least = std::min(least, output.agreement->Percent());
  }
  return least;
}

// For a value that must not pass a limit.
double BitsOfMargin(double value, double first, double limit) {
  const double excess = GateExcess(value, limit);
  const double unit = std::clamp(std::abs(first - limit), 1e-6, 1e6);
  return std::max(kBitDb * (excess > 0 ? -excess : std::max(limit - value, 0.0)) / unit,
                  -kSqnrLimit);
}

}  // namespace

absl::StatusOr<GoalJudge> GoalJudge::Create(const PrecisionGoal& goal, const Workbench& plain,
                                            const PipelineState& first) {
  const bool on_held_out = goal.data.empty() && first.held_out;
  const std::vector<Feed>& feeds = on_held_out         ? first.held_out->feeds
                                   : goal.data.empty() ? first.samples->all()
                                                       : goal.data;
  TFLQ_ASSIGN_OR_RETURN(Validator validator,
                        Validator::ForGate(plain, feeds, goal.max_drop ? goal.metric : nullptr));
  GoalJudge judge(goal, std::move(validator), on_held_out);
  TFLQ_ASSIGN_OR_RETURN(judge.first_, judge.Measure(first));
  return judge;
}

absl::StatusOr<Comparison> GoalJudge::Measure(const PipelineState& state) const {
  const bool has_stand_in = on_held_out_ && state.held_out->stand_in;
  return validator_.Measure(has_stand_in ? *state.held_out->stand_in : state.candidate.model,
                            "widening operators");
}

double GoalJudge::SqnrDb(const Comparison& comparison) const {
  const WorstOutput worst = WorstSqnr(comparison).value_or(WorstOutput{.db = kSqnrLimit});
  return on_held_out_ ? worst.assured_db() : worst.db;
}

double GoalJudge::MarginDb(const Comparison& comparison) const {
  double margin = goal_.min_sqnr_db ? SqnrDb(comparison) - *goal_.min_sqnr_db : kSqnrLimit;
  if (goal_.max_drop)
    margin = std::min(margin, BitsOfMargin(DropOf(comparison), DropOf(first_), *goal_.max_drop));
  if (goal_.min_agreement)
    margin = std::min(margin, BitsOfMargin(-LeastAgreement(comparison), -LeastAgreement(first_),
                                           -*goal_.min_agreement));
  return margin;
}

std::string GoalJudge::Figures(const Comparison& comparison) const {
  std::vector<std::string> figures;
  if (goal_.min_sqnr_db) figures.push_back(Decibels(SqnrDb(comparison)));
  if (comparison.metric)
    figures.push_back(
        Cat(comparison.metric->main().DropText(), " in ", comparison.metric->main().label));
  if (goal_.min_agreement) figures.push_back(Percentage(LeastAgreement(comparison)) + " agreement");
  return absl::StrJoin(figures, " and ");
}

}  // namespace tflq
