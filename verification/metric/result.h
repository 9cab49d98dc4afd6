#ifndef TFLQ_VERIFICATION_METRIC_RESULT_H_
#define TFLQ_VERIFICATION_METRIC_RESULT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "verification/metrics.h"

namespace tflq {

enum class FigureScale {
  kPercent,  // its drop is in points
  kScore,    // any number, where higher is better
  kLoss,     // lower is better, so a rise counts as a drop
};

// One number for each of the two models.
struct PairedFigure {
  // For programs: "map50". For people: "mAP50".
  std::string name;
  std::string label;
  FigureScale scale = FigureScale::kPercent;
  double reference = 0;
  double candidate = 0;
  // How much worse the candidate is.
  double drop = 0;
  // Of the drop. Absent with a single score, and where it was not asked for.
  std::optional<Interval> interval = {};

  // "90.1%", "23.4175"
  std::string ValueText(double value) const;
  // "a drop of 0.10 points", "a rise of 0.3125"
  std::string DropText() const;
  // "-0.34 to 0.54"
  std::string IntervalText() const;
};

// One number for both models together, such as their KL divergence.
struct JointFigure {
  std::string name;
  double value = 0;
  // "KL divergence 0.0123 nats per token"
  std::string text;
};

struct MetricResult {
  // The first is the metric itself, which gates and searches judge.
  std::vector<PairedFigure> figures;
  std::vector<JointFigure> joint = {};
  // What the models were held against: "the labels from labels.csv".
  std::string truth = {};
  // What was measured: "output 'boxes', decoded as yolov5".
  std::string subject = {};
  bool labelled = false;
  // The reference does no better than chance, so a drop says nothing.
  bool is_guessing = false;
  // It was not measured on the samples that the models were compared on.
  bool own_data = false;
  int64_t samples = 0;
  // Whole sentences.
  std::vector<std::string> warnings = {};

  const PairedFigure& main() const { return figures.front(); }
};

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_METRIC_RESULT_H_
