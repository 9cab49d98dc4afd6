#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>

#include "data/byte_source.h"
#include "data/image/decode.h"

namespace tflq::data_io {
namespace {

constexpr size_t kFileHeaderBytes = 14;
constexpr size_t kCoreHeaderBytes = 12;
constexpr size_t kInfoHeaderBytes = 40;
constexpr uint32_t kOpaque = 0xff000000;
constexpr char kCutOff[] = "the BMP image is cut off or damaged";

enum Compression : uint32_t { kPlain = 0, kRle8 = 1, kRle4 = 2, kFields = 3, kAlphaFields = 6 };

struct Bitmap {
  int64_t width = 0;
  int64_t height = 0;
  bool top_down = false;
  size_t bits = 0;
  uint32_t compression = kPlain;
  // Of red, green, blue and alpha.
  std::array<uint32_t, 4> masks = {0xff0000, 0xff00, 0xff, 0};
  std::array<uint32_t, 256> palette = {};
  std::span<const uint8_t> data;

  size_t stride() const { return (width * bits + 31) / 32 * 4; }
  bool run_length() const { return compression == kRle8 || compression == kRle4; }
};

absl::Status ReadMasks(std::span<const uint8_t> header, size_t header_bytes, Bitmap& bitmap) {
  if (bitmap.bits == 16) bitmap.masks = {0x7c00, 0x3e0, 0x1f, 0};
  if (bitmap.compression == kPlain) return absl::OkStatus();
  const size_t count = header_bytes >= 56 || bitmap.compression == kAlphaFields ? 4 : 3;
  TFLQ_ENSURE(header.size() >= kInfoHeaderBytes + 4 * count, kCutOff);
  for (size_t c = 0; c < count; ++c) {
    bitmap.masks[c] = LoadAt<uint32_t>(header, kInfoHeaderBytes + 4 * c);
  }
  return absl::OkStatus();
}

absl::Status ReadPalette(std::span<const uint8_t> header, size_t header_bytes, Bitmap& bitmap) {
  const bool core = header_bytes == kCoreHeaderBytes;
  const size_t stated = core ? 0 : LoadAt<uint32_t>(header, 32);
  const size_t most = size_t{1} << bitmap.bits;
  const size_t count = stated == 0 ? most : std::min(stated, most);
  const size_t entry_bytes = core ? 3 : 4;
  TFLQ_ENSURE(header.size() >= header_bytes + count * entry_bytes, kCutOff);
  bitmap.palette.fill(kOpaque);
  for (size_t i = 0; i < count; ++i) {
    const uint8_t* bgr = &header[header_bytes + i * entry_bytes];
    bitmap.palette[i] |= bgr[2] | bgr[1] << 8 | bgr[0] << 16;
  }
  return absl::OkStatus();
}

bool IsSupported(uint32_t compression, size_t bits) {
  if (compression == kRle8) return bits == 8;
  if (compression == kRle4) return bits == 4;
  if (bits == 16 || bits == 24 || bits == 32) {
    return compression == kPlain || compression == kFields || compression == kAlphaFields;
  }
  return compression == kPlain && bits <= 8 && std::has_single_bit(bits);
}

absl::StatusOr<Bitmap> ReadHeader(std::span<const uint8_t> file) {
  TFLQ_ENSURE(file.size() >= kFileHeaderBytes + kCoreHeaderBytes, kCutOff);
  const std::span<const uint8_t> header = file.subspan(kFileHeaderBytes);
  const size_t header_bytes = LoadAt<uint32_t>(header, 0);
  const size_t data_offset = LoadAt<uint32_t>(file, 10);
  const bool core = header_bytes == kCoreHeaderBytes;
  TFLQ_ENSURE((core || header_bytes >= kInfoHeaderBytes) && header_bytes <= header.size() &&
                  data_offset >= kFileHeaderBytes + header_bytes && data_offset <= file.size(),
              kCutOff);
  const int64_t height = core ? LoadAt<uint16_t>(header, 6) : LoadAt<int32_t>(header, 8);
  Bitmap bitmap = {.width = core ? LoadAt<uint16_t>(header, 4) : LoadAt<int32_t>(header, 4),
                   .height = std::abs(height),
                   .top_down = height < 0,
                   .bits = LoadAt<uint16_t>(header, core ? 10 : 14),
                   .compression = core ? uint32_t{kPlain} : LoadAt<uint32_t>(header, 16),
                   .data = file.subspan(data_offset)};
  if (!IsSupported(bitmap.compression, bitmap.bits)) {
    return Unsupported("BMP compression ", bitmap.compression, " with ", bitmap.bits,
                       " bits a pixel is not supported");
  }
  TFLQ_RETURN_IF_ERROR(bitmap.bits <= 8 ? ReadPalette(header, header_bytes, bitmap)
                                        : ReadMasks(header, header_bytes, bitmap));
  return bitmap;
}

// The x-th of the palette indices that are packed from the high bits down.
uint8_t IndexAt(const uint8_t* packed, size_t x, size_t bits) {
  return packed[x * bits / 8] >> (8 - bits - x * bits % 8) & ((1 << bits) - 1);
}

uint32_t PixelAt(const Bitmap& bitmap, const uint8_t* row, size_t x) {
  if (bitmap.bits <= 8) return bitmap.palette[IndexAt(row, x, bitmap.bits)];
  const uint8_t* in = row + x * (bitmap.bits / 8);
  if (bitmap.bits == 24) return kOpaque | in[2] | in[1] << 8 | in[0] << 16;
  uint32_t stored = 0;
  std::memcpy(&stored, in, bitmap.bits / 8);
  uint32_t pixel = bitmap.masks[3] == 0 ? kOpaque : 0;
  for (size_t c = 0; c < 4; ++c) {
    const uint64_t mask = bitmap.masks[c];
    if (mask != 0) pixel |= (stored & mask) * 255 / mask << 8 * c;
  }
  return pixel;
}

void SetPixel(const Bitmap& bitmap, int64_t x, int64_t y, uint32_t pixel, Image& image) {
  if (x >= bitmap.width) return;
  std::memcpy(image.row(bitmap.top_down ? y : bitmap.height - 1 - y) + 4 * x, &pixel, 4);
}

absl::Status DecodeRuns(const Bitmap& bitmap, Image& image) {
  enum Escape { kEndOfRow, kEndOfImage, kMove };
  for (size_t i = 0; i < image.pixels(); ++i) {
    std::memcpy(image.row(0) + 4 * i, bitmap.palette.data(), 4);
  }
  std::span<const uint8_t> rest = bitmap.data;
  for (int64_t x = 0, y = 0; y < bitmap.height;) {
    TFLQ_ENSURE(rest.size() >= 2, kCutOff);
    const size_t count = rest[0];
    const uint8_t value = rest[1];
    rest = rest.subspan(2);
    if (count > 0) {
      for (size_t i = 0; i < count; ++i) {
        SetPixel(bitmap, x++, y, PixelAt(bitmap, &value, i % (8 / bitmap.bits)), image);
      }
    } else if (value == kEndOfRow) {
      x = 0;
      ++y;
    } else if (value == kEndOfImage) {
      break;
    } else {
      const size_t length = value == kMove ? 2 : (value * bitmap.bits + 15) / 16 * 2;
      TFLQ_ENSURE(rest.size() >= length, kCutOff);
      if (value == kMove) {
        x += rest[0];
        y += rest[1];
      } else {
        for (size_t i = 0; i < value; ++i) {
          SetPixel(bitmap, x++, y, PixelAt(bitmap, rest.data(), i), image);
        }
      }
      rest = rest.subspan(length);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Image> DecodeBmp(std::span<const uint8_t> file, const Limits& limits) {
  TFLQ_ASSIGN_OR_RETURN(const Bitmap bitmap, ReadHeader(file));
  TFLQ_RETURN_IF_ERROR(CheckImageSize(bitmap.width, bitmap.height, limits));
  // Some writers leave out the padding of the last row.
  const size_t needed =
      bitmap.stride() * (bitmap.height - 1) + (bitmap.width * bitmap.bits + 7) / 8;
  TFLQ_ENSURE(bitmap.run_length() || bitmap.data.size() >= needed, kCutOff);
  Image image(static_cast<int32_t>(bitmap.width), static_cast<int32_t>(bitmap.height), 4);
  if (bitmap.run_length()) {
    TFLQ_RETURN_IF_ERROR(DecodeRuns(bitmap, image));
    return image;
  }
  for (int64_t y = 0; y < bitmap.height; ++y) {
    const uint8_t* row = &bitmap.data[y * bitmap.stride()];
    for (int64_t x = 0; x < bitmap.width; ++x)
      SetPixel(bitmap, x, y, PixelAt(bitmap, row, x), image);
  }
  return image;
}

}  // namespace tflq::data_io
