#include "converter/core/encoding.h"

#include <cmath>

namespace tflq {
namespace {

// Products of two scales must stay normal floats, or XNNPACK refuses the model.
constexpr float kLeastScale = 1e-15f;
// Adding this and truncating gives what std::round does, without a call for each value of a table.
constexpr double kUnderHalf = 0.49999999999999994;

template <typename T>
Bytes EncodeAs(std::span<const float> values, const Encoding& encoding) {
  const IntegerBounds bounds = BoundsOf(encoding.type);
  const auto most = static_cast<double>(std::min<int64_t>(bounds.hi, int64_t{1} << 46));
  const double least = std::max(static_cast<double>(bounds.lo), -most - 1);
  const auto [scale, zero_point] = encoding.params;
  std::vector<T> stored(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const double steps = std::isnan(values[i]) ? 0 : double{values[i]} / scale;
    const double held = std::clamp(steps, least - zero_point, most - zero_point);
    stored[i] =
        static_cast<T>(static_cast<int64_t>(held + std::copysign(kUnderHalf, held)) + zero_point);
  }
  return Bytes::Of(std::move(stored));
}

}  // namespace

Encoding EncodingFor(Range range, DType type, bool symmetric) {
  range = WithZero(range);
  // Any scale holds an all-zero tensor. An ordinary one keeps biases and ratios within bounds.
  if (range.magnitude() < kLeastScale) range = {0, 1};
  const IntegerBounds bounds = BoundsOf(type);
  if (symmetric || type == DType::kInt16) {
    return {type, {std::max(range.magnitude() / static_cast<float>(bounds.hi), kLeastScale), 0}};
  }
  const auto steps = static_cast<double>(bounds.hi - bounds.lo);
  const double scale = std::max<double>((double{range.hi} - range.lo) / steps, kLeastScale);
  const double below_zero = std::min(std::round(-range.lo / scale), steps);
  return {type,
          {static_cast<float>(scale),
           static_cast<int32_t>(bounds.lo + static_cast<int64_t>(below_zero))}};
}

Range RangeOf(const Encoding& encoding) {
  const IntegerBounds bounds = BoundsOf(encoding.type);
  const auto [scale, zero_point] = encoding.params;
  return {scale * static_cast<float>(bounds.lo - zero_point),
          scale * static_cast<float>(bounds.hi - zero_point)};
}

Encoding AsInt8(Encoding encoding) {
  if (encoding.type != DType::kUint8) return encoding;
  return {DType::kInt8, {encoding.params.scale, encoding.params.zero_point - 128}};
}

Encoding AsUint8(Encoding encoding) {
  if (encoding.type != DType::kInt8) return encoding;
  return {DType::kUint8, {encoding.params.scale, encoding.params.zero_point + 128}};
}

std::optional<Encoding> TrainedEncoding(const Tensor& tensor) {
  if (!tensor.trained || tensor.trained->quant.scale.size() != 1) return std::nullopt;
  const Encoding encoding = AsInt8({tensor.trained->type, tensor.trained->quant.affine()});
  if (encoding.type != DType::kInt8 && encoding.type != DType::kInt16) return std::nullopt;
  return encoding;
}

bool CanEncode(const Encoding& encoding) {
  using enum DType;
  constexpr DType kTypes[] = {kInt8, kUint8, kInt16, kInt32, kInt64};
  return std::ranges::count(kTypes, encoding.type) > 0 && std::isnormal(encoding.params.scale);
}

Bytes Encode(std::span<const float> values, const Encoding& encoding) {
  switch (encoding.type) {
    case DType::kUint8:
      return EncodeAs<uint8_t>(values, encoding);
    case DType::kInt16:
      return EncodeAs<int16_t>(values, encoding);
    case DType::kInt32:
      return EncodeAs<int32_t>(values, encoding);
    case DType::kInt64:
      return EncodeAs<int64_t>(values, encoding);
    default:
      return EncodeAs<int8_t>(values, encoding);
  }
}

}  // namespace tflq
