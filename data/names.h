#ifndef TFLQ_DATA_NAMES_H_
#define TFLQ_DATA_NAMES_H_

#include <algorithm>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// What the names of files, folders, columns and arrays say about their content.

namespace tflq::data_io {

// kText may be a table or a list, and kProse is a format that holds texts for a language model.
enum class FileKind {
  kOther,
  kImage,
  kSound,
  kNpy,
  kNpz,
  kSafetensors,
  kRaw,
  kTable,
  kText,
  kProse,
  kZip
};
// By the extension, in any case.
FileKind KindOfFile(std::string_view name);
// Whether a folder or a list can hold such a file as a sample.
bool IsSampleFile(std::string_view name);
inline bool IsSampleOrTable(std::string_view name) {
  return IsSampleFile(name) || KindOfFile(name) == FileKind::kTable;
}

// A format that people have and that tflq does not read.
struct ForeignFormat {
  std::string_view extensions;
  // "a tar archive; unpack it"
  std::string_view advice;
  // An image, a clip or a video, which was probably meant as a sample wherever it lies.
  bool is_media = false;
  bool is_video = false;
};
const ForeignFormat* FindForeignFormat(std::string_view name);
// The same by a file's first 512 bytes, for a name that says nothing.
const ForeignFormat* FindForeignContent(std::string_view start);

// Without letter case, and with accents composed, since macOS stores them apart from their letters.
std::string Folded(const std::string& name);
// The name with its accents composed (NFC) or apart (NFD).
std::string Normalized(const std::string& name, bool composed);
// The folded runs of letters and digits: "acc", "x", "g" for "Acc_X (g)".
std::vector<std::string> Words(const std::string& name);
// Whether the word is in a list that has a space before and after each of its words.
bool IsAmong(std::string_view word, std::string_view list);

// Whether a key, a column or a file's stem is named as labels usually are: "y", "y_test", "Class",
// "val_labels".
bool IsLabelName(const std::string& name);
// Whether a column is headed as those that number or name the rows are.
bool IsIndexName(const std::string& name);

// Narrows the candidates to those for which `wanted` holds, unless it holds for none.
template <typename T, typename Predicate>
void Prefer(std::vector<T>& candidates, const Predicate& wanted) {
  if (candidates.size() > 1 && std::ranges::any_of(candidates, wanted))
    std::erase_if(candidates, std::not_fn(wanted));
}

// "'a', 'b'", cut short where there are many.
std::string NameList(std::span<const std::string> names);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_NAMES_H_
