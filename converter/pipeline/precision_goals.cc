#include "converter/pipeline/precision_goals.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/option_mention.h"
#include "converter/allocate/frontier_search.h"
#include "converter/allocate/preferences.h"
#include "converter/arena/fit_arena.h"
#include "converter/core/roles.h"
#include "converter/pipeline/goal_judge.h"
#include "converter/pipeline/language_models.h"
#include "runtime/decoder.h"
#include "verification/census.h"
#include "verification/wording.h"

namespace tflq {
namespace {

// One takes about ten float runs, so a conversion that nobody asked to search takes few.
constexpr int64_t kMostRescueProbes = 12;

// Each costs as much as the first fit.
constexpr int kMostRescueAttempts = 3;
constexpr int kMostGoalAttempts = 10;

bool FitsLimits(const PipelineState& state) {
  const ConverterOptions& options = state.options;
  Model model = state.candidate.model;
  RemoveSequenceEntry(model);
  if (options.max_arena && !ShrinkToArena(model, *options.max_arena, state.bench.plan_options))
    return false;
  if (options.max_float_ops) {
    // Repairs can add reshapes around a float layer.
    Model finished = model;
    FinishForTarget(finished, state.bench.plan_options);
    if (TakeCensus(finished).FloatOperators() > *options.max_float_ops) return false;
  }
  return !options.max_size ||
         FinishedSize(std::move(model), state.bench.plan_options) <= *options.max_size;
}

// "3 operators (1 to float)"
std::string WideningText(const Plan& before, const Plan& after) {
  int64_t widened = 0, floats = 0;
  for (size_t s = 0; s < before.size(); ++s) {
    for (size_t n = 0; n < before[s].nodes.size(); ++n) {
      const Choice &was = before[s].nodes[n].choice, &is = after[s].nodes[n].choice;
      if (was.precision == is.precision && was.weight_bits >= is.weight_bits) continue;
      ++widened;
      floats += is.precision == Precision::kFloat;
    }
  }
  return Cat(Counted(widened, "operator"), " (", floats, " to float)");
}

class GoalSearch {
 public:
  GoalSearch(PipelineState prepared, const AttemptPasses& passes)
      : prepared_(std::move(prepared)), passes_(passes) {}

  absl::StatusOr<std::unique_ptr<Attempt>> Run() {
    best_ = std::make_unique<Attempt>(prepared_);

    prepared_.candidate = {};
    TFLQ_RETURN_IF_ERROR(passes_.fit(*best_));
    const ConverterOptions& options = prepared_.options;
    if (options.auto_precision) {
      TFLQ_RETURN_IF_ERROR(passes_.polish(*best_));
      TFLQ_RETURN_IF_ERROR(ReachGoal(*options.auto_precision));
      return std::move(best_);
    }
    if (prepared_.may_rescue() && !prepared_.samples->empty() && !IsNarrowLanguageModel(prepared_))
      TFLQ_RETURN_IF_ERROR(Rescue());
    TFLQ_RETURN_IF_ERROR(passes_.polish(*best_));
    return std::move(best_);
  }

