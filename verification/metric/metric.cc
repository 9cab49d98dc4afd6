#include "verification/metric/metric.h"

#include "verification/wording.h"

namespace tflq {

std::span<const MetricDef* const> AllMetrics() {
  static constexpr const MetricDef* kAll[] = {&kTop1Metric, &kMeanIouMetric, &kMeanApMetric,
                                              &kPerplexityMetric, &kCosineMetric};
  return kAll;
}

absl::StatusOr<Observation> Metric::Observe(const MetricSample&) const {
  return absl::InternalError("this metric takes a model's file, not its outputs");
}

absl::StatusOr<Observations> Metric::ObserveFile(const Bytes&) const {
  return absl::InternalError("this metric takes a model's outputs, not its file");
}

absl::StatusOr<std::vector<size_t>> MetricSetup::EligibleOutputs() const {
  std::vector<size_t> eligible;
  std::string names;
  for (size_t i = 0; i < entry.outputs.size(); ++i) {
    const std::string& name = entry.outputs[i].name;
    if (options.output.empty() || options.output == name || options.output == output(i).name) {
      eligible.push_back(i);
    }
    names += Cat(i == 0 ? "" : ", ", Quoted(name));
  }
  if (!eligible.empty() || options.output.empty()) return eligible;
  return Misuse(TFLQ_OPTION(metric_output) ": there is no output ", Quoted(options.output),
                "; the model has ", names);
}

std::string MetricSetup::Truth(std::string_view otherwise) const {
  return labels.kind == LabelKind::kNone ? std::string(otherwise)
                                         : Cat("the labels from ", labels.source);
}

}  // namespace tflq
