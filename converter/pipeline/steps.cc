#include "converter/pipeline/steps.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "base/progress.h"
#include "calibration/calibrate.h"
#include "calibration/inert_padding.h"
#include "calibration/key_mask.h"
#include "converter/core/roles.h"
#include "converter/extents/extents.h"
#include "converter/normalize/admit.h"
#include "converter/normalize/normalize.h"
#include "converter/pipeline/language_models.h"
#include "converter/pipeline/rescaled_histograms.h"
#include "converter/plan/record.h"
#include "converter/recipe/recipe.h"
#include "verification/wording.h"

namespace tflq {
namespace {

// Each one costs another pass over the data.
constexpr int kMostOutliers = 3;
// A validator that lasts through the fitting holds at most one part in so many of the memory
// budget.
constexpr int64_t kLastingShare = 32;
// A detector's scores rest on the positions of its objects, which also have the strongest features.
// On two detectors, shares from this to a sixth did equally well: about 1 dB better than 1.
constexpr double kShareOfObjects = 1.0 / 16;

absl::StatusOr<PlanOptions> PlanOptionsFor(const ConverterOptions& options,
                                           const Request& request) {
  const TargetDescription& target = DescriptionOf(options.target);
  const std::string flag = Cat(TFLQ_OPTION(target) " ", target.name);
  if (const RefusedMode* refused = target.RefusalOf(options.mode);
      refused != nullptr && !options.recipe)
    return Misuse(refused->reason, "; with ", flag, ", use " TFLQ_OPTION(mode) " ",
                  refused->others);
  const bool integer_target = target.integer_only;
  const DType wide_or_narrow = options.mode == Mode::kInt16x8 ? DType::kInt16 : DType::kInt8;
  const DType ends = integer_target ? wide_or_narrow : DType::kFloat32;
  const PlanOptions plan = {.target = options.target,
                            .integer_only = options.integer_only || integer_target,
                            .input_type = request.input_type.value_or(ends),
                            .output_type = request.output_type.value_or(ends),
                            .pins = options.pins,
                            .integer_tables = request.integer_tables,
                            .runtime = options.run.runtime,
                            .costs = CostsOf(options),
                            .uses_faster_forms = options.graph_rewrites,
                            .may_add_floats = !options.max_float_ops};
  if (integer_target &&
      (plan.input_type == DType::kFloat32 || plan.output_type == DType::kFloat32)) {
    return Misuse(flag,
                  " needs integer inputs and outputs; leave out " TFLQ_OPTION(io_type) " float");
  }
  if ((plan.integer_only || !target.widens) && options.auto_precision &&
      !options.auto_precision->fastest_within_nanoseconds)
    return Misuse(TFLQ_OPTION(auto_precision) " widens operators, which ",
                  options.integer_only ? TFLQ_OPTION(integer_only) : flag, " rules out");
  if (options.mode == Mode::kInt16x8 && plan.input_type == DType::kUint8) {
    return Misuse("runtimes cannot convert between uint8 and int16; use " TFLQ_OPTION(
        io_type) " int8 or int16");
  }
  return plan;
}

// Returns whether a sample was left out.
bool SetOutlierAside(PipelineState& state, bool may) {
  const std::optional<Outlier> outlier = FindOutlier(
      state.bench.model, state.all_statistics ? *state.all_statistics : state.bench.statistics);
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

int64_t CountSamples(const std::vector<Feed>& feeds) {
  int64_t count = 0;
  for (const Feed& feed : feeds) count += feed.samples->size();
  return count;
}

// Sets the statistics of all samples from those of the fitted ones and a pass over `rest`.
absl::Status CalibrateOnRest(PipelineState& state, const std::vector<Feed>& rest, Detail detail,
                             const RunSettings& run) {
  const SampleSets& samples = *state.samples;
  const auto calibrate = [&](const Model& model, const SampleBody& after_run) -> absl::Status {
    TFLQ_ASSIGN_OR_RETURN(state.all_statistics, Calibrate(model, rest, detail, run, after_run));
    if (!samples.in_order()) state.all_statistics->Merge(state.bench.statistics);
    return absl::OkStatus();
  };
  // Candidates are also scored on the feeds that are too short to hold any sample out.
  if (samples.in_order() || rest.size() != samples.all().size())
    return calibrate(state.bench.model, nullptr);
  TFLQ_ASSIGN_OR_RETURN(
      Validator validator,
      Validator::Create(state.bench, rest, run.job.memory_budget / kLastingShare, calibrate));
  state.validator = std::make_shared<const Validator>(std::move(validator));
  return absl::OkStatus();
}

absl::Status CalibrateOnSamples(PipelineState& state, Detail detail) {
  Workbench& bench = state.bench;
  const SampleSets& samples = *state.samples;
  bench.statistics = Statistics(bench.model);
  state.halves.clear();
  state.all_statistics.reset();
  state.validator = nullptr;
  // State carries over into the held-out samples, so they cannot be run by themselves.
  const std::vector<Feed> rest = !samples.holds_out() ? std::vector<Feed>()
                                 : samples.in_order() ? samples.all()
                                                      : samples.HeldOut(/*only=*/true);
  const int64_t total = CountSamples(samples.Fitted()) + CountSamples(rest);
  const auto next_run = [&] {
    RunSettings run = bench.run;
    run.job = AsPartOfStage(run.job, bench.statistics.samples, total);
    return run;
  };
  // Equalization and range selection cross-validate, on samples that can be run apart.
  const bool in_halves = (detail.channels || detail.histograms) && !samples.in_order();
  *state.kept_values = in_halves ? ValuesToKeep(state) : std::deque<ChannelValues>();
  for (const std::vector<Feed>& part :
       in_halves ? samples.Halves() : std::vector(1, samples.Fitted())) {
    Detail of_part = detail;
    if (!state.kept_values->empty()) of_part.kept = &(*state.kept_values)[state.halves.size()];
    TFLQ_ASSIGN_OR_RETURN(Statistics statistics, Calibrate(bench.model, part, of_part, next_run()));
    bench.statistics.Merge(statistics);
    if (in_halves) state.halves.push_back(std::move(statistics));
  }
  return rest.empty() ? absl::OkStatus() : CalibrateOnRest(state, rest, detail, next_run());
}

absl::Status RestrictToRelease(const PipelineState& state, PlanOptions& plan) {
  if (state.options.runtime.empty()) return absl::OkStatus();
  if (!state.target.has_releases)
    return Misuse(TFLQ_OPTION(runtime) " names a release of LiteRT, and needs " TFLQ_OPTION(
        target) " litert");
  const absl::StatusOr<Release> release = ParseRelease(state.options.runtime);
  if (release.ok()) plan.release = *release;
  return Annotate(release.status(), TFLQ_OPTION(runtime));
}

absl::Status StampOldestRelease(std::optional<Release> allowed, Model& model) {
  const ReleaseNeed need = OldestRelease(model);
  if (allowed && need.release > *allowed) {
    return Unsupported(
        need.cause, " needs ", ReleaseName(need.release),
        " in every form that it can take. Export the model without it, or use " TFLQ_OPTION(
            runtime) " ",
        ReleaseName(need.release));
  }
  // The entry is padded with zeros to this size.
  std::vector<char> version(16);
  std::ranges::copy(TensorFlowVersion(need.release), version.begin());
  model.metadata.push_back({"min_runtime_version", Bytes::Of(std::move(version))});
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadRequest(PipelineState& state) {
  Workbench& bench = state.bench;
  TFLQ_ASSIGN_OR_RETURN(state.request, ResolveRequest(state.original, bench.model, state.options));
  if (state.target.prefer_faster != nullptr)
    state.target.prefer_faster(bench.model, state.options, *state.request);
  TFLQ_ASSIGN_OR_RETURN(bench.plan_options, PlanOptionsFor(state.options, *state.request));
  TFLQ_RETURN_IF_ERROR(RestrictToRelease(state, bench.plan_options));
  // An operator may keep integers for only some of the steps that a rewrite will make of it.
  const auto has_integer_node = [&](const Subgraph& graph) {
    return std::ranges::any_of(graph.nodes, [&](const Node& node) {
      return IsInteger(state.request->Of(node).precision);
    });
  };
  state.calibrates = HasIntegerActivations(state.request->For(bench.model)) ||
                     std::ranges::any_of(bench.model.subgraphs, has_integer_node);
  std::vector<Feed> feeds(state.calibration.begin(), state.calibration.end());
  if (state.calibrates) {
    TFLQ_ASSIGN_OR_RETURN(const std::vector<std::string> masks,
                          ShortenUnpaddedTexts(bench.model, bench.run.runtime, feeds));
    for (const std::string& mask : masks) {
      state.record.notes.push_back(Cat("No calibration sample has padding in '", mask,
                                       "', so a third of them were cut short."));
    }
  }
  state.samples.emplace(bench.model, feeds, bench.run);
  if (state.calibrates && state.samples->are_frames()) {
    state.record.warnings.emplace_back(
        "The calibration samples are near copies of their neighbours, like the frames of a video, "
        "so they show less than their number suggests. The last ones were held out. Add samples of "
        "other scenes.");
  }
  return absl::OkStatus();
}

absl::Status FindMeanings(PipelineState& state) {
  Workbench& bench = state.bench;
  // Rewrites can hide the operators that tell an output's kind.
  TFLQ_ASSIGN_OR_RETURN(Model as_given,
                        RunnableModel(state.original, state.options.signatures, bench.run.runtime));
  TFLQ_RETURN_IF_ERROR(AddEntryForSequences(state.calibration, as_given));
  TFLQ_ASSIGN_OR_RETURN(bench.meanings, FindOutputMeanings(as_given, state.calibration, bench.run,
                                                           state.options.output_kinds));
  for (const Entry& entry : Entries(bench.model)) {
    const std::vector<OutputMeaning>& meanings = bench.meanings[entry.key];
    for (size_t i = 0; i < meanings.size(); ++i) {
      if (std::ranges::count(meanings[i].parts, ErrorScale::kProbability, &OutputPart::scale) > 0)
        bench.range_options.heeded_share = kShareOfObjects;
      if (meanings[i].significant == kAllReals || !state.calibrates) continue;
      bench.range_options.output_windows[{entry.subgraph, entry.outputs[i].tensor}] =
          meanings[i].significant;
      state.record.notes.push_back(Cat("Output ", Quoted(entry.outputs[i].name),
                                       " holds logits, which are kept from ",
                                       RangeText(meanings[i].significant),
                                       " so that those near a threshold stay apart; " TFLQ_OPTION(
                                           output_kind) " changes this."));
    }
  }
  return absl::OkStatus();
}

absl::Status SkipInertPadding(PipelineState& state) {
  if (state.samples->empty()) return absl::OkStatus();
  Workbench& bench = state.bench;
  TFLQ_ASSIGN_OR_RETURN(bench.run.runtime.skips_padding,
                        PaddingIsInert(bench.model, state.samples->all(), bench.run));
  return absl::OkStatus();
}

absl::Status GatherStatistics(PipelineState& state) {
  Workbench& bench = state.bench;
  bench.statistics = state.stored ? state.stored->For(bench.model) : Statistics(bench.model);
  if (!state.calibrates) return absl::OkStatus();
  // This checks the operands, which later steps trust even where no sample has been run.
  Model declared = bench.model;
  RestoreDeclaredExtents(declared);
  TFLQ_RETURN_IF_ERROR(Program::Create(std::move(declared), bench.run.runtime).status());
  const Detail detail = {.channels = state.equalizes(), .histograms = state.selects_ranges()};
  for (int round = 0;; ++round) {
    if (!state.stored && !state.samples->empty())
      TFLQ_RETURN_IF_ERROR(CalibrateOnSamples(state, detail));
    if (!SetOutlierAside(state, /*may=*/round < kMostOutliers)) return absl::OkStatus();
  }
}

absl::Status BuildPlainCandidate(PipelineState& state) {
  Workbench& bench = state.bench;
  state.choices = state.request->For(bench.model);
  if (state.options.effort == Effort::kFast) {
    bench.range_options.method = state.range_method();
    // Nothing is fitted, so the candidate for all samples has the same weights.
    bench.rounding = std::make_shared<NearestRounding>();
  }
  bench.feeds = state.samples->Some(kMostFittingSamples);
  bench.UpdateRanges();
  TFLQ_ASSIGN_OR_RETURN(state.candidate, bench.Build(state.choices));
  return absl::OkStatus();
}

absl::Status FinishCandidate(PipelineState& state) {
  const Workbench& bench = state.bench;
  FinishForTarget(state.candidate.model, bench.plan_options);
  if (state.held_out && state.held_out->stand_in)
    FinishForTarget(*state.held_out->stand_in, bench.plan_options);
  if (state.target.check != nullptr)
    TFLQ_RETURN_IF_ERROR(state.target.check(state.candidate.model, bench.run.runtime));
  if (state.target.has_releases)
    TFLQ_RETURN_IF_ERROR(StampOldestRelease(bench.plan_options.release, state.candidate.model));
  state.record.calibration_samples =
      state.all_statistics ? state.all_statistics->samples : bench.statistics.samples;
  RecordPlan(state.original, bench.calibrated(), state.candidate.plan, bench.plan_options,
             state.record);
  RecordFitting(state.candidate.fitted, state.record);
  if (state.stored && state.samples->empty() && state.options.effort != Effort::kFast) {
    state.record.notes.emplace_back(
        "Bias correction and weight rounding need samples; add " TFLQ_OPTION(
            calib) " beside " TFLQ_OPTION(stats) ".");
  }

  // The saved recipe gets what the searches have chosen.
  *state.request = state.ChosenRequest();
  RestoreDeclaredExtents(state.bench.model);
  return absl::OkStatus();
}

}  // namespace tflq
