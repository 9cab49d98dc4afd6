#include <png.h>

#include <csetjmp>
#include <cstdio>
#include <cstring>

#include "data/byte_source.h"
#include "data/image/decode.h"

namespace tflq::data_io {
namespace {

// libpng reports errors by longjmp, so the steps that call it hold nothing with a destructor.
class PngDecoder {
 public:
  explicit PngDecoder(std::span<const uint8_t> file)
      : rest_(file),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, Fail, Warn)),
        info_(png_create_info_struct(png_)) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  bool ReadHeader() {
    if (info_ == nullptr) return false;
    if (setjmp(png_jmpbuf(png_)) != 0) return false;
    png_set_read_fn(png_, this, Supply);
    // Some programs write wrong CRCs. The checksum of the compressed pixels still finds damage.
    png_set_crc_action(png_, PNG_CRC_QUIET_USE, PNG_CRC_QUIET_USE);
    png_read_info(png_, info_);
    return true;
  }

  bool ReadRows(uint8_t** rows, bool as_stored) {
    if (setjmp(png_jmpbuf(png_)) != 0) return false;
    const bool color = !as_stored && !is_grey();
    as_stored ? png_set_packing(png_) : png_set_expand(png_);
    png_set_swap(png_);
    if (color) {
      png_set_gray_to_rgb(png_);
      png_set_add_alpha(png_, 0xffff, PNG_FILLER_AFTER);
    }
    png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    if (png_get_rowbytes(png_, info_) != width() * (color ? 4 : 1) * bits() / 8) {
      png_error(png_, "unexpected pixel format");
    }
    png_read_image(png_, rows);
    // The pixels are whole, so a missing or damaged end of the file does no harm.
    if (setjmp(png_jmpbuf(png_)) == 0) png_read_end(png_, info_);
    return true;
  }

  bool has_one_channel() const { return png_get_channels(png_, info_) == 1; }

  int Orientation() const {
    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    return png_get_eXIf_1(png_, info_, &size, &exif) != 0 ? ExifOrientation({exif, size}) : 1;
  }

  bool is_grey() const {
    return png_get_color_type(png_, info_) == PNG_COLOR_TYPE_GRAY &&
           png_get_valid(png_, info_, PNG_INFO_tRNS) == 0;
  }
  int bits() const { return png_get_bit_depth(png_, info_) == 16 ? 16 : 8; }
  size_t width() const { return png_get_image_width(png_, info_); }
  size_t height() const { return png_get_image_height(png_, info_); }
  absl::Status error() const { return Invalid("the PNG image cannot be decoded: ", message_); }

 private:
  [[noreturn]] static void Fail(png_structp png, const char* message) {
    auto& self = *static_cast<PngDecoder*>(png_get_error_ptr(png));
    std::snprintf(self.message_, sizeof(self.message_), "%s", message);
    png_longjmp(png, 1);
  }

  static void Warn(png_structp png, const char* message) {
    if (std::strstr(message, "ADLER32") || std::strstr(message, "data check")) Fail(png, message);
  }

  static void Supply(png_structp png, png_bytep out, size_t length) {
    auto& self = *static_cast<PngDecoder*>(png_get_io_ptr(png));
    if (length > self.rest_.size()) png_error(png, "the file is cut off");
    if (length > 0) std::memcpy(out, self.rest_.data(), length);
    self.rest_ = self.rest_.subspan(length);
  }

  char message_[128] = "out of memory";
  std::span<const uint8_t> rest_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

absl::StatusOr<Image> DecodePng(std::span<const uint8_t> file, const Limits& limits,
                                bool as_stored) {
  PngDecoder decoder(file);
  if (!decoder.ReadHeader()) return decoder.error();
  const auto width = static_cast<int32_t>(decoder.width());
  const auto height = static_cast<int32_t>(decoder.height());
  TFLQ_RETURN_IF_ERROR(CheckImageSize(width, height, limits));
  as_stored &= decoder.has_one_channel();
  Image image(width, height, as_stored || decoder.is_grey() ? 1 : 4, decoder.bits());
  std::vector<uint8_t*> rows = image.RowPointers();
  if (!decoder.ReadRows(rows.data(), as_stored)) return decoder.error();
  // A row's 16-bit values fill its first half, so they are widened from the end backwards.
  const size_t count = image.deep() ? image.row_bytes() / sizeof(float) : 0;
  for (size_t y = 0; y < rows.size(); ++y) {
    for (size_t i = count; i-- > 0;) {
      image.values()[y * count + i] = LoadAt<uint16_t>({rows[y], 2 * count}, 2 * i);
    }
  }
  return Upright(std::move(image), as_stored ? 1 : decoder.Orientation());
}

}  // namespace tflq::data_io
