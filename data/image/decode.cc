#include "data/image/decode.h"

#include <stb_image.h>
#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "data/byte_source.h"

namespace tflq::data_io {
namespace {

// Of an animation, the first frame.
absl::StatusOr<Image> DecodeWebp(std::span<const uint8_t> file, const Limits& limits) {
  constexpr char kDamaged[] = "the WebP image is cut off or damaged";
  const WebPData data = {file.data(), file.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> parts(WebPDemux(&data),
                                                                   WebPDemuxDelete);
  WebPIterator frame;
  TFLQ_ENSURE(WebPDemuxGetFrame(parts.get(), 1, &frame), kDamaged);
  TFLQ_RETURN_IF_ERROR(CheckImageSize(frame.width, frame.height, limits));
  Image image(frame.width, frame.height, 4);
  TFLQ_ENSURE(WebPDecodeRGBAInto(frame.fragment.bytes, frame.fragment.size, image.row(0),
                                 4 * image.pixels(), 4 * frame.width),
              kDamaged);
  WebPChunkIterator exif;
  if (!WebPDemuxGetChunk(parts.get(), "EXIF", 1, &exif)) return image;
  return Upright(std::move(image), ExifOrientation({exif.chunk.bytes, exif.chunk.size}));
}

// stb_image lacks BMP's run-length coding, which ImageMagick writes for palettes by default. This
// gives the same file with one byte for each pixel.
absl::StatusOr<std::vector<uint8_t>> ExpandBmpRuns(std::span<const uint8_t> file, size_t width,
                                                   size_t height, bool nibbles) {
  constexpr char kDamaged[] = "the BMP image is cut off or damaged";
  const size_t start = LoadAt<uint32_t>(file, 10);
  const size_t stride = (width + 3) / 4 * 4;
  TFLQ_ENSURE(start >= 54 && start <= file.size(), kDamaged);
  std::vector<uint8_t> plain(file.begin(), file.begin() + static_cast<ptrdiff_t>(start));
  plain[28] = 8;  // Bits for each pixel.
  plain[30] = 0;  // No compression.
  plain.resize(start + stride * height);
  for (size_t at = start, x = 0, y = 0; y < height && (y + 1 < height || x < width);) {
    TFLQ_ENSURE(at + 2 <= file.size(), kDamaged);
    // A count and a value, or 0 and then: 0 ends the row, 1 the image, 2 moves, n has n literals.
    const size_t run = file[at];
    const size_t code = file[at + 1];
    const size_t extra = run > 0 || code < 2 ? 0
                         : code == 2         ? 2
                                             : (nibbles ? (code + 1) / 2 : code);
    TFLQ_ENSURE(at + 2 + extra <= file.size(), kDamaged);
    for (size_t i = 0; i < (run > 0 ? run : code > 2 ? code : 0) && x < width; ++i) {
      const uint8_t byte = run > 0 ? code : file[at + 2 + (nibbles ? i / 2 : i)];
      plain[start + y * stride + x++] = !nibbles ? byte : i % 2 == 0 ? byte >> 4 : byte & 15;
    }
    if (run == 0 && code <= 2) {
      x = code == 2 ? x + file[at + 2] : 0;
      y += code == 2 ? file[at + 3] : code == 1 ? height : 1;
    }
    at += 2 + extra + extra % 2;
  }
  return plain;
}

absl::StatusOr<Image> DecodeBmpOrGif(std::span<const uint8_t> file, const Limits& limits) {
  int width = 0;
  int height = 0;
  const bool is_bmp = file[0] == 'B' && file.size() >= 54 && file[14] >= 40;
  if (const int coding = is_bmp ? file[30] : 0; coding == 1 || coding == 2) {
    width = LoadAt<int32_t>(file, 18);
    height = LoadAt<int32_t>(file, 22);
    TFLQ_RETURN_IF_ERROR(CheckImageSize(width, height, limits));
    TFLQ_ASSIGN_OR_RETURN(const auto plain, ExpandBmpRuns(file, width, height, coding == 2));
    return DecodeBmpOrGif(plain, limits);
  }
  TFLQ_ENSURE(stbi_info_from_memory(file.data(), std::min<size_t>(file.size(), INT32_MAX), &width,
                                    &height, nullptr),
              "the image is damaged, or of a kind of BMP that is not supported; save it as PNG");
  TFLQ_RETURN_IF_ERROR(CheckImageSize(width, std::abs(int64_t{height}), limits));
  // stb_image makes up zeros after the end of a file, so a read there is noted as position -1.
  Cursor cursor = {MemoryBytes({file.begin(), file.end()})};
  const stbi_io_callbacks io = {[](void* c, char* out, int size) {
                                  const auto count =
                                      static_cast<int>(Cursor::Of(c).Read(out, size));
                                  if (count == 0) Cursor::Of(c).position = -1;
                                  return count;
                                },
                                [](void* c, int count) {
                                  if (Cursor::Of(c).position >= 0)
                                    Cursor::Of(c).Seek(count, SEEK_CUR);
                                },
                                [](void*) { return 0; }};
  const std::unique_ptr<uint8_t, void (*)(void*)> pixels(
      stbi_load_from_callbacks(&io, &cursor, &width, &height, nullptr, 4), stbi_image_free);
  TFLQ_ENSURE(pixels && cursor.position >= 0, "the image is cut off or damaged");
  Image image(width, height, 4);
  std::copy_n(pixels.get(), 4 * image.pixels(), image.row(0));
  return image;
}

// PBM, PGM and PPM, as text (P1 to P3) or bytes (P4 to P6). stb_image reads only two of the six,
// and ignores the stated maximum. Up to 255 that maximum becomes white; deeper values stay as
// stored.
absl::StatusOr<Image> DecodePnm(std::span<const uint8_t> file, const Limits& limits) {
  constexpr char kDamaged[] = "the PNM image is cut off or damaged";
  std::string_view rest = AsText(file).substr(2);
  const auto number = [&](size_t digits = 9) {
    while (!rest.empty() && (absl::ascii_isspace(rest[0]) || rest[0] == '#')) {
      rest.remove_prefix(rest[0] == '#' ? std::min(rest.find_first_of("\r\n"), rest.size()) : 1);
    }
    int32_t value = -1;
    rest.remove_prefix(
        std::from_chars(rest.data(), rest.data() + std::min(digits, rest.size()), value).ptr -
        rest.data());
    return value;
  };
  const bool binary = file[1] >= '4';
  const bool bitmap = file[1] == '1' || file[1] == '4';
  const int32_t channels = file[1] == '3' || file[1] == '6' ? 3 : 1;
  const int32_t width = number();
  const int32_t height = number();
  const int32_t most = bitmap ? 1 : number();
  TFLQ_ENSURE(most > 0 && most <= 65535 && !rest.empty(), kDamaged);
  TFLQ_RETURN_IF_ERROR(CheckImageSize(width, height, limits));
  Image image(width, height, channels == 1 ? 1 : 4, most > 255 ? 16 : 8);
  const std::span<const uint8_t> raster = AsBytes(rest.substr(1));
  const size_t stride = bitmap ? (width + 7) / 8 : width * channels * image.bits() / 8;
  TFLQ_ENSURE(!binary || raster.size() >= stride * height, kDamaged);
  size_t out = 0;
  const auto put = [&](int32_t value) {
    if (image.deep())
      image.values()[out++] = static_cast<float>(value);
    else
      image.row(0)[out++] = ((bitmap ? 1 - value : value) * 255 + most / 2) / most;
  };
  for (size_t y = 0; y < height; ++y) {
    const uint8_t* row = binary ? &raster[y * stride] : nullptr;
    for (int32_t x = 0; x < width * channels; ++x) {
      const int32_t value = !binary        ? number(bitmap ? 1 : 9)
                            : bitmap       ? row[x / 8] >> (7 - x % 8) & 1
                            : image.deep() ? row[2 * x] << 8 | row[2 * x + 1]
                                           : row[x];
      TFLQ_ENSURE(value >= 0 && value <= most, kDamaged);
      put(value);
      if (channels == 3 && x % 3 == 2) put(image.deep() ? 65535 : most);
    }
  }
  return image;
}

absl::StatusOr<Image> DecodePngPicture(std::span<const uint8_t> file, const Limits& limits) {
  return DecodePng(file, limits, /*as_stored=*/false);
}

using Decoder = absl::StatusOr<Image> (*)(std::span<const uint8_t>, const Limits&);

Decoder DecoderFor(std::span<const uint8_t> start) {
  using namespace std::string_view_literals;  // NOLINT(google-build-using-namespace)
  const std::string_view text = AsText(start);
  if (text.size() < 8) return nullptr;
  if (text.starts_with("\xff\xd8")) return DecodeJpeg;
  if (text.starts_with("\x89PNG")) return DecodePngPicture;
  if (text.starts_with("RIFF") && text.substr(8).starts_with("WEBP")) return DecodeWebp;
  if (text.starts_with("GIF8")) return DecodeBmpOrGif;
  // The high byte of the header's size tells a BMP file from text that begins with these letters.
  if (text.starts_with("BM") && text.size() > 17 && text[17] == 0) return DecodeBmpOrGif;
  for (const std::string_view signature : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (text.starts_with(signature)) return DecodeTiff;
  }
  const bool is_pnm =
      text[0] == 'P' && text[1] >= '1' && text[1] <= '6' && absl::ascii_isspace(text[2]);
  return is_pnm ? DecodePnm : nullptr;
}

}  // namespace

bool IsImage(std::span<const uint8_t> start) { return DecoderFor(start) != nullptr; }

bool MayBeDeep(std::span<const uint8_t> start) {
  constexpr size_t kPngBitDepth = 24;
  const Decoder decoder = DecoderFor(start);
  return decoder == DecodeTiff || decoder == DecodePnm ||
         (decoder == DecodePngPicture && start.size() > kPngBitDepth && start[kPngBitDepth] == 16);
}

absl::StatusOr<Image> DecodeImage(std::span<const uint8_t> file, const Limits& limits) {
  if (const Decoder decoder = DecoderFor(file)) return decoder(file, limits);
  TFLQ_ENSURE(AsText(file).find("ftyp") != 4,
              "it is a HEIF or AVIF image; convert it to JPEG or PNG");
  return Invalid("not a JPEG, PNG, WebP, TIFF, GIF, BMP or PNM image");
}

int ExifOrientation(std::span<const uint8_t> exif) {
  constexpr uint64_t kOrientationTag = 0x112;
  constexpr uint64_t kEntryBytes = 12;
  if (AsText(exif).starts_with(kExifPrefix)) exif = exif.subspan(kExifPrefix.size());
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
