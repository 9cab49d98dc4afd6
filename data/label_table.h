#ifndef TFLQ_DATA_LABEL_TABLE_H_
#define TFLQ_DATA_LABEL_TABLE_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/open.h"

namespace tflq::data_io {

// The labels in a file, before they are matched to samples.
struct LabelList {
  std::vector<double> labels;
  // The file that each label is for. Empty: they follow the order of the samples.
  std::vector<std::string> files;
  // Set instead where the file just lists the model's classes: the number of each class folder.
  std::vector<double> folder_labels;
};

absl::StatusOr<LabelList> ReadLabelTable(const std::string& path, const DataDescription& data);

// The number that each class folder stands for: its name if all are numbers, else its position.
std::vector<double> FolderLabels(const std::vector<std::string>& classes);

// The position of the largest value in a one-hot or smoothed row.
std::optional<double> HotIndex(std::span<const double> row);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_LABEL_TABLE_H_
