#ifndef TFLQ_CALIBRATION_MODEL_CARD_H_
#define TFLQ_CALIBRATION_MODEL_CARD_H_

#include <cstdint>
#include <string>
#include <vector>

namespace tflq {

// What a model's file says of its outputs, in its TFLite metadata or in the files packed with it.
struct ModelCard {
  // By their numbers. Empty where the model names none.
  std::vector<std::string> classes;

  // Only Ultralytics' exports state the rest.
  bool by_ultralytics = false;
  // "detect", "segment", "pose", "obb" or "classify". YOLOv5 states none.
  std::string task;
  bool is_rt_detr = false;
  // The model itself picks the best boxes, and gives a score and a class for each.
  bool picks_boxes = false;
  // The numbers that follow each box's class scores: 51 for 17 keypoints with x, y and visibility.
  int32_t keypoint_values = 0;
};

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_MODEL_CARD_H_
