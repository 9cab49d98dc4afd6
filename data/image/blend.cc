#include "data/image/blend.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "data/image/blend.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Must come after foreach_target.h.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tflq::data_io::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Blends `count` lines from column `x` on, two vectors at a time. Returns where it stopped.
template <typename D>
HWY_INLINE size_t BlendColumns(D d, const uint8_t* in, size_t length, const int32_t* weights,
                               int32_t count, size_t x, uint8_t* out) {
  const hn::Rebind<uint8_t, D> bytes;
  const size_t lanes = hn::Lanes(d);
  for (; x + 2 * lanes <= length; x += 2 * lanes) {
    auto low = hn::Set(d, 1 << (kBlendBits - 1));
    auto high = low;
    const uint8_t* line = in + x;
    for (int32_t i = 0; i < count; ++i) {
      const auto weight = hn::Set(d, weights[i]);
      const uint8_t* from = line + i * length;
      low = hn::Add(low, hn::Mul(hn::PromoteTo(d, hn::LoadU(bytes, from)), weight));
      high = hn::Add(high, hn::Mul(hn::PromoteTo(d, hn::LoadU(bytes, from + lanes)), weight));
    }
    hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<kBlendBits>(low)), bytes, out + x);
    hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<kBlendBits>(high)), bytes, out + x + lanes);
  }
  return x;
}

void BlendAllLines(const Blend& blend, const uint8_t* in, size_t length, uint8_t* out) {
  const int32_t* weights = blend.weights.data();
  for (const Blend::Run run : blend.runs) {
    const uint8_t* lines = in + run.first * length;
    size_t x = BlendColumns(hn::ScalableTag<int32_t>(), lines, length, weights, run.count, 0, out);
    x = BlendColumns(hn::CappedTag<int32_t, 4>(), lines, length, weights, run.count, x, out);
    for (; x < length; ++x) {
      int32_t sum = 1 << (kBlendBits - 1);
      for (int32_t i = 0; i < run.count; ++i) sum += lines[i * length + x] * weights[i];
      out[x] = HWY_MIN(sum >> kBlendBits, 255);
    }
    weights += run.count;
    out += length;
  }
}

}  // namespace tflq::data_io::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflq::data_io {

HWY_EXPORT(BlendAllLines);

void BlendLines(const Blend& blend, const uint8_t* in, size_t length, uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(BlendAllLines)(blend, in, length, out);
}

}  // namespace tflq::data_io
#endif
