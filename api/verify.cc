#include "api/bundles.h"
#include "api/check_options.h"
#include "api/choose_metric.h"
#include "api/lifting.h"
#include "api/litert.h"
#include "api/opened_model.h"
#include "api/reporting.h"
#include "converter/converter.h"
#include "converter/normalize/admit.h"
#include "converter/normalize/normalize.h"
#include "verification/inspection.h"

namespace tflq::api {
namespace {

absl::StatusOr<Report> CompareFiles(const Blob& first, const Blob& second, const Options& options) {
  for (Document document : {Document::kRecipe, Document::kCArray, Document::kGolden}) {
    if (options.documents.contains(document)) {
      return Misuse("recipes, C arrays and golden vectors come from quantizing, not verifying");
    }
  }
  TFLQ_RETURN_IF_ERROR(CheckMetricOptions(options));
  if (options.evaluation.empty() && !HasOwnMetric(options)) {
    return Misuse("there is no evaluation data: --data is required");
  }
  TFLQ_ASSIGN_OR_RETURN(RunSettings settings, SettingsOf(options));
  TFLQ_ASSIGN_OR_RETURN(OpenedModel opened, OpenModel(first, options, settings));
  const Model& reference = opened.runnable;
  TFLQ_RETURN_IF_ERROR(MakeReferenceRunnable(opened.runnable, settings.runtime));
  TFLQ_ASSIGN_OR_RETURN(const Model candidate, OpenCandidate(second, options, settings));
  Feeds data;
  if (options.evaluation.empty()) {
    TFLQ_RETURN_IF_ERROR(CheckDataOptions(options, {}));
  } else {
    TFLQ_ASSIGN_OR_RETURN(
        data, OpenOnlyFeeds({options.evaluation, "evaluation"}, reference, options, settings));
  }
  TFLQ_ASSIGN_OR_RETURN(
      const MetricPtr metric,
      ChooseMetric({reference, first, data, /*guess_labels=*/true}, options, settings));
  TFLQ_RETURN_IF_ERROR(CheckGates(GatesOf(options), !data.empty(), metric != nullptr));
  TFLQ_RETURN_IF_ERROR(FeedAsLifted(candidate, opened.runnable, {&data}));

  TFLQ_RETURN_IF_ERROR(CheckLiteRt(reference, first, data.feeds, options, settings));
  SeparateLabelledSamples(reference, metric, settings, data);
  TFLQ_ASSIGN_OR_RETURN(const auto kinds, OutputKindsOf(options));
  TFLQ_ASSIGN_OR_RETURN(OutputMeanings meanings,
                        FindOutputMeanings(reference, data.feeds, settings, kinds));

  tflq::Report findings;
  findings.reference = {NameOf(first), std::ssize(first.bytes)};
  findings.candidate = {NameOf(second), std::ssize(second.bytes)};
  AddData(data, findings);
  const Trial trial = {.reference = reference,
                       .candidate = candidate,
                       .candidate_file = second,
                       .feeds = data.feeds,
                       .metric = metric,
                       .always_layers = true,
                       .meanings = std::move(meanings),
                       .reference_file = &first};
  TFLQ_RETURN_IF_ERROR(Judge(trial, options, settings, findings));
  return Publish(findings, options);
}

absl::StatusOr<Report> InspectFile(const Blob& given, const Options& options) {
  TFLQ_ASSIGN_OR_RETURN(const Blob file, ModelInFile(given, options));
  TFLQ_ASSIGN_OR_RETURN(const RunSettings settings, SettingsOf(options));
  TFLQ_ASSIGN_OR_RETURN(const Model model, ReadBlob(file, settings.runtime.limits));
  const ModelFileFacts facts = {NameOf(file), std::ssize(file.bytes)};
  Model lowered = model;
  RewriteContext context = {.runtime = settings.runtime};
  // Lists that cannot be lowered stay, and are named among the operators without a kernel.
  if (!LowerTensorLists(lowered, context).ok()) lowered = model;
  Report report;
  const Model marked = WithRegions(model, settings);
  report.summary = RenderInspection(marked, facts, settings.runtime, &lowered);
  if (options.operators) report.summary += RenderOperatorList(marked);
  report.json = RenderInspectionJson(marked, facts, settings.runtime, &lowered);
  return report;
}

}  // namespace

inline namespace v1 {

Result<Report> Verify(const Blob& reference, const Blob& candidate, const Options& options) {
  return PublicResult<Report>([&]() -> absl::StatusOr<Report> {
    TFLQ_ASSIGN_OR_RETURN(const auto models, ModelsInFiles(reference, candidate, options));
    return CompareFiles(models.first, models.second, options);
  });
}

Result<Report> Inspect(const Blob& model, const Options& options) {
  return PublicResult<Report>([&] { return InspectFile(model, options); });
}

}  // namespace v1
}  // namespace tflq::api
