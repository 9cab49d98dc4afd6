#ifndef TFLQ_DATA_IMAGE_DECODE_H_
#define TFLQ_DATA_IMAGE_DECODE_H_

#include <cstdint>
#include <span>

#include "data/image/image.h"

namespace tflq::data_io {

// From this many of a file's first bytes, IsImage tells whether it can be decoded, and MayBeDeep
// whether it may have more than 8 bits.
inline constexpr int64_t kImageSignatureBytes = 32;
bool IsImage(std::span<const uint8_t> start);
bool MayBeDeep(std::span<const uint8_t> start);

// Decodes a JPEG, PNG, WebP, TIFF, GIF, BMP or PNM file, told by its content, and turns it upright.
absl::StatusOr<Image> DecodeImage(std::span<const uint8_t> file, const Limits& limits);

absl::StatusOr<Image> DecodeJpeg(std::span<const uint8_t> file, const Limits& limits);
// With `as_stored`, a file of one channel gives its palette indices or unscaled levels, as masks
// need.
absl::StatusOr<Image> DecodePng(std::span<const uint8_t> file, const Limits& limits,
                                bool as_stored);
absl::StatusOr<Image> DecodeBmpOrGif(std::span<const uint8_t> file, const Limits& limits);
absl::StatusOr<Image> DecodePnm(std::span<const uint8_t> file, const Limits& limits);
absl::StatusOr<Image> DecodeTiff(std::span<const uint8_t> file, const Limits& limits);

inline constexpr std::string_view kExifPrefix("Exif\0\0", 6);
// The orientation in a block of EXIF data, with or without that prefix; 1 if there is none.
int ExifOrientation(std::span<const uint8_t> exif);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_IMAGE_DECODE_H_
