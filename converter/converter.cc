#include "converter/converter.h"

#include "calibration/calibrate.h"
#include "calibration/statistics_file.h"
#include "converter/normalize/normalize.h"
#include "converter/recipe/recipe.h"
#include "converter/record.h"
#include "converter/rewrite/rewrite.h"

namespace tflq {

absl::StatusOr<Conversion> Convert(const Model& original, std::span<const Feed> feeds,
                                   std::span<const StatisticsFile>,
                                   const ConverterOptions& options) {
  Conversion result{.prepared = original};
  Model& model = result.prepared;
  const RuntimeOptions& runtime = options.run.runtime;
  const bool ethos = options.target == Target::kEthosU;
  TFLQ_RETURN_IF_ERROR(
      Normalize(model, {runtime, options.integer_only || ethos, options.target != Target::kLiteRt},
                result.record.notes));
  TFLQ_ASSIGN_OR_RETURN(const Request request, ResolveRequest(model, options));
  TFLQ_ASSIGN_OR_RETURN(
      const Statistics statistics,
      Calibrate(model, feeds, {.histograms = options.record_histograms}, options.run));
  const Ranges ranges = ChooseRanges(model, statistics, {}, runtime);
  const DType ends = ethos ? DType::kInt8 : DType::kFloat32;
  TFLQ_ASSIGN_OR_RETURN(
      const Plan plan,
      MakePlan({model, statistics, ranges}, request.choices,
               {options.target, options.integer_only || ethos, request.input_type.value_or(ends),
                request.output_type.value_or(ends), options.pins, !options.recipe, runtime}));
  result.quantized = Rewrite(model, plan, runtime);
  FinishModel(result.quantized, runtime);
  RecordPlan({model, statistics, ranges}, plan, runtime, options.record_histograms, result.record);
  result.recipe = SaveRecipe(model, request);
  return result;
}

absl::StatusOr<std::string> GatherStatisticsFile(const Model& original, std::span<const Feed> feeds,
                                                 const RunSettings& settings) {
  Model model = original;
  std::vector<std::string> notes;
  TFLQ_RETURN_IF_ERROR(
      Normalize(model, {.runtime = settings.runtime, .integer_only = true}, notes));
  TFLQ_ASSIGN_OR_RETURN(const Statistics statistics,
                        Calibrate(model, feeds, {true, true}, settings));
  return WriteStatistics(statistics, model, Fingerprint(original));
}

}  // namespace tflq
