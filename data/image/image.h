#ifndef TFLQ_DATA_IMAGE_IMAGE_H_
#define TFLQ_DATA_IMAGE_IMAGE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/limits.h"
#include "base/status.h"

namespace tflq::data_io {

// Rows of pixels without gaps: grey (depth 1), or red, green, blue and alpha (depth 4). An image of
// 8 bits holds bytes. A deep one, from a file of 16-bit integers or of 32-bit floats, holds floats.
class Image {
 public:
  // The pixels are not initialized.
  Image(int32_t width, int32_t height, int32_t depth, int32_t bits = 8)
      : width_(width),
        height_(height),
        depth_(depth),
        bits_(bits),
        bytes_(std::make_unique_for_overwrite<uint8_t[]>(row_bytes() * height)) {}

  int32_t width() const { return width_; }
  int32_t height() const { return height_; }
  int32_t depth() const { return depth_; }
  size_t pixels() const { return static_cast<size_t>(width_) * height_; }
  int32_t bits() const { return bits_; }
  bool deep() const { return bits_ > 8; }
  size_t pixel_bytes() const { return depth_ * (deep() ? sizeof(float) : 1); }
  size_t row_bytes() const { return width_ * pixel_bytes(); }
  float* values() const { return reinterpret_cast<float*>(bytes_.get()); }
  uint8_t* row(size_t y) { return bytes_.get() + y * row_bytes(); }
  const uint8_t* row(size_t y) const { return bytes_.get() + y * row_bytes(); }
  std::vector<uint8_t*> RowPointers();

 private:
  int32_t width_;
  int32_t height_;
  int32_t depth_;
  int32_t bits_;
  std::unique_ptr<uint8_t[]> bytes_;
};

absl::Status CheckImageSize(int64_t width, int64_t height, const Limits& limits);

// These three are for images of 8 bits.
// By the weights of ITU-R BT.601. Alpha is dropped.
Image ToGrey(Image image);
// Grey becomes opaque colour.
Image ToColor(Image image);
// Scales the first three channels of each pixel by its fourth.
void MultiplyByFourth(Image& image, bool then_opaque);
// Turns and mirrors an image with this EXIF orientation, 1 to 8, upright.
Image Upright(Image image, int orientation);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_IMAGE_IMAGE_H_
