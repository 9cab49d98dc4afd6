#include <algorithm>

#include "api/bundles.h"
#include "api/check_options.h"
#include "api/choose_metric.h"
#include "api/debugging.h"
#include "api/firmware.h"
#include "api/lifting.h"
#include "api/litert.h"
#include "api/opened_model.h"
#include "api/output_file.h"
#include "api/reporting.h"
#include "api/sequences.h"
#include "api/split_outputs.h"
#include "api/statistics_parts.h"
#include "api/synthesis.h"
#include "converter/converter.h"
#include "converter/normalize/admit.h"
#include "converter/pipeline/language_models.h"
#include "runtime/decoder.h"
#include "runtime/registry.h"
#include "verification/evaluator.h"
#include "verification/wording.h"

namespace tflq::api {
namespace {

// How many calibration samples verify a model when no gate or metric needs them all. These are time
// budgets, and were not tuned for accuracy.
constexpr int64_t kSpotCheckSamples = 64;
constexpr int64_t kFastSpotCheckSamples = 16;
// How many samples the accuracy methods read more than once; it is the converter's number of
// fitting samples.
constexpr int64_t kRevisitedSamples = 256;

struct AllData {
  Feeds calibration;
  Feeds evaluation;
  // More for calibration, on which no gate may rest.
  Feeds generated;
  // For the first feed of judged(). It may be null.
  MetricPtr metric;

