#include "data/formats/table.h"

#include <rapidjson/encodedstream.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "data/names.h"

namespace tflq::data_io {
namespace {

// The first of these that most rows have is taken, since a file with semicolons may also have
// decimal commas, and any file may have spaces in its cells.
constexpr std::string_view kDelimiters = "\t;,| ";
constexpr int64_t kLongestRow = int64_t{64} << 20;

bool IsDelimiter(char c) { return std::ranges::count(kDelimiters, c) > 0; }

// Finds the rows. A line break inside quotes does not end one.
class RowFinder {
 public:
  void Take(std::string_view chunk) {
    for (const char c : chunk) {
      if (c == '\n' || c == '\r') {
        if (c == '\r' || previous_ != '\r') ++line_;
        if (!quoted_) EndRow();
      } else if (c == '"') {
        // Elsewhere than at the start of a cell, a quote is an ordinary character.
        const bool opens = offset_ == row_.offset || IsDelimiter(previous_) || previous_ == '"';
        quoted_ = !quoted_ && opens && !comment_;
      } else if (c == '`' && previous_ == '`' && offset_ == row_.offset + 1) {
        comment_ = true;
      } else if (!IsDelimiter(c) && c != '\x1a') {
        filled_ = true;
      } else if (c == ' ' && previous_ == '#' && offset_ == row_.offset + 1) {
        comment_ = true;
      }
      previous_ = c;
      ++offset_;
    }
  }

  absl::StatusOr<std::vector<Table::Span>> Finish() && {
    TFLQ_ENSURE(!quoted_, "line ", row_.line, ": a quote is never closed");
    EndRow();
    return std::move(rows_);
  }

 private:
  void EndRow() {
    row_.length = offset_ - row_.offset;
    if (filled_ && !comment_) rows_.push_back(row_);
    row_ = {.offset = offset_ + 1, .line = line_};
    filled_ = comment_ = false;
  }

