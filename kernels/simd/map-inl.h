// Loops over runs of values, for each Highway target.

#if defined(TFLQ_KERNELS_SIMD_MAP_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TFLQ_KERNELS_SIMD_MAP_INL_H_
#undef TFLQ_KERNELS_SIMD_MAP_INL_H_
#else
#define TFLQ_KERNELS_SIMD_MAP_INL_H_
#endif

#include <algorithm>
#include <cstring>
#include <span>
#include <type_traits>

#include "hwy/highway.h"
#include "kernels/fixed_point.h"

HWY_BEFORE_NAMESPACE();
namespace tflq::HWY_NAMESPACE::lanes {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Ints = hn::ScalableTag<int32_t>;
using FloatVec = hn::Vec<Floats>;
using IntVec = hn::Vec<Ints>;

// Floats as they are, and narrow integers in 32-bit lanes. Stores saturate.
HWY_INLINE FloatVec LoadWide(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE IntVec LoadWide(const int32_t* from) { return hn::LoadU(Ints(), from); }
template <typename T>
HWY_INLINE IntVec LoadWide(const T* from) {
  return hn::PromoteTo(Ints(), hn::LoadU(hn::Rebind<T, Ints>(), from));
}
HWY_INLINE void StoreWide(FloatVec v, float* to) { hn::StoreU(v, Floats(), to); }
HWY_INLINE void StoreWide(IntVec v, int32_t* to) { hn::StoreU(v, Ints(), to); }
template <typename T>
HWY_INLINE void StoreWide(IntVec v, T* to) {
  const hn::Rebind<T, Ints> narrow;
  hn::StoreU(hn::DemoteTo(narrow, v), narrow, to);
}

// A short run, padded with zeros to a whole vector.
template <typename T>
struct Padded {
  Padded(const T* from, size_t count) { std::memcpy(values, from, count * sizeof(T)); }
  T values[hn::MaxLanes(Ints())] = {};
};

// out[i] = function(in[i]...). The last vector overlaps the one before it, so `out` must not
// overlap an input.
template <typename Out, typename Function, typename... In>
HWY_INLINE void Map(std::span<Out> out, Function function, const In*... in) {
  const size_t lanes = hn::Lanes(Ints());
  const auto whole = [&](size_t count, Out* to, const In*... from) HWY_ATTR {
    const size_t last = count - lanes;
    for (size_t i = 0;; i = std::min(i + lanes, last)) {
      StoreWide(function(LoadWide(from + i)...), to + i);
      if (i == last) break;
    }
  };
  if (out.size() >= lanes) {
    whole(out.size(), out.data(), in...);
  } else if (!out.empty()) {
    Out results[hn::MaxLanes(Ints())];
    whole(lanes, results, Padded<In>(in, out.size()).values...);
    std::memcpy(out.data(), results, out.size_bytes());
  }
}

// Of a row that is not empty. Where it has NaN, the result may be any of its values.
template <typename T>
HWY_INLINE T RowMaximum(std::span<const T> row) {
  const size_t lanes = hn::Lanes(Ints());
  if (row.size() < lanes) return std::ranges::max(row);
  auto top = LoadWide(&row[row.size() - lanes]);
  for (size_t i = 0; i + lanes < row.size(); i += lanes) top = hn::Max(top, LoadWide(&row[i]));
  return static_cast<T>(hn::GetLane(hn::MaxOfLanes(hn::DFromV<decltype(top)>(), top)));
}

// The sum of term(value) over a row. The term of zero must be zero.
template <typename T, typename Term>
HWY_INLINE auto RowSum(std::span<const T> row, Term term) {
  const hn::DFromV<decltype(LoadWide(row.data()))> tag;
  const size_t lanes = hn::Lanes(tag);
  auto sum = hn::Zero(tag);
  if (row.size() >= lanes) {
    // The last vector overlaps the one before it.
    const auto overlap = hn::FirstN(tag, (lanes - row.size() % lanes) % lanes);
    sum = hn::IfThenZeroElse(overlap, term(LoadWide(&row[row.size() - lanes])));
  } else if (!row.empty()) {
    sum = term(LoadWide(Padded<T>(row.data(), row.size()).values));
  }
  for (size_t i = 0; i + lanes < row.size(); i += lanes)
    sum = hn::Add(sum, term(LoadWide(&row[i])));
  return hn::GetLane(hn::SumOfLanes(tag, sum));
}

// These keep `a` where either is NaN, as std::min and std::max do.
HWY_INLINE FloatVec Lesser(FloatVec a, FloatVec b) { return hn::IfThenElse(hn::Lt(b, a), b, a); }
HWY_INLINE FloatVec Greater(FloatVec a, FloatVec b) { return hn::IfThenElse(hn::Gt(b, a), b, a); }

HWY_INLINE FloatVec Splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE IntVec Splat(int32_t value) { return hn::Set(Ints(), value); }

HWY_INLINE FloatVec Bound(FloatVec x, float lo, float hi) {
  return Lesser(Greater(x, Splat(lo)), Splat(hi));
}

// RoundingShiftRight for up to 31 bits.
HWY_INLINE IntVec ShiftRightAwayFromZero(IntVec x, int bits) {
  const auto mask = static_cast<int32_t>((uint32_t{1} << bits) - 1);
  const IntVec threshold = hn::Sub(Splat(mask >> 1), hn::ShiftRight<31>(x));
  const auto up = hn::Gt(hn::And(x, Splat(mask)), threshold);
  return hn::Sub(hn::ShiftRightSame(x, bits), hn::VecFromMask(Ints(), up));
}

// Whether Scale takes it: the product cannot saturate, and both shifts stay inside a lane.
inline bool FitsLanes(Multiplier m) {
  return m.mantissa != INT32_MIN && m.exponent >= -31 && m.exponent <= 31;
}

// MultiplyDoubleRounding.
HWY_INLINE IntVec Scale(IntVec x, Multiplier m) {
#if HWY_TARGET == HWY_SCALAR
  return Splat(MultiplyDoubleRounding(hn::GetLane(x), m));
#else
  const hn::Repartition<uint64_t, Ints> pairs;
  const auto products = [&](IntVec even) HWY_ATTR {
    return hn::Add(hn::BitCast(pairs, hn::MulEven(even, Splat(m.mantissa))),
                   hn::Set(pairs, uint64_t{1} << 30));
  };
  if (m.exponent > 0) x = hn::ShiftLeftSame(x, m.exponent);
  const auto even = hn::ShiftRight<31>(products(x));
  const auto odd =
      hn::ShiftLeft<1>(products(hn::BitCast(Ints(), hn::ShiftRight<32>(hn::BitCast(pairs, x)))));
  const IntVec high = hn::OddEven(hn::BitCast(Ints(), odd), hn::BitCast(Ints(), even));
  return m.exponent < 0 ? ShiftRightAwayFromZero(high, -m.exponent) : high;
#endif
}

}  // namespace tflq::HWY_NAMESPACE::lanes
HWY_AFTER_NAMESPACE();

#endif
