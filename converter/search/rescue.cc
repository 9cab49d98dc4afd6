#include "converter/search/rescue.h"

#include <algorithm>
#include <cmath>

#include "converter/normalize/normalize.h"
#include "converter/search/widening.h"
#include "runtime/decoder.h"
#include "schema/model_file.h"
#include "verification/census.h"
#include "verification/wording.h"

namespace tflq {
namespace {

// Under the first, a model is of no use, and above the second its task's metric hardly moves. Both
// were set by the published models of benchmarks/accuracy.py and by models from public apps.
constexpr double kRuinedDb = 14;
constexpr double kHealthyDb = 30;
constexpr double kLevelsDb[] = {kRuinedDb, 18, 22, 26, kHealthyDb};
// What wider ranges alone have to reach, for no operator to be widened.
constexpr double kCoveredDb = 26;
// A first look at so many samples decides whether the rest are worth their time.
constexpr int64_t kFirstLook = 12;
constexpr double kSuspectDb = kRuinedDb + 5;
// On so few held-out samples, a figure is often this much too high, and now and then twice that.
constexpr int64_t kFewSamples = 8;
constexpr double kUncertaintyDb = 4;
// From more samples than those, this figure is safely above ruin.
constexpr double kClearOfRuinDb = kRuinedDb + kUncertaintyDb;
// What widening one small operator has to gain. Below kRuinedDb a gain counts several times.
constexpr double kPriceDb = 0.4;
constexpr double kWeightOfRuin = 8;
constexpr double kLeastRescueDb = 2;
constexpr double kPredictionErrorDb = 6;

// Work is counted and not timed, so that the result is the same on any machine. A measurement takes
// about four runs on each probe, and this much predicted time bounds all of them together.
constexpr double kBudgetNanoseconds = 20e9;
constexpr double kRunsPerProbe = 4;
constexpr int64_t kProbes = 8;
constexpr int64_t kQuickFittingSamples = 16;
constexpr int kFewestMeasurements = 14;
constexpr int kMostRescueMeasurements = 160;
constexpr int kMostRescueTrials = 24;

double Merit(double health_db, double cost) {
  return std::min(health_db, kHealthyDb) +
         (kWeightOfRuin - 1) * std::clamp(health_db, 0.0, kRuinedDb) - kPriceDb * cost;
}

class RescueSearch {
 public:
  RescueSearch(const WideningSearch& search, std::vector<Sensitivity> ranking,
               const RescueLimits& limits, const RuntimeOptions& runtime)
      : search_(search), ranking_(std::move(ranking)), limits_(limits), runtime_(runtime) {
    std::ranges::stable_sort(ranking_, std::greater(), [&](const Sensitivity& item) {
      return item.noise / std::max(search.FloatCost(item.node, true), 1.0);
    });
  }

  bool hit_limit() const { return hit_limit_; }

  // An operator that stays in int8 between widened ones rounds the same wide values as they did,
  // and a few samples easily miss the harm of that.
  absl::StatusOr<Widening> BestWithoutHoles() const {
    const Widening& widening = best_.widening;
    Widening filled = search_.WithEnclosed(best_);
    if (filled == widening) return widening;
    TFLQ_ASSIGN_OR_RETURN(const WideningTrial trial, search_.Try(std::move(filled)));
    const bool harmless = trial.score.HealthDb() > best_.score.HealthDb() - kUncertaintyDb;
    return harmless && Fits(limits_, trial.draft.model, runtime_) ? trial.widening : widening;
  }

  absl::StatusOr<Widening> Run(int saving_trials) {
    TFLQ_ASSIGN_OR_RETURN(best_, search_.Try({}));
    plain_cost_ = best_.cost;
    for (const double level : kLevelsDb) TFLQ_RETURN_IF_ERROR(TryCount(CountFor(level), level));
    const size_t predicted = tried_;
    // Operators that are harmless alone can do harm together, as around a comparison.
    for (size_t count = std::max<size_t>(CountFor(kHealthyDb), 1);
         best_.score.HealthDb() < kSuspectDb && count < ranking_.size();) {
      count = std::min(2 * count, ranking_.size());
      TFLQ_RETURN_IF_ERROR(TryCount(count, kHealthyDb));
    }
    // Sometimes it is the weights that 8 bits cannot hold.
    if (tried_ > 0 && best_.score.HealthDb() < kRuinedDb) {
      TFLQ_RETURN_IF_ERROR(
          Consider(search_.First(ranking_, best_count_ > 0 ? best_count_ : tried_)).status());
    }
    // Where the prediction failed, the error comes in rare jumps, which these few samples cannot
    // rule out for a cheaper widening.
    if (best_count_ > predicted) return best_.widening;
    const auto better = [&](const WideningTrial& next, const WideningTrial& now) {
      return MeritOf(next) > MeritOf(now) && Fits(limits_, next.draft.model, runtime_);
    };
    TFLQ_RETURN_IF_ERROR(search_.Economize(ranking_, saving_trials, better, best_));
    return best_.widening;
  }

