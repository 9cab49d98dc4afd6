#include "api/class_labels.h"

#include <algorithm>

#include "data/labels.h"
#include "data/packed_files.h"

namespace tflq::api {
namespace {

// The number of values in the first output, or 0.
int64_t CountClasses(const Feeds& feeds, const Model& model) {
  const absl::StatusOr<Entry> entry = FindEntry(model, feeds.feeds[0].signature);
  if (!entry.ok() || entry->outputs.empty()) return 0;
  return model.subgraphs[entry->subgraph].tensors[entry->outputs[0].tensor].size();
}

bool FoldersAreClasses(const Feeds& feeds, const Model& model) {
  return std::ranges::all_of(feeds.parts[0], [&](const DataDescription& part) {
    return !part.classes.empty() && std::ssize(part.classes) == CountClasses(feeds, model);
  });
}

// The caller has a label for each sample, or for each clip that was cut into several.
absl::StatusOr<std::vector<int64_t>> GivenLabels(std::span<const DataDescription> parts,
                                                 const Options& options) {
  int64_t found = 0;
  int64_t records = 0;
  for (const DataDescription& part : parts) {
    found += part.found;
    records += part.Records();
  }
  const bool by_sample = found == std::ssize(options.labels);
  TFLQ_ENSURE(by_sample || records == std::ssize(options.labels), "there are ",
              options.labels.size(), " labels for ", found, " samples");
  std::vector<int64_t> labels;
  int64_t first = 0;
  for (const DataDescription& part : parts) {
    for (const int64_t origin : part.origins) {
      const int64_t place = first + (by_sample ? origin : part.RecordOf(origin));
      labels.push_back(int64_t{options.labels[place]} + options.label_offset);
    }
    first += by_sample ? part.found : part.Records();
  }
  return labels;
}

absl::StatusOr<std::vector<int64_t>> LabelsFromFiles(Feeds& feeds, const Model& model,
                                                     const Options& options, const Limits& limits) {
  TFLQ_ASSIGN_OR_RETURN(const Entry entry, FindEntry(model, feeds.feeds[0].signature));
  const absl::StatusOr<ModelCard> card = ReadModelCard(model, entry, options.metric_output);
  if (!card.ok()) {
    feeds.warnings.push_back(
        Cat("the model's list of classes cannot be read: ", std::string(card.status().message())));
  }
  std::string reading;
  const LabelOptions how = {options.label_offset,
                            limits,
                            options.label_column,
                            options.label_array,
                            CountClasses(feeds, model),
                            &reading,
                            card.value_or(ModelCard()).classes,
                            &feeds.warnings};
  std::vector<int64_t> labels;
  for (const DataDescription& part : feeds.parts[0]) {
    TFLQ_ASSIGN_OR_RETURN(const std::vector<int32_t> more,
                          ReadLabels(options.labels_path, part, how));
    feeds.lines.push_back(Cat("labels: from ",
                              options.labels_path.empty() ? part.path : options.labels_path, "; ",
                              reading));
    labels.insert(labels.end(), more.begin(), more.end());
  }
  return labels;
}

}  // namespace

absl::StatusOr<std::vector<int64_t>> LabelsOf(Feeds& feeds, const Model& model,
                                              const Options& options, const Limits& limits,
                                              bool guess) {
  const std::vector<int64_t> none;
  if (feeds.empty()) return none;
  const std::vector<DataDescription>& parts = feeds.parts[0];
  if (!options.labels.empty()) return GivenLabels(parts, options);
  if (!options.labels_path.empty()) {
    if (parts.size() == 1) return LabelsFromFiles(feeds, model, options, limits);
    return Misuse("--labels goes with one data path, but there are ", parts.size());
  }
  const bool wanted = options.max_drop || options.label_offset != 0;
  const bool folders = std::ranges::none_of(parts, [](auto& p) { return p.classes.empty(); });
  // ReadLabels says why folders such as train/ and val/ give no labels.
  if (wanted && !parts[0].splits.empty()) return ReadLabels("", parts[0]).status();
  if (options.label_offset != 0 && !folders) return Misuse("--label-offset needs --labels");
  if (!(wanted ? folders : guess && FoldersAreClasses(feeds, model))) return none;
  absl::StatusOr<std::vector<int64_t>> labels = LabelsFromFiles(feeds, model, options, limits);
  if (labels.ok() || wanted) return labels;
  feeds.warnings.push_back(
      Cat("the class folders are not used as labels: ", std::string(labels.status().message())));
  return none;
}

}  // namespace tflq::api
