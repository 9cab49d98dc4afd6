#include "converter/converter.h"

#include "absl/strings/str_format.h"
#include "calibration/calibrate.h"
#include "calibration/statistics_file.h"
#include "converter/normalize/normalize.h"
#include "converter/ranges/input_grid.h"
#include "converter/recipe/recipe.h"
#include "converter/record.h"
#include "converter/roles.h"
#include "converter/sample_sets.h"
#include "converter/search/auto_precision.h"
#include "converter/search/range_search.h"
#include "converter/search/rescue.h"
#include "converter/search/scorer.h"
#include "converter/targets/target.h"
#include "converter/transforms/equalize.h"
#include "converter/transforms/free_pools.h"

namespace tflq {
namespace {

constexpr int64_t kMostFittingSamples = 256;
constexpr int kMostOutliers = 3;
// Differences this small on a few held-out samples are chance.
constexpr double kChanceDb = 0.5;

bool HasIntegerActivations(const Choices& choices) {
  return std::ranges::any_of(choices, [](const std::vector<Choice>& graph) {
    return std::ranges::any_of(graph,
                               [](const Choice& choice) { return IsInteger(choice.precision); });
  });
}

absl::StatusOr<PlanOptions> PlanOptionsFor(const ConverterOptions& options,
                                           const Request& request) {
  const bool ethos_u = options.target == Target::kEthosU;
  const DType wide_or_narrow = options.mode == Mode::kInt16x8 ? DType::kInt16 : DType::kInt8;
  const DType ends = ethos_u ? wide_or_narrow : DType::kFloat32;
  const PlanOptions plan = {.target = options.target,
                            .integer_only = options.integer_only || ethos_u,
                            .input_type = request.input_type.value_or(ends),
                            .output_type = request.output_type.value_or(ends),
                            .pins = options.pins,
                            .integer_tables = !options.recipe,
                            .runtime = options.run.runtime};
  if (ethos_u && (plan.input_type == DType::kFloat32 || plan.output_type == DType::kFloat32)) {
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

// The steps of one conversion, and what passes between them.
class Pipeline {
 public:
  Pipeline(const Model& original, std::span<const Feed> feeds,
           std::span<const StatisticsFile> files, const ConverterOptions& options)
      : original_(original),
        feeds_(feeds),
        files_(files),
        options_(options),
        runtime_(options.run.runtime) {}

  absl::StatusOr<Conversion> Run() {
    TFLQ_RETURN_IF_ERROR(Prepare());
    TFLQ_RETURN_IF_ERROR(GatherStatistics());
    TFLQ_ASSIGN_OR_RETURN(draft_, bench_.Build(request_.choices));
    if (HasAccuracyMethods()) TFLQ_RETURN_IF_ERROR(ApplyAccuracyMethods());
    TFLQ_RETURN_IF_ERROR(RescueIfRuined());
    if (options_.effort == Effort::kBest) TFLQ_RETURN_IF_ERROR(SearchAgainstOutputs());
    if (const std::optional<PrecisionGoal>& goal = options_.auto_precision) {
      TFLQ_RETURN_IF_ERROR(
          WidenToGoal(bench_, *samples_, *goal, request_.choices, draft_, record_));
    }
    return Finish();
  }

 private:
  absl::Status Prepare() {
    bench_.model = original_;
    bench_.run = options_.run;
    bench_.fit_options = {.bias_correction = false, .weight_rounding = false};
    // Micro has no POW and no dynamic shapes.
    const bool embedded = options_.target != Target::kLiteRt;
    TFLQ_RETURN_IF_ERROR(Normalize(
        bench_.model, {runtime_, options_.integer_only || embedded, embedded}, record_.notes));
    TFLQ_ASSIGN_OR_RETURN(request_, ResolveRequest(bench_.model, options_));
    TFLQ_ASSIGN_OR_RETURN(bench_.plan_options, PlanOptionsFor(options_, request_));
    normalized_ = bench_.model;
    samples_.emplace(bench_.model, feeds_, options_.run);
    calibrates_ = HasIntegerActivations(request_.choices);
    return absl::OkStatus();
  }

  RangeMethod Method() const {
    return options_.ranges.value_or(options_.effort == Effort::kFast ? RangeMethod::kMinMax
                                                                     : RangeMethod::kMse);
  }
  bool Equalizes() const {
    return calibrates_ && options_.equalization && options_.effort != Effort::kFast;
  }
  bool HasAccuracyMethods() const {
    return options_.effort != Effort::kFast && options_.mode != Mode::kFloat16 &&
           (calibrates_ || !samples_->empty() || options_.weight_bits < 8);
  }
  bool NeedsHistograms() const { return Method() != RangeMethod::kMinMax; }

  absl::Status GatherStatistics() {
    bench_.statistics = Statistics(bench_.model);
    const uint64_t fingerprint = files_.empty() ? 0 : Fingerprint(original_);
    for (const StatisticsFile& file : files_) {
      const absl::StatusOr<Statistics> part =
          ReadStatistics(file.content.span(), bench_.model, fingerprint);
      if (!part.ok()) return Annotate(part.status(), file.name);
      bench_.statistics.Merge(*part);
    }
    if (calibrates_ && samples_->empty()) {
      // Nothing runs the float model then, so this is the only check of its operands.
      TFLQ_RETURN_IF_ERROR(Program::Create(bench_.model, runtime_).status());
    }
    for (int round = 0; calibrates_; ++round) {
      if (files_.empty() && !samples_->empty()) {
        TFLQ_ASSIGN_OR_RETURN(
            bench_.statistics,
            Calibrate(bench_.model, samples_->all(),
                      {Equalizes(), NeedsHistograms() && !Equalizes()}, options_.run));
      }
      if (!SetOutlierAside(/*may=*/round < kMostOutliers)) break;
    }
    // At other efforts this first draft is the plain one that the methods have to beat.
    if (options_.effort == Effort::kFast) bench_.range_options.method = Method();
    bench_.UpdateRanges();
    return absl::OkStatus();
  }

  bool SetOutlierAside(bool may) {
    const std::optional<Outlier> outlier = FindOutlier(bench_.model, bench_.statistics);
    if (!outlier) return false;
    const bool leave_out =
        may && outlier->at_input && files_.empty() && Method() != RangeMethod::kMinMax;
    record_.warnings.push_back(Cat(
        "The sample ", outlier->sample, " alone stretches the range of '", outlier->tensor, "' ",
        absl::StrFormat("%.0f", outlier->stretch), " times",
        leave_out ? ", so it was left out. If such values are real, add more like it, or "
                    "use " TFLQ_OPTION(ranges) " minmax."
                  : ", which costs all other samples precision. Remove it if it is a mistake."));
    if (leave_out) samples_->Remove(outlier->sample);
    return leave_out;
  }

  absl::Status ApplyAccuracyMethods() {
    Workbench bench = bench_;
    std::vector<std::string> methods;
    const int thoroughness = options_.effort == Effort::kBest ? 2 : 1;
    bench.feeds = samples_->ForFitting(kMostFittingSamples * thoroughness);
    bench.fit_options = {options_.bias_correction, options_.weight_rounding, thoroughness};
    // Other targets' compilers and kernel libraries are tuned for the pool.
    if (calibrates_ && Method() != RangeMethod::kMinMax && options_.target == Target::kLiteRt &&
        FreeGlobalPools(bench.model, bench.statistics) > 0) {
      methods.emplace_back("global pools as MEAN");
    }
    if (Equalizes() && Equalize(bench.model, bench.statistics, request_.choices, runtime_) > 0) {
      methods.emplace_back("equalization");
    }
    if (Equalizes() && NeedsHistograms() && !samples_->empty()) {
      TFLQ_ASSIGN_OR_RETURN(
          Statistics more,
          Calibrate(bench.model, samples_->Some(kMostFittingSamples * thoroughness),
                    {.histograms = true}, options_.run));
      more.samples = 0;
      bench.statistics.Merge(more);
    }
    bench.range_options = {Method(), /*use_saturation=*/Method() != RangeMethod::kMinMax};
    if (calibrates_ && Method() == RangeMethod::kMse) {
      TFLQ_ASSIGN_OR_RETURN(bench.range_options.overrides, FitInputGrids(bench));
    }
    bench.UpdateRanges();
    if (calibrates_ && Method() != RangeMethod::kMinMax) methods.emplace_back("range selection");
    if (!samples_->empty()) {
      if (options_.weight_rounding) methods.emplace_back("weight rounding");
      if (options_.bias_correction) methods.emplace_back("bias correction");
    } else if (!files_.empty()) {
      record_.notes.emplace_back(
          "Bias correction and weight rounding need samples; add " TFLQ_OPTION(
              calib) " beside " TFLQ_OPTION(stats) ".");
    }

    TFLQ_ASSIGN_OR_RETURN(Draft draft, bench.Build(request_.choices));
    TFLQ_ASSIGN_OR_RETURN(const bool loses, LosesOnHeldOutSamples(draft));
    if (loses) {
      record_.notes.emplace_back(
          "On held-out samples the accuracy methods did worse than plain min/max ranges, which "
          "were used instead.");
      return absl::OkStatus();
    }
    bench_ = std::move(bench);
    draft_ = std::move(draft);
    record_.methods = std::move(methods);
    return absl::OkStatus();
  }

  absl::Status SearchAgainstOutputs() {
    if (!calibrates_ || options_.ranges || bench_.feeds.empty()) return absl::OkStatus();
    TFLQ_ASSIGN_OR_RETURN(const Scorer scorer,
                          Scorer::Create(bench_.model, samples_->Some(64), options_.run));
    const absl::StatusOr<Score> score = scorer.Measure(draft_.model, "");
    if (!score.ok()) return absl::OkStatus();
    Workbench bench = bench_;
    TFLQ_ASSIGN_OR_RETURN(bench.range_options.overrides, SearchRanges(bench_, draft_, *score));
    bench.UpdateRanges();
    TFLQ_ASSIGN_OR_RETURN(Draft draft, bench.Build(request_.choices));
    TFLQ_ASSIGN_OR_RETURN(const bool loses, LosesOnHeldOutSamples(draft));
    if (loses) return absl::OkStatus();
    bench_ = std::move(bench);
    draft_ = std::move(draft);
    record_.methods.emplace_back("range search");
    return absl::OkStatus();
  }

  // On so few samples either measure alone is often down by chance.
  absl::StatusOr<bool> LosesOnHeldOutSamples(const Draft& draft) const {
    // A range method that was asked for by name is kept.
    if (samples_->empty() || (options_.ranges && *options_.ranges != RangeMethod::kMinMax))
      return false;
    TFLQ_ASSIGN_OR_RETURN(const Scorer scorer,
                          Scorer::Create(bench_.model, samples_->HeldOut(), options_.run));
    const Score before = scorer.Measure(draft_.model, "").value_or(Score::OfFailure());
    const Score after = scorer.Measure(draft.model, "").value_or(Score::OfFailure());
    return after.MeanDb() < before.MeanDb() - kChanceDb &&
           after.typical_db < before.typical_db - kChanceDb;
  }

  absl::Status RescueIfRuined() {
    if (!options_.rescue || options_.auto_precision || bench_.plan_options.integer_only ||
        samples_->empty())
      return absl::OkStatus();
    return Rescue(bench_, *samples_, request_.choices, draft_, record_);
  }

  absl::StatusOr<Conversion> Finish() {
    FinishModel(draft_.model, runtime_);
    TFLQ_RETURN_IF_ERROR(CheckTarget(options_.target, draft_.model, runtime_));
    RecordPlan(bench_.evidence(), draft_.plan, runtime_, record_);
    std::string recipe = SaveRecipe(normalized_, request_);
    return Conversion{std::move(draft_.model), std::move(bench_.model), std::move(record_),
                      std::move(recipe)};
  }

  const Model& original_;
  std::span<const Feed> feeds_;
  std::span<const StatisticsFile> files_;
  const ConverterOptions& options_;
  const RuntimeOptions& runtime_;

  Model normalized_;
  Request request_;
  std::optional<SampleSets> samples_;
  bool calibrates_ = false;
  Workbench bench_;
  Draft draft_;
  ConversionRecord record_;
};

}  // namespace

absl::StatusOr<Conversion> Convert(const Model& model, std::span<const Feed> calibration,
                                   std::span<const StatisticsFile> statistics,
                                   const ConverterOptions& options) {
  return Pipeline(model, calibration, statistics, options).Run();
}

absl::StatusOr<std::string> GatherStatisticsFile(const Model& model,
                                                 std::span<const Feed> calibration,
                                                 const RunSettings& settings) {
  Model normalized = model;
  std::vector<std::string> notes;
  // With every lowering, so that the file has the tensors of whichever options use it later.
  TFLQ_RETURN_IF_ERROR(
      Normalize(normalized, {.runtime = settings.runtime, .integer_only = true}, notes));
  TFLQ_ASSIGN_OR_RETURN(
      const Statistics statistics,
      Calibrate(normalized, calibration, {.channels = true, .histograms = true}, settings));
  return WriteStatistics(statistics, normalized, Fingerprint(model));
}

}  // namespace tflq
