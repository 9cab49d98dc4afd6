#ifndef TFLQ_DATA_IMAGE_IMAGE_H_
#define TFLQ_DATA_IMAGE_IMAGE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/limits.h"
#include "base/status.h"

namespace tflq::data_io {

// Rows of 8-bit pixels without gaps: grey (depth 1), or red, green, blue and alpha (depth 4).
class Image {
 public:
  // The pixels are not initialized.
  Image(int32_t width, int32_t height, int32_t depth)
      : width_(width),
        height_(height),
        depth_(depth),
        bytes_(std::make_unique_for_overwrite<uint8_t[]>(row_bytes() * height)) {}

  int32_t width() const { return width_; }
  int32_t height() const { return height_; }
  int32_t depth() const { return depth_; }
  size_t pixels() const { return static_cast<size_t>(width_) * height_; }
  size_t row_bytes() const { return static_cast<size_t>(width_) * depth_; }
  uint8_t* row(size_t y) { return bytes_.get() + y * row_bytes(); }
  const uint8_t* row(size_t y) const { return bytes_.get() + y * row_bytes(); }
  std::vector<uint8_t*> RowPointers();

 private:
  int32_t width_;
  int32_t height_;
  int32_t depth_;
  std::unique_ptr<uint8_t[]> bytes_;
};

absl::Status CheckImageSize(int64_t width, int64_t height, const Limits& limits);

// By the weights of ITU-R BT.601. Alpha is dropped.
Image ToGrey(Image image);
// Grey becomes opaque colour.
Image ToColor(Image image);
// Turns and mirrors an image with this EXIF orientation, 1 to 8, upright.
Image Upright(Image image, int orientation);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_IMAGE_IMAGE_H_
