#include <tiffio.h>

#include <algorithm>
#include <cstdarg>

#include "data/byte_source.h"
#include "data/image/decode.h"

namespace tflq::data_io {
namespace {

template <typename T>
T TiffField(TIFF* tiff, uint32_t tag) {
  T value = 0;
  TIFFGetFieldDefaulted(tiff, tag, &value);
  return value;
}

int KeepTiffError(TIFF*, void* kept, const char*, const char* format, va_list arguments) {
  if (kept != nullptr) std::vsnprintf(static_cast<char*>(kept), 128, format, arguments);
  return 1;
}

// Copies grey or RGB samples of type T, with or without alpha, from strips or tiles.
template <typename T, typename Out>
bool ReadTiffSamples(TIFF* tiff, const Image& image, const Limits& limits, Out* out) {
  const size_t samples = TiffField<uint16_t>(tiff, TIFFTAG_SAMPLESPERPIXEL);
  const bool separate = TiffField<uint16_t>(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  const bool tiled = TIFFIsTiled(tiff) != 0;
  const size_t width = image.width();
  const size_t height = image.height();
  const size_t columns = tiled ? TiffField<uint32_t>(tiff, TIFFTAG_TILEWIDTH) : width;
  const size_t rows =
      tiled ? TiffField<uint32_t>(tiff, TIFFTAG_TILELENGTH)
            : std::min<size_t>(TiffField<uint32_t>(tiff, TIFFTAG_ROWSPERSTRIP), height);
  if (!CheckImageSize(columns, rows, limits).ok()) return false;
  const size_t together = separate ? 1 : samples;
  std::vector<T> block(columns * rows * together);
  const size_t bytes = block.size() * sizeof(T);
  std::fill_n(out, image.pixels() * image.depth(), sizeof(T) == 2 ? 65535 : 255);  // Opaque.
  for (size_t plane = 0; plane < samples; plane += together) {
    for (size_t top = 0; top < height; top += rows) {
      for (size_t left = 0; left < width; left += columns) {
        const tmsize_t got =
            tiled ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, left, top, 0, plane),
                                        block.data(), bytes)
                  : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane), block.data(),
                                         bytes);
        if (got < 0) return false;
        for (size_t y = 0; y < std::min(rows, height - top); ++y) {
          for (size_t x = 0; x < std::min(columns, width - left); ++x) {
            std::copy_n(&block[(y * columns + x) * together], together,
                        out + ((top + y) * width + left + x) * image.depth() + plane);
          }
        }
      }
    }
  }
  return true;
}

}  // namespace

absl::StatusOr<Image> DecodeTiff(std::span<const uint8_t> file, const Limits& limits) {
  char message[128] = "it is damaged";
  Cursor cursor = {MemoryBytes({file.begin(), file.end()})};
  TIFFOpenOptions* options = TIFFOpenOptionsAlloc();
  TIFFOpenOptionsSetErrorHandlerExtR(options, KeepTiffError, message);
  TIFFOpenOptionsSetWarningHandlerExtR(options, KeepTiffError, nullptr);
  TIFFOpenOptionsSetMaxSingleMemAlloc(options, std::max(16 * limits.image_pixels, kResidentBytes));
  const auto read = [](void* c, void* out, tmsize_t size) -> tmsize_t {
    return Cursor::Of(c).Read(out, size);
  };
  const std::unique_ptr<TIFF, void (*)(TIFF*)> owner(
      TIFFClientOpenExt(
          "", "rm", &cursor, read, read,
          [](void* c, toff_t to, int whence) -> toff_t { return Cursor::Of(c).Seek(to, whence); },
          [](void*) { return 0; }, [](void* c) -> toff_t { return Cursor::Of(c).source->size(); },
          nullptr, nullptr, options),
      TIFFClose);
  TIFFOpenOptionsFree(options);
  TIFF* tiff = owner.get();
  TFLQ_ENSURE(tiff, "the TIFF image cannot be decoded: ", message);
  const auto width = TiffField<uint32_t>(tiff, TIFFTAG_IMAGEWIDTH);
  const auto height = TiffField<uint32_t>(tiff, TIFFTAG_IMAGELENGTH);
  TFLQ_RETURN_IF_ERROR(CheckImageSize(width, height, limits));
  const int bits = TiffField<uint16_t>(tiff, TIFFTAG_BITSPERSAMPLE);
  const int samples = TiffField<uint16_t>(tiff, TIFFTAG_SAMPLESPERPIXEL);
  const int format = TiffField<uint16_t>(tiff, TIFFTAG_SAMPLEFORMAT);
  const int colors = TiffField<uint16_t>(tiff, TIFFTAG_PHOTOMETRIC);
  const int orientation = TiffField<uint16_t>(tiff, TIFFTAG_ORIENTATION);
  // libtiff's conversion to RGBA would cut samples to 8 bits and multiply them by alpha, so it
  // serves only for palettes, inks and the like.
  const bool plain =
      bits >= 8 && (colors == PHOTOMETRIC_RGB ? samples == 3 || samples == 4
                                              : colors == PHOTOMETRIC_MINISBLACK && samples == 1);
  const bool is_whole = format == SAMPLEFORMAT_UINT && (bits <= 8 || (plain && bits == 16));
  const bool is_float = format == SAMPLEFORMAT_IEEEFP && plain && bits == 32;
  if ((!is_whole && !is_float) || (colors == PHOTOMETRIC_MINISBLACK && samples > 2)) {
    return Unsupported("this TIFF image of ", samples, " channels of ", bits,
                       " bits is not grey or RGB in uint8, uint16 or float32; save it as .npy");
  }
  Image image(width, height, plain && samples == 1 ? 1 : 4, std::max(bits, 8));
  const bool decoded =
      !plain       ? TIFFReadRGBAImageOriented(tiff, width, height,
                                               reinterpret_cast<uint32_t*>(image.row(0)), orientation, 1)
      : bits == 8  ? ReadTiffSamples<uint8_t>(tiff, image, limits, image.row(0))
      : bits == 16 ? ReadTiffSamples<uint16_t>(tiff, image, limits, image.values())
                   : ReadTiffSamples<float>(tiff, image, limits, image.values());
  TFLQ_ENSURE(decoded, "the TIFF image cannot be decoded: ", message);
  return Upright(std::move(image), orientation);
}

}  // namespace tflq::data_io
