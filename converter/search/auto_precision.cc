#include "converter/search/auto_precision.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "converter/search/widening.h"
#include "verification/wording.h"

namespace tflq {

absl::Status WidenToGoal(const Workbench& bench, const SampleSets& samples,
                         const PrecisionGoal& goal, Choices& choices, Draft& draft,
                         ConversionRecord& record) {
  TFLQ_ASSIGN_OR_RETURN(const Scorer scorer,
                        Scorer::ForGate(bench.model, goal.data.empty() ? samples.all() : goal.data,
                                        bench.run, goal.labels));
  const auto shortfall = [&](const Score& score) {
    return std::max(goal.min_sqnr_db.value_or(-kInfinity) - score.WorstDb(), 0.0) +
           std::max(score.drop - goal.max_drop.value_or(kInfinity), 0.0);
  };
  const Score before = scorer.Measure(draft.model, "").value_or(Score::OfFailure());
  if (shortfall(before) == 0) return absl::OkStatus();

  const WideningSearch search(bench, scorer, choices, draft.plan, TFLQ_OPTION(auto_precision));
  const double allowed_noise =
      std::pow(10.0, -goal.min_sqnr_db.value_or(before.WorstDb() + 6) / 10);
  const SampleSets probes(bench.model, samples.empty() ? goal.data : samples.all(), bench.run);
  TFLQ_ASSIGN_OR_RETURN(
      std::vector<Sensitivity> ranking,
      RankBySensitivity(bench, search.planned(), probes.Some(24),
                        {.negligible = allowed_noise / 32, .most_measurements = 256}));
  std::ranges::stable_sort(ranking, std::greater(), [&](const Sensitivity& item) {
    return item.noise / search.FloatCost(item.node);
  });

  // Widening everything would meet any goal and quantize nothing, so one operator stays.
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
      ranking, 16,
      [&](const WideningTrial& next, const WideningTrial&) {
        return shortfall(next.score) <= reached;
      },
      best));

  const std::string result =
      Cat(Decibels(best.score.WorstDb()),
          goal.max_drop ? absl::StrFormat(" and a drop of %.2f points", best.score.drop) : "");
  if (reached == 0) {
    record.notes.push_back(Cat(TFLQ_OPTION(auto_precision) " widened ",
                               search.Summary(best.draft.plan), ", from ",
                               Decibels(before.WorstDb()), " to ", result,
                               ". " TFLQ_OPTION(save_recipe) " keeps this choice."));
  } else {
    record.warnings.push_back(
        Cat(TFLQ_OPTION(auto_precision) " cannot meet its goal. It came nearest, at ", result,
            ", by widening ", search.Summary(best.draft.plan),
            ". Lower the goal, or try " TFLQ_OPTION(mode) " int16x8 or float16."));
  }
  choices = search.Applied(best.widening);
  draft = std::move(best.draft);
  return absl::OkStatus();
}

}  // namespace tflq
