#ifndef TFLQ_VERIFICATION_METRIC_TENSORS_H_
#define TFLQ_VERIFICATION_METRIC_TENSORS_H_

#include <optional>
#include <vector>

#include "runtime/kernel.h"

// Inputs and outputs, as metrics look at them.

namespace tflq {

// An output's values, dequantized.
struct RealOutput {
  Shape shape;
  std::vector<float> values;

  // Keeps the allocation.
  void Assign(const TensorView& view);
};

std::vector<float> RealValues(const Array& array);

struct ImageShape {
  int32_t height = 0;
  int32_t width = 0;
  int32_t channels = 0;
  // Each channel is a plane of its own: NCHW.
  bool planar = false;

  int64_t pixels() const { return int64_t{height} * width; }
  // The place of a value of the batch's first image.
  int64_t Offset(int64_t pixel, int32_t channel) const {
    return planar ? channel * pixels() + pixel : pixel * channels + channel;
  }
};

// For an input with 1, 3 or 4 channels, last or first, and with or without a batch axis.
std::optional<ImageShape> AsImage(const Shape& shape);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_METRIC_TENSORS_H_