 private:
  // Lists the forms for the best attempt, and the frontier of their allocations.
  absl::StatusOr<FrontierSearch> Explore(const Validator& validator, const Comparison& measured,
                                         std::string reason, double first_db) {
    const PipelineState& state = best_->state;
    const Workbench& bench = state.bench;
    const auto probes = [&](int64_t count) {
      return SomeSamples(
          state.samples->empty() ? validator.evaluator().feeds() : state.samples->all(), count,
          state.samples->in_order());
    };
    absl::StatusOr<Sensitivities> sensitivities = SensitivitiesByGradient(
        bench, state.candidate.plan, validator, measured,
        probes(std::min(AffordableProbes(bench),
                        state.options.auto_precision ? INT64_MAX : kMostRescueProbes)));
    if (!sensitivities.ok() && !absl::IsCancelled(sensitivities.status()))
      sensitivities = SensitivitiesByMeasurement(
          bench, state.candidate.plan, probes(std::min<int64_t>(AffordableProbes(bench), 8)));
    TFLQ_RETURN_IF_ERROR(sensitivities.status());
    const std::optional<int64_t> most_floats = state.options.max_float_ops;
    TFLQ_ASSIGN_OR_RETURN(
        table_, ListForms(bench, state.candidate.plan, *sensitivities,
                          {.widens = true,
                           .allows_float_operators = most_floats != 0 && state.target.widens,
                           .reason = std::move(reason)}));
    first_plan_ = state.candidate.plan;

    const Costs planned = PlannedAllocation(table_).costs;
    const double size =
        static_cast<double>(FinishedSize(state.candidate.model, bench.plan_options));
    const double time =
        1 + Nanoseconds(bench.plan_options.costs, state.candidate.model, bench.run.runtime);
    const Prices prices = {
        .nanosecond = (FastestWithin() ? kPriceOfTwiceTheTimeInHaste : kPriceOfTwiceTheTime) /
                      (time + kUnnoticedNanoseconds),
        .byte = kPriceOfTwiceTheSize / (size + kUnnoticedBytes),
        .widened = PriceOfOneAmong(table_.groups.size()),
        // A microcontroller has even less RAM than flash.
        .arena_byte = state.target.runtime == Runtime::kMicro
                          ? kPriceOfTwiceTheSize / (planned.live_bytes + kUnnoticedArenaBytes)
                          : 0,
        .arena_bytes = planned.live_bytes,
        // Only a ruined model may give up on integers.
        .most_for_operators = state.options.auto_precision || first_db >= kRuinedDb
                                  ? kInfinity
                                  : kMostPriceOfAllOperators / 3,
        .rewards_speed = FastestWithin().has_value()};
    std::vector<Allocation> frontier = Frontier(table_, prices);
    // Widening everything would meet any goal, and quantize nothing.
    const auto is_float = [](const Choice& choice) {
      return choice.precision == Precision::kFloat;
    };
    const auto quantizes = [&](const Allocation& allocation) {
      for (size_t g = 0; g < table_.groups.size(); ++g) {
        if (!std::ranges::all_of(table_.groups[g].forms[allocation.forms[g]].choices, is_float))
          return true;
      }
      return false;
    };
    if (state.options.auto_precision && frontier.size() > 1 && !quantizes(frontier.back()))
      frontier.pop_back();
    const auto floats = static_cast<double>(TakeCensus(state.candidate.model).FloatOperators());
    const auto past_limit =
        std::find_if(frontier.begin() + 1, frontier.end(), [&](const Allocation& allocation) {
          const Costs& costs = allocation.costs;
          return time + costs.nanoseconds - planned.nanoseconds >
                     FastestWithin().value_or(kInfinity) ||
                 (most_floats && floats + costs.float_operators - planned.float_operators >
                                     static_cast<double>(*most_floats)) ||
                 (state.options.max_size && size + costs.bytes - planned.bytes >
                                                static_cast<double>(*state.options.max_size));
        });
    const size_t within = past_limit - frontier.begin();
    FrontierSearch search(std::move(frontier), prices, first_db);
    search.RuleOutFrom(within);
    return search;
  }

  // Null if the result passes a limit.
  absl::StatusOr<std::unique_ptr<Attempt>> Build(const Allocation& allocation,
                                                 bool polishes) const {
    auto attempt = std::make_unique<Attempt>(prepared_);
    PipelineState& state = attempt->state;
    state.choices = Allocated(state.choices, table_, allocation);
    const PlanOptions& plan = state.bench.plan_options;
    const bool float_ends =
        plan.input_type == DType::kFloat32 && plan.output_type == DType::kFloat32;
    const auto is_integer = [](const auto& item) { return IsInteger(item.second.precision); };
    if (state.calibrates && float_ends && !HasIntegerActivations(state.choices) &&
        std::ranges::none_of(state.ChosenRequest().All(), is_integer)) {
      // A recipe of these choices would not calibrate.
      state.calibrates = false;
      state.all_statistics.reset();
      state.bench.statistics = Statistics(state.bench.model);
      state.bench.UpdateRanges();
    }
    TFLQ_ASSIGN_OR_RETURN(state.candidate, state.bench.Build(state.choices));
    if (!FitsLimits(state)) return nullptr;
    TFLQ_RETURN_IF_ERROR(passes_.fit(*attempt));
    if (polishes) TFLQ_RETURN_IF_ERROR(passes_.polish(*attempt));
    return FitsLimits(state) ? std::move(attempt) : nullptr;
  }