  std::vector<Table::Span> rows_;
  Table::Span row_ = {.line = 1};
  int64_t offset_ = 0;
  int64_t line_ = 1;
  char previous_ = 0;
  bool quoted_ = false;
  bool filled_ = false;
  bool comment_ = false;
};

std::string_view Trimmed(std::string_view text) {
  // With the no-break space, the zero-width space, a stray byte-order mark and DOS's end of file.
  constexpr std::string_view kBlanks[] = {" ",   "\t", "\xc2\xa0", "\xe2\x80\x8b", "\xef\xbb\xbf",
                                          "\x1a"};
  if (!text.empty() && absl::ascii_isgraph(text.front()) && absl::ascii_isgraph(text.back())) {
    return text;
  }
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view blank : kBlanks) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

// Takes a quoted text from the start of `rest`.
std::string Unquote(std::string_view& rest) {
  std::string text;
  while (rest.starts_with('"')) {
    const size_t end = std::min(rest.find('"', 1), rest.size());
    text += rest.substr(1, end - 1);
    rest.remove_prefix(std::min(end + 1, rest.size()));
    if (rest.starts_with('"')) text += '"';
  }
  return text;
}

Cells Split(std::string_view rest, char delimiter) {
  Cells cells;
  while (true) {
    while (rest.starts_with(' ')) rest.remove_prefix(1);
    if (rest.empty()) break;
    // Spreadsheets write ="007" to keep a number's leading zeros.
    if (rest.starts_with("=\"")) rest.remove_prefix(1);
    std::string cell = Unquote(rest);
    const size_t end = std::min(rest.find(delimiter), rest.size());
    cell += rest.substr(0, end);
    cells.emplace_back(Trimmed(cell));
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

char FindDelimiter(const std::vector<std::string>& rows) {
  const auto rows_with = [&](char delimiter) {
    return std::ranges::count_if(rows, [&](const std::string& row) {
      return Split(row, delimiter).size() > 1 ||
             (delimiter != ' ' && row.ends_with(delimiter) && Split(row, ',').size() <= 1);
    });
  };
  for (const int64_t least : {std::ssize(rows) / 2 + 1, int64_t{1}}) {
    for (const char delimiter : kDelimiters) {
      if (rows_with(delimiter) >= least) return delimiter;
    }
  }
  return ',';
}

std::optional<double> ParseNumber(std::string_view cell, bool decimal_comma) {
  constexpr std::string_view kMinusSign = "\xe2\x88\x92";
  if (decimal_comma && cell.find('.') != std::string_view::npos) return std::nullopt;
  double value = 0;
  if (absl::SimpleAtod(Piece(cell), &value)) return value;
  if (absl::EqualsIgnoreCase(Piece(cell), "true")) return 1;
  if (absl::EqualsIgnoreCase(Piece(cell), "false")) return 0;
  // A leading apostrophe is a spreadsheet's mark for text.
  if (cell.starts_with('\'')) cell.remove_prefix(1);
  const std::string plain = absl::StrReplaceAll(
      Piece(cell), {{Piece(kMinusSign), "-"}, {",", decimal_comma ? "." : ","}});
  return absl::SimpleAtod(plain, &value) ? std::optional(value) : std::nullopt;
}

// Whether the mark could separate thousands, as in "1,234" but not in "0,123" or "1,23".
bool MayGroupThousands(std::string_view cell, char mark) {
  if (cell.starts_with('-')) cell.remove_prefix(1);
  const size_t at = cell.find(mark);
  return at >= 1 && at <= 3 && cell.size() == at + 4 && cell[0] != '0';
}

bool HasDecimalCommas(const std::vector<std::string>& rows, char delimiter) {
  int64_t commas = 0;
  int64_t points = 0;
  bool any_comma = false;
  for (const std::string& row : rows) {
    for (const std::string& cell : Split(row, delimiter)) {
      if (cell.find(',') != std::string::npos && ParseNumber(cell, true)) {
        any_comma = true;
        commas += MayGroupThousands(cell, ',') ? 0 : 1;
      } else if (cell.find('.') != std::string::npos && ParseNumber(cell, false)) {
        ++points;
      }
    }
  }
  // Spreadsheets put semicolons between cells in the countries that have decimal commas.
  return commas > points || (delimiter == ';' && any_comma && points == 0);
}

bool IsTotalsRow(Cells cells) {
  constexpr std::string_view kTitles[] = {"total", "total:", "totals", "grand total", "sum"};
  std::erase(cells, "");
  return cells.size() > 1 && std::ranges::count(kTitles, absl::AsciiStrToLower(cells[0])) > 0 &&
         std::all_of(cells.begin() + 1, cells.end(), LooksNumeric);
}

}  // namespace

// RapidJSON's stream tells the Unicode encodings apart and decodes them, and is only a header.
absl::StatusOr<BytesPtr> AsUtf8(BytesPtr file) {
  using Decoder = rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream>;
  TFLQ_ASSIGN_OR_RETURN(std::vector<uint8_t> bytes, file->Peek(4));
  rapidjson::MemoryStream in(AsText(bytes).data(), bytes.size());
  // UTF-8 stays on disk, since a table of samples can be large.
  if (const Decoder start(in); start.GetType() == rapidjson::kUTF8) {
    const int64_t mark = start.HasBOM() ? 3 : 0;
    return SliceBytes(file, mark, file->size() - mark);
  }
  TFLQ_ASSIGN_OR_RETURN(bytes, file->Read(0, file->size()));
  const size_t size = bytes.size();
  bytes.resize(size + 8, 0);  // The decoder reads one character ahead.
  in = {AsText(bytes).data(), bytes.size()};
  struct Output {
    void Put(char c) { bytes.push_back(c); }
    std::vector<uint8_t> bytes;
  } out;
  for (Decoder text(in); text.Tell() <= size;) {
    TFLQ_ENSURE((rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>::Transcode(
                    text, out)),
                "not a text file; export it as CSV, in UTF-8 or UTF-16");
  }
  return MemoryBytes(std::move(out.bytes));
}

absl::StatusOr<std::string> ReadText(BytesPtr file) {
  TFLQ_ASSIGN_OR_RETURN(file, AsUtf8(std::move(file)));
  TFLQ_ASSIGN_OR_RETURN(const std::vector<uint8_t> bytes, file->Read(0, file->size()));
  return absl::StrReplaceAll(Piece(AsText(bytes)), {{"\r\n", "\n"}, {"\r", "\n"}});
}

absl::StatusOr<Table> Table::Open(BytesPtr file) {
  Table table;
  TFLQ_ASSIGN_OR_RETURN(table.text_, AsUtf8(std::move(file)));
  RowFinder finder;
  TFLQ_RETURN_IF_ERROR(ForEachChunk(*table.text_, [&](std::span<const uint8_t> chunk) {
    TFLQ_ENSURE(std::ranges::count(chunk, 0) == 0,
                "not a text file; export it as CSV, in UTF-8 or UTF-16");
    finder.Take(AsText(chunk));
    return absl::OkStatus();
  }));
  TFLQ_ASSIGN_OR_RETURN(table.rows_, std::move(finder).Finish());
  TFLQ_RETURN_IF_ERROR(table.FindConventions());
  TFLQ_ENSURE(!table.rows_.empty(), "the file has no rows");
  TFLQ_ASSIGN_OR_RETURN(const Cells last, table.Row(table.size() - 1));
  table.had_totals_ = table.size() > 1 && IsTotalsRow(last);
  if (table.had_totals_) table.rows_.pop_back();
  return table;
}

absl::Status Table::FindConventions() {
  constexpr size_t kProbedRows = 64;
  constexpr size_t kProbedBytes = 4096;
  if (rows_.empty()) return absl::OkStatus();
  TFLQ_ASSIGN_OR_RETURN(const std::string first, Text(0));
  const bool stated = absl::StartsWithIgnoreCase(first, "sep=") && first.size() > 4;
  if (stated) rows_.erase(rows_.begin());
  std::vector<std::string> probes;
  for (size_t i = 0, count = std::min(size(), kProbedRows); i < count; ++i) {
    TFLQ_ASSIGN_OR_RETURN(std::string text, Text(size() - 1 - i * size() / count));
    if (text.size() > kProbedBytes) text.resize(kProbedBytes);
    probes.push_back(std::move(text));
  }
  delimiter_ = stated ? first[4] : FindDelimiter(probes);
  decimal_comma_ = HasDecimalCommas(probes, delimiter_);
  return absl::OkStatus();
}

absl::StatusOr<std::string> Table::Text(size_t row) const {
  if (rows_[row].length > kLongestRow) {
    return OverLimit("line ", line(row), " is longer than ", kLongestRow, " bytes");
  }
  TFLQ_ASSIGN_OR_RETURN(const auto bytes, text_->Read(rows_[row].offset, rows_[row].length));
  return std::string(AsText(bytes));
}

absl::StatusOr<Cells> Table::Row(size_t row) const {
  TFLQ_ASSIGN_OR_RETURN(const std::string text, Text(row));
  return Split(text, delimiter_);
}

std::optional<double> Table::Number(std::string_view cell) const {
  return ParseNumber(cell, decimal_comma_);
}

std::string Table::Complaint(std::string_view cell) const {
  constexpr size_t kLongestQuote = 60;
  if (cell.empty()) return "the cell is empty";
  const std::string quoted = Cat("'", cell.substr(0, kLongestQuote), "'");
  if (!LooksNumeric(cell)) return Cat(quoted, " is not a plain number");
  return Cat(quoted, " is ambiguous; use one decimal mark, and no thousands separators");
}

bool LooksNumeric(std::string_view cell) {
  return ParseNumber(cell, false) || ParseNumber(cell, true);
}

size_t FilledCells(const Cells& cells) { return cells.size() - std::ranges::count(cells, ""); }

bool IsHeading(const Cells& cells, size_t width) {
  const auto first = std::ranges::find_if_not(cells, &std::string::empty);
  if (first == cells.end()) return true;
  // A row of the full width with both text and numbers is taken for data, so that a typing error
  // in the first sample is reported and the sample is not dropped as a header.
  return !LooksNumeric(*first) &&
         (FilledCells(cells) != width || std::ranges::none_of(cells, LooksNumeric));
}

absl::StatusOr<std::vector<size_t>> FindColumns(const std::string& list, const Cells& header,
                                                size_t width) {
  std::vector<size_t> columns;
  for (const std::string& item : Split(list, ',')) {
    const size_t before = columns.size();
    for (size_t column = 0; column < header.size(); ++column) {
      if (Folded(header[column]) == Folded(item)) columns.push_back(column);
    }
    if (columns.size() == before + 1) continue;
    const Cells ends = absl::StrSplit(item, absl::MaxSplits('-', 1));
    size_t first = 0;
    size_t last = 0;
    if (columns.size() > before || !absl::SimpleAtoi(ends[0], &first) ||
        !absl::SimpleAtoi(ends.back(), &last) || first < 1 || first > last || last > width) {
      return Misuse("'", item, "' does not name one of its ", width, " columns",
                    header.empty() ? "" : ", which are " + NameList(header));
    }
    while (first <= last) columns.push_back(first++ - 1);
  }
  if (columns.empty()) return Misuse("'", list, "' names no column");
  return columns;
}

Cells ColumnNames(std::span<const size_t> columns, const Cells& header) {
  Cells names;
  for (const size_t c : columns)
    names.push_back(CellAt(header, c).empty() ? Cat(c + 1) : header[c]);
  return names;
}

}  // namespace tflq::data_io
