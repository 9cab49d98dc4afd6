// A class list has a row for each class of the model. A row may be "tabby cat", "281 tabby cat",
// "tabby cat,281" or "n02123045 tabby, tabby cat". Each class folder is looked up among the rows,
// and gets the number that its row states or, in a list without numbers, the row's position.

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "data/label_table.h"
#include "data/names.h"

namespace tflq::data_io {
namespace {

// A row that has a name, and the numbers that stand beside the name, by their column.
struct Mention {
  size_t row = 0;
  std::map<size_t, double> numbers;
};

// How closely a name matches: a whole row as it is written, a whole row, or a part of one.
enum Match { kExactRow, kWholeRow, kPartOfRow };
using Mentions = std::map<std::pair<Match, std::string>, std::map<size_t, Mention>>;

// "ankle boot" for "Ankle_boot", since a folder's name cannot hold every character.
std::string ClassKey(const std::string& name) { return absl::StrJoin(Words(name), " "); }

// Also "3:" and "{0:", as in a Python dictionary or a YAML map.
std::optional<double> ClassNumber(std::string_view cell) {
  while (cell.starts_with('{')) cell.remove_prefix(1);
  while (cell.ends_with(':') || cell.ends_with(',') || cell.ends_with('}')) cell.remove_suffix(1);
  double number = 0;
  return cell.find_first_of("0123456789") != cell.npos && absl::SimpleAtod(Piece(cell), &number)
             ? std::optional(number)
             : std::nullopt;
}

void AddMentions(Cells cells, size_t row, bool split_at_spaces, Mentions& mentions) {
  constexpr size_t kMostCells = 64;
  if (cells.size() > kMostCells) return;
  mentions[{kExactRow, absl::StrJoin(cells, " ")}][row] = {row};
  mentions[{kWholeRow, ClassKey(absl::StrJoin(cells, " "))}][row] = {row};
  const auto add = [&](size_t begin, size_t end) {
    Mention mention = {row};
    for (size_t i = 0; i < cells.size(); ++i) {
      const std::optional<double> number = ClassNumber(cells[i]);
      if (number && (i < begin || i >= end)) mention.numbers[i] = *number;
    }
    if (mention.numbers.empty() && ClassNumber(cells[0]) && end == 1)
      mention.numbers[0] = *ClassNumber(cells[0]);
    const std::string name = absl::StrJoin(cells.begin() + begin, cells.begin() + end, " ");
    if (begin < end) mentions[{kPartOfRow, ClassKey(name)}].emplace(row, std::move(mention));
  };
  const auto add_parts = [&] {
    // A number or a code such as n02123045 may stand before the name, and a number after it.
    const size_t begin = cells[0].find_first_of("0123456789") != std::string::npos ? 1 : 0;
    add(begin, cells.size());
    if (ClassNumber(cells.back())) add(0, cells.size() - 1);
    for (size_t i = 0; i < (split_at_spaces ? begin : cells.size()); ++i) add(i, i + 1);
  };
  add_parts();
  // As in "cat:3" and "cat=3".
  if (const size_t sign = cells.back().find_last_of(":=");
      sign != std::string::npos && ClassNumber(cells.back().substr(sign + 1))) {
    cells.push_back(cells.back().substr(sign + 1));
    cells[cells.size() - 2].resize(sign);
    add_parts();
  }
  // In a list whose names have commas, a space may still follow the number or code.
  const size_t space = cells[0].find_first_of(" :=");
  if (space == std::string::npos || cells[0].find_first_of("0123456789") > space) return;
  cells.insert(cells.begin(), cells[0].substr(0, space));
  cells[1].erase(0, space + 1);
  add_parts();
}

// The rows that match a name most closely, or null.
const std::map<size_t, Mention>* RowsNaming(const std::string& name, const Mentions& mentions) {
  auto place = mentions.find({kExactRow, name});
  for (const Match match : {kWholeRow, kPartOfRow}) {
    if (place == mentions.end()) place = mentions.find({match, ClassKey(name)});
  }
  return place == mentions.end() ? nullptr : &place->second;
}

// The column that has the class numbers.
absl::StatusOr<size_t> NumberColumn(const std::vector<Mention>& found, const Cells& header,
                                    const LabelOptions& options) {
  if (!options.column.empty()) {
    TFLQ_ASSIGN_OR_RETURN(
        const auto named,
        Named(FindColumns(options.column, header,
                          std::max(header.size(), found[0].numbers.rbegin()->first + 1)),
              TFLQ_OPTION(label_column)));
    return named[0];
  }
  std::vector<size_t> all;
  for (const auto& [column, number] : found[0].numbers) all.push_back(column);
  std::vector<size_t> columns = all;
  std::erase_if(columns, [&](size_t column) {
    if (column >= header.size() || (header[column].empty() && all.size() == 1)) return false;
    const Cells words = Words(header[column]);
    return !IsLabelName(header[column]) && header[column] != "#" &&
           (words.empty() || !(IsAmong(words.back(), " index idx no number num code value ") ||
                               words.back().ends_with("id")));
  });
  const bool agree = !columns.empty() && std::ranges::all_of(found, [&](Mention mention) {
    return std::ranges::all_of(
        columns, [&](size_t c) { return mention.numbers[c] == mention.numbers[columns[0]]; });
  });
  TFLQ_ENSURE(agree, "cannot tell whether the class numbers are in the column ",
              NameList(ColumnNames(all, header)), "; name it with " TFLQ_OPTION(label_column));
  return columns[0];
}

// How many rows stand above class 0 in a list without numbers. A title would shift every class, and
// looks just like a class without a folder, so the model's number of classes has to decide.
absl::StatusOr<size_t> CountHeadings(const std::vector<Cells>& rows,
                                     const std::vector<Mention>& found,
                                     const LabelOptions& options) {
  const auto [first, last] = std::ranges::minmax(found, {}, &Mention::row);
  const bool has_header =
      first.row > 0 &&
      std::ranges::all_of(Words(absl::StrJoin(rows[0], " ")), [](const std::string& word) {
        return (word != "y" && IsLabelName(word)) ||
               IsAmong(word, " name names classname categories ");
      });
  if (options.classes < 2 || options.offset != 0) return has_header ? 1 : 0;
  if (std::ssize(rows) <= options.classes)
    return has_header && std::ssize(rows) < options.classes ? 1 : 0;
  const size_t surplus = rows.size() - options.classes;
  TFLQ_ENSURE(
      first.row >= surplus && (last.row + 1 == rows.size() || (has_header && surplus == 1)),
      "it has ", rows.size(), " rows, and the model has ", options.classes,
      " classes; delete the rows that are no class, such as a title, or state each class's number");
  return surplus;
}

}  // namespace

absl::StatusOr<std::optional<LabelList>> ReadClassList(const LabelFile& file,
                                                       const DataDescription& data,
                                                       const LabelOptions& options) {
  std::vector<Cells> rows = file.rows;
  if (rows.size() == 1) {  // All classes stand on one line.
    rows.clear();
    for (const std::string& name : file.rows[0]) rows.push_back({name});
  }
  const auto all_numbers = [](const Cells& row) {
    return std::ranges::all_of(row, [](auto& cell) { return cell.empty() || LooksNumeric(cell); });
  };
  const auto names_file = [](const Cells& row) { return std::ranges::any_of(row, IsSampleFile); };
  const bool may_be_samples = std::ssize(rows) >= data.Records();
  if (std::ranges::any_of(rows, names_file) ||
      std::all_of(rows.begin() + 1, rows.end(), all_numbers))
    return std::nullopt;
  Mentions mentions;
  for (size_t row = 0; row < rows.size(); ++row)
    AddMentions(rows[row], row, file.table.split_at_spaces(), mentions);
  std::vector<Mention> found;
  Cells missing;
  for (const std::string& name : data.classes) {
    const auto* named = RowsNaming(name, mentions);
    if (named == nullptr) {
      missing.push_back(name);
      continue;
    }
    if (named->size() > 1 && may_be_samples) return std::nullopt;
    TFLQ_ENSURE(named->size() == 1, "several rows name the class folder '", name, "'");
    found.push_back(named->begin()->second);
  }
  if (found.empty() && may_be_samples) return std::nullopt;
  TFLQ_ENSURE(missing.empty(), "it has neither a row for each sample nor one for the class folder ",
              NameList(missing));
  LabelList list;
  if (std::ranges::all_of(found, [](const Mention& mention) { return mention.numbers.empty(); })) {
    if (!options.column.empty())
      return Misuse(TFLQ_OPTION(label_column) " needs a column of numbers");
    TFLQ_ASSIGN_OR_RETURN(const size_t headings, CountHeadings(rows, found, options));
    for (const Mention& mention : found)
      list.folder_labels.push_back(static_cast<double>(mention.row - headings));
    list.reading = Cat("class folders, numbered by the rows of the list from '",
                       absl::StrJoin(rows[headings], " "), "' on");
    return list;
  }
  for (const Mention& mention : found)
    TFLQ_ENSURE(!mention.numbers.empty(), file.Place(std::min(mention.row, file.rows.size() - 1)),
                " has no class number");
  // The header is the last row of text above the classes that is as wide as they are.
  Cells header;
  for (size_t row = 0; row < std::ranges::min(found, {}, &Mention::row).row; ++row) {
    if (rows[row].size() == rows[found[0].row].size() && !file.table.split_at_spaces() &&
        std::ranges::none_of(absl::StrJoin(rows[row], ""),
                             [](char c) { return c >= '0' && c <= '9'; })) {
      if (header.empty() || std::ranges::any_of(rows[row], IsIndexName)) header = rows[row];
    }
  }
  TFLQ_ASSIGN_OR_RETURN(const size_t column, NumberColumn(found, header, options));
  for (const Mention& mention : found) {
    // Where spaces separate the cells, a number's column depends on the words of the name.
    const bool lone = mention.numbers.size() == 1 && header.empty() && options.column.empty();
    TFLQ_ENSURE(lone || mention.numbers.contains(column),
                file.Place(std::min(mention.row, file.rows.size() - 1)), " has no class number");
    list.folder_labels.push_back(lone ? mention.numbers.begin()->second
                                      : mention.numbers.at(column));
  }
  const bool distinct =
      std::set(list.folder_labels.begin(), list.folder_labels.end()).size() == found.size();
  TFLQ_ENSURE(distinct || !header.empty() || !options.column.empty(),
              "several classes have the same number, so these may be counts; if they are class "
              "numbers, name their column with " TFLQ_OPTION(label_column));
  list.reading = "class folders, with the numbers that the list states";
  return list;
}

absl::StatusOr<LabelList> NumberFolders(const std::vector<std::string>& folders,
                                        const LabelOptions& options) {
  LabelList plain = {.reading = "class folders, by their numbers or else in sorted order"};
  for (const std::string& name : folders) {
    if (uint32_t number = 0; absl::SimpleAtoi(name, &number)) plain.folder_labels.push_back(number);
  }
  const bool are_numbers = plain.folder_labels.size() == folders.size();
  plain.folder_labels.resize(folders.size());
  if (!are_numbers) std::iota(plain.folder_labels.begin(), plain.folder_labels.end(), 0);
  if (options.class_names.empty()) return plain;

  Mentions mentions;
  for (size_t row = 0; row < options.class_names.size(); ++row)
    AddMentions(absl::StrSplit(options.class_names[row], ", "), row, false, mentions);
  LabelList listed = {.reading = "class folders, numbered by the model's list of classes"};
  Cells unknown;
  bool agree = true;
  for (size_t i = 0; i < folders.size(); ++i) {
    const auto* named = RowsNaming(folders[i], mentions);
    if (named == nullptr || named->size() > 1) {
      unknown.push_back(folders[i]);
      continue;
    }
    listed.folder_labels.push_back(static_cast<double>(named->begin()->first));
    agree &= listed.folder_labels.back() == plain.folder_labels[i] + options.offset;
  }
  if (unknown.empty() && options.offset == 0) return listed;
  if (!unknown.empty() && are_numbers) return plain;
  if (unknown.empty() && !agree) {
    return Misuse(
        "the model's own list numbers the class folders, so leave out " TFLQ_OPTION(label_offset));
  }
  const std::string doubt = Cat("the model's list of classes (", NameList(options.class_names),
                                ") has no single row for the folder ", NameList(unknown));
  TFLQ_ENSURE(agree, doubt, "; rename the folders, or give " TFLQ_OPTION(labels),
              " a list of their names in the model's order");
  if (!unknown.empty() && options.warnings != nullptr)
    options.warnings->push_back(doubt + ", so the folders count in their sorted order");
  return plain;
}

}  // namespace tflq::data_io
