#ifndef TFLQ_DATA_LIST_FILE_H_
#define TFLQ_DATA_LIST_FILE_H_

#include "data/folder.h"
#include "data/formats/table.h"

namespace tflq::data_io {

// Reads a text or CSV file whose rows name sample files: one, or one for each of `inputs`. Other
// cells, such as labels, are passed over. Gives no listing if the file is not such a list.
absl::StatusOr<std::vector<Listing>> ReadListFile(const std::string& path, size_t inputs);

// Like Table::Row, but a file name that has the table's separator in it stays whole. `exists` tells
// which of the possible names is meant.
absl::StatusOr<Cells> RowWithFileNames(const Table& table, size_t row,
                                       const std::function<bool(const std::string&)>& exists);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_LIST_FILE_H_
