#ifndef TFLQ_DATA_IMAGE_DECODE_H_
#define TFLQ_DATA_IMAGE_DECODE_H_

#include <cstdint>
#include <span>

#include "data/image/image.h"

namespace tflq::data_io {

// Decodes a JPEG, PNG or BMP file, told apart by content, and turns it upright.
absl::StatusOr<Image> DecodeImage(std::span<const uint8_t> file, const Limits& limits);

absl::StatusOr<Image> DecodeJpeg(std::span<const uint8_t> file, const Limits& limits);
absl::StatusOr<Image> DecodePng(std::span<const uint8_t> file, const Limits& limits);
absl::StatusOr<Image> DecodeBmp(std::span<const uint8_t> file, const Limits& limits);

// The samples of a PNG file as they are stored, for masks: palette indices or grey levels in one
// byte (depth 1), or in two with the high one first (depth 2). Other files decode as usual.
absl::StatusOr<Image> DecodePngSamples(std::span<const uint8_t> file, const Limits& limits);

// The orientation in a block of EXIF data that starts at its TIFF header; 1 if there is none.
int ExifOrientation(std::span<const uint8_t> exif);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_IMAGE_DECODE_H_
