#ifndef TFLQ_CALIBRATION_LABELS_H_
#define TFLQ_CALIBRATION_LABELS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/status.h"
#include "graph/types.h"

// The truth about samples, as readers give it and metrics take it.

namespace tflq {

struct Rectangle {
  double x = 0;
  double y = 0;
  double width = 0;
  double height = 0;
};

struct LabelledBox {
  Rectangle area;
  int32_t category = 0;
  // COCO's crowd region: a group of objects that a detector need not find, and may.
  bool crowd = false;
};

// The boxes, the mask or the tokens of one sample.
struct Annotation {
  // The part of the image that the model's input shows, in the pixels of `boxes` or of the mask.
  // It lies inside the image after cropping, and reaches past it after letterboxing.
  Rectangle view = {0, 0, 1, 1};
  std::vector<LabelledBox> boxes;
  // A class for each pixel or position. The shape is empty where only their number is known.
  Shape shape;
  std::vector<int32_t> values;
  // False for an image whose boxes were not found, and which does not count.
  bool is_known = true;
};

enum class LabelKind { kNone, kClasses, kBoxes, kMasks, kTokens };

struct Labels {
  LabelKind kind = LabelKind::kNone;
  // For reports: "labels.csv", "class folders".
  std::string source;
  // For kClasses: one for each sample, with any offset already added.
  std::vector<int64_t> classes;
  // For the other kinds. Any thread may call it.
  std::function<absl::StatusOr<Annotation>(int64_t sample)> read;
  // The names of the boxes' categories, where the labels have them.
  std::map<int32_t, std::string> category_names;
  // The categories are ids, as COCO's are, which need not be the model's class numbers.
  bool categories_are_ids = false;
};

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_LABELS_H_
