#include "data/label_table.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>
#include <numeric>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "data/label_names.h"
#include "data/list_file.h"

namespace tflq::data_io {
namespace {

std::string Lower(const std::string& text) { return absl::AsciiStrToLower(text); }

// Class names, whatever their letter case, and their numbers.
using ClassNumbers = std::map<std::string, double>;

// The model's own list of classes, one to a row, tells what each class folder stands for.
std::optional<std::vector<double>> AsClassList(const std::vector<Cells>& rows,
                                               const std::vector<std::string>& classes) {
  std::map<std::string, std::vector<size_t>> mentions;
  for (size_t row = 0; row < rows.size(); ++row) {
    const Cells& cells = rows[row];
    if (std::ranges::any_of(cells, IsSampleFile) || std::ranges::all_of(cells, LooksNumeric)) {
      return std::nullopt;
    }
    // "tabby cat", "n02123045 tabby cat" or "281 tabby cat"
    for (const std::string& name :
         std::set{absl::StrJoin(cells, " "), absl::StrJoin(cells.begin() + 1, cells.end(), " ")}) {
      mentions[Lower(name)].push_back(row);
    }
    if (cells.size() > 1) mentions["first " + Lower(cells[0])].push_back(row);
  }
  // A title row would shift every class.
  const bool has_header = IsLabelName(absl::StrJoin(rows[0], " ")) && !LooksNumeric(rows[0][0]);
  std::vector<double> labels;
  for (const std::string& name : classes) {
    auto found = mentions.find(Lower(name));
    if (found == mentions.end()) found = mentions.find("first " + Lower(name));
    if (found == mentions.end() || found->second.size() != 1) return std::nullopt;
    const size_t row = found->second[0];
    double number = 0;
    if (!absl::SimpleAtod(rows[row][0], &number))
      number = static_cast<double>(row) - (has_header ? 1 : 0);
    labels.push_back(number);
  }
  return labels;
}

// The rows of a label file below its headings.
class LabelRows {
 public:
  LabelRows(const Table& table, std::vector<Cells> rows, const DataDescription& data)
      : table_(table), data_(data), rows_(std::move(rows)) {
    const std::vector<double> numbers = FolderLabels(data.classes);
    for (size_t i = 0; i < numbers.size(); ++i) classes_[Lower(data.classes[i])] = numbers[i];
    for (const std::string& file : data.files) stems_.insert(Stem(file));
    while (first_ < rows_.size() && IsAboveData(rows_[first_])) {
      if (FilledCells(rows_[first_]) >= FilledCells(header_)) header_ = rows_[first_];
      ++first_;
    }
  }

  absl::StatusOr<LabelList> Read() {
    TFLQ_ENSURE(first_ < rows_.size(), "no row holds a class number",
                data_.classes.empty() ? "; class names work only with class folders"
                                      : " or the name of a class folder");
    if (header_.size() < rows_[first_].size()) header_.clear();
    for (size_t column = 0;
         column < std::max({header_.size(), rows_[first_].size(), rows_.back().size()}); ++column) {
      if (!Cell(0, column).empty() || !Cell(count() - 1, column).empty() || IsTitledLabel(column))
        columns_.push_back(column);
    }
    LabelList list;
    if (const std::optional<size_t> column = TakeFileColumn()) {
      for (size_t i = 0; i < count() && !data_.files.empty(); ++i)
        list.files.push_back(Cell(i, *column));
    }
    const std::optional<std::vector<size_t>> places = TakeIndexColumn();
    TFLQ_ASSIGN_OR_RETURN(list.labels, ReadClasses());
    if (places && list.files.empty()) {
      const std::vector<double> by_row = list.labels;
      for (size_t i = 0; i < count(); ++i) list.labels[(*places)[i]] = by_row[i];
    }
    return list;
  }

 private:
  static std::string Stem(std::string name) {
    std::ranges::replace(name, '\\', '/');
    const std::filesystem::path path(name);
    return Lower((IsSampleFile(name) ? path.stem() : path.filename()).string());
  }

  size_t count() const { return rows_.size() - first_; }
  std::string Cell(size_t i, size_t column) const {
    return column < rows_[first_ + i].size() ? rows_[first_ + i][column] : "";
  }
  bool IsTitledLabel(size_t column) const {
    return column < header_.size() && IsLabelName(header_[column]);
  }

  bool IsAboveData(const Cells& cells) const {
    const bool is_known = std::ranges::any_of(cells, [&](const std::string& cell) {
      return IsSampleFile(cell) ||
             (FilledCells(cells) == FilledCells(rows_.back()) && classes_.contains(Lower(cell)));
    });
    // Below a header such as "label", text is a label with a fault in it.
    const bool below_header = header_.size() == 1 && rows_.back().size() == 1 &&
                              IsLabelName(header_[0]) && std::ranges::none_of(cells, IsLabelName);
    return !is_known && !below_header && IsHeading(cells, FilledCells(rows_.back()));
  }

  // File names, or in a table of several columns their stems.
  std::optional<size_t> TakeFileColumn() {
    for (const size_t column : columns_) {
      std::set<std::string> named;
      for (size_t i = 0; i < count(); ++i) {
        if (stems_.contains(Stem(Cell(i, column)))) named.insert(Stem(Cell(i, column)));
      }
      const bool names_stems = columns_.size() > 1 && !IsTitledLabel(column) && !named.empty() &&
                               (named.size() == stems_.size() || !LooksNumeric(Cell(0, column))) &&
                               !classes_.contains(Lower(Cell(0, column)));
      if (IsSampleFile(Cell(0, column)) || names_stems) {
        const size_t found = column;
        std::erase(columns_, found);
        return found;
      }
    }
    return std::nullopt;
  }

