#include "converter/search/auto_precision.h"

#include <algorithm>
#include <cmath>

#include "converter/search/widening.h"
#include "verification/gates.h"
#include "verification/wording.h"

namespace tflq {
namespace {

// These bound the time of a search. They are budgets, and were not tuned for accuracy.
constexpr int64_t kMostProbes = 24;
constexpr int64_t kFewestProbes = 4;
constexpr int kMostMeasurements = 256;
constexpr int kMostSavingTrials = 16;
// An operator's noise is averaged over every output value of every probe, so a few probes are
// enough for a model with large outputs, such as a detector.
constexpr int64_t kEnoughOutputValues = 1 << 23;
// With only a limit on the drop, operators are ranked as if the noise had to fall by one bit.
constexpr double kAssumedGainDb = 6;
// A stretch of operators with less than this share of the allowed noise is not looked into.
constexpr double kNegligibleShare = 1.0 / 32;

// 0 where the goal is met.
double Shortfall(const PrecisionGoal& goal, const Score& score) {
  double missing = 0;
  if (goal.min_sqnr_db) missing += GateExcess(*goal.min_sqnr_db, score.WorstDb());
  if (goal.max_drop) {
    missing += score.metric ? GateExcess(score.metric->drop, *goal.max_drop) : kInfinity;
  }
  return missing;
}

// "21.3 dB and a drop of 0.40 points in mAP"
std::string GoalFigures(const PrecisionGoal& goal, const Score& score) {
  if (!score.metric) return Decibels(score.WorstDb());
  return Cat(goal.min_sqnr_db ? Decibels(score.WorstDb()) + " and " : "", score.metric->DropText(),
             " in ", score.metric->label);
}

int64_t ProbeCount(const Model& model) {
  int64_t values = 1;
  for (const Entry& entry : Entries(model)) {
    for (const NamedTensor& output : entry.outputs) {
      values += model.subgraphs[entry.subgraph].tensors[output.tensor].size();
    }
  }
  return std::clamp(kEnoughOutputValues / values, kFewestProbes, kMostProbes);
}

}  // namespace

absl::Status WidenToGoal(const Workbench& bench, const SampleSets& samples,
                         const PrecisionGoal& goal, Choices& choices, Draft& draft,
                         ConversionRecord& record) {
  TFLQ_ASSIGN_OR_RETURN(Scorer scorer,
                        Scorer::ForGate(bench.model, goal.data.empty() ? samples.all() : goal.data,
                                        bench.run, goal.max_drop ? goal.metric : nullptr));
  const auto shortfall = [&](const Score& score) { return Shortfall(goal, score); };
  const Score before = scorer.Measure(draft.model, "scoring").value_or(Score::OfFailure());
  TFLQ_RETURN_IF_ERROR(before.metric_failure);
  if (shortfall(before) == 0) return absl::OkStatus();
  if (!goal.min_sqnr_db) scorer.MeasureOnlyMetric();

  const WideningSearch search(bench, scorer, choices, draft, TFLQ_OPTION(auto_precision));
  const double allowed_noise =
      std::pow(10.0, -goal.min_sqnr_db.value_or(before.WorstDb() + kAssumedGainDb) / 10);
  const SampleSets probes(bench.model, samples.empty() ? goal.data : samples.all(), bench.run);
  TFLQ_ASSIGN_OR_RETURN(
      std::vector<Sensitivity> ranking,
      RankBySensitivity(bench, search.planned(), probes.Some(ProbeCount(bench.model)),
                        {.negligible = allowed_noise * kNegligibleShare,
                         .most_measurements = kMostMeasurements}));
  std::ranges::stable_sort(ranking, std::greater(), [&](const Sensitivity& item) {
    return item.noise / search.FloatCost(item.node);
  });

  // The number of widened operators doubles until the goal is met, and is then bisected to within
  // a sixteenth. Widening everything would meet any goal and quantize nothing, so one stays.
  const size_t most = ranking.empty() ? 0 : ranking.size() - 1;
  size_t too_few = 0;
  size_t enough = 0;
  WideningTrial best = {{}, draft, before};
  while (enough > 0 ? enough - too_few > 1 + enough / 16 : too_few < most) {
    const size_t count = enough > 0 ? (too_few + enough) / 2 : std::min(2 * too_few + 2, most);
    TFLQ_ASSIGN_OR_RETURN(WideningTrial next, search.Try(search.First(ranking, count)));
    (shortfall(next.score) == 0 ? enough : too_few) = count;
    if (shortfall(next.score) == 0 || shortfall(next.score) < shortfall(best.score))
      best = std::move(next);
  }
  const double reached = shortfall(best.score);
  TFLQ_RETURN_IF_ERROR(search.Economize(
      ranking, kMostSavingTrials,
      [&](const WideningTrial& next, const WideningTrial&) {
        return shortfall(next.score) <= reached;
      },
      best));

  const std::string result = GoalFigures(goal, best.score);
  if (reached == 0) {
    record.notes.push_back(Cat(TFLQ_OPTION(auto_precision) " widened ",
                               search.Summary(best.draft.plan), ", from ",
                               GoalFigures(goal, before), " to ", result,
                               ". " TFLQ_OPTION(save_recipe) " keeps this choice."));
  } else {
    record.warnings.push_back(
        Cat(TFLQ_OPTION(auto_precision) " cannot meet its goal. It came nearest, at ", result,
            ", by widening ", search.Summary(best.draft.plan), ". Lower the goal, or try ",
            DescriptionOf(bench.plan_options.target).wider_mode, "."));
  }
  choices = search.Applied(best.widening);
  draft = std::move(best.draft);
  return absl::OkStatus();
}

}  // namespace tflq
