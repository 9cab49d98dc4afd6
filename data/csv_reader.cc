#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "data/elements.h"
#include "data/formats/table.h"
#include "data/label_names.h"
#include "data/reader.h"

namespace tflq::data_io {
namespace {

// Where the values are in a table.
struct Layout {
  size_t first_row = 0;
  Cells header;
  // The columns to read, in the order of the inputs' elements.
  std::vector<size_t> columns;
  // Labels and row numbers.
  std::vector<size_t> passed_over;
  // For a lone input that takes rows of any length: the axis that follows it.
  std::optional<size_t> free_axis;
  std::vector<std::string> warnings;
};

// Whether the cells from `first` on count up from 0 or 1, as the names that pandas gives columns.
bool CountsUp(const Cells& cells, size_t first) {
  if (cells.size() < first + 3) return false;
  const size_t start = cells[first] == "1" ? 1 : 0;
  for (size_t i = first; i < cells.size(); ++i) {
    const bool is_last_name = i + 1 == cells.size() && IsLabelName(cells[i]);
    if (cells[i] != Cat(i - first + start) && !is_last_name) return false;
  }
  return true;
}

absl::Status FindFirstRow(const Table& table, const Cells& last, Layout& layout) {
  const bool has_fractions = std::ranges::any_of(last, [&](const std::string& cell) {
    const double value = table.Number(cell).value_or(0);
    return value != std::trunc(value);
  });
  for (; layout.first_row < table.size(); ++layout.first_row) {
    TFLQ_ASSIGN_OR_RETURN(Cells cells, table.Row(layout.first_row));
    bool heading = IsHeading(cells, FilledCells(last)) ||
                   ((!LooksNumeric(cells.front()) && CountsUp(cells, 1)) ||
                    (!LooksNumeric(cells.back()) && CountsUp(cells, 0)));
    if (!heading && layout.first_row == 0 && table.size() > 1 && cells[0] == "0" &&
        CountsUp(cells, 0)) {
      heading = has_fractions;
      layout.warnings.push_back(
          Cat("the first row, 0, 1, 2 and so on, is taken for ",
              heading ? "a header" : "a sample; delete it if it is a header"));
    }
    if (!heading) return absl::OkStatus();
    if (FilledCells(cells) > FilledCells(layout.header)) layout.header = std::move(cells);
  }
  return Invalid("no row consists of numbers; the last one begins with '",
                 last.empty() ? "" : last[0].substr(0, 60), "'");
}

// Passes over the columns for which unwanted(title, column) holds.
template <typename Predicate>
void PassOver(const Predicate& unwanted, Layout& layout) {
  std::erase_if(layout.columns, [&](size_t column) {
    if (column >= layout.header.size() || !unwanted(layout.header[column], column)) return false;
    layout.passed_over.push_back(column);
    return true;
  });
}

// Where the header names the inputs, as "gain" or "x_0", their columns may come in any order.
void OrderByHeader(std::span<const InputSpec> inputs, Layout& layout) {
  std::vector<size_t> ordered;
  for (const InputSpec& input : inputs) {
    const size_t before = ordered.size();
    for (const size_t column : layout.columns) {
      if (column >= layout.header.size()) return;
      const std::string& title = layout.header[column];
      const std::string stem = title.substr(0, title.find_last_not_of("0123456789]") + 1);
      if (input.AnswersTo(title) || input.AnswersTo(stem)) ordered.push_back(column);
    }
    if (ordered.size() - before != NumElements(input.shape)) return;
  }
  layout.columns = std::move(ordered);
}

std::optional<size_t> FreeAxis(std::span<const InputSpec> inputs) {
  const Shape& pattern = inputs[0].pattern;
  for (size_t axis = pattern.size(); inputs.size() == 1 && axis-- > 0;) {
    if (pattern[axis] < 0 && (axis > 0 || pattern.size() == 1)) return axis;
  }
  return std::nullopt;
}

absl::StatusOr<Layout> FindLayout(const Table& table, std::span<const InputSpec> inputs) {
  Layout layout = {.free_axis = FreeAxis(inputs)};
  TFLQ_ASSIGN_OR_RETURN(const Cells last, table.Row(table.size() - 1));
  TFLQ_RETURN_IF_ERROR(FindFirstRow(table, last, layout));
  TFLQ_ASSIGN_OR_RETURN(const Cells first, table.Row(layout.first_row));
  if (layout.header.size() < first.size()) layout.header.clear();
  for (size_t column = 0; column < first.size(); ++column) {
    const auto filled = [&](const Cells& row) {
      return column < row.size() && !row[column].empty();
    };
    if (filled(first) || filled(last) || filled(layout.header)) layout.columns.push_back(column);
  }
  size_t needed = 0;
  for (const InputSpec& input : inputs) needed += NumElements(input.shape);
  const auto is_aside = [&](const std::string& title, size_t column) {
    const auto is_number = [&](const Cells& row) {
      return column < row.size() && LooksNumeric(row[column]);
    };
    // A column "y" is taken for labels only once nothing else is left to pass over.
    return title.empty() || IsIndexName(title) || (IsLabelName(title) && title.size() > 1) ||
           (!layout.free_axis && !is_number(first) && !is_number(last));
  };
  if (layout.free_axis || layout.columns.size() > needed) PassOver(is_aside, layout);
  if (layout.free_axis) return layout;
  if (layout.columns.size() > needed) {
    PassOver([](const std::string& title, size_t) { return IsLabelName(title); }, layout);
  }
  TFLQ_ENSURE(
      layout.columns.size() == needed, "line ", table.line(layout.first_row), " has ",
      layout.columns.size(), " values, but ",
      inputs.size() == 1 ? inputs[0].Text() + ", takes " : "the inputs together take ", needed,
      layout.columns.size() > needed ? "; a column headed 'label' or 'id' is passed over" : "");
  if (inputs.size() > 1) OrderByHeader(inputs, layout);
  return layout;
}

// A model does not name its features, so the user has to see their order.
std::string KindText(const Layout& layout) {
  constexpr size_t kMostShown = 6;
  std::vector<std::string> titles;
  for (const size_t column : layout.columns) {
    if (column >= layout.header.size()) return "CSV rows";
    titles.push_back(titles.size() < kMostShown ? layout.header[column] : "...");
    if (titles.size() > kMostShown) break;
  }
  return Cat("CSV rows of ", absl::StrJoin(titles, ", "));
}

class CsvSamples : public SampleSource {
 public:
  CsvSamples(std::string path, Table table, Layout layout, RequestPtr request)
      : path_(std::move(path)),
        table_(std::move(table)),
        layout_(std::move(layout)),
        request_(std::move(request)) {}