  // A column that numbers the samples from 0 or 1, in any order. Gives each row's sample.
  std::optional<std::vector<size_t>> TakeIndexColumn() {
    if (columns_.size() < 2 || count() < 2) return std::nullopt;
    for (const size_t column : columns_) {
      if (IsTitledLabel(column) || (header_.empty() && column != columns_[0])) continue;
      std::vector<size_t> places(count());
      std::set<size_t> distinct;
      for (size_t i = 0; i < count() && absl::SimpleAtoi(Cell(i, column), &places[i]); ++i) {
        distinct.insert(places[i]);
      }
      if (distinct.size() != count()) continue;
      const size_t base = *distinct.begin();
      if (base > 1 || *distinct.rbegin() - base != count() - 1) continue;
      if (count() == 2 && header_.empty() && ReadOneHot().ok()) continue;
      for (size_t& place : places) place -= base;
      std::erase(columns_, size_t{column});
      return places;
    }
    return std::nullopt;
  }

  absl::StatusOr<double> Value(size_t i, size_t column) const {
    const std::string cell = Cell(i, column);
    if (const std::optional<double> number = table_.Number(cell)) return *number;
    const auto named = classes_.find(Lower(cell));
    TFLQ_ENSURE(named != classes_.end(), "line ", table_.line(first_ + i), ", column ", column + 1,
                ": ", table_.Complaint(cell),
                cell.empty()       ? ""
                : classes_.empty() ? "; class names work only with class folders"
                                   : ", and no class folder has that name");
    return named->second;
  }

  absl::StatusOr<std::vector<double>> ReadOneHot() const {
    std::vector<double> labels;
    for (size_t i = 0; i < count(); ++i) {
      std::vector<double> row;
      for (const size_t column : columns_) {
        TFLQ_ASSIGN_OR_RETURN(row.emplace_back(), Value(i, column));
      }
      if (count() == 1 && data_.found > 1) return row;  // All labels stand on one line.
      const std::optional<double> label = HotIndex(row);
      TFLQ_ENSURE(label, "line ", table_.line(first_ + i), " has ", row.size(),
                  " numbers and is not one-hot; head the column of class numbers 'label'");
      labels.push_back(*label);
    }
    return labels;
  }

  // Keeps the columns with some quality, if there are any.
  template <typename Predicate>
  void Prefer(const Predicate& wanted) {
    if (std::ranges::any_of(columns_, wanted)) std::erase_if(columns_, std::not_fn(wanted));
  }

  absl::StatusOr<std::vector<double>> ReadClasses() {
    std::erase_if(columns_, [&](size_t column) {
      return column < header_.size() && IsIndexName(header_[column]) &&
             !classes_.contains(Lower(Cell(0, column)));
    });
    TFLQ_ENSURE(!columns_.empty(), "line ", table_.line(first_), " has no label");
    Prefer([&](size_t column) { return IsTitledLabel(column); });
    Prefer([&](size_t column) { return LooksNumeric(Cell(0, column)); });
    Prefer([&](size_t column) { return Value(0, column).ok(); });
    if (columns_.size() > 1) return ReadOneHot();
    std::vector<double> labels;
    for (size_t i = 0; i < count(); ++i) {
      TFLQ_ASSIGN_OR_RETURN(const double label, Value(i, columns_[0]));
      TFLQ_ENSURE(label == std::trunc(label), "line ", table_.line(first_ + i), ": the label ",
                  label, " is not a whole number");
      labels.push_back(label);
    }
    return labels;
  }

  const Table& table_;
  const DataDescription& data_;
  std::vector<Cells> rows_;
  size_t first_ = 0;
  Cells header_;
  // Those that may still turn out to hold the labels.
  std::vector<size_t> columns_;
  ClassNumbers classes_;
  std::set<std::string> stems_;
};

}  // namespace

absl::StatusOr<LabelList> ReadLabelTable(const std::string& path, const DataDescription& data) {
  TFLQ_ASSIGN_OR_RETURN(BytesPtr file, OpenFile(path));
  TFLQ_ASSIGN_OR_RETURN(const Table table, Table::Open(std::move(file)));
  std::vector<Cells> rows(table.size());
  for (size_t row = 0; row < rows.size(); ++row) {
    TFLQ_ASSIGN_OR_RETURN(rows[row], RowWithFileNames(table, row));
    TFLQ_ENSURE(!rows[row].empty(), "line ", table.line(row), " has no label");
  }
  if (!data.classes.empty()) {
    if (auto labels = AsClassList(rows, data.classes)) return LabelList{.folder_labels = *labels};
  }
  return LabelRows(table, std::move(rows), data).Read();
}

std::vector<double> FolderLabels(const std::vector<std::string>& classes) {
  std::vector<double> labels;
  for (const std::string& name : classes) {
    if (uint32_t number = 0; absl::SimpleAtoi(name, &number)) labels.push_back(number);
  }
  if (labels.size() == classes.size()) return labels;
  labels.resize(classes.size());
  std::iota(labels.begin(), labels.end(), 0);
  return labels;
}

std::optional<double> HotIndex(std::span<const double> row) {
  const auto largest = std::ranges::max_element(row);
  const bool is_hot = std::ranges::all_of(row, [](double value) { return value >= 0; }) &&
                      std::abs(std::accumulate(row.begin(), row.end(), 0.0) - 1) < 0.02 &&
                      std::ranges::count(row, *largest) == 1;
  return is_hot ? std::optional(static_cast<double>(largest - row.begin())) : std::nullopt;
}

}  // namespace tflq::data_io
