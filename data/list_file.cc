#include "data/list_file.h"

#include <algorithm>
#include <filesystem>

namespace tflq::data_io {
namespace {

namespace fs = std::filesystem;

bool NamesMedia(std::string_view cell) {
  return IsSampleFile(cell) || KindOfFile(cell) == FileKind::kUnsupportedMedia;
}

absl::StatusOr<Cells> FilesInRow(const Table& table, size_t row) {
  TFLQ_ASSIGN_OR_RETURN(Cells cells, RowWithFileNames(table, row));
  std::erase_if(cells, [](const std::string& cell) { return !NamesMedia(cell); });
  for (std::string& name : cells) std::ranges::replace(name, '\\', '/');
  return cells;
}

// Names count from the list's own folder, unless they are found only from the working one.
std::string FindPrefix(const std::string& list, const Listing& listing) {
  const std::string beside = list.substr(0, list.rfind('/') + 1);
  for (const std::string& name : listing.names) {
    std::error_code error;
    if (name.starts_with('/')) continue;
    if (fs::exists(beside + name, error)) break;
    if (fs::exists(name, error)) return "";
  }
  return beside;
}

}  // namespace

absl::StatusOr<Cells> RowWithFileNames(const Table& table, size_t row) {
  TFLQ_ASSIGN_OR_RETURN(Cells words, table.Row(row));
  if (!table.split_at_spaces()) return words;
  Cells cells;
  size_t first = 0;
  for (size_t i = 0; i < words.size(); ++i) {
    if (!NamesMedia(words[i])) continue;
    cells.push_back(words[first]);
    while (++first <= i) cells.back() += " " + words[first];
  }
  cells.insert(cells.end(), words.begin() + static_cast<ptrdiff_t>(first), words.end());
  return cells;
}

absl::StatusOr<std::vector<Listing>> ReadListFile(const std::string& path, size_t inputs) {
  std::vector<Listing> listings;
  if (KindOfFile(path) != FileKind::kText && KindOfFile(path) != FileKind::kTable) return listings;
  TFLQ_ASSIGN_OR_RETURN(BytesPtr file, OpenFile(path));
  TFLQ_ASSIGN_OR_RETURN(const Table table, Table::Open(std::move(file)));
  for (size_t row = 0; row < table.size(); ++row) {
    constexpr size_t kMostHeadings = 16;
    TFLQ_ASSIGN_OR_RETURN(const Cells files, FilesInRow(table, row));
    if (listings.empty() && files.empty() && row < kMostHeadings) continue;
    if (listings.empty() && files.empty()) break;
    if (listings.empty()) listings.resize(files.size() == 1 ? 1 : inputs);
    TFLQ_ENSURE(files.size() == listings.size(), "line ", table.line(row), " names ", files.size(),
                " sample files, not ", listings.size());
    for (size_t i = 0; i < files.size(); ++i) listings[i].names.push_back(files[i]);
  }
  for (Listing& listing : listings) listing.prefix = FindPrefix(path, listing);
  return listings;
}

}  // namespace tflq::data_io
