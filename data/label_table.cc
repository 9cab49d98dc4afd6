#include "data/label_table.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "data/file_pairing.h"
#include "data/formats/json_files.h"
#include "data/list_file.h"

namespace tflq::data_io {
namespace {

constexpr char kNamesNeedNumbers[] =
    "; class names work only with class folders, or with a model that lists its classes";

// The number of each class by its folded name, for labels that are names. An offset shows that the
// user counts in another way than the model does.
std::map<std::string, double> NumbersByName(const DataDescription& data, LabelOptions options) {
  std::map<std::string, double> numbers;
  for (size_t i = 0; i < options.class_names.size() && options.offset == 0; ++i) {
    const std::string& name = options.class_names[i];
    if (!name.empty() && !LooksNumeric(name)) numbers.emplace(Folded(name), i);
  }
  // Most tables hold numbers, and then doubts about the folders' names do not matter.
  options.warnings = nullptr;
  const absl::StatusOr<LabelList> folders = NumberFolders(data.classes, options);
  for (size_t i = 0; folders.ok() && i < data.classes.size(); ++i)
    numbers.emplace(Folded(data.classes[i]), folders->folder_labels[i]);
  return numbers;
}

// A label file that has a row for each sample.
class LabelRows {
 public:
  LabelRows(const LabelFile& file, const DataDescription& data, const std::set<std::string>& stems,
            std::map<std::string, double> classes)
      : file_(file), data_(data), rows_(file.rows), stems_(stems), classes_(std::move(classes)) {
    while (first_ < rows_.size() && IsAboveData(rows_[first_])) {
      if (FilledCells(rows_[first_]) >= FilledCells(header_)) header_ = rows_[first_];
      ++first_;
    }
  }

  absl::StatusOr<LabelList> Read(const std::string& chosen_column) {
    TFLQ_ENSURE(first_ < rows_.size(), "no row holds a class number",
                classes_.empty() ? kNamesNeedNumbers : " or the name of a class");
    if (header_.size() < rows_[first_].size()) header_.clear();
    const size_t width = std::max({header_.size(), rows_[first_].size(), rows_.back().size()});
    std::vector<size_t> chosen;
    if (!chosen_column.empty()) {
      TFLQ_ASSIGN_OR_RETURN(
          chosen, Named(FindColumns(chosen_column, header_, width), TFLQ_OPTION(label_column)));
    }
    for (size_t column = 0; column < width; ++column) {
      if (std::ranges::count(chosen, column) > 0) continue;
      if (!Cell(0, column).empty() || !Cell(count() - 1, column).empty() || IsTitledLabel(column))
        columns_.push_back(column);
    }
    LabelList list;
    if (const std::optional<size_t> column = TakeFileColumn(chosen.size())) {
      for (size_t i = 0; i < count() && !data_.files.empty(); ++i)
        list.files.push_back(Cell(i, *column));
    }
    const std::optional<std::vector<size_t>> places = TakeIndexColumn(chosen.size());
    if (chosen.empty()) TFLQ_RETURN_IF_ERROR(KeepLabelColumns());
    if (!chosen.empty()) columns_ = chosen;
    TFLQ_ASSIGN_OR_RETURN(list.labels, columns_.size() > 1 ? ReadOneHot() : ReadColumn());
    list.reading =
        Cat(width > 1 ? Cat("column ", NameList(ColumnNames(columns_, header_)), ", ") : "",
            !list.files.empty() ? "by file name"
            : places            ? "by row number"
                                : "in the samples' order",
            LooksNumeric(Cell(0, columns_[0])) ? "" : "; classes by their names");
    if (places && list.files.empty()) {
      const std::vector<double> by_row = list.labels;
      for (size_t i = 0; i < count(); ++i) list.labels[(*places)[i]] = by_row[i];
    }
    return list;
  }

