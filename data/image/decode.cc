#include "data/image/decode.h"

#include "data/byte_source.h"

namespace tflq::data_io {

absl::StatusOr<Image> DecodeImage(std::span<const uint8_t> file, const Limits& limits) {
  const std::string_view text = AsText(file);
  if (text.starts_with("\xff\xd8")) return DecodeJpeg(file, limits);
  if (text.starts_with("\x89PNG")) return DecodePng(file, limits);
  if (text.starts_with("BM")) return DecodeBmp(file, limits);
  return Invalid("not a JPEG, PNG or BMP image");
}

int ExifOrientation(std::span<const uint8_t> exif) {
  constexpr uint64_t kOrientationTag = 0x112;
  constexpr uint64_t kEntryBytes = 12;
  const bool big_endian = AsText(exif).starts_with("MM");
  const auto number = [&](uint64_t at, uint64_t width) {
    uint64_t value = 0;
    if (at + width > exif.size()) return value;
    for (uint64_t i = 0; i < width; ++i) {
      value = value << 8 | exif[at + (big_endian ? i : width - 1 - i)];
    }
    return value;
  };
  const uint64_t directory = number(4, 4);
  for (uint64_t i = 0, count = number(directory, 2); i < count; ++i) {
    const uint64_t entry = directory + 2 + i * kEntryBytes;
    if (number(entry, 2) != kOrientationTag) continue;
    const bool is_long = number(entry + 2, 2) == 4;
    return static_cast<int>(number(entry + 8, is_long ? 4 : 2) & 0xffff);
  }
  return 1;
}

}  // namespace tflq::data_io
