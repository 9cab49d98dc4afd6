// A table is read in the first of these ways that fits the model: a sample in each row, or a window
// of rows for each sample. Where it has more columns than that takes, whole groups of columns that
// are plainly no measurements are passed over, the surest group first, until the count is right.
// If it never is, or if a column that was passed over may be a feature whose place the target has
// taken, the user has to choose.

#include "data/table_layout.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "data/column_titles.h"

namespace tflq::data_io {
namespace {

// In the order in which columns are passed over. kBookkeeping is row numbers, labels and text, and
// kLoneY a "y" that is not one of several coordinates.
enum class Role { kBookkeeping, kTime, kLoneY, kMeasurement };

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
    if (!chosen() && !layout_.ragged) TFLQ_RETURN_IF_ERROR(CheckNoTargetIsFed());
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
    if (!layout_.free_axis && needed > 0 && Narrow(needed))
      return OrderByInputNames() ? absl::OkStatus() : OrderByGrid(axes);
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
    if (layout_.free_axis) return OrderByGrid(axes);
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
  bool OrderByInputNames() {
    std::vector<size_t> ordered;
    for (const InputSpec& input : request_.inputs) {
      std::vector<size_t> own = layout_.columns;
      std::erase_if(own, [&](size_t column) {
        const std::string title = CellAt(layout_.header, column);
        const std::string stem = title.substr(0, title.find_last_not_of("0123456789]") + 1);
        return chosen() || !(input.AnswersTo(title) || input.AnswersTo(stem));
      });
      if (own.size() != NumElements(input.shape)) return false;
      std::ranges::stable_sort(own, {}, [&](size_t column) {
        const std::string& title = layout_.header[column];
        return std::pair(title.size(), title);
      });
      ordered.insert(ordered.end(), own.begin(), own.end());
    }
    layout_.columns = std::move(ordered);
    return true;
  }

  // Titles such as x0, x1, y0, y1 tell which of an input's two axes a value belongs on.
  absl::Status OrderByGrid(const Shape& axes) {
    if (chosen() || axes.size() != 2) return absl::OkStatus();
    const Cells titles = ColumnNames(layout_.columns, layout_.header);
    const std::optional<TitleGrid> grid = FindTitleGrid(titles);
    if (!grid || grid->quantities() < 2) return absl::OkStatus();
    const auto fits = [&](size_t quantity_axis) {
      const int32_t steps = axes[1 - quantity_axis];
      return axes[quantity_axis] == grid->quantities() && (steps < 0 || steps == grid->steps());
    };
    if (!fits(0) && !fits(1)) return absl::OkStatus();
    const std::vector<size_t> order = grid->Order(/*steps_first=*/fits(1));
    if (std::ranges::is_sorted(order)) return absl::OkStatus();
    if (fits(0) && fits(1)) {
      return Misuse("the columns ", NameList(titles), " hold ", grid->steps(), " steps of as many ",
                    "quantities, so either may be the first axis of ", request_.inputs[0].Text(),
                    "; give their order with " TFLQ_OPTION(columns));
    }
    const std::vector<size_t> columns = layout_.columns;
    std::ranges::transform(order, layout_.columns.begin(), [&](size_t i) { return columns[i]; });
    layout_.ragged = false;
    return absl::OkStatus();
  }

  // What a column that was passed over is, as far as its title and its first cell tell.
  enum class Dropped { kTarget, kClass, kCategory, kTime, kIdentifier };
  Dropped KindOfDropped(size_t column) const {
    const std::string title = CellAt(layout_.header, column);
    const std::string cell = CellAt(first_, column);
    if (!title.empty() && IsLabelTitle(title)) {
      // A passenger's class and a product's category are features.
      return IsAmong(Words(title).back(), " class category ") ? Dropped::kClass : Dropped::kTarget;
    }
    if (IsTimeName(title)) return Dropped::kTime;
    const bool names_row = !layout_.header.empty() && (title.empty() || IsIndexName(title));
    const bool is_date = !cell.empty() && absl::ascii_isdigit(cell[0]) &&
                         cell.find_first_of("-/:") != cell.find_last_of("-/:");
    if (is_date) return Dropped::kTime;
    return names_row || LooksNumeric(cell) || IsSampleOrTable(cell) || FindForeignFormat(cell)
               ? Dropped::kIdentifier
               : Dropped::kCategory;
  }

