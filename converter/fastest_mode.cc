#include "converter/fastest_mode.h"

#include <algorithm>

#include "base/option_mention.h"
#include "converter/candidates/workbench.h"
#include "converter/targets/cost_model.h"
#include "converter/targets/target.h"
#include "verification/census.h"

namespace tflq {
namespace {

// Without a gate, the goal is the default verdict with a margin of 10 dB.
constexpr double kDefaultGoalDb = 2 * kRuinedDb;

struct NamedMode {
  Mode mode;
  std::string_view name;
  // Its kernels compute in float, so it saves only size.
  bool is_as_slow_as_float = false;
};

// Dynamic range comes first, since it is cheap to try and often bounds the search for int8.
std::vector<NamedMode> ModesToTry(const ConverterOptions& options) {
  const TargetDescription& target = DescriptionOf(options.target);
  const bool needs_integers =
      options.integer_only || !target.has_dynamic_range || !options.pins.empty() ||
      options.io_type.value_or(DType::kFloat32) != DType::kFloat32 || options.max_float_ops;
  std::vector<NamedMode> modes = {
      {Mode::kDynamic, "dynamic"}, {Mode::kInt8, "int8"}, {Mode::kWeightOnly, "weight-only", true}};
  if (options.weight_bits == 8 && options.per_tensor.empty() && !options.max_size)
    modes.push_back({Mode::kFloat16, "float16", true});
  if (needs_integers) modes = {{Mode::kInt8, "int8"}, {Mode::kInt16x8, "int16x8"}};
  std::erase_if(modes,
                [&](const NamedMode& each) { return target.RefusalOf(each.mode) != nullptr; });
  return modes;
}

// Of those that meet the goal, the faster; of the others, the nearer to it.
bool IsBetter(const CandidateRecord& a, const CandidateRecord& b) {
  if (a.meets_goal != b.meets_goal) return a.meets_goal;
  return a.meets_goal ? a.time_ratio < b.time_ratio : a.outcome.margin_db > b.outcome.margin_db;
}

}  // namespace

absl::StatusOr<Conversion> ConvertToFastest(
    const Model& model, const ConverterOptions& options,
    const std::function<absl::StatusOr<Conversion>(const ConverterOptions&)>& convert) {
  const auto predict = [&](const Model& of) {
    return 1 + Nanoseconds(CostsOf(options), of, options.run.runtime);
  };
  const auto time = [&](const Model& of) {
    return options.measure_seconds ? options.measure_seconds(of) : predict(of);
  };
  // Taken once a conversion has shown that the model is well formed.
  double float_time = 0;

  ConverterOptions own = options;
  own.float_where_faster = true;
  PrecisionGoal& goal =
      own.auto_precision.emplace(options.auto_precision.value_or(PrecisionGoal()));
  if (!goal.is_about_accuracy()) goal.min_sqnr_db = kDefaultGoalDb;
  goal.fastest_within_nanoseconds = kInfinity;

  std::vector<CandidateRecord> candidates;
  std::optional<Conversion> best;
  size_t chosen = 0;
  absl::Status failure;
  for (const NamedMode& mode : ModesToTry(options)) {
    const bool is_met = best && candidates[chosen].meets_goal;
    if (is_met && (mode.mode == Mode::kInt16x8 ||
                   (mode.is_as_slow_as_float && candidates[chosen].time_ratio <= 1)))
      break;
    own.mode = mode.mode;
    absl::StatusOr<Conversion> conversion = convert(own);
    if (absl::IsCancelled(conversion.status())) return conversion;
    if (!conversion.ok()) {
      failure.Update(conversion.status());
      continue;
    }
    if (candidates.empty()) {
      TFLQ_ASSIGN_OR_RETURN(float_time, time(model));
    }
    const Census census = TakeCensus(conversion->quantized);
    TFLQ_ASSIGN_OR_RETURN(const double own_time, time(conversion->quantized));
    CandidateRecord& candidate = candidates.emplace_back(CandidateRecord{
        std::string(mode.name), DescribeCensus(census),
        FinishedSize(conversion->quantized,
                     {.target = options.target, .runtime = options.run.runtime}),
        own_time / float_time, options.measure_seconds != nullptr, conversion->record.outcome});
    candidate.meets_goal = candidate.outcome.margin_db >= 0 &&
                           candidate.bytes <= options.max_size.value_or(INT64_MAX) &&
                           census.FloatOperators() <= options.max_float_ops.value_or(INT64_MAX);
    if (best && !IsBetter(candidate, candidates[chosen])) continue;
    chosen = candidates.size() - 1;
    best = *std::move(conversion);
    // Where time is measured, a prediction has to allow for its error.
    if (candidate.meets_goal)
      goal.fastest_within_nanoseconds =
          predict(best->quantized) * (options.measure_seconds ? 1.5 : 1);
  }
  if (!best) return failure;
  candidates[chosen].chosen = true;
  best->record.candidates = std::move(candidates);
  if (!failure.ok())
    best->record.notes.push_back(
        Cat(TFLQ_OPTION(mode) " auto had to pass over a mode: ", std::string(failure.message())));
  return *std::move(best);
}

}  // namespace tflq
