#ifndef TFLQ_KERNELS_POOLING_H_
#define TFLQ_KERNELS_POOLING_H_

#include <algorithm>
#include <cstdint>

#include "base/range.h"
#include "kernels/element.h"
#include "kernels/window_geometry.h"

namespace tflq {

enum class Pooling { kAverage, kMaximum, kRootMeanSquare };

// Only cells inside the image count, and every window has some. There is no dilation. Integer
// averages are of the stored values, with ties away from zero; kRootMeanSquare is for floats.
struct PoolSpec {
  WindowGeometry window;
  Pooling kind = Pooling::kAverage;
  Element type = Element::kFloat;
  // Of the stored output values.
  Range clamp = kAllReals;
};

// The part of a window that lies inside the image.
struct PoolCells {
  int64_t first_pixel = 0;
  int64_t rows = 0;
  int64_t columns = 0;
};

inline PoolCells CellsAt(const WindowGeometry& window, int64_t image, int64_t y, int64_t x) {
  const int64_t top = std::max<int64_t>(window.input_row(y, 0), 0);
  const int64_t left = std::max<int64_t>(window.input_column(x, 0), 0);
  return {(image * window.in_h + top) * window.in_w + left,
          std::min<int64_t>(window.input_row(y, window.filter_h), window.in_h) - top,
          std::min<int64_t>(window.input_column(x, window.filter_w), window.in_w) - left};
}

}  // namespace tflq

#endif  // TFLQ_KERNELS_POOLING_H_
