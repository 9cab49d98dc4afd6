#include "kernels/simd/pooling.h"

#include <type_traits>

#include "kernels/reference/pooling.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/pooling.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tflq::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class D, typename T>
HWY_INLINE hn::Vec<D> LoadAsFloats(D d, const T* from) {
  const auto stored = hn::LoadU(hn::Rebind<T, D>(), from);
  if constexpr (std::is_same_v<T, float>) {
    return stored;
  } else {
    return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<D>(), stored));
  }
}

template <class D, typename T>
HWY_INLINE void StoreTruncated(D d, hn::Vec<D> values, T* to) {
  if constexpr (std::is_same_v<T, float>) {
    hn::StoreU(values, d, to);
  } else {
    const hn::Rebind<T, D> narrow;
    hn::StoreU(hn::DemoteTo(narrow, hn::ConvertTo(hn::RebindToSigned<D>(), values)), narrow, to);
  }
}

// For integers, a value that truncates to the rounded mean.
template <typename T, class D>
HWY_INLINE hn::Vec<D> Mean(D d, hn::Vec<D> total, int64_t cells) {
  if constexpr (!std::is_same_v<T, float>) {
    // The extra half keeps the quotient clear of the integers, where its rounding would matter.
    const int64_t half = cells / 2;
    total = hn::Add(total, hn::CopySignToAbs(hn::Set(d, static_cast<float>(half) + 0.5f), total));
  }
  return hn::Div(total, hn::Set(d, static_cast<float>(cells)));
}

// Pools whole vectors of channels from `channel` on, and returns the first that is left.
template <Pooling kKind, class D, typename T>
HWY_INLINE int64_t PoolChannels(D d, const PoolSpec& spec, const PoolCells& cells, int64_t channel,
                                const T* input, T* output) {
  const int64_t channels = spec.window.in_c, pitch = spec.window.in_w * channels;
  const auto lo = hn::Set(d, spec.clamp.lo), hi = hn::Set(d, spec.clamp.hi);
  const int64_t lanes = hn::Lanes(d);
  for (; channel + lanes <= channels; channel += lanes) {
    const T* first = input + cells.first_pixel * channels + channel;
    auto total = kKind == Pooling::kMaximum ? lo : hn::Zero(d);
    for (int64_t row = 0; row < cells.rows; ++row) {
      for (int64_t column = 0; column < cells.columns; ++column) {
        const auto value = LoadAsFloats(d, first + row * pitch + column * channels);
        total = kKind == Pooling::kMaximum ? hn::Max(total, value) : hn::Add(total, value);
      }
    }
    if (kKind == Pooling::kAverage) total = Mean<T>(d, total, cells.rows * cells.columns);
    StoreTruncated(d, hn::Min(hi, hn::Max(lo, total)), output + channel);
  }
  return channel;
}

template <Pooling kKind, typename T>
void PoolImages(const PoolSpec spec, const void* untyped_input, void* untyped_output) {
  const auto* input = static_cast<const T*>(untyped_input);
  auto* output = static_cast<T*>(untyped_output);
  const WindowGeometry& w = spec.window;
  for (int64_t image = 0; image < w.batch; ++image) {
    for (int64_t y = 0; y < w.out_h; ++y) {
      for (int64_t x = 0; x < w.out_w; ++x, output += w.in_c) {
        const PoolCells cells = CellsAt(w, image, y, x);
        int64_t done = PoolChannels<kKind>(hn::ScalableTag<float>(), spec, cells, 0, input, output);
        done = PoolChannels<kKind>(hn::CappedTag<float, 4>(), spec, cells, done, input, output);
        PoolChannels<kKind>(hn::CappedTag<float, 1>(), spec, cells, done, input, output);
      }
    }
  }
}

template <Pooling kKind>
void PoolAnyType(const PoolSpec& spec, const void* input, void* output) {
  if (spec.type == Element::kFloat) return PoolImages<kKind, float>(spec, input, output);
  if (spec.type == Element::kInt8) return PoolImages<kKind, int8_t>(spec, input, output);
  PoolImages<kKind, int16_t>(spec, input, output);
}

}  // namespace

void PoolInFloats(const PoolSpec& spec, const void* input, void* output) {
  if (spec.kind == Pooling::kMaximum) return PoolAnyType<Pooling::kMaximum>(spec, input, output);
  PoolAnyType<Pooling::kAverage>(spec, input, output);
}

}  // namespace tflq::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflq::simd {

HWY_EXPORT(PoolInFloats);

void Pool(const PoolSpec& spec, const void* input, void* output) {
  // Integer sums up to 2^22 are exact in float lanes.
  const int64_t max_cells = spec.type == Element::kInt16 ? 1 << 7 : 1 << 15;
  const bool exact = spec.type == Element::kFloat || spec.kind == Pooling::kMaximum ||
                     spec.window.taps() <= max_cells;
  const bool rare = spec.kind == Pooling::kRootMeanSquare || spec.type == Element::kUint8;
  if (rare || !exact) return reference::Pool(spec, input, output);
  HWY_DYNAMIC_DISPATCH(PoolInFloats)(spec, input, output);
}

}  // namespace tflq::simd
#endif