  int64_t size() const override { return static_cast<int64_t>(table_.size() - layout_.first_row); }
  std::string Name(int64_t index) const override {
    return Cat(path_, ", line ", table_.line(layout_.first_row + index));
  }
  absl::Status Read(int64_t index, Sample& sample) const override {
    const absl::Status status = Feed(layout_.first_row + index, sample);
    return status.ok() ? status : Annotate(status, Name(index));
  }

 private:
  absl::StatusOr<std::vector<double>> Values(size_t row) const {
    TFLQ_ASSIGN_OR_RETURN(Cells cells, table_.Row(row));
    for (const size_t column : layout_.passed_over) {
      if (column < cells.size()) cells[column].clear();
    }
    std::vector<size_t> columns = layout_.columns;
    if (layout_.free_axis) {
      std::erase_if(columns, [&](size_t column) { return column >= cells.size(); });
      for (size_t column = layout_.columns.empty() ? 0 : layout_.columns.back() + 1;
           column < cells.size(); ++column) {
        if (std::ranges::count(layout_.passed_over, column) == 0) columns.push_back(column);
      }
      while (!columns.empty() && cells[columns.back()].empty()) columns.pop_back();
    }
    TFLQ_ENSURE(FilledCells(cells) <= columns.size(), "it has ", FilledCells(cells),
                " values, where ", columns.size(), " are expected");
    std::vector<double> values;
    for (const size_t column : columns) {
      const std::string_view cell = column < cells.size() ? cells[column] : std::string_view();
      const std::optional<double> value = table_.Number(cell);
      TFLQ_ENSURE(value, "column ", column + 1, ": ", table_.Complaint(cell));
      values.push_back(*value);
    }
    return values;
  }

  absl::StatusOr<Shape> ShapeFor(const InputSpec& input, int64_t count) const {
    Shape shape = input.shape;
    if (!layout_.free_axis) return shape;
    shape[*layout_.free_axis] = 1;
    const int64_t step = NumElements(shape);
    TFLQ_ENSURE(step > 0 && count > 0 && count % step == 0, count, " values do not fit ",
                input.Text());
    shape[*layout_.free_axis] = static_cast<int32_t>(count / step);
    return shape;
  }

  absl::Status Feed(size_t row, Sample& sample) const {
    constexpr double kLargestExact = 0x1p53;
    TFLQ_ASSIGN_OR_RETURN(const std::vector<double> values, Values(row));
    sample.resize(request_->inputs.size());
    std::span<const double> rest = values;
    for (size_t i = 0; i < sample.size(); ++i) {
      const InputSpec& input = request_->inputs[i];
      TFLQ_ASSIGN_OR_RETURN(const Shape shape, ShapeFor(input, std::ssize(values)));
      const std::span<const double> own = rest.first(NumElements(shape));
      rest = rest.subspan(own.size());
      const bool is_wide = input.fed_type == DType::kInt64 || input.fed_type == DType::kUint64;
      TFLQ_ENSURE(!is_wide || std::ranges::none_of(
                                  own, [](double v) { return std::abs(v) >= kLargestExact; }),
                  "whole numbers from 2^53 on cannot be read from text; use an .npy file");
      sample[i].Reset(input.fed_type, shape);
      TFLQ_RETURN_IF_ERROR(ConvertElements(
          DType::kFloat64, {reinterpret_cast<const uint8_t*>(own.data()), own.size_bytes()},
          sample[i]));
      if (input.NormalizesArrays()) TFLQ_RETURN_IF_ERROR(Normalize(input, sample[i]));
      TFLQ_RETURN_IF_ERROR(CheckFinite(sample[i]));
    }
    return absl::OkStatus();
  }

  std::string path_;
  Table table_;
  Layout layout_;
  RequestPtr request_;
};

}  // namespace

absl::StatusOr<Opened> OpenCsvSamples(const std::string& path, const RequestPtr& request) {
  TFLQ_ASSIGN_OR_RETURN(BytesPtr file, OpenFile(path));
  TFLQ_ASSIGN_OR_RETURN(Table table, Table::Open(std::move(file)));
  TFLQ_ASSIGN_OR_RETURN(Layout layout, FindLayout(table, request->inputs));
  Notes notes = {.warnings = layout.warnings};
  if (table.had_totals()) notes.warnings.emplace_back("the last row, of totals, is left out");
  for (const InputSpec& input : request->inputs) {
    notes.Merge(input.NormalizesArrays() ? NotesOnPixels(KindText(layout), input)
                                         : NotesOnStoredValues(KindText(layout), request->options));
  }
  return Opened{std::make_shared<CsvSamples>(path, std::move(table), std::move(layout), request),
                std::move(notes)};
}

}  // namespace tflq::data_io
