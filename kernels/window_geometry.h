#ifndef TFLQ_KERNELS_WINDOW_GEOMETRY_H_
#define TFLQ_KERNELS_WINDOW_GEOMETRY_H_

#include <cstdint>

namespace tflq {

// A window that slides over images laid out as [batch, height, width, channels]. Output row y and
// filter row k meet input row y * stride_h + k * dilation_h - pad_top, and likewise for columns.
// What falls outside the image contributes nothing.
struct WindowGeometry {
  int32_t batch = 1;
  int32_t in_h = 1;
  int32_t in_w = 1;
  int32_t in_c = 1;
  int32_t out_h = 1;
  int32_t out_w = 1;
  int32_t filter_h = 1;
  int32_t filter_w = 1;
  int32_t stride_h = 1;
  int32_t stride_w = 1;
  int32_t dilation_h = 1;
  int32_t dilation_w = 1;
  int32_t pad_top = 0;
  int32_t pad_left = 0;

  int64_t taps() const { return int64_t{filter_h} * filter_w; }
  int64_t input_row(int64_t y, int64_t k) const { return y * stride_h + k * dilation_h - pad_top; }
  int64_t input_column(int64_t x, int64_t k) const {
    return x * stride_w + k * dilation_w - pad_left;
  }
};

}  // namespace tflq

#endif  // TFLQ_KERNELS_WINDOW_GEOMETRY_H_
