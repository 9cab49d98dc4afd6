#include "kernels/bilinear.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/bilinear.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"
#include "kernels/simd/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflq::HWY_NAMESPACE {
namespace {

using namespace lanes;  // NOLINT(google-build-using-namespace)

HWY_INLINE FloatVec Mix(FloatVec lower, FloatVec upper, float weight) {
  return hn::MulAdd(upper, Splat(weight), hn::Mul(lower, Splat(1 - weight)));
}
HWY_INLINE IntVec Mix(IntVec lower, IntVec upper, int32_t weight) {
  return hn::Add(hn::ShiftLeft<10>(lower), hn::Mul(hn::Sub(upper, lower), Splat(weight)));
}

template <typename T, typename Wide>
void Stretch(const T* row, std::span<const Neighbours<Wide>> columns, int64_t channels, Wide* out) {
  if (channels < static_cast<int64_t>(hn::Lanes(Ints()))) {
    return reference::StretchRow(row, columns, channels, out);
  }
  for (const Neighbours<Wide>& column : columns) {
    const auto mix = [weight = column.upper_weight](auto a, auto b)
                         HWY_ATTR { return Mix(a, b, weight); };
    Map(std::span(out, channels), mix, row + column.lower, row + column.upper);
    out += channels;
  }
}

// Highway exports plain functions only.
constexpr auto& StretchFloat = Stretch<float, float>;
constexpr auto& StretchInt8 = Stretch<int8_t, int32_t>;

void BlendFloat(const float* lower, const float* upper, float weight, std::span<float> out) {
  Map(
      out, [=](FloatVec a, FloatVec b) HWY_ATTR { return Mix(a, b, weight); }, lower, upper);
}

void BlendInt8(const int32_t* lower, const int32_t* upper, int32_t weight, std::span<int8_t> out) {
  const auto blend = [=](IntVec a, IntVec b)
                         HWY_ATTR { return ShiftRightAwayFromZero(Mix(a, b, weight), 20); };
  Map(out, blend, lower, upper);
}

}  // namespace
}  // namespace tflq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflq {

HWY_EXPORT(StretchFloat);
HWY_EXPORT(StretchInt8);
HWY_EXPORT(BlendFloat);
HWY_EXPORT(BlendInt8);

void StretchRow(const float* row, std::span<const Neighbours<float>> columns, int64_t channels,
                float* out) {
  HWY_DYNAMIC_DISPATCH(StretchFloat)(row, columns, channels, out);
}
void StretchRow(const int8_t* row, std::span<const Neighbours<int32_t>> columns, int64_t channels,
                int32_t* out) {
  HWY_DYNAMIC_DISPATCH(StretchInt8)(row, columns, channels, out);
}
void BlendRows(const float* lower, const float* upper, float upper_weight, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(BlendFloat)(lower, upper, upper_weight, out);
}
void BlendRows(const int32_t* lower, const int32_t* upper, int32_t upper_weight,
               std::span<int8_t> out) {
  HWY_DYNAMIC_DISPATCH(BlendInt8)(lower, upper, upper_weight, out);
}

}  // namespace tflq
#endif
