#include "api/reporting.h"

#include <algorithm>
#include <deque>

#include "api/choose_metric.h"
#include "api/litert.h"
#include "api/opened_model.h"
#include "base/option_mention.h"
#include "calibration/made_up_samples.h"
#include "converter/targets/cost_model.h"
#include "converter/targets/footprint.h"
#include "runtime/decoder.h"
#include "verification/escape.h"
#include "verification/evaluator.h"
#include "verification/glance.h"
#include "verification/wording.h"

namespace tflq::api {
namespace {

// Layers that are only listed to explain a warning are measured on this many samples at fast
// effort. The usual number would double the time of the conversion.
constexpr int64_t kFastHintSamples = 2;

bool AsksForLayers(const Options& options) {
  return options.layers || options.documents.contains(Document::kHtml) ||
         options.documents.contains(Document::kLayerCsv) ||
         options.documents.contains(Document::kModelExplorer);
}

absl::Status AddLayers(const Trial& trial, const Options& options, const RunSettings& settings,
                       tflq::Report& findings) {
  const bool trouble = !findings.gates.passed() || !findings.comparison->warnings.empty();
  const bool wanted = AsksForLayers(options) || trial.always_layers;
  if (!wanted && !trouble) return absl::OkStatus();
  // Tracing a decoder's layers takes whole caches, and so far more memory than all the rest.
  if (!AsksForLayers(options) && trial.feeds[0].signature == kSequenceKey) return absl::OkStatus();
  LayerOptions how = {.run = settings, .undo_equalization = !trial.prepared};
  if (!wanted && findings.gates.passed() && options.effort == Effort::kFast) {
    how.max_samples = kFastHintSamples;
  }
  absl::StatusOr<LayerAnalysis> layers =
      AnalyzeLayers(trial.prepared ? *trial.prepared : trial.reference,
                    trial.unbanded ? *trial.unbanded : trial.candidate, trial.feeds, how);
  if (layers.ok()) {
    findings.layers = *std::move(layers);
  } else if (AsksForLayers(options) || absl::IsCancelled(layers.status())) {
    return layers.status();
  } else {
    findings.warnings.push_back(
        Cat("The layers could not be analyzed: ", std::string(layers.status().message())));
  }
  return absl::OkStatus();
}

absl::Status AddComparison(const Trial& trial, const Options& options, const RunSettings& settings,
                           tflq::Report& findings) {
  std::optional<Gallery> gallery;
  if (options.documents.contains(Document::kHtml)) {
    gallery.emplace(MetricForGallery(trial.metric, trial.reference, trial.feeds[0]),
                    options.color_order == ColorOrder::kBgr);
  }
  TFLQ_ASSIGN_OR_RETURN(
      findings.comparison,
      Compare(trial.reference, trial.candidate, trial.feeds,
              {settings, trial.metric, gallery ? &*gallery : nullptr, trial.meanings}));
  // The samples hold only zeros for these.
  std::erase_if(findings.comparison->inputs, [&](const FedInput& input) {
    return std::ranges::count(settings.runtime.fed_back, input.name, &FedBackState::input) > 0;
  });
  if (gallery) findings.changed_samples = gallery->samples();
  return absl::OkStatus();
}

absl::Status AddOwnMetric(const Trial& trial, tflq::Report& findings) {
  TFLQ_ASSIGN_OR_RETURN(const Observations seen,
                        trial.metric->ObserveFile(ToBytes(trial.candidate_file)));
  if (!findings.comparison) findings.comparison.emplace();
  TFLQ_ASSIGN_OR_RETURN(findings.comparison->metric,
                        trial.metric->Summarize(seen, Intervals::kCompute));
  return absl::OkStatus();
}

absl::Status AddStandInComparison(const Trial& trial, const Options& options,
                                  const RunSettings& settings, tflq::Report& findings) {
  // The written file still has to run, and a few samples show whether it is broken.
  constexpr int64_t kCheckedSamples = 3;
  TFLQ_RETURN_IF_ERROR(AddComparison({.reference = trial.reference,
                                      .candidate = *trial.stand_in,
                                      .candidate_file = trial.candidate_file,
                                      .feeds = trial.feeds,
                                      .meanings = trial.meanings},
                                     options, settings, findings));
  TFLQ_ASSIGN_OR_RETURN(Comparison written,
                        Compare(trial.reference, trial.candidate,
                                SomeSamples(trial.feeds, kCheckedSamples, /*leading=*/true),
                                {.run = settings, .meanings = trial.meanings}));
  if (findings.comparison->warnings.empty() && WorstQuality(written).db < 0)
    findings.comparison = std::move(written);
  return absl::OkStatus();
}

// Such inputs say nothing of real accuracy, but a ruined model is ruined on them too. Fixed ranges
// would clip them, so a model with integer activations is not tried.
absl::Status TryMadeUpInputs(const Trial& trial, const RunSettings& settings,
                             tflq::Report& findings) {
  // One run of a slow model averages over many positions, and costs as much as converting it.
  constexpr double kSlowNanoseconds = 20e6;
  const int64_t samples =
      Nanoseconds(LiteRtCosts(), trial.reference, settings.runtime) > kSlowNanoseconds ? 1 : 2;
  const Census& census = findings.census;
  // Running both models takes a packed copy of each one's weights.
  const bool fits =
      findings.reference.bytes + findings.candidate.bytes <= settings.job.memory_budget / 2;
  const Entry entry = Entries(trial.reference)[0];
  const Feed feed = {entry.key, MadeUpSamples(trial.reference, entry, samples)};
  if (census.Count(Precision::kInt8) + census.Count(Precision::kInt16) > 0 || !fits ||
      !LiftedInputsOf(trial.candidate, entry).empty() || !feed.samples)
    return absl::OkStatus();
  const absl::StatusOr<Comparison> comparison = Compare(
      trial.reference, trial.candidate, {&feed, 1}, {.run = settings, .meanings = trial.meanings});
  if (absl::IsCancelled(comparison.status())) return comparison.status();
  const std::optional<WorstOutput> worst = comparison.ok() ? WorstSqnr(*comparison) : std::nullopt;
  // The reference itself may fail or give NaN on values that it never sees.
  if (!worst || worst->db == -kSqnrLimit) return absl::OkStatus();
  const std::string finding =
      Cat("On made-up inputs, ", worst->what, " has an SQNR of ", Decibels(worst->db));
  if (worst->db < kRuinedDb) {
    findings.warnings.push_back(
        Cat(finding, ", so the model may be unusable. Verify it with " TFLQ_OPTION(eval) "."));
  } else {
    findings.notes.push_back(finding + ".");
  }
  return absl::OkStatus();
}

std::string NextStep(const tflq::Report& findings, const Options& options) {
  constexpr double kModestDb = 20;
  if (!findings.comparison || (findings.on_generated_inputs && findings.gates.passed()))
    return "measure the accuracy on real samples, with " TFLQ_OPTION(eval);
  const auto has_failed = [&](std::string_view name) {
    return std::ranges::any_of(findings.gates.results, [&](const GateResult& gate) {
      return !gate.passed && gate.name == name;
    });
  };
  const bool is_only_slow =
      has_failed(kVerdictGate) && findings.conversion && findings.target &&
      findings.target->time_ratio > 1 && WorstQuality(*findings.comparison).db >= kRuinedDb &&
      std::ranges::none_of(findings.comparison->outputs, &OutputComparison::discrete);
  if (is_only_slow) return "for a faster file, try " TFLQ_OPTION(mode) " auto";
  const bool misses_goal = has_failed("min-sqnr") || has_failed("max-drop");
  const bool inaccurate = misses_goal || has_failed(kVerdictGate) || has_failed("min-agreement") ||
                          (findings.gates.results.empty() && !findings.comparison->metric &&
                           WorstQuality(*findings.comparison).db < kModestDb);
  if (findings.comparison->metric && findings.comparison->metric->is_guessing)
    return "check the labels and the preprocessing";
  if (!findings.conversion)
    return inaccurate
               ? "see the worst layers, with " TFLQ_OPTION(verbose) " or " TFLQ_OPTION(report)
               : "";
  if (has_failed("lift-normalization")) return "add " TFLQ_OPTION(lift_normalization);
  if (inaccurate) {
    if (options.integer_only || options.target == Target::kEthosU || options.target == Target::kNpu)
      return options.mode == Mode::kInt16x8
                 ? ""
                 : "for more accuracy in integers, try " TFLQ_OPTION(mode) " int16x8";
    if (options.auto_precision || options.mode == Mode::kAuto)
      return "lower the goal, or lift a limit";
    return misses_goal
               ? "add " TFLQ_OPTION(auto_precision) ", which widens operators until the gate holds"
               : "for more accuracy, try " TFLQ_OPTION(auto_precision) " " TFLQ_OPTION(
                     min_sqnr) " 25";
  }
  if (has_failed("max-size") && !options.auto_precision)
    return "add " TFLQ_OPTION(auto_precision) ", which narrows weights until the file fits";
  return findings.on_calibration_data ? "confirm on other samples, with " TFLQ_OPTION(eval) : "";
}

}  // namespace

absl::StatusOr<std::map<std::string, OutputKind>> OutputKindsOf(const Options& options) {
  std::map<std::string, OutputKind> kinds;
  for (const std::string& text : options.output_kinds) {
    const size_t equals = text.rfind('=');
    if (equals == std::string::npos)
      return Misuse(TFLQ_OPTION(output_kind) " takes NAME=KIND, not '", text, "'");
    const absl::StatusOr<OutputKind> kind = ParseOutputKind(text.substr(equals + 1));
    if (!kind.ok()) return Annotate(kind.status(), TFLQ_OPTION(output_kind));
    kinds[text.substr(0, equals)] = *kind;
  }
  return kinds;
}

void SeparateLabelledSamples(const Model& model, const MetricPtr& metric, RunSettings& settings,
                             Feeds& judged) {
  const auto has_recurrent_layer = [](const Subgraph& graph) {
    return std::ranges::any_of(graph.tensors, &tflq::Tensor::is_variable);
  };
  if (!metric || !metric->has_labels() || !CarriesState(model, settings)) return;
  if (settings.runtime.fed_back.empty() &&
      std::ranges::any_of(model.subgraphs, has_recurrent_layer)) {
    settings.reset_state = true;
    judged.lines.emplace_back(
        "the samples have labels, so the recurrent state is reset before each");
  } else if (settings.runtime.fed_back.empty()) {
    judged.warnings.emplace_back(
        "The model's state carries over from each labelled sample to the next. If they are not one "
        "stream, add " TFLQ_OPTION(reset_state) ".");
  }
}

Gates GatesOf(const Options& options) {
  return {.min_sqnr_db = options.min_sqnr,
          .max_drop = options.max_drop,
          .min_agreement = options.min_agreement,
          .max_size_bytes = options.max_size,
          .max_float_ops = options.max_float_ops,
          .max_arena_bytes = options.max_arena};
}

absl::Status Judge(const Trial& given, const Options& options, const RunSettings& settings,
                   tflq::Report& findings) {
  findings.census = TakeCensus(given.candidate);
  if (options.max_arena)
    findings.arena_bytes = EstimateArena(given.candidate, settings.runtime, /*with_cmsis=*/true);
  std::deque<Model> copies;
  const auto runnable = [&](const Model* model) {
    return model ? &copies.emplace_back(WithEntriesOf(given.reference, *model)) : nullptr;
  };
  const Trial trial = {given.reference,
                       *runnable(&given.candidate),
                       given.candidate_file,
                       runnable(given.prepared),
                       given.feeds,
                       given.metric,
                       given.always_layers,
                       runnable(given.stand_in),
                       given.meanings,
                       given.reference_file,
                       runnable(given.unbanded)};
  const auto compare = [&](const Trial& tried, const RunSettings& run) {
    if (tried.stand_in != nullptr) return AddStandInComparison(tried, options, run, findings);
    if (!tried.feeds.empty()) return AddComparison(tried, options, run, findings);
    return findings.conversion ? TryMadeUpInputs(tried, run, findings) : absl::OkStatus();
  };
  if (!options.litert.empty()) {
    TFLQ_ASSIGN_OR_RETURN(findings.litert, TryInLiteRt(trial, options, settings, compare));
  }
  if (!findings.litert || !findings.litert->failure.empty())
    TFLQ_RETURN_IF_ERROR(compare(trial, settings));
  if (trial.metric && trial.metric->input() == MetricInput::kModelFile)
    TFLQ_RETURN_IF_ERROR(AddOwnMetric(trial, findings));
  TFLQ_RETURN_IF_ERROR(ApplyGates(GatesOf(options), findings));
  if (findings.litert) JudgeLiteRtRecord(findings);
  return trial.feeds.empty() ? absl::OkStatus() : AddLayers(trial, options, settings, findings);
}

void AddData(const Feeds& feeds, tflq::Report& findings) {
  findings.data.insert(findings.data.end(), feeds.lines.begin(), feeds.lines.end());
  for (const std::string& warning : feeds.warnings) {
    if (std::ranges::count(findings.warnings, warning) == 0) findings.warnings.push_back(warning);
  }
}

Report Publish(tflq::Report findings, const Options& options) {
  findings.next_step = NextStep(findings, options);
  Report report;
  report.passed = findings.gates.passed();
  for (const GateResult& gate : findings.gates.results) {
    if (gate.passed) continue;
    report.failed_gates.push_back(EscapeForTerminal(Cat(gate.Option(), ": ", gate.message)));
  }
  for (const std::string& warning : AllWarnings(findings)) {
    report.warnings.push_back(EscapeForTerminal(warning));
  }
  report.summary =
      options.verbose || options.layers ? RenderSummary(findings) : RenderGlance(findings);
  report.json = RenderJson(findings);
  for (Document document : options.documents) {
    std::string& text = report.documents[document];
    if (document == Document::kHtml) text = RenderHtml(findings);
    if (document == Document::kJUnit) text = RenderJUnit(findings);
    if (document == Document::kLayerCsv) text = RenderDebuggerCsv(findings.layers.value());
    if (document == Document::kModelExplorer) text = RenderExplorerJson(findings.layers.value());
  }
  return report;
}

}  // namespace tflq::api
