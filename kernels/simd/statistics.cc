#include "kernels/statistics.h"

#include <cmath>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/statistics.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"
#include "kernels/simd/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflq::HWY_NAMESPACE {
namespace {

using namespace lanes;  // NOLINT(google-build-using-namespace)

// The extent of four vectors at a time, which holds only while all values are finite.
struct FourVectors {
  FloatVec residue;

  HWY_INLINE void Add(const float* from, size_t pitch, FloatVec& lo, FloatVec& hi) {
    const FloatVec a = LoadWide(from), b = LoadWide(from + pitch);
    const FloatVec c = LoadWide(from + 2 * pitch), d = LoadWide(from + 3 * pitch);
    lo = hn::Min(lo, hn::Min(hn::Min(a, b), hn::Min(c, d)));
    hi = hn::Max(hi, hn::Max(hn::Max(a, b), hn::Max(c, d)));
    // x - x is zero unless x is infinite or NaN.
    const FloatVec sum = hn::Add(hn::Add(a, b), hn::Add(c, d));
    residue = hn::Or(residue, hn::Sub(sum, sum));
  }
  bool holds() const { return hn::AllTrue(Floats(), hn::Eq(residue, Splat(0.0f))); }
};

Extent FindExtentOf(std::span<const float> values) {
  const size_t lanes = hn::Lanes(Floats());
  if (values.size() < 4 * lanes) return reference::FindExtent(values);
  FloatVec lo = Splat(kInfinity);
  FloatVec hi = Splat(-kInfinity);
  FourVectors four = {Splat(0.0f)};
  const size_t last = values.size() - 4 * lanes;
  for (size_t i = 0; i < last; i += 4 * lanes) four.Add(&values[i], lanes, lo, hi);
  four.Add(&values[last], lanes, lo, hi);
  if (!four.holds()) return reference::FindExtent(values);
  return {{hn::GetLane(hn::MinOfLanes(Floats(), lo)), hn::GetLane(hn::MaxOfLanes(Floats(), hi))}};
}

// Ways to take a value into an accumulator, for one lane and for a vector.
struct Sum {
  static float Fold(float a, float b) { return a + b; }
  static int32_t Fold(int32_t a, int32_t b) { return WrappingAdd(a, b); }
  template <typename V>
  static V FoldLanes(V a, V b) {
    return hn::Add(a, b);
  }
};
struct Least {
  static float Fold(float a, float b) { return std::min(a, b); }
  static FloatVec FoldLanes(FloatVec a, FloatVec b) { return Lesser(a, b); }
};
struct Greatest {
  static float Fold(float a, float b) { return std::max(a, b); }
  static FloatVec FoldLanes(FloatVec a, FloatVec b) { return Greater(a, b); }
};

template <typename Way, typename T, typename Total>
void FoldRows(const T* values, size_t rows, std::span<Total> totals) {
  const size_t lanes = hn::Lanes(Ints());
  const size_t width = totals.size();
  const size_t whole = width - width % lanes;
  size_t row = 0;
  // Four rows at a time spare most loads and stores of the totals.
  for (; row + 4 <= rows; row += 4) {
    const T* from = values + row * width;
    for (size_t c = 0; c < whole; c += lanes) {
      auto total = LoadWide(&totals[c]);
      total = Way::FoldLanes(total, LoadWide(from + c));
      total = Way::FoldLanes(total, LoadWide(from + width + c));
      total = Way::FoldLanes(total, LoadWide(from + 2 * width + c));
      StoreWide(Way::FoldLanes(total, LoadWide(from + 3 * width + c)), &totals[c]);
    }
  }
  for (; row < rows; ++row) {
    for (size_t c = 0; c < whole; c += lanes) {
      StoreWide(Way::FoldLanes(LoadWide(&totals[c]), LoadWide(values + row * width + c)),
                &totals[c]);
    }
  }
  for (row = 0; whole < width && row < rows; ++row) {
    for (size_t c = whole; c < width; ++c) {
      totals[c] = Way::Fold(totals[c], static_cast<Total>(values[row * width + c]));
    }
  }
}

constexpr size_t kMaxWidth = 2048;

// Narrow rows are laid side by side until they fill several whole vectors.
size_t WideRow(size_t channels) {
  const size_t lanes = hn::Lanes(Ints());
  size_t width = std::lcm(channels, lanes);
  while (width < 4 * lanes) width *= 2;
  return width;
}

template <typename Way, typename T, typename Total>
void FoldChannels(std::span<const T> values, Total identity, std::span<Total> totals) {
  const size_t channels = totals.size();
  if (channels == 0) return;
  const size_t width = WideRow(channels);
  size_t done = 0;
  if (width != channels && width <= kMaxWidth && values.size() >= 4 * width) {
    HWY_ALIGN Total wide[kMaxWidth];
    std::fill_n(wide, width, identity);
    FoldRows<Way>(values.data(), values.size() / width, std::span(wide, width));
    FoldRows<Way>(wide, width / channels, totals);
    done = values.size() - values.size() % width;
  }
  FoldRows<Way>(values.data() + done, (values.size() - done) / channels, totals);
}

Extent UpdateExtentsInThreePasses(std::span<const float> values, std::span<float> lo,
                                  std::span<float> hi) {
  FoldChannels<Least>(values, kInfinity, lo);
  FoldChannels<Greatest>(values, -kInfinity, hi);
  return FindExtentOf(values);
}

Extent UpdateExtents(std::span<const float> values, std::span<float> lo, std::span<float> hi) {
  const size_t width = WideRow(lo.size());
  const size_t rows = values.size() / width;
  if (width > kMaxWidth || rows < 4) return UpdateExtentsInThreePasses(values, lo, hi);
  HWY_ALIGN float wide_lo[kMaxWidth];
  HWY_ALIGN float wide_hi[kMaxWidth];
  std::fill_n(wide_lo, width, kInfinity);
  std::fill_n(wide_hi, width, -kInfinity);
  FourVectors four = {Splat(0.0f)};
  for (size_t row = 0; row < rows; row += 4) {
    const float* from = &values[std::min(row, rows - 4) * width];
    for (size_t c = 0; c < width; c += hn::Lanes(Floats())) {
      FloatVec least = LoadWide(wide_lo + c), most = LoadWide(wide_hi + c);
      four.Add(from + c, width, least, most);
      StoreWide(least, wide_lo + c);
      StoreWide(most, wide_hi + c);
    }
  }
  if (!four.holds()) return UpdateExtentsInThreePasses(values, lo, hi);
  FoldRows<Least>(wide_lo, width / lo.size(), lo);
  FoldRows<Greatest>(wide_hi, width / hi.size(), hi);
  Extent extent = UpdateExtentsInThreePasses(values.subspan(rows * width), lo, hi);
  extent.finite = Hull(extent.finite, {FindExtentOf({wide_lo, width}).finite.lo,
                                       FindExtentOf({wide_hi, width}).finite.hi});
  return extent;
}

template <typename T, typename Total>
void SumChannels(std::span<const T> values, std::span<Total> sums) {
  FoldChannels<Sum>(values, Total{0}, sums);
}

template <typename T, typename Total>
void SumRows(std::span<const T> values, std::span<Total> sums) {
  if (sums.empty()) return;
  const size_t length = values.size() / sums.size();
  if (length < hn::Lanes(Ints())) return reference::AddRowSums(values, sums);
  for (size_t row = 0; row < sums.size(); ++row) {
    const auto itself = [](auto v) HWY_ATTR { return v; };
    sums[row] = Sum::Fold(sums[row], RowSum(values.subspan(row * length, length), itself));
  }
}

// Highway exports plain functions only.
constexpr auto& SumFloatChannels = SumChannels<float, float>;
constexpr auto& SumInt8Channels = SumChannels<int8_t, int32_t>;
constexpr auto& SumFloatRows = SumRows<float, float>;
constexpr auto& SumInt8Rows = SumRows<int8_t, int32_t>;

size_t FindBinsOf(std::span<const float> values, MagnitudeBins layout, int32_t* bins) {
  const size_t lanes = hn::Lanes(Ints());
  size_t at = 0, count = 0;
  for (; at + lanes <= values.size(); at += lanes) {
    const IntVec bits = hn::BitCast(Ints(), LoadWide(&values[at]));
    const IntVec key = hn::ShiftRightSame(hn::And(bits, Splat(INT32_MAX)), layout.dropped_bits);
    const IntVec place = hn::Max(hn::Sub(key, Splat(layout.first_key)), Splat(0));
    const IntVec bin = hn::Add(hn::Min(place, Splat(layout.per_side - 1)),
                               hn::And(hn::BroadcastSignBit(bits), Splat(layout.per_side)));
    // CompressStore is microcoded on some processors.
    const auto listed = hn::Gt(bin, Splat(0));
    StoreWide(hn::Compress(bin, listed), bins + count);
    count += hn::CountTrue(Ints(), listed);
  }
  return count + reference::FindBins(values.subspan(at), layout, bins + count);
}

PairSums SumPairsOf(std::span<const float> first, const float* second) {
  PairSums sums;
  size_t i = 0;
#if HWY_HAVE_FLOAT64
  const hn::ScalableTag<double> d;
  const hn::Rebind<float, decltype(d)> narrow;
  auto first_power = hn::Zero(d), second_power = first_power, difference = first_power,
       difference_power = first_power, largest = first_power;
  for (; i + hn::Lanes(d) <= first.size(); i += hn::Lanes(d)) {
    const auto a = hn::PromoteTo(d, hn::LoadU(narrow, &first[i]));
    const auto b = hn::PromoteTo(d, hn::LoadU(narrow, second + i));
    const auto gap = hn::Sub(b, a);
    first_power = hn::MulAdd(a, a, first_power);
    second_power = hn::MulAdd(b, b, second_power);
    difference = hn::Add(difference, gap);
    difference_power = hn::MulAdd(gap, gap, difference_power);
    largest = hn::Max(largest, hn::Abs(gap));
    sums.equal += static_cast<int64_t>(hn::CountTrue(d, hn::Eq(a, b)));
  }
  const auto total = [d](auto v) HWY_ATTR { return hn::GetLane(hn::SumOfLanes(d, v)); };
  sums = {total(first_power),
          total(second_power),
          total(difference),
          total(difference_power),
          hn::GetLane(hn::MaxOfLanes(d, largest)),
          sums.equal};
#endif
  for (; i < first.size(); ++i) {
    const double a = first[i], b = second[i], gap = b - a;
    sums = {sums.first_power + a * a,
            sums.second_power + b * b,
            sums.difference + gap,
            sums.difference_power + gap * gap,
            std::max(sums.largest_difference, std::abs(gap)),
            sums.equal + (a == b)};
  }
  return sums;
}

}  // namespace
}  // namespace tflq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflq {

