#include "converter/accuracy/widen.h"

#include <cmath>

#include "absl/strings/str_format.h"
#include "converter/accuracy/sensitivity.h"
#include "converter/record.h"
#include "converter/roles.h"
#include "runtime/registry.h"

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
// Costs, in operators.
constexpr double kConversionCost = 0.25;
constexpr double kCostOfAllWeights = 40;

// Operators that are widened, and to what.
using Widening = std::map<NodeId, Choice>;

struct Outcome {
  Widening widening;
  Draft draft;
  Score score;
  double cost = 0;
};

std::string Decibels(double value) { return absl::StrFormat("%.1f dB", value); }

bool IsQuantized(const Choice& choice) {
  return choice.precision != Precision::kFloat && choice.precision != Precision::kUntouched;
}

class Search {
 public:
  Search(const Workbench& bench, const Scorer& scorer, const Choices& asked, const Plan& plan,
         std::string reason)
      : bench_(bench),
        scorer_(scorer),
        asked_(asked),
        planned_(ChoicesOf(plan)),
        reason_(std::move(reason)) {
    for (int32_t s = 0; s < planned_.size(); ++s) {
      for (int32_t n = 0; n < planned_[s].size(); ++n) all_weights_ += WeightCount({s, n});
    }
  }

  const Choices& planned() const { return planned_; }

  double FloatCost(NodeId id) const {
    return 1 + kCostOfAllWeights * WeightCount(id) / all_weights_;
  }

  Widening First(const std::vector<Sensitivity>& ranking, size_t count) const {
    Widening widening;
    for (size_t i = 0; i < count; ++i)
      widening[ranking[i].node] = {.precision = Precision::kFloat, .reason = reason_};
    return widening;
  }

  Choices Applied(const Widening& widening) const {
    Choices choices = asked_;
    for (const auto& [id, choice] : widening) choices[id.subgraph][id.node] = choice;
    return choices;
  }

  absl::StatusOr<Outcome> Try(Widening widening) const {
    Outcome outcome = {std::move(widening)};
    TFLQ_ASSIGN_OR_RETURN(outcome.draft, bench_.Build(Applied(outcome.widening)));
    absl::StatusOr<Score> score = scorer_.Measure(outcome.draft.model, "widening operators");
    if (absl::IsCancelled(score.status())) return score.status();
    outcome.score = score.ok() ? *std::move(score) : Score::OfFailure();
    for (int32_t s = 0; s < planned_.size(); ++s) {
      for (int32_t n = 0; n < planned_[s].size(); ++n) {
        const Choice& now = outcome.draft.plan[s].nodes[n].choice;
        if (!IsWider(now, planned_[s][n])) continue;
        outcome.cost += now.precision == Precision::kFloat ? FloatCost({s, n}) : 0.75;
      }
      const auto inserted = [](const Node& node) { return node.origin < 0; };
      outcome.cost += kConversionCost * static_cast<double>(std::ranges::count_if(
                                            outcome.draft.model.subgraphs[s].nodes, inserted));
    }
    return outcome;
  }

  // Takes every change for which `better` holds: first whole islands go halfway, to int16 or to
  // 8-bit weights; then single operators go back, the least sensitive first.
  absl::Status Economize(const std::vector<Sensitivity>& ranking, int most_trials,
                         const std::function<bool(const Outcome& next, const Outcome& now)>& better,
                         Outcome& best) const {
    const auto attempt = [&](Widening widening) -> absl::Status {
      if (widening == best.widening || most_trials-- <= 0) return absl::OkStatus();
      TFLQ_ASSIGN_OR_RETURN(Outcome next, Try(std::move(widening)));
      if (next.cost < best.cost && better(next, best)) best = std::move(next);
      return absl::OkStatus();
    };
    for (const std::vector<NodeId>& island : Islands(best.widening)) {
      Widening widening = best.widening;
      for (const NodeId id : island) widening[id] = Halfway(id);
      TFLQ_RETURN_IF_ERROR(attempt(std::move(widening)));
    }
    for (auto item = ranking.rbegin(); item != ranking.rend(); ++item) {
      Widening widening = best.widening;
      widening.erase(item->node);
      TFLQ_RETURN_IF_ERROR(attempt(std::move(widening)));
    }
    return absl::OkStatus();
  }

  std::string Summary(const Plan& plan) const {
    int count = 0;
    int floats = 0;
    for (size_t s = 0; s < plan.size(); ++s) {
      for (size_t n = 0; n < plan[s].nodes.size(); ++n) {
        if (!IsWider(plan[s].nodes[n].choice, planned_[s][n])) continue;
        ++count;
        floats += plan[s].nodes[n].choice.precision == Precision::kFloat ? 1 : 0;
      }
    }
    return Cat(count, count == 1 ? " operator" : " operators", " (", floats, " to float)");
  }

 private:
  static bool IsWider(const Choice& now, const Choice& before) {
    return IsQuantized(before) &&
           (now.precision != before.precision || now.weight_bits > before.weight_bits);
  }

  double WeightCount(NodeId id) const {
    const Subgraph& graph = bench_.model.subgraphs[id.subgraph];
    const Tensor* weights =
        WeightsOf(graph, graph.nodes[id.node], *FindOp(graph.nodes[id.node], bench_.run.runtime));
    return weights == nullptr ? 0 : static_cast<double>(weights->size());
  }