 private:
  static double MeritOf(const WideningTrial& trial) {
    return Merit(trial.score.HealthDb(), trial.cost);
  }

  // How many operators must be widened for the noise of the others to stay under a level.
  size_t CountFor(double level_db) const {
    double noise = 0;
    size_t count = ranking_.size();
    while (count > 0 && (noise += ranking_[count - 1].noise) < std::pow(10.0, -level_db / 10))
      --count;
    return count;
  }

  // Tries the first `count` operators, unless even the predicted health would not pay for them.
  absl::Status TryCount(size_t count, double predicted_db) {
    double cost = plain_cost_;
    for (size_t i = 0; i < count; ++i) cost += search_.FloatCost(ranking_[i].node, true);
    if (count <= tried_ || best_.score.HealthDb() >= kHealthyDb ||
        Merit(predicted_db + kPredictionErrorDb, cost) < MeritOf(best_)) {
      return absl::OkStatus();
    }
    TFLQ_ASSIGN_OR_RETURN(const bool better,
                          Consider(search_.First(ranking_, tried_ = count, true)));
    if (better) best_count_ = count;
    return absl::OkStatus();
  }

  absl::StatusOr<bool> Consider(Widening widening) {
    if (widening == best_.widening) return false;
    TFLQ_ASSIGN_OR_RETURN(WideningTrial trial, search_.Try(std::move(widening)));
    if (MeritOf(trial) <= MeritOf(best_)) return false;
    if (!Fits(limits_, trial.draft.model, runtime_)) {
      hit_limit_ = true;
      return false;
    }
    best_ = std::move(trial);
    return true;
  }

