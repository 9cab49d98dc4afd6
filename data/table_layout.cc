// A table is read in the first of these ways that fits the model: a sample in each row, or a window
// of rows for each sample. Where it has more columns than that takes, whole groups of columns that
// are plainly no measurements are passed over, the surest group first, until the count is right.
// If it never is, the user has to choose.

#include "data/table_layout.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"

namespace tflq::data_io {
namespace {

// In the order in which columns are passed over. kBookkeeping is row numbers, labels and text, and
// kLoneY a "y" that is not one of several coordinates.
enum class Role { kBookkeeping, kTime, kLoneY, kMeasurement };

bool IsTimeName(const std::string& title) {
  const Cells words = Words(title);
  const auto is_time = [](const std::string& word) {
    return IsAmong(word,
                   " t ts time timestamp stamp date datetime seconds millis elapsed epoch unix "
                   "frame step sample tick ");
  };
  return std::ranges::any_of(words, is_time) && std::ranges::all_of(words, [&](const auto& word) {
           return is_time(word) || IsAmong(word, " s sec ms us ns utc ");
         });
}

// "label", "true class" and "class_id", but not a measurement such as "target_temperature".
bool IsLabelTitle(const std::string& title) {
  const Cells words = Words(title);
  return IsLabelName(title) &&
         (IsLabelName(words.back()) || IsAmong(words.back(), " id idx index name no number "));
}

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

// Whether titles that differ only in a final number or axis letter run backwards: z, y, x.
bool RunBackwards(const Cells& titles) {
  return titles.size() > 1 && std::ranges::adjacent_find(titles, [](const auto& a, const auto& b) {
                                return a.size() != b.size() || a.back() != b.back() + 1 ||
                                       a.compare(0, a.size() - 1, b, 0, a.size() - 1) != 0;
                              }) == titles.end();
}

class LayoutFinder {
 public:
  LayoutFinder(const Table& table, const Request& request) : table_(table), request_(request) {}

  absl::StatusOr<TableLayout> Find() && {
    TFLQ_ASSIGN_OR_RETURN(last_, table_.Row(table_.size() - 1));
    TFLQ_RETURN_IF_ERROR(FindFirstRow());
    Cells& header = layout_.header;
    if (header.size() < first_.size()) header.clear();
    const size_t width = std::max(first_.size(), header.size());
    if (chosen()) {
      TFLQ_ASSIGN_OR_RETURN(candidates_, Named(FindColumns(request_.options.columns, header, width),
                                               TFLQ_OPTION(columns)));
      layout_.notes.options_used = {TFLQ_OPTION(columns)};
    }
    for (size_t column = 0; column < first_.size() && !chosen(); ++column) {
      if (!Cat(CellAt(first_, column), CellAt(last_, column), CellAt(header, column)).empty())
        candidates_.push_back(column);
    }
    TFLQ_RETURN_IF_ERROR(FitToInputs());
    std::vector<bool> fed(width);
    for (const size_t column : layout_.columns) fed[column] = true;
    for (size_t column = 0; column < width; ++column) {
      const bool exists = column < first_.size() || (!layout_.ragged && !header[column].empty());
      if (!fed[column] && exists) layout_.passed_over.push_back(column);
    }
    Describe();
    return std::move(layout_);
  }

 private:
  bool chosen() const { return !request_.options.columns.empty(); }
  size_t rows() const { return table_.size() - layout_.first_row; }

