#include "verification/gates.h"

#include <algorithm>
#include <cmath>

#include "verification/wording.h"

namespace tflq {
namespace {

// A rule of thumb: with fewer, one unusual sample decides the figure.
constexpr int64_t kFewestSamplesForSqnr = 10;
// A drop of exactly 0.3 points must pass a limit of 0.3, which has no exact binary form.
constexpr double kSlack = 1e-9;

enum class Bound { kAtLeast, kAtMost };

// `finding` is a sentence without its end; the distance to the limit is added to it.
GateResult Judge(std::string name, double value, Bound bound, double limit,
                 std::string_view finding, const std::string& limit_text,
                 const std::string& distance_text) {
  const bool at_least = bound == Bound::kAtLeast;
  const bool passed = (at_least ? GateExcess(limit, value) : GateExcess(value, limit)) == 0;
  const std::string relation = passed ? (at_least ? "which meets" : "within")
                                      : Cat(distance_text, at_least ? " under" : " over");
  return {std::move(name), passed, limit, value,
          Cat(finding, ", ", relation, " the limit of ", limit_text)};
}

// One decimal, or more digits where a narrow miss would otherwise be printed as "0.0".
std::string Distance(double a, double b) {
  const double distance = std::abs(a - b);
  return distance < 0.1 ? Brief(distance) : Fixed(distance, 1);
}

void WarnIfUnresolved(const GateResult& result, Interval interval, std::string_view interval_text,
                      int64_t samples, GateVerdict& verdict) {
  if (result.limit <= interval.lo || result.limit >= interval.hi) return;
  verdict.warnings.push_back(Cat(result.Option(), " was judged on too few samples (", samples,
                                 ") to resolve it: its limit of ", Brief(result.limit),
                                 " lies inside the 95% confidence interval, ", interval_text,
                                 ". More data would settle it."));
}

absl::Status JudgeSqnr(double limit, const Comparison& comparison, bool held_out,
                       GateVerdict& verdict) {
  const std::optional<WorstOutput> worst = WorstSqnr(comparison);
  if (!worst) {
    return Misuse(TFLQ_OPTION(min_sqnr) " needs a real-valued output, and this model gave none; ",
                  "use " TFLQ_OPTION(min_agreement));
  }
  // The held-out samples are few, and the user did not choose them.
  const double db = held_out ? worst->assured_db() : worst->db;
  verdict.results.push_back(
      Judge("min-sqnr", db, Bound::kAtLeast, limit,
            Cat(worst->what, " has ", Decibels(db), held_out ? " or more with 95% confidence" : ""),
            Brief(limit) + " dB", Distance(db, limit) + " dB"));
  if (comparison.samples < kFewestSamplesForSqnr && !held_out) {
    verdict.warnings.push_back(Cat(TFLQ_OPTION(min_sqnr) " was judged on too few samples (",
                                   comparison.samples, ") to be relied on; give at least ",
                                   kFewestSamplesForSqnr, "."));
  }
  return absl::OkStatus();
}

void JudgeDrop(double limit, const MetricResult& metric, GateVerdict& verdict) {
  const PairedFigure& figure = metric.main();
  const std::string finding =
      Cat(figure.label, " goes from ", figure.ValueText(figure.reference), " to ",
          figure.ValueText(figure.candidate), ", ", figure.DropText());
  verdict.results.push_back(Judge("max-drop", figure.drop, Bound::kAtMost, limit, finding,
                                  Brief(limit), Distance(figure.drop, limit)));
  if (metric.is_guessing && verdict.results.back().passed) {
    verdict.results.back().passed = false;
    verdict.results.back().message =
        Cat(finding,
            ", but the reference itself scores at chance, so any model would pass; check the "
            "labels and the preprocessing");
  }
  if (figure.interval) {
    WarnIfUnresolved(verdict.results.back(), *figure.interval, figure.IntervalText(),
                     metric.samples, verdict);
  }
}

absl::Status JudgeAgreement(double limit, const Comparison& comparison, GateVerdict& verdict) {
  const OutputComparison* worst = nullptr;
  for (const OutputComparison& output : comparison.outputs) {
    if (!output.agreement || output.agreement->total == 0) continue;
    if (!worst || output.agreement->Percent() < worst->agreement->Percent()) worst = &output;
  }
  if (worst == nullptr) {
    return Misuse(
        TFLQ_OPTION(
            min_agreement) " needs a classifier, or an integer or boolean output, and this ",
        "model has none; use " TFLQ_OPTION(min_sqnr) ", or give " TFLQ_OPTION(
            labels) " if it does classify");
  }
  const double value = worst->agreement->Percent();
  const double percent = AsPercent(limit);
  verdict.results.push_back(Judge("min-agreement", value, Bound::kAtLeast, percent,
                                  Cat(DescribeOutput(*worst), " agrees on ", Percentage(value)),
                                  Brief(percent) + "%", Distance(value, percent) + " points"));
  const Interval interval = ConfidenceInterval(*worst->agreement);
  WarnIfUnresolved(verdict.results.back(), interval,
                   Cat(Fixed(interval.lo, 1), " to ", Fixed(interval.hi, 1)), comparison.samples,
                   verdict);
  return absl::OkStatus();
}

void JudgeRuin(const Comparison& comparison, GateVerdict& verdict) {
  const auto fail = [&](double limit, double value, std::string message) {
    verdict.results.push_back({std::string(kVerdictGate), false, limit, value, std::move(message)});
  };
  for (const OutputComparison& output : comparison.outputs) {
    const std::optional<Share>& agreement = output.agreement;
    if (output.discrete && agreement->total > 0 &&
        ConfidenceInterval(*agreement).hi < kRuinedAgreement)
      return fail(
          kRuinedAgreement, agreement->Percent(),
          Cat(DescribeOutput(output), " agrees on only ", Percentage(agreement->Percent())));
    for (const PartComparison& part : output.parts) {
      if (part.error.broken > 0)
        return fail(kRuinedDb, -kSqnrLimit,
                    Cat(DescribePart(output, part), " has NaN or infinity"));
      // The tail of a list of detections is chance in any model.
      if (part.IsRuined() && output.kind != OutputKind::kDetections)
        return fail(kRuinedDb, part.error.SqnrDb(),
                    Cat(DescribePart(output, part), " has only ", Decibels(part.error.SqnrDb())));
    }
  }
}

}  // namespace

double GateExcess(double value, double limit) {
  if (std::isnan(value - limit)) return kInfinity;
  return value <= limit + kSlack ? 0 : value - limit;
}

std::string GateResult::Option() const {
  if (name == kVerdictGate) return name;
  std::string id = name;
  std::ranges::replace(id, '-', '_');
  return Cat(kMentionOpen, id, kMentionClose);
}

bool GateVerdict::passed() const { return std::ranges::all_of(results, &GateResult::passed); }

absl::Status CheckGates(const Gates& gates, bool has_data, bool has_metric) {
  const auto outside = [](const auto& limit, double lo, double hi) {
    return limit && !(*limit >= lo && *limit <= hi);
  };
  if (outside(gates.min_sqnr_db, -kSqnrLimit, kSqnrLimit)) {
    return Misuse(TFLQ_OPTION(min_sqnr) " must be from ", -kSqnrLimit, " to ", kSqnrLimit, " dB");
  }
  if (gates.max_drop && !std::isfinite(*gates.max_drop))
    return Misuse(TFLQ_OPTION(max_drop) " must be a finite number");
  if (outside(gates.min_agreement, 0, 100))
    return Misuse(TFLQ_OPTION(min_agreement) " must be from 0 to 100");
  if (gates.max_size_bytes.value_or(0) < 0)
    return Misuse(TFLQ_OPTION(max_size) " must not be negative");
  if (gates.max_arena_bytes.value_or(0) < 0)
    return Misuse(TFLQ_OPTION(max_arena) " must not be negative");
  if (gates.max_float_ops.value_or(0) < 0)
    return Misuse(TFLQ_OPTION(max_float_ops) " must not be negative");

  const char* needs_data = gates.min_sqnr_db               ? TFLQ_OPTION(min_sqnr)
                           : gates.max_drop && !has_metric ? TFLQ_OPTION(max_drop)
                           : gates.min_agreement           ? TFLQ_OPTION(min_agreement)
                                                           : nullptr;
  if (needs_data != nullptr && !has_data) {
    return Misuse(needs_data, " cannot be judged without real data; give " TFLQ_OPTION(
                                  eval) " (" TFLQ_OPTION(data) " for verify)");
  }
  if (gates.max_drop && !has_metric) {
    return Misuse(TFLQ_OPTION(max_drop), " cannot be judged without labels; give ",
                  TFLQ_OPTION(labels), ", choose a ", TFLQ_OPTION(metric), ", or use ",
                  TFLQ_OPTION(min_agreement), ", which needs none");
  }
  return absl::OkStatus();
}

absl::StatusOr<GateVerdict> JudgeGates(const Gates& gates, const GateFacts& facts) {
  const Comparison* comparison = facts.comparison;
  TFLQ_RETURN_IF_ERROR(CheckGates(gates, comparison != nullptr && comparison->samples > 0,
                                  comparison != nullptr && comparison->metric));
  GateVerdict verdict;
  if (gates.min_sqnr_db)
    TFLQ_RETURN_IF_ERROR(JudgeSqnr(*gates.min_sqnr_db, *comparison, facts.held_out, verdict));
  if (gates.max_drop) JudgeDrop(*gates.max_drop, *comparison->metric, verdict);
  if (gates.min_agreement) {
    TFLQ_RETURN_IF_ERROR(JudgeAgreement(*gates.min_agreement, *comparison, verdict));
  }
  const bool own_data = gates.max_drop && comparison->metric->own_data;
  if (facts.on_calibration_data && !facts.held_out && verdict.results.size() > (own_data ? 1 : 0)) {
    verdict.warnings.emplace_back(
        "the gates were judged on the calibration data, which flatters the model; give other "
        "samples with " TFLQ_OPTION(eval) ".");
  }
  if (verdict.results.empty() && comparison != nullptr && !facts.on_generated_inputs)
    JudgeRuin(*comparison, verdict);
  if (const auto limit = gates.max_size_bytes) {
    verdict.results.push_back(Judge("max-size", facts.size_bytes, Bound::kAtMost, *limit,
                                    Cat("the file has ", Counted(facts.size_bytes, "byte")),
                                    Cat(*limit), Cat(facts.size_bytes - *limit)));
  }
  if (const auto limit = gates.max_float_ops) {
    verdict.results.push_back(
        Judge("max-float-ops", facts.float_operators, Bound::kAtMost, *limit,
              Cat("the model has ", Counted(facts.float_operators, "float operator")), Cat(*limit),
              Cat(facts.float_operators - *limit)));
  }
  if (const auto limit = gates.max_arena_bytes) {
    verdict.results.push_back(Judge("max-arena", facts.arena_bytes, Bound::kAtMost, *limit,
                                    Cat("the arena needs ", Counted(facts.arena_bytes, "byte")),
                                    Cat(*limit), Cat(facts.arena_bytes - *limit)));
  }
  return verdict;
}

}  // namespace tflq
