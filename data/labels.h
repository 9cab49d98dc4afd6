#ifndef TFLQ_DATA_LABELS_H_
#define TFLQ_DATA_LABELS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "base/limits.h"
#include "base/status.h"
#include "data/open.h"

namespace tflq {

struct LabelOptions {
  // Added to every label, as for a model whose class 0 is "background".
  int32_t offset = 0;
  Limits limits;
};

// One class for each kept sample of `data`, in its order. `path` is a CSV, text, .npy or .npz file;
// if it is empty or a folder, the data's class folders give the labels.
absl::StatusOr<std::vector<int32_t>> ReadLabels(const std::string& path,
                                                const DataDescription& data,
                                                const LabelOptions& options = {});

}  // namespace tflq

#endif  // TFLQ_DATA_LABELS_H_