  const WideningSearch& search_;
  std::vector<Sensitivity> ranking_;
  const RescueLimits& limits_;
  const RuntimeOptions& runtime_;
  WideningTrial best_;
  double plain_cost_ = 0;
  size_t best_count_ = 0;
  size_t tried_ = 0;
  bool hit_limit_ = false;
};

// A few held-out samples easily miss a failure that is rare. Fitted samples are then judged beside
// them, as feeds of their own, so that they can reveal harm but never hide it.
std::vector<Feed> JudgedSamples(const SampleSets& samples) {
  constexpr int64_t kMoreSamples = 24;
  std::vector<Feed> held_out = samples.HeldOut();
  if (!samples.holds_out() || held_out[0].samples->size() > kFirstLook) return held_out;
  // Signatures can share state, so they keep the order that they had in calibration.
  const std::vector<Feed> fitted = samples.Some(kMoreSamples);
  std::vector<Feed> feeds;
  for (size_t i = 0; i < held_out.size(); ++i) feeds.insert(feeds.end(), {held_out[i], fitted[i]});
  return feeds;
}

std::string HealthText(const ScoredPiece& piece) {
  const std::string sqnr = Decibels(piece.error.SqnrDb());
  if (piece.HealthDb() == piece.error.SqnrDb()) return sqnr;
  return piece.spread.variation_db < piece.spread.worst_sample_db
             ? Cat(sqnr, ", with ", Decibels(piece.spread.variation_db), " for its variation")
             : Cat(sqnr, ", with ", Decibels(piece.spread.worst_sample_db), " on its worst sample");
}

}  // namespace

bool Fits(const RescueLimits& limits, Model model, const RuntimeOptions& runtime) {
  RemoveSequenceEntry(model);
  if (limits.float_operators && TakeCensus(model).FloatOperators() > *limits.float_operators)
    return false;
  return !limits.bytes || FinishedSize(std::move(model), {.runtime = runtime}) <= *limits.bytes;
}

bool RulesOutRuin(double health_db, const SampleSets& samples) {
  return health_db >= kClearOfRuinDb && samples.HeldOut()[0].samples->size() > kFewSamples;
}

absl::Status Rescue(const Workbench& bench, const SampleSets& samples,
                    std::optional<Scorer> held_out, const RescueLimits& limits,
                    const RefitIf& refit, Choices& choices, Draft& draft,
                    ConversionRecord& record) {
  const std::vector<Feed> judged = JudgedSamples(samples);
  if (judged[0].samples->size() > kFewSamples) {
    if (!held_out) {
      TFLQ_ASSIGN_OR_RETURN(
          held_out, Scorer::Create(bench.model,
                                   SomeSamples(samples.HeldOut(), kFirstLook, samples.in_order()),
                                   bench.run));
    }
    if (held_out->Measure(draft.model, "scoring").value_or(Score::OfFailure()).HealthDb() >=
        kClearOfRuinDb)
      return absl::OkStatus();
  }
  TFLQ_ASSIGN_OR_RETURN(const Scorer scorer, Scorer::Create(bench.model, judged, bench.run));
  const Score before = scorer.Measure(draft.model, "scoring").value_or(Score::OfFailure());
  const bool few = judged[0].samples->size() <= kFewSamples;
  const double measurement =
      kRunsPerProbe * kProbes * (1 + Nanoseconds(LiteRtCosts(), bench.model, bench.run.runtime));
  const auto affordable = static_cast<int>(std::clamp<double>(
      kBudgetNanoseconds / measurement, kFewestMeasurements, kMostRescueMeasurements));
  // A mere doubt is worth a search only where that is quick.
  const double doubt_db = affordable > kFewestMeasurements ? 2 * kUncertaintyDb : kUncertaintyDb;
  if (before.HealthDb() >= kRuinedDb + (few ? doubt_db : 0)) return absl::OkStatus();
  const ScoredPiece& ruined = *before.LeastHealthy();
  // One held-out sample from the tail of the data can be lost to clipping alone. Ranges that cover
  // it mend that at no cost, and the final model gets those anyway.
  const auto mends = [&](const Draft& wider) {
    return scorer.Measure(wider.model, "scoring").value_or(Score::OfFailure()).HealthDb() >=
           kCoveredDb;
  };
  TFLQ_ASSIGN_OR_RETURN(const bool covered, samples.in_order() ? false : refit(mends));
  const bool in_danger = before.HealthDb() < kClearOfRuinDb;
  if (covered && !in_danger) return absl::OkStatus();
  if (covered) {
    record.warnings.push_back(
        Cat("Held-out samples went far beyond the ranges of the others, which left ", ruined.name,
            " at ", HealthText(ruined),
            ". The ranges and the figures now include them. New data may go further still, so add "
            "more calibration samples."));
    return absl::OkStatus();
  }

  const TargetDescription& target = DescriptionOf(bench.plan_options.target);
  Workbench quick = bench.ForTrials();
  quick.feeds = samples.Some(kQuickFittingSamples);
  const WideningSearch search(quick, scorer, choices, draft,
                              Cat("quantized, it ruins ", ruined.name));
  TFLQ_ASSIGN_OR_RETURN(
      std::vector<Sensitivity> ranking,
      RankBySensitivity(
          quick, search.planned(), SomeSamples(judged, kProbes, samples.in_order()),
          {.negligible = std::pow(10.0, -kHealthyDb / 10), .most_measurements = affordable}));
  RescueSearch rescue(search, std::move(ranking), limits, bench.run.runtime);
  TFLQ_ASSIGN_OR_RETURN(Widening widening, rescue.Run(std::min(affordable / 4, kMostRescueTrials)));
  if (few) {
    TFLQ_ASSIGN_OR_RETURN(widening, rescue.BestWithoutHoles());
  }

  Draft rescued;
  Score after = before;
  if (!widening.empty()) {
    TFLQ_ASSIGN_OR_RETURN(rescued, bench.Build(search.Applied(widening)));
    after = scorer.Measure(rescued.model, "scoring").value_or(Score::OfFailure());
  }
  const std::string start =
      Cat("Quantizing everything left ", ruined.name, " at ", HealthText(ruined), ". ");
  const std::string_view limited = rescue.hit_limit()
                                       ? " A better result would pass " TFLQ_OPTION(
                                             max_float_ops) " or " TFLQ_OPTION(max_size) "."
                                       : "";
  if (after.HealthDb() < before.HealthDb() + kLeastRescueDb) {
    if (!in_danger) return absl::OkStatus();
    record.notes.push_back(Cat(start, "No widening gained enough for its cost, so none was made.",
                               limited, " ", target.wider_mode,
                               " keeps more precision throughout."));
    return absl::OkStatus();
  }
  record.notes.push_back(Cat(start, "Widening ", search.Summary(rescued.plan), " brought it to ",
                             Decibels(after.WorstDb()),
                             " or more; " TFLQ_OPTION(no_rescue) " turns this off.", limited));
  if (after.HealthDb() < kSuspectDb) {
    record.warnings.push_back(
        Cat("Even with widened operators, ", after.LeastHealthy()->name, " has only ",
            HealthText(*after.LeastHealthy()),
            ". Such a model can do far worse on other data; check it with " TFLQ_OPTION(
                eval) ", or use ",
            target.wider_mode, "."));
  }
  choices = search.Applied(widening);
  draft = std::move(rescued);
  return absl::OkStatus();
}

}  // namespace tflq
