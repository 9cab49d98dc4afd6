#ifndef TFLQ_DATA_ANNOTATIONS_ANNOTATIONS_H_
#define TFLQ_DATA_ANNOTATIONS_ANNOTATIONS_H_

#include <string>

#include "calibration/labels.h"
#include "data/open.h"

// Labels that are more than one class for each sample: boxes, masks and next tokens.

namespace tflq {

struct AnnotationRequest {
  std::string path;
  // The array's key, where a file has several. It may be empty.
  std::string array;
  // The samples that are labelled, and how they were opened.
  const DataDescription& data;
  const SampleSource& samples;
  const Model& model;
  const Entry& entry;
  const DataOptions& options;
  const Job& job;
  // How many numbers follow the box in each line of a pose model's YOLO files.
  int32_t keypoint_values = 0;
  // If set, gets what was found amiss.
  std::vector<std::string>* warnings = nullptr;
};

// Boxes come from a COCO JSON file or a folder of YOLO text files. Masks and tokens come from an
// array file, or from a folder with a PNG or .npy file for each sample; these are read when
// they are needed. Errors name the path.
absl::StatusOr<Labels> ReadAnnotations(LabelKind kind, const AnnotationRequest& request);

// What a path seems to hold, by its name, its files or its array's shape. kNone if it cannot be
// read.
LabelKind GuessLabelKind(const std::string& path);

}  // namespace tflq

#endif  // TFLQ_DATA_ANNOTATIONS_ANNOTATIONS_H_
