#ifndef TFLQ_DATA_FOLDER_H_
#define TFLQ_DATA_FOLDER_H_

#include <cstdint>
#include <string>
#include <vector>

#include "base/job.h"
#include "data/reader.h"

namespace tflq::data_io {

// Sample files, in the order in which they are fed.
struct Listing {
  // What comes before each name that is not absolute: empty, or ending in a slash.
  std::string prefix;
  std::vector<std::string> names;
  // See DataDescription::classes.
  std::vector<std::string> classes;
  int64_t ignored = 0;
  std::vector<std::string> warnings;

  std::string Path(size_t i) const {
    return names[i].starts_with('/') ? names[i] : prefix + names[i];
  }
};

// The sample files under a folder, depth first and each level in the order of its names' bytes.
absl::StatusOr<Listing> ListFolder(const std::string& folder);
// The names in a folder that are not hidden, sorted, with a slash after each subfolder's.
absl::StatusOr<std::vector<std::string>> VisibleEntries(const std::string& folder, int64_t& hidden);

struct OpenedFiles {
  Opened opened;
  // For each sample, the name of its file.
  std::vector<std::string> files;
};

// The samples of all the files. No file stays open, apart from the last few stacks that were read.
absl::StatusOr<OpenedFiles> OpenListing(Listing listing, const Request& request, const Job& job);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_FOLDER_H_
