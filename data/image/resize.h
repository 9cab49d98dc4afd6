#ifndef TFLQ_DATA_IMAGE_RESIZE_H_
#define TFLQ_DATA_IMAGE_RESIZE_H_

#include <cstdint>

#include "calibration/labels.h"
#include "data/image/image.h"
#include "data/options.h"

namespace tflq::data_io {

// Antialiased bilinear resampling, with the arithmetic of Pillow's BILINEAR. The modes are its
// Image.resize, ImageOps.fit and ImageOps.pad, which adds `fill`. With `weigh_by_alpha`, the colour
// of transparent pixels does not count.
Image Resize(Image image, int32_t width, int32_t height, ResizeMode mode,
             bool weigh_by_alpha = false, float fill = 0);

// The part of an image that Resize's result shows, in the image's pixels.
Rectangle ViewAfterResize(int32_t from_width, int32_t from_height, int32_t width, int32_t height,
                          ResizeMode mode);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_IMAGE_RESIZE_H_
