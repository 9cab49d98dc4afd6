#include "data/names.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/system/paths.h"

namespace tflq::data_io {
namespace {

// "tfrecord" for "train.TFRecord-00000-of-00004".
std::string ExtensionOf(std::string_view name) {
  const size_t dot = name.rfind('.');
  if (dot == std::string_view::npos || dot < sys::NameStart(name)) return "";
  const size_t shard = name.find("-of-", dot) == name.npos ? name.npos : name.find('-', dot);
  return absl::AsciiStrToLower(Piece(name.substr(0, shard).substr(dot + 1)));
}

// Bytes that are not UTF-8 stay as they are.
std::string MapUnicode(const std::string& name, int options) {
  if (std::ranges::all_of(name, absl::ascii_isascii)) return name;
  uint8_t* mapped = nullptr;
  const auto length = utf8proc_map(reinterpret_cast<const uint8_t*>(name.data()), std::ssize(name),
                                   &mapped, static_cast<utf8proc_option_t>(options));
  std::string result = length < 0 ? name : std::string(mapped, mapped + length);
  std::free(mapped);
  return result;
}

}  // namespace

FileKind KindOfFile(std::string_view name) {
  using enum FileKind;
  static constexpr std::pair<FileKind, std::string_view> kExtensions[] = {
      {kImage, " jpg jpeg jpe jfif png bmp webp gif tif tiff pbm pgm ppm pnm "},
      {kSound, " wav wave flac ogg opus mp3 aif aiff "},
      {kNpy, " npy "},
      {kNpz, " npz "},
      {kSafetensors, " safetensors "},
      {kRaw, " bin raw "},
      {kTable, " csv tsv "},
      {kText, " txt lst list "},
      {kProse, " jsonl ndjson "},
      {kZip, " zip "}};
  const std::string extension = ExtensionOf(name);
  for (const auto& [kind, extensions] : kExtensions) {
    if (IsAmong(extension, extensions)) return kind;
  }
  return kOther;
}

bool IsSampleFile(std::string_view name) {
  using enum FileKind;
  const FileKind kind = KindOfFile(name);
  return kind != kOther && kind != kTable && kind != kText && kind != kProse && kind != kZip;
}

const ForeignFormat* FindForeignFormat(std::string_view name) {
  static constexpr ForeignFormat kFormats[] = {
      {" tar tgz ", "a tar archive; unpack it, or pack the samples as .zip"},
      {" gz bz2 xz zst 7z rar ", "a compressed file or tar archive; unpack it first"},
      {" h5 hdf5 hdf ", "an HDF5 file; read it with h5py, and save arrays with numpy.savez"},
      {" parquet arrow feather ", "a Parquet or Arrow table; save it with pandas' to_csv"},
      {" tfrecord tfrecords record ", "a TFRecord file; save its tensors with numpy.savez"},
      {" pt pth ", "a PyTorch file; save its tensors with numpy.savez or as .safetensors"},
      {" pkl pickle joblib ", "a Python pickle; save its arrays with numpy.savez"},
      {" mat ", "a MATLAB file; read it with scipy.io.loadmat, and save it with numpy.savez"},
      {" xlsx xls ods ", "a spreadsheet; export it as CSV"},
      {" mp4 m4v mov avi mkv webm mpg mpeg wmv flv 3gp ",
       "a video; for its frames, run `mkdir frames; ffmpeg -i VIDEO -vf fps=1 frames/%06d.png` and "
       "give that folder; for its sound, run `ffmpeg -i VIDEO -vn sound.wav`",
       true, true},
      {" heic heif avif jxl ", "a HEIF, AVIF or JPEG XL image; convert it to JPEG or PNG", true},
      {" m4a aac wma ", "an AAC or WMA clip; convert it to WAV or FLAC", true}};
  const std::string extension = ExtensionOf(name);
  for (const ForeignFormat& format : kFormats) {
    if (IsAmong(extension, format.extensions)) return &format;
  }
  return nullptr;
}

const ForeignFormat* FindForeignContent(std::string_view start) {
  constexpr size_t kTarSignature = 257;
  return FindForeignFormat(start.starts_with("\x89HDF")                                ? ".h5"
                           : start.find("ftypisom") == 4 || start.find("ftypmp4") == 4 ? ".mp4"
                           : start.starts_with("PAR1")                                 ? ".parquet"
                           : start.find("ustar", kTarSignature) == kTarSignature       ? ".tar"
                           : start.starts_with("PK\3\4") && start.find("/data.pkl") != start.npos
                               ? ".pt"
                               : "");
}

std::string Folded(const std::string& name) {
  return absl::AsciiStrToLower(
      MapUnicode(name, UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD));
}

std::string Normalized(const std::string& name, bool composed) {
  return MapUnicode(name, composed ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE);
}

std::vector<std::string> Words(const std::string& name) {
  std::string text = Folded(name);
  std::ranges::replace_if(text, absl::ascii_ispunct, ' ');
  return absl::StrSplit(text, ' ', absl::SkipEmpty());
}

bool IsAmong(std::string_view word, std::string_view list) {
  return word.find(' ') == word.npos && list.find(Cat(" ", word, " ")) != list.npos;
}

bool IsLabelName(const std::string& name) {
  const std::vector<std::string> words = Words(name);
  // As in "acc_y", a "y" after the first word is a coordinate.
  return (!words.empty() && words[0] == "y") || std::ranges::any_of(words, [](const auto& word) {
           return IsAmong(word,
                          " label labels class classes classid target targets category truth ");
         });
}

bool IsIndexName(const std::string& name) {
  const std::string folded = Folded(name);
  return folded == "unnamed: 0" || IsAmong(folded, " # id index idx no row name file filename ");
}

std::string NameList(std::span<const std::string> names) {
  constexpr size_t kMostShown = 12;
  constexpr size_t kLongestName = 60;
  std::string text;
  for (const std::string& name : names.first(std::min(names.size(), kMostShown))) {
    text += Cat(text.empty() ? "'" : ", '", name.substr(0, kLongestName), "'");
  }
  if (names.size() > kMostShown) text += Cat(" and ", names.size() - kMostShown, " more");
  return names.empty() ? "none" : text;
}

}  // namespace tflq::data_io
