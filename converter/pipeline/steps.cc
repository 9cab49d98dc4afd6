#include "converter/pipeline/steps.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "calibration/calibrate.h"
#include "converter/normalize/normalize.h"
#include "converter/recipe/recipe.h"
#include "converter/record.h"
#include "converter/roles.h"
#include "converter/search/auto_precision.h"
#include "converter/search/rescue.h"

namespace tflq {
namespace {

// Each one costs another pass over the data.
constexpr int kMostOutliers = 3;

bool HasIntegerActivations(const Choices& choices) {
  return std::ranges::any_of(choices, [](const std::vector<Choice>& graph) {
    return std::ranges::any_of(graph,
                               [](const Choice& choice) { return IsInteger(choice.precision); });
  });
}

absl::StatusOr<PlanOptions> PlanOptionsFor(const ConverterOptions& options,
                                           const Request& request) {
  const bool integer_target = DescriptionOf(options.target).integer_only;
  const DType wide_or_narrow = options.mode == Mode::kInt16x8 ? DType::kInt16 : DType::kInt8;
  const DType ends = integer_target ? wide_or_narrow : DType::kFloat32;
  const PlanOptions plan = {.target = options.target,
                            .integer_only = options.integer_only || integer_target,
                            .input_type = request.input_type.value_or(ends),
                            .output_type = request.output_type.value_or(ends),
                            .pins = options.pins,
                            .integer_tables = !options.recipe,
                            .runtime = options.run.runtime};
  if (integer_target &&
      (plan.input_type == DType::kFloat32 || plan.output_type == DType::kFloat32)) {
    return Misuse(
        TFLQ_OPTION(target) " ethos-u needs integer inputs and outputs; leave out " TFLQ_OPTION(
            io_type) " float");
  }
  if (plan.integer_only && options.auto_precision)
    return Misuse(TFLQ_OPTION(auto_precision) " widens operators, which " TFLQ_OPTION(
        target) " ethos-u and " TFLQ_OPTION(integer_only) " rule out");
  if (options.mode == Mode::kInt16x8 && plan.input_type == DType::kUint8) {
    return Misuse("runtimes cannot convert between uint8 and int16; use " TFLQ_OPTION(
        io_type) " int8 or int16");
  }
  return plan;
}

// Returns whether a sample was left out.
bool SetOutlierAside(PipelineState& state, bool may) {
  const std::optional<Outlier> outlier = FindOutlier(state.bench.model, state.bench.statistics);
  if (!outlier) return false;
  const bool leave_out = may && outlier->at_input && !state.stored && state.selects_ranges();
  state.record.warnings.push_back(
      Cat("The sample ", outlier->sample, " alone stretches the range of '", outlier->tensor, "' ",
          absl::StrFormat("%.0f", outlier->stretch), " times",
          leave_out ? ", so it was left out. If such values are real, add more like it, or "
                      "use " TFLQ_OPTION(ranges) " minmax."
                    : ", which costs all other samples precision. Remove it if it is a mistake."));
  if (leave_out) state.samples->Remove(outlier->sample);
  return leave_out;
}

}  // namespace

absl::Status ReadRequest(PipelineState& state) {
  Workbench& bench = state.bench;
  TFLQ_ASSIGN_OR_RETURN(state.request, ResolveRequest(state.original, bench.model, state.options));
  TFLQ_ASSIGN_OR_RETURN(bench.plan_options, PlanOptionsFor(state.options, *state.request));
  state.samples.emplace(bench.model, state.calibration, bench.run);
  state.calibrates = HasIntegerActivations(state.request->For(bench.model));
  return absl::OkStatus();
}

absl::Status GatherStatistics(PipelineState& state) {
  Workbench& bench = state.bench;
  bench.statistics = state.stored ? state.stored->For(bench.model) : Statistics(bench.model);
  if (!state.calibrates) return absl::OkStatus();
  if (state.samples->empty()) {
    // Nothing runs the float model then, so this is the only check of its operands.
    TFLQ_RETURN_IF_ERROR(Program::Create(bench.model, bench.run.runtime).status());
  }
  // Equalization changes the values, so it gathers histograms afterwards.
  const Detail detail = {.channels = state.equalizes(),
                         .histograms = state.selects_ranges() && !state.equalizes()};
  for (int round = 0;; ++round) {
    if (!state.stored && !state.samples->empty()) {
      TFLQ_ASSIGN_OR_RETURN(bench.statistics,
                            Calibrate(bench.model, state.samples->all(), detail, bench.run));
    }
    if (!SetOutlierAside(state, /*may=*/round < kMostOutliers)) return absl::OkStatus();
  }
}

absl::Status BuildPlainDraft(PipelineState& state) {
  constexpr int64_t kMostFittingSamples = 256;
  Workbench& bench = state.bench;
  state.choices = state.request->For(bench.model);
  if (state.options.effort == Effort::kFast) bench.range_options.method = state.range_method();
  bench.fit_options.thoroughness = state.options.effort == Effort::kBest ? 2 : 1;
  bench.feeds = state.samples->ForFitting(kMostFittingSamples * bench.fit_options.thoroughness);
  bench.UpdateRanges();
  TFLQ_ASSIGN_OR_RETURN(state.draft, bench.Build(state.choices));
  return absl::OkStatus();
}

absl::Status RescueIfRuined(PipelineState& state) {
  if (!state.options.rescue || state.options.auto_precision ||
      state.bench.plan_options.integer_only || state.samples->empty()) {
    return absl::OkStatus();
  }
  return Rescue(state.bench, *state.samples, state.choices, state.draft, state.record);
}

absl::Status MeetPrecisionGoal(PipelineState& state) {
  if (!state.options.auto_precision) return absl::OkStatus();
  return WidenToGoal(state.bench, *state.samples, *state.options.auto_precision, state.choices,
                     state.draft, state.record);
}

absl::Status FinishDraft(PipelineState& state) {
  const Workbench& bench = state.bench;
  FinishModel(state.draft.model, bench.run.runtime);
  if (state.target.check != nullptr)
    TFLQ_RETURN_IF_ERROR(state.target.check(state.draft.model, bench.run.runtime));
  RecordPlan(state.original, bench.calibrated(), state.draft.plan, bench.run.runtime, state.record);
  if (state.stored && state.samples->empty() && state.options.effort != Effort::kFast) {
    state.record.notes.emplace_back(
        "Bias correction and weight rounding need samples; add " TFLQ_OPTION(
            calib) " beside " TFLQ_OPTION(stats) ".");
  }

  // The saved recipe gets what the searches have chosen.
  for (size_t s = 0; s < state.choices.size(); ++s) {
    for (size_t n = 0; n < state.choices[s].size(); ++n) {
      const Node& node = bench.model.subgraphs[s].nodes[n];
      if (state.choices[s][n] != state.request->Of(node))
        state.request->Adopt(node, state.choices[s][n]);
    }
  }
  return absl::OkStatus();
}

}  // namespace tflq
