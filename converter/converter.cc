#include "converter/converter.h"

#include "calibration/calibrate.h"
#include "calibration/inert_padding.h"
#include "calibration/key_mask.h"
#include "calibration/statistics_file.h"
#include "converter/arena/fit_arena.h"
#include "converter/fastest_mode.h"
#include "converter/loops/loops.h"
#include "converter/normalize/normalize.h"
#include "converter/pipeline/box_decoding.h"
#include "converter/pipeline/caches.h"
#include "converter/pipeline/caller_interface.h"
#include "converter/pipeline/driver.h"
#include "converter/pipeline/integer_only.h"
#include "converter/pipeline/language_models.h"
#include "converter/pipeline/methods.h"
#include "converter/pipeline/precision_goals.h"
#include "converter/pipeline/size_goal.h"
#include "converter/pipeline/state_parts.h"
#include "converter/pipeline/steps.h"
#include "converter/pipeline/swishes.h"
#include "converter/pipeline/transformer_step.h"
#include "converter/recipe/recipe.h"
#include "converter/reshape/reshape.h"
#include "converter/transformer/file_regions.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

constexpr Step kRequest[] = {
    {"read the request", ReadRequest},
    {"pin pixel inputs", PinPixelInputs},
    {"warn of lost metadata", WarnOfLostMetadata},
    {"warn of trained weights", WarnOfTrainedWeights},
    {"admit sequences", AdmitSequences},
    {"plan caches", PlanCaches},
    {"suggest state", SuggestState},
};

constexpr Step kCalibration[] = {
    {"output kinds", FindMeanings},           {"skip padding", SkipInertPadding},
    {"swishes", OpenSensitiveSwishes},        {"transformer", RewriteTransformer},
    {"integer only", LowerForIntegerOnly},    {"narrow weights", PrepareNarrowWeights},
    {"integer attention", QuantizeAttention}, {"calibrate", GatherStatistics},
    {"trained reach", ReachAsFarAsTraining},  {"box decoding", WidenBoxDecoding},
    {"state copies", WidenStateCopies},       {"plain candidate", BuildPlainCandidate},
};

constexpr Method kMethods[] = {
    {"equalization", UseEqualization, /*rewrites=*/true},
    {"range selection", UseRangeSelection},
    {"scale search", UseScaleSearch},
    {"weight rounding", UseWeightRounding},
    {"bias correction", UseBiasCorrection},
};
constexpr std::string_view kMethodsUndone =
    "On held-out samples the accuracy methods did worse than plain min/max ranges, which were used "
    "instead.";

constexpr Method kLongerFitting[] = {{"longer fitting", UseLongerFitting}};

constexpr Step kEnding[] = {

    {"dismiss sequences", DismissSequences},
    {"finish", FinishCandidate},
};

// The float model with every lowering, and then these groups of rewrites, as for int8.
absl::StatusOr<Model> Lowered(const Model& model, const std::vector<std::string>& signatures,
                              const RunSettings& settings,
                              const std::vector<std::span<const GraphRewrite>>& groups = {},
                              Target target = ConverterOptions().target) {
  const ConverterOptions options = {.signatures = signatures,
                                    .target = target,
                                    .integer_only = true,
                                    .fuse_lstm = true,
                                    .run = settings};
  PipelineState state(model, {}, options);
  Driver driver(state);
  TFLQ_RETURN_IF_ERROR(driver.Rewrite(NormalizationPasses()));
  TFLQ_RETURN_IF_ERROR(driver.Run(kRequest));
  for (const auto group : groups) TFLQ_RETURN_IF_ERROR(driver.Rewrite(group));
  return std::move(state.bench.model);
}

absl::Status ReshapeForTarget(Driver& driver, const PipelineState& state) {
  if (state.options.graph_rewrites) {
    std::vector<GraphRewrite> rewrites(ReshapingPasses().begin(), ReshapingPasses().end());
    if (state.target.rewrites != nullptr)
      std::ranges::copy(state.target.rewrites(), std::back_inserter(rewrites));
    TFLQ_RETURN_IF_ERROR(driver.RewriteAndProbe(rewrites));
  }
  return driver.Rewrite(RepairPasses());
}

absl::Status ReadStatisticsFiles(std::span<const StatisticsFile> files, PipelineState& state) {
  const auto lowered = [&] { return Lowered(state.original, {}, state.options.run); };
  for (const StatisticsFile& file : files) {
    const absl::StatusOr<StoredStatistics> part =
        ReadStatistics(file.content.span(), state.original, lowered);
    if (!part.ok()) return Annotate(part.status(), file.name);
    if (!state.stored) state.stored.emplace();
    state.stored->Merge(*part);
  }
  return absl::OkStatus();
}

