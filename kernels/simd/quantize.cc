#include "kernels/quantize.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/quantize.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"
#include "kernels/simd/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflq::HWY_NAMESPACE {
namespace {

using namespace lanes;  // NOLINT(google-build-using-namespace)

template <typename T>
void QuantizeTo(std::span<const float> values, float scale, int32_t zero_point, T* out) {
  // Far enough out to saturate every type, whatever zero point it has.
  constexpr float kLimit = 1 << 20;
  // Adding a full half would carry the float just under a half up to 1.
  constexpr float kUnderHalf = 0.49999997f;
  if (zero_point != Saturate<T>(zero_point)) {
    return reference::Quantize(values, scale, zero_point, out);
  }
  const auto quantize = [=](FloatVec x) HWY_ATTR {
    x = hn::Div(x, Splat(scale));
    x = hn::Clamp(hn::IfThenElseZero(hn::Eq(x, x), x), Splat(-kLimit), Splat(kLimit));
    x = hn::Add(x, hn::CopySignToAbs(Splat(kUnderHalf), x));
    return hn::Add(hn::ConvertTo(Ints(), x), Splat(zero_point));
  };
  Map(std::span(out, values.size()), quantize, values.data());
}

template <typename T>
void DequantizeFrom(std::span<const T> values, float scale, int32_t zero_point, float* out) {
  const auto dequantize = [=](IntVec q) HWY_ATTR {
    return hn::Mul(hn::ConvertTo(Floats(), hn::Sub(q, Splat(zero_point))), Splat(scale));
  };
  Map(std::span(out, values.size()), dequantize, values.data());
}

// Highway exports plain functions only.
constexpr auto& QuantizeInt8 = QuantizeTo<int8_t>;
constexpr auto& QuantizeUint8 = QuantizeTo<uint8_t>;
constexpr auto& QuantizeInt16 = QuantizeTo<int16_t>;
constexpr auto& DequantizeInt8 = DequantizeFrom<int8_t>;
constexpr auto& DequantizeUint8 = DequantizeFrom<uint8_t>;
constexpr auto& DequantizeInt16 = DequantizeFrom<int16_t>;

}  // namespace
}  // namespace tflq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflq {

HWY_EXPORT(QuantizeInt8);
HWY_EXPORT(QuantizeUint8);
HWY_EXPORT(QuantizeInt16);
HWY_EXPORT(DequantizeInt8);
HWY_EXPORT(DequantizeUint8);
HWY_EXPORT(DequantizeInt16);

void Quantize(std::span<const float> values, float scale, int32_t zero_point, int8_t* out) {
  HWY_DYNAMIC_DISPATCH(QuantizeInt8)(values, scale, zero_point, out);
}
void Quantize(std::span<const float> values, float scale, int32_t zero_point, uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(QuantizeUint8)(values, scale, zero_point, out);
}
void Quantize(std::span<const float> values, float scale, int32_t zero_point, int16_t* out) {
  HWY_DYNAMIC_DISPATCH(QuantizeInt16)(values, scale, zero_point, out);
}
void Dequantize(std::span<const int8_t> values, float scale, int32_t zero_point, float* out) {
  HWY_DYNAMIC_DISPATCH(DequantizeInt8)(values, scale, zero_point, out);
}
void Dequantize(std::span<const uint8_t> values, float scale, int32_t zero_point, float* out) {
  HWY_DYNAMIC_DISPATCH(DequantizeUint8)(values, scale, zero_point, out);
}
void Dequantize(std::span<const int16_t> values, float scale, int32_t zero_point, float* out) {
  HWY_DYNAMIC_DISPATCH(DequantizeInt16)(values, scale, zero_point, out);
}

}  // namespace tflq
#endif
