#ifndef TFLQ_VERIFICATION_METRIC_METRIC_H_
#define TFLQ_VERIFICATION_METRIC_METRIC_H_

#include <any>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "calibration/labels.h"
#include "calibration/model_card.h"
#include "calibration/sample_source.h"
#include "graph/query.h"
#include "verification/metric/detections.h"
#include "verification/metric/result.h"

// The measure that a model is shipped on, such as top-1 accuracy or mAP. Gates, reports and the
// search for a precision all call the same object, so they cannot disagree.
//
// A metric works in two steps. Observe reduces one model's outputs on one sample to a few numbers,
// so that outputs need not be kept. Summarize pools the observations of both models.

namespace tflq {

// A decoder's logits come a few positions at a time. `all` is 0 where the outputs are whole.
struct RowWindow {
  size_t first = 0;
  size_t all = 0;
};

struct MetricSample {
  int64_t index = 0;
  const Sample& inputs;
  // Of the model that is observed, in the order of the reference's entry.
  std::span<const RealOutput> outputs;
  // The reference's. They may be missing unless the metric reads MetricInput::kBothOutputs.
  std::span<const RealOutput> reference;
  RowWindow rows = {};
};

struct Observation {
  // How well the model did on this sample, on any scale. Reports show the samples on which the two
  // models differ most in it.
  double quality = 0;
  // What the metric needs to pool the samples, in a type of its own.
  std::any data = {};
};

// One of each for every sample.
struct Observations {
  std::vector<Observation> reference;
  std::vector<Observation> candidate;
};

// A model's answer on one sample, as a report draws it.
struct Prediction {
  struct Box {
    // In fractions of the input's width and height.
    Rectangle area;
    int32_t label = 0;
    std::string caption;
  };
  std::vector<Box> boxes;
  // A class for each pixel, row by row.
  std::vector<int32_t> mask;
  int32_t mask_width = 0;
  std::vector<std::string> lines;
};

enum class MetricInput {
  kOwnOutputs,   // labels are the truth
  kBothOutputs,  // the reference's outputs are the truth, or part of the measure
  kModelFile,    // the metric runs the model itself
};

// Confidence intervals can cost more than all the rest, and a search has no use for them.
enum class Intervals { kSkip, kCompute };

// All methods may be called from several threads at once.
class Metric {
 public:
  virtual ~Metric() = default;

  virtual MetricInput input() const = 0;
  // A metric has one of these two, as input() says.
  virtual absl::StatusOr<Observation> Observe(const MetricSample& sample) const;
  virtual absl::StatusOr<Observations> ObserveFile(const Bytes& candidate) const;

  // One observation for the windows of a sample so far and the next. By default, the worse.
  virtual Observation Join(const Observation& earlier, const Observation& next) const {
    return next.quality < earlier.quality ? next : earlier;
  }

  virtual absl::StatusOr<MetricResult> Summarize(const Observations& observations,
                                                 Intervals intervals) const = 0;
  // The output that the metric reads as one row of class scores, if any.
  virtual std::optional<size_t> class_output() const { return std::nullopt; }
  // Whether each sample has one class for its label.
  virtual bool has_labels() const { return false; }
  // For a sample that Observe has accepted.
  virtual Prediction Show(const MetricSample&) const { return {}; }
};

using MetricPtr = std::shared_ptr<const Metric>;

struct MetricOptions {
  // The output to judge. Empty: the first that fits the metric.
  std::string output;
  // Unset: as the card says, or else as the shapes of the outputs suggest.
  std::optional<Decoding> decoding;
  // Pixels and tokens with this label do not count.
  std::optional<int32_t> ignored_class;
  // Added to the labels of boxes, pixels and tokens.
  int32_t label_offset = 0;
  // For detectors. What is unset follows the card.
  SuppressionChoice suppression = {};
  std::optional<int32_t> keypoint_values = {};
  ModelCard card = {};
};

// What a metric is made from. The metric keeps no reference to it.
struct MetricSetup {
  const Model& model;
  Entry entry;
  SourcePtr samples;
  // Without any, the reference's answers serve as the truth.
  Labels labels = {};
  MetricOptions options = {};

  const Subgraph& graph() const { return model.subgraphs[entry.subgraph]; }
  const Tensor& output(size_t i) const { return graph().tensors[entry.outputs[i].tensor]; }
  // The places of the outputs that MetricOptions::output allows.
  absl::StatusOr<std::vector<size_t>> EligibleOutputs() const;
  // "the labels in FILE", or else `otherwise`.
  std::string Truth(std::string_view otherwise) const;
};

struct MetricDef {
  // As users write it: "map".
  std::string_view name;
  LabelKind labels;
  // Fails as wrong usage if the model has no output that fits.
  absl::StatusOr<MetricPtr> (*make)(const MetricSetup& setup);
};

// Each is defined in a file of its own, and listed in metric.cc.
extern const MetricDef kTop1Metric, kMeanIouMetric, kMeanApMetric, kPerplexityMetric, kCosineMetric;

std::span<const MetricDef* const> AllMetrics();

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_METRIC_METRIC_H_
