#ifndef TFLQ_DATA_LABEL_TABLE_H_
#define TFLQ_DATA_LABEL_TABLE_H_

#include "data/formats/table.h"
#include "data/labels.h"

namespace tflq::data_io {

// The labels in a file, before they are matched to samples.
struct LabelList {
  std::vector<double> labels;
  // The file that each label is for. Empty: they follow the order of the samples.
  std::vector<std::string> files;
  // Set instead where the file just lists the model's classes: the number of each class folder.
  std::vector<double> folder_labels;
  // How the file was read, for the summary.
  std::string reading;
};

// The rows of a text or JSON file of labels.
struct LabelFile {
  std::vector<Cells> rows;
  // Empty for JSON.
  Table table;

  std::string Place(size_t row) const {
    return table.size() > 0 ? Cat("line ", table.line(row)) : Cat("entry ", row + 1);
  }
};

absl::StatusOr<LabelList> ReadLabelTable(const std::string& path, const DataDescription& data,
                                         const LabelOptions& options);

// Reads the file as the model's list or map of classes, which gives each class folder its number.
// Gives nothing if the file has a row for each sample instead.
absl::StatusOr<std::optional<LabelList>> ReadClassList(const LabelFile& file,
                                                       const DataDescription& data,
                                                       const LabelOptions& options);

// The number that each class folder stands for: its place among the model's class names, or
// without those its own name if all are numbers, and else its place among the folders.
absl::StatusOr<LabelList> NumberFolders(const std::vector<std::string>& folders,
                                        const LabelOptions& options);

// The position of the largest value in a one-hot or smoothed row.
std::optional<double> HotIndex(std::span<const double> row);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_LABEL_TABLE_H_
