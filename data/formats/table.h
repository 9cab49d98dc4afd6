#ifndef TFLQ_DATA_FORMATS_TABLE_H_
#define TFLQ_DATA_FORMATS_TABLE_H_

#include <optional>

#include "data/byte_source.h"

namespace tflq::data_io {

using Cells = std::vector<std::string>;

// A text file in UTF-8, without its byte-order mark.
absl::StatusOr<BytesPtr> AsUtf8(BytesPtr file);
// The same in memory, with "\n" for each line ending.
absl::StatusOr<std::string> ReadText(BytesPtr file);

// Delimited text as programs and spreadsheets save it: UTF-8 or UTF-16, any line ending, and tabs,
// semicolons, commas, bars or spaces between cells. Only the rows' positions are held in memory.
// Empty rows, comments that begin with "# " and Markdown's code fences are left out.
class Table {
 public:
  static absl::StatusOr<Table> Open(BytesPtr file);

  size_t size() const { return rows_.size(); }
  // Where the row begins in the file, from 1.
  int64_t line(size_t row) const { return rows_[row].line; }
  // A last row headed "Total" is left out too.
  bool had_totals() const { return had_totals_; }
  bool split_at_spaces() const { return delimiter_ == ' '; }

  absl::StatusOr<std::string> Text(size_t row) const;
  // Unquoted and trimmed, without the empty ones at the end.
  absl::StatusOr<Cells> Row(size_t row) const;

  // The cell's value. Empty for text, and for a number whose decimal mark is not the table's.
  std::optional<double> Number(std::string_view cell) const;
  // The error message for a cell that Number does not accept.
  std::string Complaint(std::string_view cell) const;

  struct Span {
    int64_t offset = 0;
    int64_t length = 0;
    int64_t line = 0;
  };

 private:
  absl::Status FindConventions();

  BytesPtr text_;
  std::vector<Span> rows_;
  char delimiter_ = ',';
  bool decimal_comma_ = false;
  bool had_totals_ = false;
};

// Whether a cell is a number by either decimal mark.
bool LooksNumeric(std::string_view cell);
inline std::string CellAt(const Cells& row, size_t column) {
  return column < row.size() ? row[column] : "";
}
size_t FilledCells(const Cells& cells);
// Whether a row above the data is a title or a header. `width` is a data row's FilledCells.
bool IsHeading(const Cells& cells, size_t width);

// The columns that an option's value names: titles, numbers from 1 and ranges such as 2-4.
absl::StatusOr<std::vector<size_t>> FindColumns(const std::string& list, const Cells& header,
                                                size_t width);
// The titles of these columns, or their numbers where they have none.
Cells ColumnNames(std::span<const size_t> columns, const Cells& header);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_FORMATS_TABLE_H_