  static std::string_view LimitText(const FrontierSearch& search) {
    return search.is_limited() ? " More would pass " TFLQ_OPTION(max_float_ops) ", " TFLQ_OPTION(
                                     max_size) " or " TFLQ_OPTION(max_arena) "."
                               : "";
  }

  // One held-out sample from the tail of the data can be lost to clipping alone. Ranges that cover
  // it mend that at no cost, and the final model gets those anyway.
  absl::StatusOr<bool> CoverStraySample(const Validator& validator, const WorstOutput& before) {
    // At this standard error, one sample has half of all the noise.
    constexpr double kOneSampleDb = 1.75;
    if (prepared_.samples->in_order() || before.standard_error < kOneSampleDb) return false;
    TFLQ_ASSIGN_OR_RETURN(const bool covered, best_->driver.Refit([&](const Candidate& wider) {
      const absl::StatusOr<Comparison> after = validator.Measure(wider.model);
      return after.ok() && WorstQuality(*after).db >= std::midpoint(kGoodDb, kExactEnoughDb);
    }));
    if (covered && before.db < kGoodDb) {
      best_->state.record.warnings.push_back(
          Cat("Held-out samples went far beyond the ranges of the others, which left ", before.what,
              " at ", Decibels(before.db),
              ". The ranges and the figures now include them. New data may go further still, so "
              "add more calibration samples."));
    }
    return covered;
  }

  absl::Status Rescue() {
    const auto is_narrow = [](const auto& item) { return item.second.weight_bits < 8; };
    const bool chosen =
        prepared_.options.recipe || std::ranges::any_of(prepared_.request->All(), is_narrow);
    TFLQ_ASSIGN_OR_RETURN(const Validation first, best_->driver.Validate());
    const WorstOutput before = WorstQuality(first.comparison);
    // On an NPU, a widened operator and its conversions take as long as dozens of int8 ones.
    const bool on_npu =
        !prepared_.target.accelerators.empty() && !prepared_.target.has_dynamic_range;
    if (on_npu && before.db >= kRuinedDb) return absl::OkStatus();
    const double enough_db =
        chosen || prepared_.options.effort == Effort::kFast ? kPoorDb : kGoodDb;
    if (before.db >= enough_db && (chosen || before.assured_db() >= kPoorDb))
      return absl::OkStatus();
    TFLQ_ASSIGN_OR_RETURN(const bool covered, CoverStraySample(*first.validator, before));
    if (covered) return absl::OkStatus();

    TFLQ_ASSIGN_OR_RETURN(FrontierSearch search,
                          Explore(*first.validator, first.comparison,
                                  Cat("quantized, it spoils ", before.what), before.db));
    WorstOutput after = before;
    double merit = Merit(before.db, 0);
    size_t taken = 0;
    for (int attempts = 0;
         attempts < (after.db < kPoorDb ? kMostGoalAttempts : kMostRescueAttempts); ++attempts) {
      const std::optional<size_t> point = search.NextWorthwhile(Merit);
      if (!point) break;
      TFLQ_ASSIGN_OR_RETURN(std::unique_ptr<Attempt> attempt,
                            Build(search.at(*point), /*polishes=*/false));
      if (!attempt) {
        search.RuleOutFrom(*point);
        continue;
      }
      TFLQ_ASSIGN_OR_RETURN(const Validation next, attempt->driver.Validate(first.validator));
      const WorstOutput quality = WorstQuality(next.comparison);
      search.Record(*point, quality.db);
      if (Merit(quality.db, search.PriceAt(*point)) <= merit) continue;
      std::tie(merit, after, taken) =
          std::tuple(Merit(quality.db, search.PriceAt(*point)), quality, *point);
      best_ = std::move(attempt);
    }

    ConversionRecord& record = best_->state.record;
    const std::string start =
        Cat("Quantizing everything left ", before.what, " at ", Decibels(before.db), ". ");
    const std::string_view wider_mode = prepared_.target.wider_mode;
    if (taken > 0) {
      record.notes.push_back(
          Cat(start, "Widening ", WideningText(first_plan_, best_->state.candidate.plan),
              " brought it to ", Decibels(after.db),
              " or more; " TFLQ_OPTION(no_rescue) " turns this off.", LimitText(search)));
    } else if (before.db < kPoorDb) {
      record.notes.push_back(Cat(start, "No widening gained enough for its cost, so none was made.",
                                 LimitText(search), " ", wider_mode,
                                 " keeps more precision throughout."));
    }
    if (taken > 0 && after.db < kPoorDb) {
      record.warnings.push_back(
          Cat("Even with widened operators, ", after.what, " has only ", Decibels(after.db),
              ". Such a model can do far worse on other data; check it with " TFLQ_OPTION(
                  eval) ", or use ",
              wider_mode, "."));
    }
    return absl::OkStatus();
  }

