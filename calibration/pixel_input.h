#ifndef TFLQ_CALIBRATION_PIXEL_INPUT_H_
#define TFLQ_CALIBRATION_PIXEL_INPUT_H_

#include <functional>
#include <vector>

#include "base/status.h"
#include "graph/types.h"

namespace tflq {

// How an input takes an image, for code that makes its own.
struct PixelInput {
  // With a size for each free extent.
  Shape shape;
  int64_t height = 0;
  int64_t width = 0;
  // Each channel is a plane of its own: NCHW.
  bool planar = false;
  // For each channel, a pixel of 0..255 is fed as black + level * pixel.
  std::vector<float> black = {};
  std::vector<float> level = {};
  // Takes float32 values to the type that samples have. Null if that is float32.
  std::function<absl::Status(Array&)> narrow = nullptr;
};

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_PIXEL_INPUT_H_
