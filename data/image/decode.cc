#include "data/image/decode.h"

#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>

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