  absl::Status ReachGoal(const PrecisionGoal& goal) {
    TFLQ_ASSIGN_OR_RETURN(const GoalJudge judge,
                          GoalJudge::Create(goal, prepared_.bench, best_->state));
    Comparison after = judge.first();
    if (judge.MarginDb(after) < 0 && !prepared_.bench.plan_options.integer_only)
      TFLQ_RETURN_IF_ERROR(Widen(judge, after));
    best_->state.record.outcome = {judge.MarginDb(after), judge.SqnrDb(after),
                                   judge.Figures(after)};
    return absl::OkStatus();
  }

  absl::Status Widen(const GoalJudge& judge, Comparison& after) {
    const std::string asker =
        FastestWithin() ? TFLQ_OPTION(mode) " auto" : TFLQ_OPTION(auto_precision);
    TFLQ_ASSIGN_OR_RETURN(FrontierSearch search,
                          Explore(judge.validator(), judge.first(), asker, judge.MarginDb(after)));
    for (int attempts = 0; attempts < kMostGoalAttempts; ++attempts) {
      const std::optional<size_t> point = search.NextToReachZero();
      if (!point) break;
      TFLQ_ASSIGN_OR_RETURN(std::unique_ptr<Attempt> attempt,
                            Build(search.at(*point), /*polishes=*/true));
      if (!attempt) {
        search.RuleOutFrom(*point);
        continue;
      }
      TFLQ_ASSIGN_OR_RETURN(Comparison comparison, judge.Measure(attempt->state));
      search.Record(*point, judge.MarginDb(comparison));
      if (judge.MarginDb(comparison) < std::min(judge.MarginDb(after), 0.0)) continue;
      after = std::move(comparison);
      best_ = std::move(attempt);
    }

    ConversionRecord& record = best_->state.record;
    const std::string widened = WideningText(first_plan_, best_->state.candidate.plan);
    if (judge.MarginDb(after) >= 0) {
      record.notes.push_back(Cat(asker, " widened ", widened, ", from ",
                                 judge.Figures(judge.first()), " to ", judge.Figures(after),
                                 ", on the samples that also judge the result. " TFLQ_OPTION(
                                     save_recipe) " keeps this choice."));
    } else {
      record.warnings.push_back(Cat(asker, " cannot meet its goal. It came nearest, at ",
                                    judge.Figures(after), ", by widening ", widened, ".",
                                    LimitText(search), " Lower the goal, or try ",
                                    prepared_.target.wider_mode, "."));
    }
    return absl::OkStatus();
  }

  std::optional<double> FastestWithin() const {
    const std::optional<PrecisionGoal>& goal = prepared_.options.auto_precision;
    return goal ? goal->fastest_within_nanoseconds : std::nullopt;
  }

  // Without its candidate.
  PipelineState prepared_;
  const AttemptPasses& passes_;
  std::unique_ptr<Attempt> best_;
  FormTable table_;
  Plan first_plan_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Attempt>> MeetPrecisionGoal(PipelineState prepared,
                                                           const AttemptPasses& passes) {
  return GoalSearch(std::move(prepared), passes).Run();
}

}  // namespace tflq
