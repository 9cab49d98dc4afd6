#include "data/image/image.h"

#include <cstring>

namespace tflq::data_io {

std::vector<uint8_t*> Image::RowPointers() {
  std::vector<uint8_t*> rows(height_);
  for (size_t y = 0; y < rows.size(); ++y) rows[y] = row(y);
  return rows;
}

absl::Status CheckImageSize(int64_t width, int64_t height, const Limits& limits) {
  constexpr int64_t kLongestSide = int64_t{1} << 20;
  TFLQ_ENSURE(width > 0 && height > 0, "the image has no pixels");
  if (width > kLongestSide || height > kLongestSide) {
    return OverLimit("an image of ", width, " x ", height, " pixels has a side over ",
                     kLongestSide);
  }
  if (width * height <= limits.image_pixels) return absl::OkStatus();
  return OverLimit("an image of ", width, " x ", height, " pixels has more than ",
                   limits.image_pixels,
                   "; raise " TFLQ_OPTION(limit) " image-pixels if that is meant");
}

Image ToGrey(Image image) {
  if (image.depth() == 1) return image;
  Image grey(image.width(), image.height(), 1);
  const uint8_t* in = image.row(0);
  uint8_t* out = grey.row(0);
  for (size_t i = 0, count = image.pixels(); i < count; ++i, in += 4) {
    out[i] = (in[0] * 19595 + in[1] * 38470 + in[2] * 7471 + 0x8000) >> 16;
  }
  return grey;
}

Image ToColor(Image image) {
  if (image.depth() == 4) return image;
  Image color(image.width(), image.height(), 4);
  const uint8_t* in = image.row(0);
  uint8_t* out = color.row(0);
  for (size_t i = 0, count = image.pixels(); i < count; ++i) {
    const uint32_t pixel = in[i] * 0x010101U | 0xff000000U;
    std::memcpy(out + 4 * i, &pixel, 4);
  }
  return color;
}

void MultiplyByFourth(Image& image, bool then_opaque) {
  uint8_t* pixel = image.row(0);
  for (size_t i = 0; i < image.pixels(); ++i, pixel += 4) {
    for (int c = 0; c < 3; ++c) pixel[c] = (pixel[c] * pixel[3] + 127) / 255;
    if (then_opaque) pixel[3] = 255;
  }
}

Image Upright(Image image, int orientation) {
  if (orientation < 2 || orientation > 8) return image;
  const bool transposed = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const size_t step = image.pixel_bytes();
  Image upright(transposed ? image.height() : image.width(),
                transposed ? image.width() : image.height(), image.depth(), image.bits());
  for (int32_t y = 0; y < upright.height(); ++y) {
    uint8_t* out = upright.row(y);
    for (int32_t x = 0; x < upright.width(); ++x) {
      const int32_t column = transposed ? y : x;
      const int32_t row = transposed ? x : y;
      const uint8_t* in = image.row(from_bottom ? image.height() - 1 - row : row) +
                          step * (from_right ? image.width() - 1 - column : column);
      // A copy of a constant size is a single move.
      step == 4 ? std::memcpy(out + 4 * x, in, 4) : std::memcpy(out + step * x, in, step);
    }
  }
  return upright;
}

}  // namespace tflq::data_io
