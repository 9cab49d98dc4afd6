#include "converter/search/rescue.h"

#include <algorithm>
#include <optional>

#include "converter/search/widening.h"
#include "verification/wording.h"

namespace tflq {
namespace {

constexpr double kRuinedDb = 12;
// A first look at few samples decides whether a second is worth its time.
constexpr double kSuspectDb = 16;
constexpr double kHealthyDb = 28;
// What widening one operator has to gain in a rescue, and the rescue as a whole.
constexpr double kPriceDb = 0.5;
constexpr double kLeastRescueDb = 3;
constexpr double kRuinousNoise = 0.5;
constexpr double kHarmlessNoise = 5e-4;

// The scorer on which the draft is ruined, if it is.
absl::StatusOr<std::optional<Scorer>> FindRuin(const Workbench& bench, const SampleSets& samples,
                                               const Draft& draft, Score& score) {
  std::optional<Scorer> scorer;
  for (const auto& [count, threshold] : {std::pair(12, kSuspectDb), std::pair(48, kRuinedDb)}) {
    TFLQ_ASSIGN_OR_RETURN(scorer, Scorer::Create(bench.model, samples.Some(count), bench.run));
    score = scorer->Measure(draft.model, "").value_or(Score::OfFailure());
    if (score.WorstDb() >= threshold) return std::nullopt;
  }
  return scorer;
}

}  // namespace

absl::Status Rescue(const Workbench& bench, const SampleSets& samples, Choices& choices,
                    Draft& draft, ConversionRecord& record) {
  Score before;
  TFLQ_ASSIGN_OR_RETURN(const std::optional<Scorer> scorer,
                        FindRuin(bench, samples, draft, before));
  if (!scorer) return absl::OkStatus();
  Workbench quick = bench;
  quick.fit_options.weight_rounding = false;
  quick.feeds = samples.ForFitting(16);
  TFLQ_ASSIGN_OR_RETURN(const Scorer quick_scorer,
                        Scorer::Create(bench.model, samples.Some(16), bench.run));
  const WideningSearch search(quick, quick_scorer, choices, draft.plan,
                              Cat("quantized, it ruins ", before.Worst()->name));

  SensitivityOptions options = {.negligible = 0.01, .most_measurements = 96};
  for (const ScoredPiece& piece : before.pieces) {
    if (piece.error.SqnrDb() < kSuspectDb && piece.error.count > 0)
      options.pieces.push_back(piece.name);
  }
  TFLQ_ASSIGN_OR_RETURN(const std::vector<Sensitivity> ranking,
                        RankBySensitivity(bench, search.planned(), samples.Some(8), options));

  const auto merit = [](const WideningTrial& trial) {
    return std::min(trial.score.WorstDb(), kHealthyDb) - kPriceDb * trial.cost;
  };
  TFLQ_ASSIGN_OR_RETURN(WideningTrial best, search.Try({}));
  const size_t few = std::min(ranking.size(), std::clamp<size_t>(ranking.size() / 10, 6, 24));
  // A node that ruins the output by itself needs no trial, and a harmless one deserves none.
  const auto count_above = [&](double noise) {
    return static_cast<size_t>(std::ranges::count_if(
        ranking, [&](const Sensitivity& item) { return item.noise > noise; }));
  };
  const size_t most = std::min(few, count_above(kHarmlessNoise));
  for (size_t count = std::clamp<size_t>(count_above(kRuinousNoise), 1, std::max<size_t>(most, 1));
       count <= most && best.score.WorstDb() < kHealthyDb; count += count < 8 ? 1 : 2) {
    TFLQ_ASSIGN_OR_RETURN(WideningTrial next, search.Try(search.First(ranking, count)));
    if (merit(next) > merit(best)) best = std::move(next);
  }
  TFLQ_RETURN_IF_ERROR(search.Economize(
      ranking, 24,
      [&](const WideningTrial& next, const WideningTrial& now) { return merit(next) > merit(now); },
      best));
  const auto give_up = [&] {
    record.notes.push_back(
        Cat("No few operators are to blame for the error of ", before.Worst()->name,
            ", so none was widened. " TFLQ_OPTION(mode) " int16x8 and " TFLQ_OPTION(
                mode) " dynamic keep more "
                      "precision throughout."));
    return absl::OkStatus();
  };
  if (best.widening.empty()) return give_up();

  TFLQ_ASSIGN_OR_RETURN(Draft rescued, bench.Build(search.Applied(best.widening)));
  TFLQ_ASSIGN_OR_RETURN(const Score after, scorer->Measure(rescued.model, ""));
  if (after.WorstDb() < before.WorstDb() + kLeastRescueDb) return give_up();
  record.notes.push_back(
      Cat("Quantizing everything left ", before.Worst()->name, " at ", Decibels(before.WorstDb()),
          ". Widening ", search.Summary(rescued.plan), " brought it to ", Decibels(after.WorstDb()),
          " or more; " TFLQ_OPTION(no_rescue) " turns this off."));
  choices = search.Applied(best.widening);
  draft = std::move(rescued);
  return absl::OkStatus();
}

}  // namespace tflq
