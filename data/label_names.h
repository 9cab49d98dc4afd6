#ifndef TFLQ_DATA_LABEL_NAMES_H_
#define TFLQ_DATA_LABEL_NAMES_H_

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "base/status.h"

namespace tflq::data_io {

// Whether a key, a column or a file's stem is named as labels usually are: "y", "y_test", "Class",
// "val_labels".
inline bool IsLabelName(std::string_view name) {
  constexpr std::string_view kWords[] = {"y",       "label",  "labels",  "class",    "classes",
                                         "classid", "target", "targets", "category", "truth"};
  const std::string lower = absl::AsciiStrToLower(Piece(name));
  for (std::string_view rest = lower; !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find_first_of("_-. "));
    // As in "acc_y", a "y" after the first word is a coordinate.
    const bool is_coordinate = word == "y" && rest.size() < lower.size();
    if (!is_coordinate && std::ranges::count(kWords, word) > 0) return true;
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
  }
  return false;
}

// Whether a column is headed as those that number or name the rows are.
inline bool IsIndexName(std::string_view name) {
  constexpr std::string_view kNames[] = {"#",   "id",   "index", "idx",      "no",
                                         "row", "name", "file",  "filename", "unnamed: 0"};
  return std::ranges::count(kNames, absl::AsciiStrToLower(Piece(name))) > 0;
}

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_LABEL_NAMES_H_
