#include "converter/converter.h"

#include "calibration/calibrate.h"
#include "calibration/statistics_file.h"
#include "converter/loops/loops.h"
#include "converter/normalize/normalize.h"
#include "converter/pipeline/box_decoding.h"
#include "converter/pipeline/caller_interface.h"
#include "converter/pipeline/driver.h"
#include "converter/pipeline/methods.h"
#include "converter/pipeline/state_parts.h"
#include "converter/pipeline/steps.h"
#include "converter/recipe/recipe.h"

namespace tflq {
namespace {

constexpr Step kRequest[] = {
    {"read the request", ReadRequest},
    {"pin pixel inputs", PinPixelInputs},
    {"warn of lost metadata", WarnOfLostMetadata},
    {"warn of trained weights", WarnOfTrainedWeights},
    {"suggest state", SuggestState},
};

constexpr Step kCalibration[] = {
    {"calibrate", GatherStatistics},
    {"box decoding", WidenBoxDecoding},
    {"state copies", WidenStateCopies},
    {"plain draft", BuildPlainDraft},
};

constexpr Method kMethods[] = {
    {"global pools as MEAN", UseMeanForGlobalPools, /*rewrites=*/true},
    {"equalization", UseEqualization, /*rewrites=*/true},
    {"range selection", UseRangeSelection},
    {"scale search", UseScaleSearch},
    {"weight rounding", UseWeightRounding},
    {"bias correction", UseBiasCorrection},
};
constexpr std::string_view kMethodsUndone =
    "On held-out samples the accuracy methods did worse than plain min/max ranges, which were used "
    "instead.";

constexpr Step kRescue[] = {{"rescue", RescueIfRuined}};

constexpr Method kSearches[] = {{"range search", UseRangeSearch}};

constexpr Step kEnding[] = {
    {"auto-precision", MeetPrecisionGoal},
    {"finish", FinishDraft},
};

// With every lowering, so that it has the tensors that any options need.
absl::StatusOr<Model> FullyLowered(const Model& model, const std::vector<std::string>& signatures,
                                   const RunSettings& settings) {
  const ConverterOptions options = {
      .signatures = signatures, .integer_only = true, .run = settings};
  PipelineState state(model, {}, options);
  TFLQ_RETURN_IF_ERROR(Driver(state).Rewrite(NormalizationPasses()));
  return std::move(state.bench.model);
}

absl::Status ReadStatisticsFiles(std::span<const StatisticsFile> files, PipelineState& state) {
  const auto lowered = [&] { return FullyLowered(state.original, {}, state.options.run); };
  for (const StatisticsFile& file : files) {
    const absl::StatusOr<StoredStatistics> part =
        ReadStatistics(file.content.span(), state.original, lowered);
    if (!part.ok()) return Annotate(part.status(), file.name);
    if (!state.stored) state.stored.emplace();
    state.stored->Merge(*part);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Conversion> Convert(const Model& model, std::span<const Feed> calibration,
                                   std::span<const StatisticsFile> statistics,
                                   const ConverterOptions& options) {
  PipelineState state(model, calibration, options);
  Driver driver(state);
  TFLQ_RETURN_IF_ERROR(driver.Rewrite(NormalizationPasses()));
  TFLQ_RETURN_IF_ERROR(driver.Run(kRequest));
  TFLQ_RETURN_IF_ERROR(driver.Rewrite(UnrollingPasses()));
  TFLQ_RETURN_IF_ERROR(ReadStatisticsFiles(statistics, state));
  TFLQ_RETURN_IF_ERROR(driver.Run(kCalibration));
  if (options.effort >= Effort::kNormal) TFLQ_RETURN_IF_ERROR(driver.Try(kMethods, kMethodsUndone));
  TFLQ_RETURN_IF_ERROR(driver.Run(kRescue));
  if (options.effort >= Effort::kBest) TFLQ_RETURN_IF_ERROR(driver.Try(kSearches, ""));
  TFLQ_RETURN_IF_ERROR(driver.Run(kEnding));
  return Conversion{std::move(state.draft.model), std::move(state.bench.model),
                    std::move(state.record), SaveRecipe(model, *state.request)};
}

absl::StatusOr<std::string> GatherStatisticsFile(const Model& model,
                                                 std::span<const Feed> calibration,
                                                 const std::vector<std::string>& signatures,
                                                 const RunSettings& settings) {
  TFLQ_ASSIGN_OR_RETURN(const Model lowered, FullyLowered(model, signatures, settings));
  TFLQ_ASSIGN_OR_RETURN(
      const Statistics statistics,
      Calibrate(lowered, calibration, {.channels = true, .histograms = true}, settings));
  StoredStatistics stored;
  stored.Complete(statistics, lowered);
  return WriteStatistics(stored, model);
}

}  // namespace tflq