  Choice Halfway(NodeId id) const {
    Choice choice = planned_[id.subgraph][id.node];
    if (choice.weight_bits < 8) {
      choice.weight_bits = 8;
      choice.block_size = 0;
    } else if (choice.precision == Precision::kInt8) {
      choice.precision = Precision::kInt16;
    } else {
      choice.precision =
          choice.precision == Precision::kDynamic ? Precision::kWeightOnly : Precision::kFloat;
    }
    choice.reason = reason_;
    return choice;
  }

  // All of them together, and then each run of neighbours in the order of execution.
  static std::vector<std::vector<NodeId>> Islands(const Widening& widening) {
    std::vector<std::vector<NodeId>> islands(1);
    for (const auto& [id, choice] : widening) {
      if (!widening.contains({id.subgraph, id.node - 1})) islands.emplace_back();
      islands.front().push_back(id);
      islands.back().push_back(id);
    }
    if (islands.size() == 2) islands.pop_back();
    return islands;
  }

  const Workbench& bench_;
  const Scorer& scorer_;
  const Choices& asked_;
  Choices planned_;
  std::string reason_;
  double all_weights_ = 1;
};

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
  const Search search(quick, quick_scorer, choices, draft.plan,
                      Cat("quantized, it ruins ", before.Worst()->name));

  SensitivityOptions options = {.negligible = 0.01, .most_measurements = 96};
  for (const ScoredPiece& piece : before.pieces) {
    if (piece.error.SqnrDb() < kSuspectDb && piece.error.count > 0)
      options.pieces.push_back(piece.name);
  }
  TFLQ_ASSIGN_OR_RETURN(const std::vector<Sensitivity> ranking,
                        RankBySensitivity(bench, search.planned(), samples.Some(8), options));

  const auto merit = [](const Outcome& outcome) {
    return std::min(outcome.score.WorstDb(), kHealthyDb) - kPriceDb * outcome.cost;
  };
  TFLQ_ASSIGN_OR_RETURN(Outcome best, search.Try({}));
  const size_t few = std::min(ranking.size(), std::clamp<size_t>(ranking.size() / 10, 6, 24));
  // A node that ruins the output by itself needs no trial, and a harmless one deserves none.
  const auto count_above = [&](double noise) {
    return static_cast<size_t>(std::ranges::count_if(
        ranking, [&](const Sensitivity& item) { return item.noise > noise; }));
  };
  const size_t most = std::min(few, count_above(kHarmlessNoise));
  for (size_t count = std::clamp<size_t>(count_above(kRuinousNoise), 1, std::max<size_t>(most, 1));
       count <= most && best.score.WorstDb() < kHealthyDb; count += count < 8 ? 1 : 2) {
    TFLQ_ASSIGN_OR_RETURN(Outcome next, search.Try(search.First(ranking, count)));
    if (merit(next) > merit(best)) best = std::move(next);
  }
  TFLQ_RETURN_IF_ERROR(search.Economize(
      ranking, 24,
      [&](const Outcome& next, const Outcome& now) { return merit(next) > merit(now); }, best));
  const auto give_up = [&] {
    record.notes.push_back(Cat("No few operators are to blame for the error of ",
                               before.Worst()->name,
                               ", so none was widened. --mode int16x8 and --mode dynamic keep more "
                               "precision throughout."));
    return absl::OkStatus();
  };
  if (best.widening.empty()) return give_up();

  TFLQ_ASSIGN_OR_RETURN(Draft rescued, bench.Build(search.Applied(best.widening)));
  TFLQ_ASSIGN_OR_RETURN(const Score after, scorer->Measure(rescued.model, ""));
  if (after.WorstDb() < before.WorstDb() + kLeastRescueDb) return give_up();
  record.notes.push_back(Cat("Quantizing everything left ", before.Worst()->name, " at ",
                             Decibels(before.WorstDb()), ". Widening ",
                             search.Summary(rescued.plan), " brought it to ",
                             Decibels(after.WorstDb()), " or more; --no-rescue turns this off."));
  choices = search.Applied(best.widening);
  draft = std::move(rescued);
  return absl::OkStatus();
}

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

  const Search search(bench, scorer, choices, draft.plan, "--auto-precision");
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
  Outcome best = {{}, draft, before};
  while (enough > 0 ? enough - too_few > 1 + enough / 16 : too_few < most) {
    const size_t count = enough > 0 ? (too_few + enough) / 2 : std::min(2 * too_few + 2, most);
    TFLQ_ASSIGN_OR_RETURN(Outcome next, search.Try(search.First(ranking, count)));
    (shortfall(next.score) == 0 ? enough : too_few) = count;
    if (shortfall(next.score) == 0 || shortfall(next.score) < shortfall(best.score))
      best = std::move(next);
  }
  const double reached = shortfall(best.score);
  TFLQ_RETURN_IF_ERROR(search.Economize(
      ranking, 16,
      [&](const Outcome& next, const Outcome&) { return shortfall(next.score) <= reached; }, best));

  const std::string result =
      Cat(Decibels(best.score.WorstDb()),
          goal.max_drop ? absl::StrFormat(" and a drop of %.2f points", best.score.drop) : "");
  if (reached == 0) {
    record.notes.push_back(Cat("--auto-precision widened ", search.Summary(best.draft.plan),
                               ", from ", Decibels(before.WorstDb()), " to ", result,
                               ". --save-recipe keeps this choice."));
  } else {
    record.warnings.push_back(Cat("--auto-precision cannot meet its goal. It came nearest, at ",
                                  result, ", by widening ", search.Summary(best.draft.plan),
                                  ". Lower the goal, or try --mode int16x8 or float16."));
  }
  choices = search.Applied(best.widening);
  draft = std::move(best.draft);
  return absl::OkStatus();
}

}  // namespace tflq
