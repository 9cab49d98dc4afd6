#include "verification/metric/tensors.h"

#include "runtime/session.h"

namespace tflq {

void RealOutput::Assign(const TensorView& view) {
  shape = view.shape;
  ToReal(view, values);
}

std::vector<float> RealValues(const Array& array) {
  const Tensor plain;
  std::vector<float> values;
  ToReal({&plain, array.type, array.shape, const_cast<uint8_t*>(array.bytes.data())}, values);
  return values;
}

std::optional<ImageShape> AsImage(const Shape& shape) {
  if ((shape.size() != 3 && shape.size() != 4) || NumElements(shape) == 0) return std::nullopt;
  const std::span last = std::span(shape).last(3);
  const auto holds_channels = [](int32_t size) { return size == 1 || size == 3 || size == 4; };
  if (holds_channels(last[2])) return ImageShape{last[0], last[1], last[2]};
  if (holds_channels(last[0])) return ImageShape{last[1], last[2], last[0], /*planar=*/true};
  return std::nullopt;
}

}  // namespace tflq