 private:
  size_t count() const { return rows_.size() - first_; }
  std::string Cell(size_t i, size_t column) const { return CellAt(rows_[first_ + i], column); }
  bool IsTitledLabel(size_t column) const { return IsLabelName(CellAt(header_, column)); }

  bool IsAboveData(const Cells& cells) const {
    const bool is_known = std::ranges::any_of(cells, [&](const std::string& cell) {
      return IsSampleFile(cell) ||
             (FilledCells(cells) == FilledCells(rows_.back()) && classes_.contains(Folded(cell)));
    });
    // Below a header such as "label", a row of text is a faulty label, and must not be dropped.
    const bool below_header = header_.size() == 1 && rows_.back().size() == 1 &&
                              IsLabelName(header_[0]) && std::ranges::none_of(cells, IsLabelName);
    return !is_known && !below_header && IsHeading(cells, FilledCells(rows_.back()));
  }

  // File names, or in a table of several columns their stems.
  std::optional<size_t> TakeFileColumn(size_t set_aside) {
    for (const size_t column : columns_) {
      std::set<std::string> named;
      for (size_t i = 0; i < count(); ++i) {
        if (stems_.contains(FileStem(Cell(i, column)))) named.insert(FileStem(Cell(i, column)));
      }
      const bool names_stems = columns_.size() + set_aside > 1 && !IsTitledLabel(column) &&
                               !named.empty() &&
                               (named.size() == stems_.size() || !LooksNumeric(Cell(0, column))) &&
                               !classes_.contains(Folded(Cell(0, column)));
      if (IsSampleOrTable(Cell(0, column)) || names_stems) {
        const size_t found = column;
        std::erase(columns_, found);
        return found;
      }
    }
    return std::nullopt;
  }

  // A column that numbers the samples from 0 or 1, in any order. Gives each row's sample.
  std::optional<std::vector<size_t>> TakeIndexColumn(size_t set_aside) {
    if (columns_.size() + set_aside < 2 || count() < 2) return std::nullopt;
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
    if (const std::optional<double> number = file_.table.Number(cell)) return *number;
    const auto named = classes_.find(Folded(cell));
    TFLQ_ENSURE(named != classes_.end(), file_.Place(first_ + i), ", column ", column + 1, ": ",
                file_.table.Complaint(cell),
                cell.empty()       ? ""
                : classes_.empty() ? kNamesNeedNumbers
                                   : ", and no class has that name");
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
      TFLQ_ENSURE(label, file_.Place(first_ + i), " has ", row.size(),
                  " numbers and is not one-hot; choose among the columns ",
                  NameList(ColumnNames(columns_, header_)), " with " TFLQ_OPTION(label_column));
      labels.push_back(*label);
    }
    return labels;
  }

  // Whether each name in one column always has the same number in the other, and no other name has.
  bool NumbersMatchNames(size_t numbers, size_t names) const {
    std::map<std::string, std::string> number_of;
    std::map<std::string, std::string> name_of;
    for (size_t i = 0; i < count(); ++i) {
      const std::string name = Folded(Cell(i, names));
      if (number_of.emplace(name, Cell(i, numbers)).first->second != Cell(i, numbers) ||
          name_of.emplace(Cell(i, numbers), name).first->second != name) {
        return false;
      }
    }
    return true;
  }

