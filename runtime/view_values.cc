#include <algorithm>
#include <bit>

#include "graph/constants.h"
#include "kernels/quantize.h"
#include "runtime/session.h"

namespace tflq {
namespace {

template <typename T>
void Convert(const T* stored, Affine affine, std::vector<float>& values) {
  const double scale = affine.scale > 0 ? affine.scale : 1;
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<float>(scale * (static_cast<double>(stored[i]) - affine.zero_point));
  }
}

template <typename T>
void DequantizeOrConvert(const TensorView& view, std::vector<float>& values) {
  const Affine affine = view.affine();
  if (!(affine.scale > 0)) return Convert(view.As<T>(), {}, values);
  Dequantize(view.Span<const T>(), affine.scale, affine.zero_point, values.data());
}

}  // namespace

void ToReal(const TensorView& view, std::vector<float>& values) {
  const bool complex = view.type == DType::kComplex64 || view.type == DType::kComplex128;
  values.resize(view.size() * (complex ? 2 : 1));
  switch (view.type) {
    case DType::kFloat32:
    case DType::kComplex64:
      std::copy_n(view.As<float>(), values.size(), values.begin());
      return;
    case DType::kFloat64:
    case DType::kComplex128:
      return Convert(view.As<double>(), {}, values);
    case DType::kFloat16:
      std::ranges::transform(view.Span<uint16_t>(), values.begin(), HalfToFloat);
      return;
    case DType::kBfloat16:
      std::ranges::transform(view.Span<uint16_t>(), values.begin(),
                             [](uint32_t bits) { return std::bit_cast<float>(bits << 16); });
      return;
    case DType::kInt8:
      return DequantizeOrConvert<int8_t>(view, values);
    case DType::kUint8:
    case DType::kBool:
      return DequantizeOrConvert<uint8_t>(view, values);
    case DType::kInt16:
      return DequantizeOrConvert<int16_t>(view, values);
    case DType::kUint16:
      return Convert(view.As<uint16_t>(), view.affine(), values);
    case DType::kInt32:
      return Convert(view.As<int32_t>(), view.affine(), values);
    case DType::kUint32:
      return Convert(view.As<uint32_t>(), {}, values);
    case DType::kInt64:
      return Convert(view.As<int64_t>(), view.affine(), values);
    case DType::kUint64:
      return Convert(view.As<uint64_t>(), {}, values);
    case DType::kInt4:
    case DType::kUint4:
    case DType::kInt2: {
      const std::span packed(view.As<const uint8_t>(), static_cast<size_t>(view.bytes()));
      return Convert(UnpackSubByte(view.type, packed, view.size()).data(), view.affine(), values);
    }
    default:
      values.clear();
  }
}

Array ToArray(const TensorView& view) {
  const auto* bytes = view.As<const uint8_t>();
  return {view.type, view.shape, {bytes, bytes + view.bytes()}};
}

}  // namespace tflq
