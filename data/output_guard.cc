#include "data/output_guard.h"

#include <algorithm>
#include <filesystem>

#include "data/annotations/readers.h"

namespace tflq::data_io {
namespace {

// Links can give a listed file any other name.
bool IsListed(const std::string& output, const Listing& listing) {
  if (!sys::Exists(output)) return false;
  for (size_t i = 0; i < listing.names.size(); ++i) {
    if (sys::IsSameFile(output, listing.Path(i))) return true;
  }
  return false;
}

bool LandsIn(const std::string& output, const std::string& folder) {
  if (!sys::IsFolder(folder)) return false;
  std::error_code error;
  const std::filesystem::path inside = std::filesystem::relative(
      std::filesystem::absolute(sys::ToPath(output), error), sys::ToPath(folder), error);
  // A path that leaves the folder begins with a dot, as a hidden one does. One on another drive is
  // empty.
  return !error && !inside.empty() && !sys::PathText(inside).starts_with('.');
}

absl::Status CheckOutputSpares(const std::string& output, const std::string& path,
                               std::span<const Listing> listings, bool would_be_read,
                               std::string_view what) {
  const auto lists_output = [&](const Listing& listing) { return IsListed(output, listing); };
  TFLQ_ENSURE(!sys::IsSameFile(output, path) && std::ranges::none_of(listings, lists_output),
              output, ": this output would overwrite a ", what, " of ", path);
  TFLQ_ENSURE(!would_be_read || !LandsIn(output, path), output,
              ": this output would land among the ", what, "s of ", path,
              ", and be read as one next time; write it outside that folder");
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckOutputSparesSamples(const std::string& output, const std::string& path,
                                      std::span<const Listing> listings) {
  // Text files are samples only in a folder that has no others.
  const bool joins_texts = KindOfFile(output) == FileKind::kText && !listings.empty() &&
                           KindOfFile(listings[0].names[0]) == FileKind::kText;
  return CheckOutputSpares(output, path, listings, IsSampleOrTable(output) || joins_texts,
                           "sample");
}

}  // namespace tflq::data_io

absl::Status tflq::CheckOutputSparesLabels(const std::string& output, const std::string& folder) {
  const auto is_label_file = [](const std::string& name) {
    return data_io::IsAmong(data_io::LabelFileType(name), " .txt .png .npy ");
  };
  TFLQ_ASSIGN_OR_RETURN(data_io::Listing files, data_io::ListTree(folder));
  std::erase_if(files.names, std::not_fn(is_label_file));
  return data_io::CheckOutputSpares(output, folder, {&files, 1}, is_label_file(output),
                                    "label file");
}
