#include "calibration/data/labels.h"

namespace tflq {

absl::StatusOr<std::vector<int32_t>> ReadLabels(const std::string& path, const DataDescription&,
                                                const LabelOptions&) {
  return Unsupported(path, ": labels cannot be read yet");
}

}  // namespace tflq
