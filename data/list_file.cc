#include "data/list_file.h"

#include <algorithm>

#include "base/system/paths.h"

namespace tflq::data_io {
namespace {

bool NamesData(const std::string& cell) {
  const ForeignFormat* foreign = FindForeignFormat(cell);
  return IsSampleOrTable(cell) || (foreign && foreign->is_media);
}

// The name as the file system spells it, if it is in `folder`. A list and a folder that were made
// on different systems can differ in their slashes, and in whether accents are composed.
std::optional<std::string> FindFile(const std::string& folder, std::string name) {
  std::ranges::replace(name, '\\', '/');
  for (const std::string& form : {name, Normalized(name, true), Normalized(name, false)}) {
    if (sys::Exists(sys::JoinPath(folder, form))) return form;
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<Cells> RowWithFileNames(const Table& table, size_t row,
                                       const std::function<bool(const std::string&)>& exists) {
  constexpr size_t kMostParts = 16;
  TFLQ_ASSIGN_OR_RETURN(const Cells parts, table.Row(row));
  TFLQ_ASSIGN_OR_RETURN(const std::string text, table.Text(row));
  Cells cells;
  // Where each cell after the last file name begins in the text.
  std::vector<size_t> starts;
  size_t end = 0;
  for (const std::string& part : parts) {
    cells.push_back(part);
    starts.push_back(std::min(text.find(part, end), text.size()));
    end = starts.back() + part.size();
    if (!NamesData(part)) continue;
    // The longest name that exists is taken. Failing that, spaces are taken to belong to the name.
    const auto from = [&](size_t i) { return text.substr(starts[i], end - starts[i]); };
    size_t first = starts.size() - std::min(starts.size(), kMostParts);
    while (first + 1 < starts.size() && !exists(from(first))) ++first;
    const bool quoted = text.find('"') != text.npos;
    if (first + 1 == starts.size() && first > 0 && table.split_at_spaces() && !quoted &&
        !exists(part))
      first = 0;
    if (first + 1 < starts.size()) {
      cells.resize(cells.size() - (starts.size() - first));
      cells.push_back(from(first));
    }
    starts.clear();
  }
  return cells;
}

absl::StatusOr<std::vector<Listing>> ReadListFile(const std::string& path, size_t inputs) {
  constexpr size_t kMostHeadings = 16;
  std::vector<Listing> listings;
  if (KindOfFile(path) != FileKind::kText && KindOfFile(path) != FileKind::kTable) return listings;
  TFLQ_ASSIGN_OR_RETURN(BytesPtr file, OpenFile(path));
  TFLQ_ASSIGN_OR_RETURN(const Table table, Table::Open(std::move(file)));
  const std::string beside = path.substr(0, sys::NameStart(path));
  const auto exists = [&](const std::string& name) {
    return FindFile(beside, name) || FindFile("", name);
  };
  for (size_t row = 0; row < table.size() && (row < kMostHeadings || !listings.empty()); ++row) {
    TFLQ_ASSIGN_OR_RETURN(Cells files, RowWithFileNames(table, row, exists));
    const bool has_many_cells = files.size() > inputs + 2;
    std::erase_if(files, std::not_fn(NamesData));
    const auto is_aside = [](const std::string& name) {
      const ForeignFormat* foreign = FindForeignFormat(name);
      return KindOfFile(name) == FileKind::kTable || (foreign && foreign->is_video);
    };
    // Beside a sample, a table holds its annotations, and a video is where it was taken from.
    if (files.size() > inputs && !std::ranges::all_of(files, is_aside))
      std::erase_if(files, is_aside);
    if (listings.empty() && !files.empty()) {
      // A table of samples may name the recording that each row was taken from, and is no list.
      const bool absent = !exists(files[0]);
      if (is_aside(files[0]) ? has_many_cells || absent : has_many_cells && absent) break;
    }
    if (listings.empty() && files.empty()) continue;
    if (listings.empty())
      listings.resize(files.size() == 1 ? 1 : inputs, {.prefix = beside, .from_list = true});
    TFLQ_ENSURE(files.size() == listings.size(), "line ", table.line(row), " names ", files.size(),
                " sample files, not ", listings.size());
    for (size_t i = 0; i < files.size(); ++i) listings[i].names.push_back(files[i]);
  }
  for (Listing& listing : listings) {
    // Names count from the list's own folder, unless they are found only from the working one.
    const auto found = std::ranges::find_if(listing.names, [&](const auto& name) {
      return !sys::ToPath(name).has_root_path() && exists(name);
    });
    if (found != listing.names.end() && !FindFile(beside, *found)) listing.prefix = "";
    for (std::string& name : listing.names) name = FindFile(listing.prefix, name).value_or(name);
  }
  return listings;
}

}  // namespace tflq::data_io
