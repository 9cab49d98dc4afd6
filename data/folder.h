#ifndef TFLQ_DATA_FOLDER_H_
#define TFLQ_DATA_FOLDER_H_

#include "base/system/paths.h"
#include "data/reader.h"

namespace tflq::data_io {

// Files, in the order in which they are fed.
struct Listing {
  // What comes before each name that is not absolute: empty, or ending in a slash.
  std::string prefix;
  std::vector<std::string> names;
  // Only the names of a list file can be absolute. In an archive, "c:" is a folder like any other.
  bool from_list = false;
  FileOpener open = OpenFile;
  // See DataDescription.
  std::vector<std::string> classes;
  std::vector<std::string> splits;
  int64_t ignored = 0;
  std::string ignored_example;
  DataNotes notes;

  std::string Path(size_t i) const {
    return from_list && sys::ToPath(names[i]).has_root_path() ? names[i] : prefix + names[i];
  }
};

// All that is not hidden under a folder or in a zip archive, depth first and each level in the
// order of SortNames. The name of a subfolder ends in a slash.
absl::StatusOr<Listing> ListTree(const std::string& path, const Limits& limits = {});
// The part of a tree under one of its subfolders.
Listing Below(const Listing& tree, const std::string& folder);
// The samples among a tree's files, and its class folders. Fails if there is no sample.
absl::StatusOr<Listing> SamplesOf(Listing tree);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_FOLDER_H_
