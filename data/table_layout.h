#ifndef TFLQ_DATA_TABLE_LAYOUT_H_
#define TFLQ_DATA_TABLE_LAYOUT_H_

#include "data/formats/table.h"
#include "data/reader.h"

namespace tflq::data_io {

// Where the samples are in a table.
struct TableLayout {
  size_t first_row = 0;
  Cells header;
  // The columns to read, in the order of the inputs' elements, and the other ones.
  std::vector<size_t> columns;
  std::vector<size_t> passed_over;
  // Above 1 where a sample is a window of rows, as of a sensor's readings.
  size_t rows_per_sample = 1;
  // The input takes a window column by column.
  bool transposed = false;
  // For a lone input that takes any length: the axis that follows the number of values.
  std::optional<size_t> free_axis;
  // Each row has a length of its own, and is read to its end.
  bool ragged = false;
  DataNotes notes;
};

absl::StatusOr<TableLayout> FindTableLayout(const Table& table, const Request& request);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_TABLE_LAYOUT_H_