  absl::Status FindFirstRow() {
    const bool has_fractions = std::ranges::any_of(last_, [&](const std::string& cell) {
      const double value = table_.Number(cell).value_or(0);
      return value != std::trunc(value);
    });
    for (; layout_.first_row < table_.size(); ++layout_.first_row) {
      TFLQ_ASSIGN_OR_RETURN(first_, table_.Row(layout_.first_row));
      if (first_.empty()) continue;
      const bool numbers_columns = (!LooksNumeric(first_.front()) && CountsUp(first_, 1)) ||
                                   (!LooksNumeric(first_.back()) && CountsUp(first_, 0));
      bool heading = IsHeading(first_, FilledCells(last_)) ||
                     (numbers_columns && layout_.header.size() < first_.size());
      if (!heading && layout_.first_row == 0 && table_.size() > 1 && first_[0] == "0" &&
          CountsUp(first_, 0)) {
        heading = has_fractions;
        layout_.notes.warnings.push_back(
            Cat("the first row, 0, 1, 2 and so on, is taken for ",
                heading ? "a header" : "a sample; delete it if it is a header"));
      }
      if (!heading) return absl::OkStatus();
      if (FilledCells(first_) > FilledCells(layout_.header)) layout_.header = first_;
    }
    return Invalid("no row consists of numbers; the last one begins with '",
                   CellAt(last_, 0).substr(0, 60), "'");
  }

  Role RoleOf(size_t column, size_t needed) const {
    const Cells& header = layout_.header;
    if (chosen()) return Role::kMeasurement;
    if (!LooksNumeric(CellAt(first_, column)) && !LooksNumeric(CellAt(last_, column)) &&
        !CellAt(first_, column).empty()) {
      return Role::kBookkeeping;
    }
    if (header.empty()) return Role::kMeasurement;
    const std::string title = Folded(header[column]);
    if (title.starts_with('y') && IsLabelName(title)) {
      const auto has = [&](char axis) {
        return std::ranges::count(header, axis + title.substr(1), Folded) > 0;
      };
      return has('z') || (has('x') && needed > 1) ? Role::kMeasurement : Role::kLoneY;
    }
    if (title.empty() || IsIndexName(title) || IsLabelTitle(title)) return Role::kBookkeeping;
    const bool falls = table_.Number(CellAt(first_, column)) > table_.Number(CellAt(last_, column));
    // A "T" that falls is a temperature.
    return IsTimeName(title) && !(falls && title == "t") ? Role::kTime : Role::kMeasurement;
  }

  // Sets the columns to `needed` of the candidates. With 0, passes over all that it may.
  bool Narrow(size_t needed) {
    std::vector<size_t>& columns = layout_.columns = candidates_;
    for (const Role role : {Role::kBookkeeping, Role::kTime, Role::kLoneY}) {
      if (columns.size() <= needed || (needed == 0 && role == Role::kLoneY)) break;
      std::erase_if(columns, [&](size_t column) { return RoleOf(column, needed) == role; });
    }
    return columns.size() == needed;
  }

  // `length` is -1 for an input that takes any number of rows.
  absl::Status UseWindows(int64_t length, bool transposed) {
    layout_.rows_per_sample = length < 0 ? rows() : length;
    layout_.transposed = transposed;
    TFLQ_ENSURE(layout_.rows_per_sample > 0 && rows() >= layout_.rows_per_sample, "it has ", rows(),
                " rows, but ", request_.inputs[0].Text(), ", takes a window of ", length);
    layout_.notes.inferred.push_back(length < 0
                                         ? "each table is one sample"
                                         : Cat("each sample is a window of ", length, " rows"));
    if (rows() % layout_.rows_per_sample != 0) {
      layout_.notes.warnings.push_back(
          Cat("rows after a table's last whole window of ", length, " are left out"));
    }
    return absl::OkStatus();
  }

