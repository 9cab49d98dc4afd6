#include "api/choose_metric.h"

#include <algorithm>

#include "api/class_labels.h"
#include "api/option_table.h"
#include "api/sequences.h"
#include "data/annotations/annotations.h"
#include "data/packed_files.h"
#include "verification/classifier.h"
#include "verification/metric/user_metric.h"
#include "verification/wording.h"

namespace tflq::api {
namespace {

// The words of --metric are the metrics' names.
absl::StatusOr<const MetricDef*> DefinitionOf(Metric metric) {
  for (const Word& word : FindOption("metric")->binding.words) {
    for (const MetricDef* def : AllMetrics()) {
      if (word.value == static_cast<int>(metric) && word.text == def->name) return def;
    }
  }
  return Misuse("--metric: there is no metric ", static_cast<int>(metric));
}

// The public enumeration lists these in the same order.
static_assert(static_cast<int>(Decode::kRtDetr) == static_cast<int>(Decoding::kRtDetr));

absl::StatusOr<MetricOptions> MetricOptionsOf(const Options& options, const Model& model,
                                              const Entry& entry) {
  MetricOptions result = {.output = options.metric_output,
                          .ignored_class = options.ignore_class,
                          .label_offset = options.label_offset};
  if (options.decode) result.decoding = static_cast<Decoding>(*options.decode);
  result.suppression = {options.nms_iou, options.min_score, options.max_detections};
  result.keypoint_values = options.keypoint_values;
  if (options.metric == Metric::kMeanAp) {
    TFLQ_ASSIGN_OR_RETURN(result.card, ReadModelCard(model, entry));
  }
  return result;
}

// "boxes, which --metric map takes"
std::string LabelsAndTheirMetric(LabelKind kind) {
  const MetricDef* def = *std::ranges::find(AllMetrics(), kind, &MetricDef::labels);
  return Cat(kind == LabelKind::kBoxes    ? "boxes"
             : kind == LabelKind::kMasks  ? "masks"
             : kind == LabelKind::kTokens ? "next tokens"
                                          : "classes",
             ", which --metric ", def->name, " takes");
}

absl::Status WrongLabels(const std::string& path, LabelKind found, const MetricDef& def) {
  return Misuse(path, " seems to hold ", LabelsAndTheirMetric(found), ", but the metric is ",
                def.name);
}

absl::StatusOr<Labels> ClassLabels(const MetricRequest& request, const Options& options,
                                   const RunSettings& settings) {
  const std::string& path = options.labels_path;
  absl::StatusOr<std::vector<int64_t>> classes =
      LabelsOf(request.feeds, request.model, options, settings.runtime.limits,
               request.guess_labels || options.metric);
  if (!classes.ok()) {
    // The pictures in the data's own folder are samples, however much they look like masks.
    const bool is_data = !request.feeds.empty() && !request.feeds.parts[0][0].files.empty() &&
                         request.feeds.parts[0][0].path == path;
    const LabelKind found = path.empty() || is_data ? LabelKind::kNone : GuessLabelKind(path);
    if (found == LabelKind::kBoxes || found == LabelKind::kMasks) {
      return WrongLabels(path, found, kTop1Metric);
    }
    if (found != LabelKind::kTokens) return classes.status();
    // Rows of tokens look like one-hot rows, so the first complaint may be the right one.
    return absl::Status(classes.status().code(),
                        Cat(std::string(classes.status().message()), "; or it holds ",
                            LabelsAndTheirMetric(found)));
  }
  if (classes->empty()) return Labels{};
  return Labels{LabelKind::kClasses,
                !path.empty()            ? path
                : options.labels.empty() ? "the class folders"
                                         : "the caller",
                *std::move(classes)};
}

// Masks or tokens, as equal stretches of one list of numbers.
absl::StatusOr<Labels> CallersLabels(LabelKind kind, const std::vector<int32_t>& numbers,
                                     const DataDescription& data) {
  if (kind == LabelKind::kBoxes) {
    return Misuse("--metric map takes its labels from a COCO file or a YOLO folder");
  }
  TFLQ_ENSURE(numbers.size() % data.found == 0, numbers.size(),
              " labels cannot be shared out evenly among ", Counted(data.found, "sample"));
  const int64_t each = std::ssize(numbers) / data.found;
  return Labels{kind, "the caller", {}, [&numbers, origins = data.origins, each](int64_t sample) {
                  const auto first = numbers.begin() + origins[sample] * each;
                  return Annotation{.values = {first, first + each}};
                }};
}

absl::StatusOr<Labels> AnnotationLabels(const MetricDef& def, const MetricRequest& request,
                                        const Entry& entry, int32_t keypoint_values,
                                        const Options& options, const RunSettings& settings) {
  const std::string& path = options.labels_path;
  if (path.empty() && options.labels.empty()) {
    if (options.label_offset != 0) return Misuse("--label-offset needs --labels");
    return Labels{};
  }
  const LabelKind found = path.empty() ? LabelKind::kNone : GuessLabelKind(path);
  // A mask may be flattened, and a model may predict a single token.
  const bool fits = found == def.labels || found == LabelKind::kNone ||
                    (def.labels == LabelKind::kMasks && found == LabelKind::kTokens) ||
                    (def.labels == LabelKind::kTokens && found == LabelKind::kClasses);
  if (!fits) return WrongLabels(path, found, def);
  if (!options.label_column.empty()) return Misuse("--label-column is for --metric top1");
  if (def.labels == LabelKind::kNone) return Misuse("--metric ", def.name, " takes no --labels");
  const std::vector<DataDescription>& parts = request.feeds.parts[0];
  if (parts.size() > 1) {
    return Misuse("--labels goes with one data path, but there are ", parts.size());
  }
  if (path.empty()) return CallersLabels(def.labels, options.labels, parts[0]);
  const DataOptions reading = DataOptionsOf(options, settings.runtime.limits, /*primary=*/false);
  absl::StatusOr<Labels> labels =
      ReadAnnotations(def.labels, {path, options.label_array, parts[0],
                                   *request.feeds.feeds[0].samples, request.model, entry, reading,
                                   settings.job, keypoint_values, &request.feeds.warnings});
  if (!labels.ok() && found == LabelKind::kClasses) {
    return Misuse(std::string(labels.status().message()), "; or it holds ",
                  LabelsAndTheirMetric(found));
  }
  // A file in a form that cannot be read should fail now, and not after the conversion.
  if (labels.ok()) TFLQ_RETURN_IF_ERROR(labels->read(0).status());
  return labels;
}

absl::StatusOr<MetricPtr> OwnMetric(const Blob& file, const Options& options, const Job& job) {
  if (!options.metric_program.empty()) {
    std::vector<std::string> command = options.metric_arguments;
    command.insert(command.begin(), options.metric_program);
    return MakeUserMetric(ProgramScorer(std::move(command), job),
                          Cat("the program ", Quoted(options.metric_program)), ToBytes(file));
  }
  const auto scorer = [&options](const Bytes& model) -> absl::StatusOr<std::vector<double>> {
    Result<std::vector<double>> scores = options.custom_metric(model.span());
    if (!scores.ok()) return ToInternal(scores.status());
    return std::move(*scores);
  };
  return MakeUserMetric(scorer, "the caller's metric", ToBytes(file));
}

}  // namespace

bool HasOwnMetric(const Options& options) {
  return options.custom_metric || !options.metric_program.empty();
}

absl::StatusOr<MetricPtr> ChooseMetric(const MetricRequest& request, const Options& options,
                                       const RunSettings& settings) {
  if (HasOwnMetric(options)) return OwnMetric(request.file, options, settings.job);
  if (request.feeds.empty()) return nullptr;
  TFLQ_ASSIGN_OR_RETURN(const MetricDef* def, DefinitionOf(options.metric.value_or(Metric::kTop1)));
  const Feed& feed = request.feeds.feeds[0];
  TFLQ_ASSIGN_OR_RETURN(const Entry entry, FindEntry(request.model, feed.signature));
  TFLQ_ASSIGN_OR_RETURN(MetricOptions how, MetricOptionsOf(options, request.model, entry));
  const int32_t keypoint_values = how.keypoint_values.value_or(how.card.keypoint_values);
  TFLQ_ASSIGN_OR_RETURN(Labels labels, def->labels == LabelKind::kClasses
                                           ? ClassLabels(request, options, settings)
                                           : AnnotationLabels(*def, request, entry, keypoint_values,
                                                              options, settings));
  if (!options.metric && labels.kind == LabelKind::kNone) {
    if (!options.metric_output.empty()) return Misuse("--metric-output needs --metric or --labels");
    return DecodingMetric(feed, options, settings);
  }
  return def->make({request.model, entry, feed.samples, std::move(labels), std::move(how)});
}

MetricPtr MetricForGallery(MetricPtr chosen, const Model& model, const Feed& feed) {
  if (chosen && chosen->input() != MetricInput::kModelFile) return chosen;
  const absl::StatusOr<Entry> entry = FindEntry(model, feed.signature);
  if (!entry.ok()) return nullptr;
  MetricSetup setup = {model, *entry, feed.samples};
  setup.options.card = ReadModelCard(model, *entry).value_or(ModelCard());
  const bool classifies = std::ranges::any_of(entry->outputs, [&](const NamedTensor& output) {
    return IsClassifier(setup.graph(), output.tensor);
  });
  return (classifies ? kTop1Metric : kMeanApMetric).make(setup).value_or(nullptr);
}

}  // namespace tflq::api