  // Leaves the one column that can hold the labels, or those of one-hot rows.
  absl::Status KeepLabelColumns() {
    std::erase_if(columns_, [&](size_t column) {
      return IsIndexName(CellAt(header_, column)) && !classes_.contains(Folded(Cell(0, column)));
    });
    TFLQ_ENSURE(!columns_.empty(), file_.Place(first_), " has no label");
    Prefer(columns_, [&](size_t column) { return IsTitledLabel(column); });
    Prefer(columns_, [&](size_t column) { return Value(0, column).ok(); });
    const std::vector<size_t> candidates = columns_;
    Prefer(columns_, [&](size_t column) { return LooksNumeric(Cell(0, column)); });
    // Numbers beside class names are the labels only if they tell the same classes apart.
    const bool is_clear = LooksNumeric(Cell(0, columns_[0]))
                              ? std::ranges::all_of(candidates,
                                                    [&](size_t column) {
                                                      return columns_.size() > 1 ||
                                                             NumbersMatchNames(columns_[0], column);
                                                    })
                              : columns_.size() == 1 || !Value(0, columns_[0]).ok();
    TFLQ_ENSURE(is_clear, "the labels may be in any of the columns ",
                NameList(ColumnNames(candidates, header_)),
                "; choose with " TFLQ_OPTION(label_column));
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<double>> ReadColumn() const {
    std::vector<double> labels;
    for (size_t i = 0; i < count(); ++i) {
      TFLQ_ASSIGN_OR_RETURN(const double label, Value(i, columns_[0]));
      TFLQ_ENSURE(label == std::trunc(label), file_.Place(first_ + i), ": the label ", label,
                  " is not a whole number");
      labels.push_back(label);
    }
    return labels;
  }

  const LabelFile& file_;
  const DataDescription& data_;
  const std::vector<Cells>& rows_;
  const std::set<std::string>& stems_;
  // By the folded names of the classes.
  std::map<std::string, double> classes_;
  size_t first_ = 0;
  Cells header_;
  // The columns that are still candidates for the labels.
  std::vector<size_t> columns_;
};

}  // namespace

absl::StatusOr<LabelList> ReadLabelTable(const std::string& path, const DataDescription& data,
                                         const LabelOptions& options) {
  std::set<std::string> stems;
  for (const std::string& name : data.files) stems.insert(FileStem(name));
  std::set<std::string> folders;
  for (const std::string& name : data.classes) folders.insert(Folded(name));
  // A label or an index before a path must not be taken for the start of its first folder.
  const auto exists = [&](const std::string& name) {
    const std::string folder = name.substr(0, name.find_first_of("/\\"));
    return stems.contains(FileStem(name)) &&
           (folder == name || folder.find_first_of(",;|\t ") == folder.npos ||
            folders.contains(Folded(folder)));
  };
  TFLQ_ASSIGN_OR_RETURN(BytesPtr bytes, OpenFile(path));
  std::map<std::string, double> classes = NumbersByName(data, options);
  LabelFile file;
  if (Folded(path).ends_with(".json")) {
    TFLQ_ASSIGN_OR_RETURN(file.rows, ReadJsonRows(std::move(bytes)));
  } else {
    TFLQ_ASSIGN_OR_RETURN(file.table, Table::Open(std::move(bytes)));
  }
  for (size_t row = 0; row < file.table.size(); ++row) {
    TFLQ_ASSIGN_OR_RETURN(file.rows.emplace_back(), RowWithFileNames(file.table, row, exists));
    // In a single column of names, a space belongs to the name.
    const std::string whole = absl::StrJoin(file.rows.back(), " ");
    if (file.table.split_at_spaces() && classes.contains(Folded(whole))) file.rows.back() = {whole};
  }
  for (size_t row = 0; row < file.rows.size(); ++row) {
    TFLQ_ENSURE(!file.rows[row].empty(), file.Place(row), " has no label");
  }
  if (!data.classes.empty()) {
    TFLQ_ASSIGN_OR_RETURN(const std::optional<LabelList> list, ReadClassList(file, data, options));
    if (list) return *list;
  }
  return LabelRows(file, data, stems, std::move(classes)).Read(options.column);
}

std::optional<double> HotIndex(std::span<const double> row) {
  const auto largest = std::ranges::max_element(row);
  const bool is_hot = std::ranges::all_of(row, [](double value) { return value >= 0; }) &&
                      std::abs(std::accumulate(row.begin(), row.end(), 0.0) - 1) < 0.02 &&
                      std::ranges::count(row, *largest) == 1;
  return is_hot ? std::optional(static_cast<double>(largest - row.begin())) : std::nullopt;
}

}  // namespace tflq::data_io