  Feeds& judged() { return evaluation.empty() ? calibration : evaluation; }
  const Feeds& judged() const { return evaluation.empty() ? calibration : evaluation; }
  // What the result is run on.
  const std::vector<Feed>& tried() const { return (judged().empty() ? generated : judged()).feeds; }
};

bool HasAccuracyGate(const Options& options) {
  return options.min_sqnr || options.min_agreement || options.max_drop;
}

// A metric needs all the samples that there are, and real ones are too few to spare beside
// generated ones. Otherwise calibration data only counts where it was held out.
bool JudgesAllData(const AllData& inputs, const Options& options) {
  return !inputs.evaluation.empty() || (!inputs.generated.empty() && !inputs.calibration.empty()) ||
         (inputs.metric && !HasOwnMetric(options));
}

// The converter passes over the data many times. So a quarter of the memory budget goes to a cache
// of decoded samples.
void Cache(std::vector<Feed*> feeds, const Options& options, Job& job) {
  if (feeds.empty()) return;
  const int64_t share = job.memory_budget / 4;
  const bool only_spot_check = options.effort == Effort::kFast && !HasAccuracyGate(options);
  const int64_t expected = only_spot_check ? kFastSpotCheckSamples : kRevisitedSamples;
  for (Feed* feed : feeds) {
    feed->samples = CachedSource(feed->samples, share / std::ssize(feeds), expected);
  }
  job.memory_budget -= share;
}

absl::StatusOr<AllData> OpenAllData(const OpenedModel& opened, const Blob& file,
                                    const Options& options, bool samples_itself,
                                    RunSettings& settings) {
  const Model& model = opened.runnable;
  AllData inputs;
  TFLQ_ASSIGN_OR_RETURN(inputs.calibration,
                        OpenFeeds({options.calibration, "calibration"}, model, options, settings));
  TFLQ_ASSIGN_OR_RETURN(inputs.evaluation,
                        OpenFeeds({options.evaluation, "evaluation",
                                   inputs.calibration.empty() && !options.synthesize},
                                  model, options, settings));
  TFLQ_RETURN_IF_ERROR(ReviewFeeds({&inputs.calibration, &inputs.evaluation}, options));
  TFLQ_RETURN_IF_ERROR(CheckStatisticsFiles(inputs.calibration, model, options, settings));
  if (samples_itself) {
    TFLQ_ASSIGN_OR_RETURN(inputs.calibration, SampleOwnText(model, file, options, settings));
  }
  if (!options.synthesize) {
    TFLQ_RETURN_IF_ERROR(
        DumpInputs(inputs.calibration.empty() ? inputs.evaluation : inputs.calibration, model,
                   options, settings.job));
  }
  TFLQ_ASSIGN_OR_RETURN(inputs.metric, ChooseMetric({model, file, inputs.judged(),
                                                     /*guess_labels=*/!inputs.evaluation.empty()},
                                                    options, settings));
  TFLQ_RETURN_IF_ERROR(
      CheckGates(GatesOf(options), !inputs.judged().empty(), inputs.metric != nullptr));
  if (options.synthesize) {
    TFLQ_ASSIGN_OR_RETURN(inputs.generated,
                          GenerateFeeds(opened, file, inputs.calibration, options, settings));
    TFLQ_RETURN_IF_ERROR(
        DumpInputs(JoinFeeds(inputs.calibration, inputs.generated), model, options, settings.job));
  }

  SeparateLabelledSamples(model, inputs.metric, settings, inputs.judged());
  std::vector<Feed*> repeated;
  for (Feed& feed : inputs.calibration.feeds) repeated.push_back(&feed);
  if (options.auto_precision || options.mode == Mode::kAuto) {
    for (Feed& feed : inputs.evaluation.feeds) repeated.push_back(&feed);
  }
  Cache(std::move(repeated), options, settings.job);
  TFLQ_RETURN_IF_ERROR(
      CheckCalibrationData(inputs.calibration, inputs.evaluation, model, options, settings));
  return inputs;
}

// The public enumerations list these in the same order.
static_assert(static_cast<int>(Mode::kAuto) == static_cast<int>(tflq::Mode::kAuto));
static_assert(static_cast<int>(Effort::kBest) == static_cast<int>(tflq::Effort::kBest));
static_assert(static_cast<int>(Ranges::kKl) == static_cast<int>(RangeMethod::kKl));

ConverterOptions ConverterOptionsOf(const Options& options, const RunSettings& settings,
                                    const AllData& inputs) {
  ConverterOptions result;
  result.signatures = options.signatures;
  result.mode = static_cast<tflq::Mode>(options.mode.value_or(Mode::kInt8));
  result.effort = static_cast<tflq::Effort>(options.effort);
  result.target = ToInternal(options.target);
  result.dot_products = options.dot_products;
  result.integer_only = options.integer_only;
  if (options.io_type) result.io_type = static_cast<DType>(*options.io_type);
  for (const Pin& pin : options.pins)
    result.pins.push_back({pin.name, {pin.scale, pin.zero_point}});
  if (options.cache_type) result.cache_type = static_cast<DType>(*options.cache_type);
  result.weight_bits = options.weight_bits;
  result.block_size = options.block_size;
  result.keep_float = options.keep_float;
  result.keep_8_bit = options.keep_8_bit;
  result.int16 = options.int16;
  result.per_tensor = options.per_tensor;
  result.recipe = options.recipe;
  result.recipe_name = options.recipe_name;
  if (options.ranges) result.ranges = static_cast<RangeMethod>(*options.ranges);
  result.equalization = options.equalization;
  result.bias_correction = options.bias_correction;
  result.weight_rounding = options.weight_rounding;
  result.rescue = options.rescue;
  result.max_float_ops = options.max_float_ops;
  result.runtime = options.runtime;
  result.max_size = options.max_size;
  result.max_arena = options.max_arena;
  result.fuse_lstm = options.fuse_lstm;
  result.unroll = options.unroll;
  result.graph_rewrites = options.graph_rewrites;
  if (options.auto_precision || options.mode == Mode::kAuto) {
    result.auto_precision = {
        options.min_sqnr, options.max_drop,
        JudgesAllData(inputs, options) ? inputs.judged().feeds : std::vector<Feed>(),
        inputs.metric};
    if (options.min_agreement)
      result.auto_precision->min_agreement = AsPercent(*options.min_agreement);
  }
  result.run = settings;
  AddDebugging(result);
  return result;
}

std::vector<Feed> FeedsToVerify(const Model& model, const AllData& inputs,
                                const std::optional<HeldOutTrial>& held_out, const Options& options,
                                const RunSettings& settings) {
  if (JudgesAllData(inputs, options)) return inputs.judged().feeds;
  if (HasAccuracyGate(options)) return held_out ? held_out->feeds : inputs.judged().feeds;
  const int64_t count = options.effort == Effort::kFast ? kFastSpotCheckSamples : kSpotCheckSamples;
  return SomeSamples(held_out ? held_out->feeds : inputs.tried(), count,
                     CarriesState(model, settings));
}

// Figures on calibration data are optimistic, so those get the held-out one beside them.
absl::Status NoteHeldOutFigure(const Model& reference, const Model& written,
                               const HeldOutTrial& held_out, const EvaluatorOptions& how,
                               tflq::Report& findings) {
  TFLQ_ASSIGN_OR_RETURN(
      const Comparison comparison,
      Compare(reference, WithEntriesOf(reference, held_out.stand_in ? *held_out.stand_in : written),
              held_out.feeds, how));
  if (const std::optional<WorstOutput> worst = WorstSqnr(comparison)) {
    findings.notes.push_back(Cat("On ", Counted(comparison.samples, "held-out sample"), ", ",
                                 worst->what, " has an SQNR of ", Decibels(worst->db), "."));
  }
  return absl::OkStatus();
}

absl::StatusOr<Conversion> ConvertFile(const Blob& file, const OpenedModel& opened,
                                       const AllData& inputs, const Options& options,
                                       const RunSettings& settings) {
  std::vector<StatisticsFile> statistics;
  for (const Blob& blob : options.statistics) {
    statistics.push_back({blob.name.empty() ? "the statistics" : blob.name, ToBytes(blob)});
  }
  ConverterOptions converter = ConverterOptionsOf(options, settings, inputs);
  TFLQ_ASSIGN_OR_RETURN(converter.output_kinds, OutputKindsOf(options));
  if (!options.litert.empty()) {
    converter.measure_seconds = [&](const Model& finished) {
      return SecondsInLiteRt(opened.runnable, finished, inputs.tried(), options, settings);
    };
  }
  absl::StatusOr<Conversion> conversion;
  // Inside a loop, the kernels of steps that have no loop of their own find the idle threads.
  TFLQ_RETURN_IF_ERROR(ParallelFor(settings.job, "", 1, [&](int, int64_t) {
    conversion = Convert(opened.whole, JoinFeeds(inputs.calibration, inputs.generated).feeds,
                         statistics, converter);
    return absl::OkStatus();
  }));
  if (!conversion.ok()) return Annotate(conversion.status(), NameOf(file));
  return conversion;
}

void WarnOfGrowth(tflq::Report& findings) {
  if (findings.candidate.bytes <= findings.reference.bytes) return;
  findings.warnings.push_back(
      Cat("The result is larger than the input: ", findings.candidate.bytes, " bytes against ",
          findings.reference.bytes, ". Its scales and added operators outweigh what its weights ",
          "save, as when those are few or were stored narrow. For size alone, keep the input."));
}

absl::StatusOr<Report> QuantizeFile(const Blob& file, const Options& given) {
  const Options options = WithLanguageDefaults(file, given);
  TFLQ_RETURN_IF_ERROR(CheckConversionOptions(options));
  TFLQ_RETURN_IF_ERROR(CheckMetricOptions(options));
  TFLQ_ASSIGN_OR_RETURN(RunSettings settings, SettingsOf(options));
  TFLQ_ASSIGN_OR_RETURN(OpenedModel opened, OpenModel(file, options, settings));
  const Model& model = opened.runnable;
  const bool samples_itself = options.calibration.empty() && HasSequenceEntry(model) &&
                              options.prompt.empty() && !options.synthesize &&
                              NeedsSamples(opened.whole, ConverterOptionsOf(options, settings, {}),
                                           !options.statistics.empty());
  TFLQ_RETURN_IF_ERROR(CheckDataOptions(samples_itself ? WithoutSamplingOptions(options) : options,
                                        options.calibration, options.evaluation));

  TFLQ_RETURN_IF_ERROR(MakeReferenceRunnable(opened.runnable, settings.runtime));
  // Where the model has state of its own, only the user can say that it may be reset.
  settings.reset_state |= options.fuse_lstm && !IsStateful(model, settings.runtime);
  TFLQ_ASSIGN_OR_RETURN(AllData inputs,
                        OpenAllData(opened, file, options, samples_itself, settings));
  TFLQ_RETURN_IF_ERROR(CheckLiteRt(model, file, inputs.tried(), options, settings));
  TFLQ_RETURN_IF_ERROR(LiftIfAsked(options, settings, opened,
                                   {&inputs.calibration, &inputs.evaluation, &inputs.generated}));
  tflq::Report findings;
  TFLQ_RETURN_IF_ERROR(FoldIfAsked(options, settings, opened,
                                   {&inputs.calibration, &inputs.evaluation, &inputs.generated},
                                   findings));
  TFLQ_RETURN_IF_ERROR(SplitIfAsked(options, settings, opened, findings));

  TFLQ_ASSIGN_OR_RETURN(const OutputFile frame,
                        OutputFile::For(file, options, QuantizeFile, findings));
  Options for_model = options;
  if (options.max_size) for_model.max_size = *options.max_size - frame.other_bytes();
  TFLQ_ASSIGN_OR_RETURN(Conversion conversion,
                        ConvertFile(file, opened, inputs, for_model, settings));
  RestoreSignatures(opened.repairs, conversion.quantized);
  if (options.split_outputs) {
    DropOutputMetadata(conversion.quantized, findings);
    TFLQ_ASSIGN_OR_RETURN(conversion.meanings,
                          FindOutputMeanings(model, inputs.judged().feeds, settings));
  }
  TFLQ_ASSIGN_OR_RETURN(Bytes bytes, frame.With(std::move(conversion.quantized)));
  Blob output = ToBlob(std::move(bytes), options.output_name);
  TFLQ_ASSIGN_OR_RETURN(const Model written, ReadBlob(output, settings.runtime.limits));

  TFLQ_RETURN_IF_ERROR(CheckLiftedAreIntegers(written));

  findings.reference = {NameOf(file), std::ssize(file.bytes)};
  findings.candidate = {output.name, std::ssize(output.bytes)};
  findings.conversion = std::move(conversion.record);
  findings.on_calibration_data = inputs.evaluation.empty() && !inputs.calibration.empty();
  findings.on_generated_inputs = inputs.judged().empty() && !inputs.generated.empty();
  WarnOfGrowth(findings);
  for (const SignatureRepair& repair : opened.repairs)
    std::ranges::copy(repair.warnings, std::back_inserter(findings.warnings));
  AddData(inputs.calibration, findings);
  TFLQ_RETURN_IF_ERROR(AddGenerated(inputs.generated, options, findings));
  AddData(inputs.evaluation, findings);
  const std::optional<HeldOutTrial>& held_out = conversion.held_out;
  const std::vector<Feed> feeds = FeedsToVerify(model, inputs, held_out, options, settings);
  findings.held_out = held_out && !JudgesAllData(inputs, options);
  Trial trial = {model, written, output, &conversion.prepared, feeds, inputs.metric};
  trial.meanings = std::move(conversion.meanings);
  trial.reference_file = &file;
  if (!trial.metric && !feeds.empty()) trial.metric = DivergenceMetric(model, feeds[0]);
  if (findings.held_out && held_out->stand_in) trial.stand_in = &*held_out->stand_in;
  if (conversion.unbanded) trial.unbanded = &*conversion.unbanded;
  TFLQ_RETURN_IF_ERROR(Judge(trial, options, settings, findings));
  // Nobody asked for that figure, so its doubts about labels do not apply.
  if (trial.metric != inputs.metric && findings.comparison->metric)
    findings.comparison->metric->warnings.clear();
  TFLQ_RETURN_IF_ERROR(JudgeInputScales(
      trial, HasAccuracyGate(options) || findings.on_generated_inputs, settings, findings));
  if (held_out && !findings.held_out && inputs.evaluation.empty() && inputs.generated.empty() &&
      !options.auto_precision) {
    TFLQ_RETURN_IF_ERROR(NoteHeldOutFigure(
        model, written, *held_out, {.run = settings, .meanings = trial.meanings}, findings));
  }
  Model as_given = model;
  RemoveSequenceEntry(as_given);
  TargetReport target = DescribeTarget(ToInternal(options.target), written, settings.runtime);
  JudgeTime(ConverterOptionsOf(options, settings, inputs), as_given, written, findings.litert,
            target);
  AddTarget(target, findings);
  if (options.fuse_lstm) NoteFusedLstms(model, written, findings);

  Report report = Publish(findings, options);
  if (options.documents.contains(Document::kRecipe)) {
    report.documents[Document::kRecipe] = std::move(conversion.recipe);
  }
  report.output = std::move(output);
  TFLQ_RETURN_IF_ERROR(AddCSources(written, inputs.tried(), options, settings.runtime, report));
  return report;
}

absl::StatusOr<Report> CalibrateFile(const Blob& given, const Options& options) {
  TFLQ_ASSIGN_OR_RETURN(const Blob file, ModelInFile(given, options));
  TFLQ_ASSIGN_OR_RETURN(RunSettings settings, SettingsOf(options));
  TFLQ_ASSIGN_OR_RETURN(OpenedModel opened, OpenModel(file, options, settings));
  const Model& model = opened.runnable;
  TFLQ_ASSIGN_OR_RETURN(
      Feeds data, OpenOnlyFeeds({options.calibration, "calibration"}, model, options, settings));
  TFLQ_RETURN_IF_ERROR(CheckCalibrationData(data, {}, model, options, settings));
  TFLQ_RETURN_IF_ERROR(LiftIfAsked(options, settings, opened, {&data}));
  tflq::Report findings;
  TFLQ_RETURN_IF_ERROR(FoldIfAsked(options, settings, opened, {&data}, findings));
  TFLQ_RETURN_IF_ERROR(SplitIfAsked(options, settings, opened, findings));
  const absl::StatusOr<std::string> content =
      GatherStatisticsFile(opened.whole, data.feeds, options.signatures,
                           ProvenanceOf(data, model, options, settings), settings);
  if (!content.ok()) return Annotate(content.status(), NameOf(file));
  Report report = ReportOnData(data);
  report.output = ToBlob(Bytes::Of(std::vector<char>(content->begin(), content->end())), "");
  return report;
}

}  // namespace

inline namespace v1 {

Result<Report> Quantize(const Blob& model, const Options& options) {
  return PublicResult<Report>([&] { return ConvertModelInFile(model, options, QuantizeFile); });
}

Result<Report> Calibrate(const Blob& model, const Options& options) {
  return PublicResult<Report>([&] { return CalibrateFile(model, options); });
}

}  // namespace v1
}  // namespace tflq::api
