#include "converter/pipeline/methods.h"

#include <algorithm>

#include "calibration/calibrate.h"
#include "converter/ranges/input_grid.h"
#include "converter/search/range_search.h"
#include "converter/search/scorer.h"
#include "converter/transforms/equalize.h"

namespace tflq {
namespace {

// Histograms shape a range and do not bound it, so more samples than these change little.
constexpr int64_t kHistogramSamples = 256;
// Only to weigh the outputs against each other.
constexpr int64_t kWeighingSamples = 64;

bool CanFit(const PipelineState& state) {
  return !state.samples->empty() && state.options.mode != Mode::kFloat16;
}

}  // namespace

Applied UseEqualization(const PipelineState& state, Workbench& bench) {
  return state.equalizes() && Equalize(bench.model, bench.statistics, state.halves, state.choices,
                                       bench.run.runtime) > 0;
}

Applied UseRangeSelection(const PipelineState& state, Workbench& bench) {
  if (!state.selects_ranges()) return false;
  if (state.equalizes() && !state.samples->empty()) {
    const std::vector<Feed> some = state.samples->Some(kHistogramSamples);
    TFLQ_ASSIGN_OR_RETURN(Statistics more,
                          Calibrate(bench.model, some, {.histograms = true}, bench.run));
    more.samples = 0;
    bench.statistics.Merge(more);
  }
  bench.range_options = {state.range_method(), /*use_saturation=*/true};
  if (state.range_method() == RangeMethod::kMse) {
    TFLQ_ASSIGN_OR_RETURN(bench.range_options.overrides, FitInputGrids(bench));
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

Applied UseRangeSearch(const PipelineState& state, Workbench& bench) {
  if (!state.calibrates || state.options.ranges || state.samples->empty()) return false;
  TFLQ_ASSIGN_OR_RETURN(
      const Scorer scorer,
      Scorer::Create(bench.model, state.samples->Some(kWeighingSamples), bench.run));
  const absl::StatusOr<Score> score = scorer.Measure(state.draft.model, "");
  if (!score.ok()) return false;
  TFLQ_ASSIGN_OR_RETURN(bench.range_options.overrides, SearchRanges(bench, state.draft, *score));
  return true;
}

}  // namespace tflq
