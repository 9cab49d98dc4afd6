#ifndef TFLQ_DATA_LABELS_H_
#define TFLQ_DATA_LABELS_H_

#include "data/open.h"

namespace tflq {

struct LabelOptions {
  // Added to every label, as for a model whose class 0 is "background".
  int32_t offset = 0;
  Limits limits;
  // Where a file has several: the table's column, as for DataOptions::columns, or the array's key.
  std::string column;
  std::string array;
  // How many classes the model tells apart, or 0 if that is not known.
  int64_t classes = 0;
  // If set, gets a sentence on how the labels were read.
  std::string* reading = nullptr;
  // The names that the model gives its classes, if any.
  std::vector<std::string> class_names = {};
  // If set, gets the doubts about the reading.
  std::vector<std::string>* warnings = nullptr;
};

// One class for each kept sample of `data`, in its order. `path` is a CSV, text, JSON or array
// file; if it is empty, a folder or the data's zip archive, the data's class folders give the
// labels.
absl::StatusOr<std::vector<int32_t>> ReadLabels(const std::string& path,
                                                const DataDescription& data,
                                                const LabelOptions& options = {});

}  // namespace tflq

#endif  // TFLQ_DATA_LABELS_H_
