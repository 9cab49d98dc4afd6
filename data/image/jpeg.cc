#include <csetjmp>
#include <cstdio>
#include <vector>

// Each of these needs the headers before it.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "data/byte_source.h"
#include "data/image/decode.h"

namespace tflq::data_io {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;
// Each scan of a progressive file is a pass over the whole image. Encoders write about ten.
constexpr int kMostScans = 256;

// libjpeg reports errors by longjmp, so the steps that call it hold nothing with a destructor.
class JpegDecoder {
 public:
  JpegDecoder() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = Fail;
    errors_.emit_message = Warn;
    progress_.progress_monitor = CountScans;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&info_); }

  bool ReadHeader(std::span<const uint8_t> file) {
    if (setjmp(escape_) != 0) return false;
    jpeg_create_decompress(&info_);
    info_.progress = &progress_;
    jpeg_mem_src(&info_, file.data(), file.size());
    jpeg_save_markers(&info_, kExifMarker, 0xffff);
    jpeg_read_header(&info_, TRUE);
    if (info_.num_components == 3) info_.out_color_space = JCS_EXT_RGBA;
    return true;
  }

  bool ReadRows(uint8_t** rows) {
    if (setjmp(escape_) != 0) return false;
    jpeg_start_decompress(&info_);
    while (info_.output_scanline < info_.output_height) {
      jpeg_read_scanlines(&info_, rows + info_.output_scanline,
                          info_.output_height - info_.output_scanline);
    }
    return true;
  }

  int Orientation() const {
    for (auto* marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const std::span<const uint8_t> data(marker->data, marker->data_length);
      if (AsText(data).starts_with(kExifPrefix)) return ExifOrientation(data);
    }
    return 1;
  }

  const jpeg_decompress_struct& info() const { return info_; }
  absl::Status error() const { return Invalid("the JPEG image cannot be decoded: ", message_); }

 private:
  static JpegDecoder& Self(j_common_ptr info) {
    return *static_cast<JpegDecoder*>(info->client_data);
  }

  [[noreturn]] static void Fail(j_common_ptr info) {
    info->err->format_message(info, Self(info).message_);
    std::longjmp(Self(info).escape_, 1);
  }

  // After most warnings libjpeg makes up the pixels that it lacks. A baseline file that lacks only
  // its end marker is whole; if pixels are missing too, another warning follows.
  static void Warn(j_common_ptr info, int level) {
    const int code = info->err->msg_code;
    const bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                          code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL ||
                          (code == JWRN_JPEG_EOF && Self(info).info_.progressive_mode == FALSE);
    if (level < 0 && !harmless) Fail(info);
  }

  static void CountScans(j_common_ptr info) {
    JpegDecoder& self = Self(info);
    if (self.info_.input_scan_number <= kMostScans) return;
    std::snprintf(self.message_, sizeof(self.message_), "it has over %d scans", kMostScans);
    std::longjmp(self.escape_, 1);
  }

  jpeg_decompress_struct info_ = {};
  jpeg_error_mgr errors_ = {};
  jpeg_progress_mgr progress_ = {};
  std::jmp_buf escape_ = {};
  char message_[JMSG_LENGTH_MAX] = {};
};

}  // namespace

absl::StatusOr<Image> DecodeJpeg(std::span<const uint8_t> file, const Limits& limits) {
  JpegDecoder decoder;
  if (!decoder.ReadHeader(file)) return decoder.error();
  const jpeg_decompress_struct& info = decoder.info();
  const int components = info.num_components;
  TFLQ_ENSURE(components == 1 || components == 3 || components == 4, "the JPEG image has ",
              components, " channels");
  TFLQ_RETURN_IF_ERROR(CheckImageSize(info.image_width, info.image_height, limits));
  Image image(static_cast<int32_t>(info.image_width), static_cast<int32_t>(info.image_height),
              components == 1 ? 1 : 4);
  std::vector<uint8_t*> rows = image.RowPointers();
  if (!decoder.ReadRows(rows.data())) return decoder.error();
  // CMYK inks are stored inverted, as Adobe's programs write them, so black scales the others.
  if (components == 4) MultiplyByFourth(image, /*then_opaque=*/true);
  return Upright(std::move(image), decoder.Orientation());
}

}  // namespace tflq::data_io
