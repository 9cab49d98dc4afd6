// BMP, GIF and PNM images, through stb_image.

#include <re2/re2.h>
#include <stb_image.h>

#include <algorithm>

#include "data/byte_source.h"
#include "data/image/decode.h"

namespace tflq::data_io {
namespace {

struct StbPixels {
  int width = 0;
  int height = 0;
  int channels = 0;
  std::unique_ptr<void, void (*)(void*)> samples = {nullptr, stbi_image_free};
};

// `load` is stb_image's function for 8 or 16 bits. With 0 channels, the file's own are kept.
template <typename Load>
absl::StatusOr<StbPixels> LoadWithStb(std::span<const uint8_t> file, Load load, int channels,
                                      const Limits& limits) {
  StbPixels pixels;
  TFLQ_ENSURE(stbi_info_from_memory(file.data(), std::min<size_t>(file.size(), INT32_MAX),
                                    &pixels.width, &pixels.height, nullptr),
              "the image is damaged, or a BMP file with compression; convert it to PNG");
  TFLQ_RETURN_IF_ERROR(CheckImageSize(pixels.width, std::abs(int64_t{pixels.height}), limits));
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
                                [](void* c) -> int { return Cursor::Of(c).position < 0; }};
  pixels.samples.reset(
      load(&io, &cursor, &pixels.width, &pixels.height, &pixels.channels, channels));
  TFLQ_ENSURE(pixels.samples && cursor.position >= 0, "the image is cut off or damaged");
  return pixels;
}

}  // namespace

absl::StatusOr<Image> DecodeBmpOrGif(std::span<const uint8_t> file, const Limits& limits) {
  TFLQ_ASSIGN_OR_RETURN(const StbPixels pixels,
                        LoadWithStb(file, stbi_load_from_callbacks, 4, limits));
  Image image(pixels.width, pixels.height, 4);
  std::memcpy(image.row(0), pixels.samples.get(), 4 * image.pixels());
  return image;
}

// stb_image hands back the stored bytes, and does not tell the value that the header calls white,
// nor whether bytes are missing. Up to 255 that value is scaled to 255; deeper ones stay as stored.
absl::StatusOr<Image> DecodePnm(std::span<const uint8_t> file, const Limits& limits) {
  constexpr char kDamaged[] = "the PNM image is cut off or damaged";
  static const RE2 kHeader(R"(P[56](?:(?:\s|#[^\r\n]*[\r\n])+(\d{1,9})){3}\s)", RE2::Latin1);
  if (file[1] < '5') {
    return Unsupported("of PNM images, only binary PGM and PPM are read; convert it to PNG");
  }
  re2::StringPiece raster(AsText(file).data(), file.size());
  int white = 0;
  TFLQ_ENSURE(RE2::Consume(&raster, kHeader, &white) && white > 0, kDamaged);
  const bool deep = white > 255;
  TFLQ_ASSIGN_OR_RETURN(const StbPixels pixels,
                        deep ? LoadWithStb(file, stbi_load_16_from_callbacks, 0, limits)
                             : LoadWithStb(file, stbi_load_from_callbacks, 0, limits));
  Image image(pixels.width, pixels.height, pixels.channels == 1 ? 1 : 4, deep ? 16 : 8);
  TFLQ_ENSURE(raster.size() >= image.pixels() * pixels.channels * (deep ? 2 : 1), kDamaged);
  const auto* next = static_cast<const uint8_t*>(pixels.samples.get());
  for (size_t i = 0; i < image.pixels() * image.depth(); ++i) {
    const bool is_alpha = image.depth() == 4 && i % 4 == 3;
    if (deep) {
      image.values()[i] = static_cast<float>(is_alpha ? 65535 : next[0] << 8 | next[1]);
    } else {
      image.row(0)[i] = is_alpha ? 255 : std::min((*next * 255 + white / 2) / white, 255);
    }
    if (!is_alpha) next += deep ? 2 : 1;
  }
  return image;
}

}  // namespace tflq::data_io