  absl::Status FitToInputs() {
    const std::vector<InputSpec>& inputs = request_.inputs;
    size_t needed = 0;
    for (const InputSpec& input : inputs) needed += NumElements(input.shape);
    // The axes of a lone input, without the batch and those of extent 1.
    Shape axes;
    const Shape& pattern = inputs[0].pattern;
    for (size_t axis = 0; inputs.size() == 1 && axis < pattern.size(); ++axis) {
      if (pattern[axis] == 1 || (pattern[axis] < 0 && axis == 0 && pattern.size() > 1)) continue;
      axes.push_back(pattern[axis]);
      if (pattern[axis] < 0) layout_.free_axis = axis;
    }
    if (!layout_.free_axis && needed > 0 && Narrow(needed)) return OrderByHeader();
    // Rows of different lengths are samples, and not the steps of one.
    if (axes.size() == 2 &&
        (!layout_.free_axis || !layout_.header.empty() || first_.size() == last_.size())) {
      if (axes[1] > 0 && Narrow(axes[1])) return UseWindows(axes[0], false);
      if (axes[0] > 0 && Narrow(axes[0])) return UseWindows(axes[1], true);
    }
    Narrow(0);
    const size_t values = layout_.columns.size();
    if (axes == Shape{-1} && values == 1 && last_.size() == first_.size())
      return UseWindows(-1, false);
    layout_.ragged = layout_.free_axis && !chosen();
    if (layout_.free_axis) return absl::OkStatus();
    if (axes.size() == 1 && values * rows() == needed && values > 0)
      return UseWindows(rows(), false);
    return Invalid(
        "line ", table_.line(layout_.first_row), " has ", candidates_.size(), " values, but ",
        inputs.size() == 1 ? inputs[0].Text() + ", takes " : "the inputs together take ", needed,
        axes.size() == 2 ? Cat(", or ", axes[0], " rows of ", axes[1]) : "",
        "; choose among the columns ", NameList(ColumnNames(candidates_, layout_.header)),
        " with " TFLQ_OPTION(columns));
  }

  // Where the header names the inputs, as "gain" or "x_0", their columns may come in any order.
  absl::Status OrderByHeader() {
    std::vector<size_t> ordered;
    for (const InputSpec& input : request_.inputs) {
      const size_t before = ordered.size();
      for (const size_t column : layout_.columns) {
        const std::string title = CellAt(layout_.header, column);
        const std::string stem = title.substr(0, title.find_last_not_of("0123456789]") + 1);
        if (!chosen() && (input.AnswersTo(title) || input.AnswersTo(stem)))
          ordered.push_back(column);
      }
      if (ordered.size() - before != NumElements(input.shape)) return absl::OkStatus();
    }
    layout_.columns = std::move(ordered);
    return absl::OkStatus();
  }

  // A model does not name its features, so the summary shows the columns for the user to check.
  void Describe() {
    DataNotes& notes = layout_.notes;
    const Cells titles = ColumnNames(layout_.columns, layout_.header);
    if (!layout_.header.empty() || chosen())
      notes.inferred.push_back("columns " + NameList(titles));
    if (!layout_.header.empty() && !layout_.ragged)
      notes.columns = {Folded(absl::StrJoin(titles, ", "))};
    std::vector<size_t> others = layout_.passed_over;
    std::erase_if(others, [&](size_t c) {
      return CellAt(first_, c).empty() && CellAt(layout_.header, c).empty();
    });
    if (!others.empty())
      notes.inferred.push_back("columns passed over: " +
                               NameList(ColumnNames(others, layout_.header)));
    std::vector<size_t> doubtful = layout_.columns;
    std::erase_if(doubtful, [&](size_t column) {
      return layout_.header.empty() || RoleOf(column, titles.size()) > Role::kTime;
    });
    if (!doubtful.empty()) {
      notes.warnings.push_back(
          Cat("the column ", NameList(ColumnNames(doubtful, layout_.header)),
              " is fed to the model, though its title suggests no measurement; " TFLQ_OPTION(
                  columns) " confirms that"));
    }
    if (!chosen() && RunBackwards(titles)) {
      notes.warnings.push_back(Cat("the columns are fed in the table's order, ", NameList(titles),
                                   "; " TFLQ_OPTION(columns) " gives the model's order"));
    }
    if (table_.had_totals()) notes.warnings.emplace_back("the last row, of totals, is left out");
  }

  const Table& table_;
  const Request& request_;
  TableLayout layout_;
  // The first and the last row of data.
  Cells first_;
  Cells last_;
  // The columns that are not empty, or those that the options name.
  std::vector<size_t> candidates_;
};

}  // namespace

absl::StatusOr<TableLayout> FindTableLayout(const Table& table, const Request& request) {
  return LayoutFinder(table, request).Find();
}

}  // namespace tflq::data_io