HWY_EXPORT(FindExtentOf);
HWY_EXPORT(UpdateExtents);
HWY_EXPORT(SumFloatChannels);
HWY_EXPORT(SumInt8Channels);
HWY_EXPORT(SumFloatRows);
HWY_EXPORT(SumInt8Rows);
HWY_EXPORT(FindBinsOf);
HWY_EXPORT(SumPairsOf);

Extent FindExtent(std::span<const float> values) {
  return HWY_DYNAMIC_DISPATCH(FindExtentOf)(values);
}
Extent UpdateChannelExtents(std::span<const float> values, std::span<float> lo,
                            std::span<float> hi) {
  return HWY_DYNAMIC_DISPATCH(UpdateExtents)(values, lo, hi);
}
void AddChannelSums(std::span<const float> values, std::span<float> sums) {
  HWY_DYNAMIC_DISPATCH(SumFloatChannels)(values, sums);
}
void AddChannelSums(std::span<const int8_t> values, std::span<int32_t> sums) {
  HWY_DYNAMIC_DISPATCH(SumInt8Channels)(values, sums);
}
void AddRowSums(std::span<const float> values, std::span<float> sums) {
  HWY_DYNAMIC_DISPATCH(SumFloatRows)(values, sums);
}
void AddRowSums(std::span<const int8_t> values, std::span<int32_t> sums) {
  HWY_DYNAMIC_DISPATCH(SumInt8Rows)(values, sums);
}
PairSums SumPairs(std::span<const float> first, const float* second) {
  return HWY_DYNAMIC_DISPATCH(SumPairsOf)(first, second);
}
size_t FindBins(std::span<const float> values, MagnitudeBins layout, int32_t* bins) {
  return HWY_DYNAMIC_DISPATCH(FindBinsOf)(values, layout, bins);
}

}  // namespace tflq
#endif
