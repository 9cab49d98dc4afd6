#ifndef TFLQ_VERIFICATION_METRIC_DETECTIONS_H_
#define TFLQ_VERIFICATION_METRIC_DETECTIONS_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "calibration/labels.h"
#include "verification/metric/tensors.h"

// From a detector's outputs to its boxes.

namespace tflq {

struct MetricSetup;

enum class Decoding { kYoloV5, kYoloV8, kSsd, kRtDetr };

// The score from which applications usually show a box; it is Ultralytics' default.
inline constexpr float kConfidentScore = 0.25f;

// Which of a detector's boxes count. The defaults are customary for measuring mAP: a low threshold,
// so that the whole curve of precision and recall is seen, and COCO's 100 boxes for each image.
struct Suppression {
  float most_overlap = 0.6f;
  float least_score = 0.001f;
  size_t most_candidates = 3000;
  size_t most_detections = 100;
};

struct SuppressionChoice {
  std::optional<double> most_overlap;
  std::optional<double> least_score;
  std::optional<int32_t> most_detections;
};

struct Detection {
  // In fractions of the input's width and height.
  Rectangle area;
  int32_t label = 0;
  float score = 0;
};

enum class HeadLayout {
  kObjectnessRows,   // YOLOv5 and v7: [1, N, 5 + C], with centre, size, objectness and classes
  kClassColumns,     // YOLOv8, v9 and 11: [1, 4 + C, N], with centre, size and classes
  kClassRows,        // the same, transposed
  kFinishedRows,     // YOLOv10, and exports with suppression: [1, N, 6], with corners, score, class
  kFinishedCentres,  // RT-DETR: [1, N, 6], with centre, size, score and class
  kQueryRows,  // RT-DETR as it was first exported: like kClassRows, but with no need to suppress
  kSsdLists,   // the outputs of TFLite_Detection_PostProcess
};

struct DetectorHead {
  HeadLayout layout = HeadLayout::kObjectnessRows;
  // Places among the outputs: one for YOLO; boxes, classes, scores and their count for SSD.
  std::vector<size_t> outputs;
  // 0 where the model does not tell.
  int32_t classes = 0;
  // "output 'y', decoded as yolov5"
  std::string description;
  // Whether the model or the user has told what follows the class scores. Otherwise all is taken
  // for classes.
  bool fields_are_known = false;
  bool has_keypoints = false;
  Suppression suppression = {};

  // Each row has one score and one class.
  bool is_finished() const {
    return layout == HeadLayout::kFinishedRows || layout == HeadLayout::kFinishedCentres;
  }
  bool needs_suppression() const {
    return !is_finished() && layout != HeadLayout::kQueryRows && layout != HeadLayout::kSsdLists;
  }
};

// Fails as wrong usage where the outputs fit no decoding, or more than one and none was chosen.
absl::StatusOr<DetectorHead> FindDetectorHead(const MetricSetup& setup);

// The detections in the batch's first image, best first. Overlapping boxes are suppressed, unless
// the model has done so. `input` is for the models that give their boxes in pixels.
absl::StatusOr<std::vector<Detection>> DecodeDetections(const DetectorHead& head,
                                                        std::span<const RealOutput> outputs,
                                                        const ImageShape& input);

// A sentence on why the values of one image cannot be what the head takes them for, or empty.
// Shapes do not tell keypoints from classes, nor centres from corners, but a working detector's
// values do. `found` is what DecodeDetections gave.
std::string DoubtAboutLayout(const DetectorHead& head, std::span<const RealOutput> outputs,
                             std::span<const Detection> found);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_METRIC_DETECTIONS_H_
