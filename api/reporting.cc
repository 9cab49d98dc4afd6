#include "api/reporting.h"

#include <algorithm>
#include <deque>

#include "api/choose_metric.h"
#include "api/opened_model.h"
#include "verification/escape.h"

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
  LayerOptions how = {.run = settings, .undo_equalization = !trial.prepared};
  if (!wanted && findings.gates.passed() && options.effort == Effort::kFast) {
    how.max_samples = kFastHintSamples;
  }
  absl::StatusOr<LayerAnalysis> layers = AnalyzeLayers(
      trial.prepared ? *trial.prepared : trial.reference, trial.candidate, trial.feeds, how);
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
  TFLQ_ASSIGN_OR_RETURN(findings.comparison,
                        Compare(trial.reference, trial.candidate, trial.feeds,
                                {settings, trial.metric, gallery ? &*gallery : nullptr}));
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
  TFLQ_RETURN_IF_ERROR(
      AddComparison({trial.reference, *trial.stand_in, trial.candidate_file, nullptr, trial.feeds},
                    options, settings, findings));
  TFLQ_ASSIGN_OR_RETURN(
      Comparison written,
      Compare(trial.reference, trial.candidate,
              SomeSamples(trial.feeds, kCheckedSamples, /*leading=*/true), {.run = settings}));
  const std::optional<WorstOutput> worst = WorstSqnr(written);
  if (findings.comparison->warnings.empty() && worst && worst->sqnr_db < 0)
    findings.comparison->warnings = std::move(written.warnings);
  return absl::OkStatus();
}

}  // namespace

Gates GatesOf(const Options& options) {
  return {.min_sqnr_db = options.min_sqnr,
          .max_drop = options.max_drop,
          .min_agreement = options.min_agreement,
          .max_size_bytes = options.max_size,
          .max_float_ops = options.max_float_ops};
}

absl::Status Judge(const Trial& given, const Options& options, const RunSettings& settings,
                   tflq::Report& findings) {
  findings.census = TakeCensus(given.candidate);
  std::deque<Model> copies;
  const auto runnable = [&](const Model* model) {
    return model ? &copies.emplace_back(WithEntriesOf(given.reference, *model)) : nullptr;
  };
  const Trial trial = {given.reference,      *runnable(&given.candidate),
                       given.candidate_file, runnable(given.prepared),
                       given.feeds,          given.metric,
                       given.always_layers,  runnable(given.stand_in)};
  if (trial.stand_in != nullptr) {
    TFLQ_RETURN_IF_ERROR(AddStandInComparison(trial, options, settings, findings));
  } else if (!trial.feeds.empty()) {
    TFLQ_RETURN_IF_ERROR(AddComparison(trial, options, settings, findings));
  }
  if (HasOwnMetric(options)) TFLQ_RETURN_IF_ERROR(AddOwnMetric(trial, findings));
  TFLQ_RETURN_IF_ERROR(ApplyGates(GatesOf(options), findings));
  return trial.feeds.empty() ? absl::OkStatus() : AddLayers(trial, options, settings, findings);
}

void AddData(const Feeds& feeds, tflq::Report& findings) {
  findings.data.insert(findings.data.end(), feeds.lines.begin(), feeds.lines.end());
  for (const std::string& warning : feeds.warnings) {
    if (std::ranges::count(findings.warnings, warning) == 0) findings.warnings.push_back(warning);
  }
}

Report Publish(const tflq::Report& findings, const Options& options) {
  Report report;
  report.passed = findings.gates.passed();
  for (const GateResult& gate : findings.gates.results) {
    if (gate.passed) continue;
    report.failed_gates.push_back(EscapeForTerminal(Cat(gate.Option(), ": ", gate.message)));
  }
  for (const std::string& warning : AllWarnings(findings)) {
    report.warnings.push_back(EscapeForTerminal(warning));
  }
  report.summary = RenderSummary(findings);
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
