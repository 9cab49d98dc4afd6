#ifndef TFLQ_DATA_FILE_PAIRING_H_
#define TFLQ_DATA_FILE_PAIRING_H_

#include <map>
#include <string>
#include <vector>

#include "base/status.h"

namespace tflq::data_io {

// "17" for "Cats\17.JPG", as FilePairing compares names.
std::string FileStem(const std::string& name);

// Pairs the files of samples with the names that their labels have. Letter case and extension count
// only between several matches.
class FilePairing {
 public:
  // How a label's name is like "cats/17.jpg": "17_mask.png", "dogs/17" and "train/cats/17". Closer
  // still are "Cats/17.png" and the name itself.
  enum Likeness { kSuffixed, kSameStem, kNested };

  FilePairing(const std::vector<std::string>& names, Likeness least);

  // The places of the names that are most like the file's, and at least `least`. Fails if the
  // first of them was already found for another sample.
  absl::StatusOr<std::vector<size_t>> Claim(const std::string& file);

 private:
  using Index = std::multimap<std::string, size_t>;

  std::vector<size_t> MostAlike(const std::string& file, const std::string& key) const;

  const std::vector<std::string>& names_;
  Likeness least_;
  // By the path written backwards, so that paths with the same ending lie together.
  Index by_end_;
  // Empty unless suffixes are allowed.
  Index by_stem_;
  std::map<size_t, std::string> owners_;
};

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_FILE_PAIRING_H_