absl::Status RunToPlainCandidate(std::span<const StatisticsFile> statistics, PipelineState& state) {
  const ConverterOptions& options = state.options;
  Driver driver(state);
  TFLQ_RETURN_IF_ERROR(driver.Rewrite(NormalizationPasses()));
  TFLQ_RETURN_IF_ERROR(driver.Run(kRequest));
  TFLQ_RETURN_IF_ERROR(ReadStatisticsFiles(statistics, state));
  if (options.graph_rewrites) TFLQ_RETURN_IF_ERROR(driver.Rewrite(LoopPasses()));
  TFLQ_RETURN_IF_ERROR(ReshapeForTarget(driver, state));
  TFLQ_RETURN_IF_ERROR(driver.Run(kCalibration));
  return absl::OkStatus();
}

// A file gives 1 for an extent that it leaves open, at which a model may not run at all.
absl::Status Prepare(std::span<const StatisticsFile> statistics, PipelineState& state) {
  const absl::Status status = RunToPlainCandidate(statistics, state);
  if (!absl::IsInvalidArgument(status) || !state.target.static_shapes) return status;
  const Subgraph& graph = state.original.subgraphs[0];
  for (const int32_t input : graph.inputs) {
    const Shape& open = graph.tensors[input].shape_signature;
    if (open.size() > 1 && std::count(open.begin() + 1, open.end(), -1) > 0)
      return Invalid(std::string(status.message()), ". The target fixes the open extents of '",
                     graph.tensors[input].name,
                     "' at the file's values; export the model with the real ones");
  }
  return status;
}

absl::Status Fit(Attempt& attempt) {
  if (attempt.state.options.effort == Effort::kFast) return absl::OkStatus();
  return attempt.driver.Try({kMethods, Gain::Prior::kUsuallyHelps, kMethodsUndone});
}

absl::Status Polish(Attempt& attempt) {
  if (attempt.state.options.effort >= Effort::kBest)
    TFLQ_RETURN_IF_ERROR(attempt.driver.Try({kLongerFitting}));
  return attempt.driver.RefitOnAllSamples();
}

absl::StatusOr<Conversion> Finish(Attempt& attempt) {
  TFLQ_RETURN_IF_ERROR(attempt.driver.Run(kEnding));
  PipelineState& state = attempt.state;
  std::optional<Model> unbanded;
  if (const auto limit = state.options.max_arena) {
    unbanded = state.candidate.model;
    state.candidate.model = FitArena(*unbanded, *limit, state.options.run.runtime, state.record);
  }
  return Conversion{std::move(state.candidate.model),
                    std::move(state.bench.model),
                    std::move(state.record),
                    SaveRecipe(state.original, *state.request),
                    std::move(state.held_out),
                    std::move(state.bench.meanings),
                    std::move(unbanded)};
}

absl::StatusOr<Conversion> ConvertToSize(const Model& model, std::span<const Feed> calibration,
                                         std::span<const StatisticsFile> statistics,
                                         const ConverterOptions& options) {
  SizeGoal goal(options);
  {
    PipelineState state(model, calibration, goal.options());
    TFLQ_RETURN_IF_ERROR(Prepare(statistics, state));
    TFLQ_RETURN_IF_ERROR(goal.Measure(state));
  }
  while (true) {
    goal.ChooseWidths(model);
    PipelineState state(model, calibration, goal.options());
    TFLQ_RETURN_IF_ERROR(Prepare(statistics, state));
    if (!goal.Accepts(state)) continue;
    TFLQ_ASSIGN_OR_RETURN(const auto attempt, MeetPrecisionGoal(std::move(state), {Fit, Polish}));
    // Fitting moves the size by a few bytes, which matter only to a limit of the user's.
    if (options.max_size && !goal.Accepts(attempt->state)) continue;
    TFLQ_ASSIGN_OR_RETURN(Conversion conversion, Finish(*attempt));
    goal.Record(conversion.record);
    return conversion;
  }
}

}  // namespace

