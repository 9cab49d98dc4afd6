#include "kernels/dynamic_rounding.h"

#include <algorithm>
#include <cmath>

#include "base/range.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/dynamic_rounding.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tflq::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

struct Grid {
  float scale = 0;
  float inverse = 0;
  float zero_point = 0;
};

Range RangeWithZero(std::span<const float> values) {
  const hn::ScalableTag<float> d;
  auto lo = hn::Zero(d), hi = hn::Zero(d);
  size_t i = 0;
  for (; i + hn::Lanes(d) <= values.size(); i += hn::Lanes(d)) {
    lo = hn::Min(hn::LoadU(d, &values[i]), lo);
    hi = hn::Max(hn::LoadU(d, &values[i]), hi);
  }
  Range range = {hn::GetLane(hn::MinOfLanes(d, lo)), hn::GetLane(hn::MaxOfLanes(d, hi))};
  for (; i < values.size(); ++i) range = Hull(range, {values[i], values[i]});
  return range;
}

Grid GridOver(Range range, bool asymmetric) {
  if (!(range.magnitude() > 0)) return {};
  if (!asymmetric) return {range.magnitude() / 127, 127 / range.magnitude()};
  const double scale = (double{range.hi} - range.lo) / 255;
  const auto stored = static_cast<float>(scale);
  return {stored, 1 / stored, static_cast<float>(std::round(-128 - range.lo / scale))};
}

template <class D>
HWY_INLINE void RoundLanes(D d, const Grid& grid, const float* from, float* to) {
  const auto zero_point = hn::Set(d, grid.zero_point);
  auto x = hn::Add(hn::Mul(hn::LoadU(d, from), hn::Set(d, grid.inverse)), zero_point);
  // Ties go away from zero. A whole half would carry the largest value under a tie across it.
  x = hn::Trunc(hn::Add(x, hn::CopySignToAbs(hn::Set(d, 0x1.fffffep-2f), x)));
  x = hn::Min(hn::Set(d, 127), hn::Max(hn::Set(d, -128), x));
  hn::StoreU(hn::Mul(hn::Sub(x, zero_point), hn::Set(d, grid.scale)), d, to);
}

}  // namespace

void RoundValues(std::span<const float> values, bool asymmetric, float* rounded) {
  const Grid grid = GridOver(RangeWithZero(values), asymmetric);
  if (!std::isnormal(grid.scale)) {
    std::ranges::copy(values, rounded);
    return;
  }
  const hn::ScalableTag<float> d;
  size_t i = 0;
  for (; i + hn::Lanes(d) <= values.size(); i += hn::Lanes(d)) {
    RoundLanes(d, grid, &values[i], rounded + i);
  }
  for (; i < values.size(); ++i)
    RoundLanes(hn::CappedTag<float, 1>(), grid, &values[i], rounded + i);
}

}  // namespace tflq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflq {

HWY_EXPORT(RoundValues);

void RoundToOwnGrid(std::span<const float> values, bool asymmetric, float* rounded) {
  HWY_DYNAMIC_DISPATCH(RoundValues)(values, asymmetric, rounded);
}

}  // namespace tflq
#endif
