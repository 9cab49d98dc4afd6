#ifndef TFLQ_VERIFICATION_METRIC_DETECTIONS_H_
#define TFLQ_VERIFICATION_METRIC_DETECTIONS_H_

#include <span>
#include <string>
#include <vector>

#include "calibration/labels.h"
#include "verification/metric/tensors.h"

// From a detector's outputs to its boxes.

namespace tflq {

struct MetricSetup;

enum class Decoding { kYoloV5, kYoloV8, kSsd };

struct Detection {
  // In fractions of the input's width and height.
  Rectangle area;
  int32_t label = 0;
  float score = 0;
};

enum class HeadLayout {
  kObjectnessRows,  // YOLOv5 and v7: [1, N, 5 + C], with centre, size, objectness and classes
  kClassColumns,    // YOLOv8, v9 and 11: [1, 4 + C, N], with centre, size and classes
  kClassRows,       // the same, transposed
  kFinishedRows,    // YOLOv10, and exports with suppression: [1, N, 6], with corners, score, class
  kSsdLists,        // the outputs of TFLite_Detection_PostProcess
};

struct DetectorHead {
  HeadLayout layout = HeadLayout::kObjectnessRows;
  // Places among the outputs: one for YOLO; boxes, classes, scores and their count for SSD.
  std::vector<size_t> outputs;
  // 0 where the model does not tell.
  int32_t classes = 0;
  // "output 'y', decoded as yolov5"
  std::string description;
};

// Fails as wrong usage where the outputs fit no decoding, or more than one and none was chosen.
absl::StatusOr<DetectorHead> FindDetectorHead(const MetricSetup& setup);

// The detections in the batch's first image, best first. Overlapping boxes are suppressed, unless
// the model has done so. `input` is for the models that give their boxes in pixels.
absl::StatusOr<std::vector<Detection>> DecodeDetections(const DetectorHead& head,
                                                        std::span<const RealOutput> outputs,
                                                        const ImageShape& input);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_METRIC_DETECTIONS_H_