absl::StatusOr<Conversion> Convert(const Model& model, std::span<const Feed> calibration,
                                   std::span<const StatisticsFile> statistics,
                                   const ConverterOptions& options) {
  if (options.mode == Mode::kAuto) {
    return ConvertToFastest(model, options, [&](const ConverterOptions& own) {
      return Convert(model, calibration, statistics, own);
    });
  }
  const std::optional<PrecisionGoal>& goal = options.auto_precision;
  // With a goal for accuracy too, weights are only narrowed if they have to be.
  const bool may_keep_widths = goal && goal->is_about_accuracy();
  if (!SizeGoal::AppliesTo(model, options) || may_keep_widths) {
    PipelineState state(model, calibration, options);
    TFLQ_RETURN_IF_ERROR(Prepare(statistics, state));
    if (!SizeGoal::AppliesTo(model, options) ||
        FinishedSize(state.candidate.model, state.bench.plan_options) <= *options.max_size) {
      TFLQ_ASSIGN_OR_RETURN(const auto attempt, MeetPrecisionGoal(std::move(state), {Fit, Polish}));
      return Finish(*attempt);
    }
  }
  return ConvertToSize(model, calibration, statistics, options);
}

absl::StatusOr<Synthesis> GenerateImages(const Model& model, const SynthesisRequest& request,
                                         const RunSettings& settings) {
  std::vector<std::string> kept;
  if (model.signatures.size() > 1) kept = {request.signature};
  TFLQ_ASSIGN_OR_RETURN(const Model lowered, Lowered(model, kept, settings, {ReshapingPasses()}));
  return Synthesize(lowered, request, settings);
}

Model WithRegions(const Model& model, const RunSettings& settings) {
  absl::StatusOr<Model> normalized = Lowered(model, {}, settings);
  return normalized.ok() ? WithTransformerRegions(model, *std::move(normalized), settings.runtime)
                         : model;
}

absl::StatusOr<std::string> GatherStatisticsFile(const Model& model,
                                                 std::span<const Feed> calibration,
                                                 const std::vector<std::string>& signatures,
                                                 const Provenance& provenance,
                                                 const RunSettings& settings) {
  // Targets and options lead to different graphs. One is run only if it has tensors of its own.
  std::vector<std::vector<std::span<const GraphRewrite>>> variants;
  std::set<const GraphRewrite*> listed;
  for (const TargetDescription* target : AllTargets()) {
    if (target->rewrites != nullptr && listed.insert(target->rewrites().data()).second)
      variants.push_back({ReshapingPasses(), target->rewrites()});
  }
  variants.push_back({ReshapingPasses()});
  variants.emplace_back();
  variants.push_back({ReshapingPasses(), IntegerOnlyPasses()});

  StoredStatistics stored;
  for (const auto& groups : variants) {
    TFLQ_ASSIGN_OR_RETURN(const Model graph, Lowered(model, signatures, settings, groups));
    if (!stored.entered.empty() && stored.CountMissing(graph) == 0) continue;
    Model fed = graph;
    TFLQ_RETURN_IF_ERROR(AddEntryForSequences(calibration, fed));
    std::vector<Feed> feeds(calibration.begin(), calibration.end());
    TFLQ_RETURN_IF_ERROR(ShortenUnpaddedTexts(fed, settings.runtime, feeds).status());
    RunSettings run = settings;
    TFLQ_ASSIGN_OR_RETURN(run.runtime.skips_padding, PaddingIsInert(fed, feeds, run));
    TFLQ_ASSIGN_OR_RETURN(const Statistics statistics,
                          Calibrate(fed, feeds, {.channels = true, .histograms = true}, run));
    stored.Complete(statistics, graph);
  }
  // The builtin LSTM needs the ranges of its cell. Data that does not have the file's shapes cannot
  // give them, and could not be used for a target with fixed shapes either.
  if (model.subgraphs.size() > 1) {
    TFLQ_ASSIGN_OR_RETURN(const Model plain, Lowered(model, signatures, settings));
    RunSettings resetting = settings;
    resetting.reset_state |= !IsStateful(plain, settings.runtime);
    const auto fusing = std::ranges::find_if(AllTargets(), &TargetDescription::fuses_lstms);
    const absl::StatusOr<Model> fused =
        Lowered(model, signatures, resetting, {LoopPasses(), ReshapingPasses()},
                static_cast<Target>(fusing - AllTargets().begin()));
    if (fused.ok() && stored.CountMissing(*fused) > 0) {
      const absl::StatusOr<Statistics> statistics =
          Calibrate(*fused, calibration, {.channels = true, .histograms = true}, resetting);
      if (absl::IsCancelled(statistics.status())) return statistics.status();
      if (statistics.ok()) stored.Complete(*statistics, *fused);
    }
  }
  return WriteStatistics(stored, model, provenance);
}

}  // namespace tflq