  // The count of columns also comes out right if the model takes a column that was passed over, and
  // the target is among those that are left. A target stands first or last.
  absl::Status CheckNoTargetIsFed() {
    const std::vector<size_t>& fed = layout_.columns;
    if (fed.empty() || fed.size() == candidates_.size()) return absl::OkStatus();
    const auto [first, last] = std::ranges::minmax(fed);
    const Cells titles = ColumnNames(fed, layout_.header);
    const auto is_of_a_series = [&](size_t column) {
      return !layout_.header.empty() && HasSibling(layout_.header[column], titles);
    };
    const bool feeds_y = std::ranges::any_of(
        fed, [&](size_t column) { return RoleOf(column, fed.size()) == Role::kLoneY; });
    if (!feeds_y && is_of_a_series(first) && is_of_a_series(last)) return absl::OkStatus();
    const std::set<size_t> is_fed(fed.begin(), fed.end());
    // Columns that stand where features do, and those that stand where a target usually does.
    std::vector<size_t> features, doubtful;
    for (const size_t column : candidates_) {
      if (is_fed.contains(column)) continue;
      const Dropped kind = KindOfDropped(column);
      const bool inside = column > first && column < last;
      if (kind == Dropped::kTarget || (kind == Dropped::kClass && column > last))
        return absl::OkStatus();
      if (feeds_y || (inside && kind != Dropped::kIdentifier) ||
          (kind == Dropped::kCategory && column < first)) {
        features.push_back(column);
      } else if (kind == Dropped::kClass ||
                 (kind == Dropped::kCategory && !layout_.header.empty())) {
        doubtful.push_back(column);
      }
    }
    if (features.empty() && doubtful.empty()) return absl::OkStatus();
    const std::string text = Cat(
        "without the column ",
        NameList(ColumnNames(features.empty() ? doubtful : features, layout_.header)),
        ", the model gets ", NameList(titles), ", and one of those may be the target. ",
        "Name the model's features with " TFLQ_OPTION(columns) ", with categories as the numbers ",
        "that it was trained on");
    if (!features.empty()) return Misuse(text);
    layout_.notes.warnings.push_back(text);
    return absl::OkStatus();
  }

  // A model does not name its features, so the summary shows the columns for the user to check.
  void Describe() {
    DataNotes& notes = layout_.notes;
    const Cells titles = ColumnNames(layout_.columns, layout_.header);
    if (!layout_.header.empty() || chosen())
      notes.inferred.push_back("columns " + NameList(titles));
    if (!layout_.header.empty() && !layout_.ragged) {
      notes.preparations = {
          {request_.inputs[0].name, kColumnsAspect, Folded(absl::StrJoin(titles, ","))}};
    }
    std::vector<size_t> others = layout_.passed_over;
    std::erase_if(others, [&](size_t c) {
      return CellAt(first_, c).empty() && CellAt(layout_.header, c).empty();
    });
    if (!others.empty())
      notes.inferred.push_back("columns passed over: " +
                               NameList(ColumnNames(others, layout_.header)));
    std::vector<size_t> doubtful = layout_.columns;
    std::erase_if(doubtful, [&](size_t column) {
      return layout_.header.empty() || RoleOf(column, titles.size()) == Role::kMeasurement;
    });
    if (!doubtful.empty()) {
      notes.warnings.push_back(
          Cat("the column ", NameList(ColumnNames(doubtful, layout_.header)),
              " is fed to the model, though its title suggests no measurement; " TFLQ_OPTION(
                  columns) " confirms that"));
    }
    if (!chosen() && AreOutOfOrder(titles)) {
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
