#include "converter/pipeline/methods.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "converter/pipeline/rescaled_histograms.h"
#include "converter/ranges/cross_validation.h"
#include "converter/ranges/trained_reach.h"
#include "converter/search/input_grid.h"
#include "converter/transforms/equalize.h"

namespace tflq {
namespace {

bool CanFit(const PipelineState& state) {
  return !state.samples->empty() && state.options.mode != Mode::kFloat16;
}

}  // namespace

absl::Status ReachAsFarAsTraining(PipelineState& state) {
  if (!state.calibrates) return absl::OkStatus();
  Workbench& bench = state.bench;
  TrainedReach reach = FindTrainedReach(
      bench.model, state.all_statistics ? *state.all_statistics : bench.statistics);
  if (reach.stretches.empty()) return absl::OkStatus();
  const bool stretches = !state.options.ranges || *state.options.ranges == RangeMethod::kMse;
  state.record.warnings.push_back(
      Cat("The ranges that the model has from training typically reach ",
          absl::StrFormat("%.1f", reach.typical),
          " times as far as the calibration data, which may be too quiet or scaled wrongly.",
          stretches ? " The other ranges were stretched to match; " TFLQ_OPTION(
                          ranges) " minmax turns that off."
                    : ""));
  if (stretches) bench.range_options.stretches = std::move(reach.stretches);
  return absl::OkStatus();
}

Applied UseEqualization(const PipelineState& state, Workbench& bench) {
  if (!state.equalizes()) return false;
  bench.channel_factors =
      Equalize(bench.model, bench.statistics, state.halves, state.choices, bench.run.runtime);
  return !bench.channel_factors.empty();
}

Applied UseRangeSelection(const PipelineState& state, Workbench& bench) {
  if (!state.selects_ranges()) return false;
  std::vector<Statistics> halves = state.halves;
  TFLQ_RETURN_IF_ERROR(RestoreHistograms(state, bench, halves));
  bench.range_options.use_saturation = true;
  if (!state.options.ranges) bench.UpdateRanges();
  RangeOptions& options = bench.range_options;
  options.method = state.range_method();
  if (!state.options.ranges) options.unselected = FindLosingRanges(options, bench.ranges, halves);
  if (state.range_method() == RangeMethod::kMse) {
    TFLQ_ASSIGN_OR_RETURN(options.overrides, FitInputGrids(bench));
  }
  return true;
}

// With samples, weight rounding includes this.
Applied UseScaleSearch(const PipelineState& state, Workbench& bench) {
  const bool narrow = std::ranges::any_of(state.choices, [](const std::vector<Choice>& graph) {
    return std::ranges::any_of(graph, [](const Choice& choice) { return choice.weight_bits < 8; });
  });
  if (!narrow || !state.options.weight_rounding || !state.samples->empty()) return false;
  return bench.fit_options.weight_rounding = true;
}

Applied UseWeightRounding(const PipelineState& state, Workbench& bench) {
  if (!state.options.weight_rounding || !CanFit(state)) return false;
  return bench.fit_options.weight_rounding = true;
}

Applied UseBiasCorrection(const PipelineState& state, Workbench& bench) {
  if (!state.options.bias_correction || !CanFit(state)) return false;
  return bench.fit_options.bias_correction = true;
}

Applied UseLongerFitting(const PipelineState& state, Workbench& bench) {
  if (!bench.fit_options.weight_rounding || !CanFit(state)) return false;
  bench.fit_options.thoroughness = 2;
  bench.feeds = state.samples->Some(kMostFittingSamples * bench.fit_options.thoroughness);
  return true;
}

}  // namespace tflq
