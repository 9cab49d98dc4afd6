#include "kernels/elementwise.h"
#include "kernels/softmax.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/quantized_math.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"
#include "kernels/simd/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflq::HWY_NAMESPACE {
namespace {

using namespace lanes;  // NOLINT(google-build-using-namespace)

// Clamping before the zero point is added keeps the sum from wrapping.
HWY_INLINE IntVec ClampWithZero(IntVec steps, int32_t zero, int32_t lo, int32_t hi) {
  return hn::Add(hn::Clamp(steps, Splat(lo - zero), Splat(hi - zero)), Splat(zero));
}

template <typename T>
void MapQuantized(BinaryFunction function, const T* left, const T* right,
                  const BinaryQuantization& quantization, std::span<T> out) {
  // A copy, which stores of bytes cannot alias.
  const BinaryQuantization q = quantization;
  if (function == BinaryFunction::kDiv || !FitsLanes(q.a) || !FitsLanes(q.b) ||
      !FitsLanes(q.result)) {
    return reference::QuantizedBinary(function, left, right, q, out);
  }
  const auto map = [&](auto steps) HWY_ATTR {
    const auto whole = [=](IntVec a, IntVec b) HWY_ATTR {
      const IntVec result = steps(hn::Sub(a, Splat(q.zero_a)), hn::Sub(b, Splat(q.zero_b)));
      return ClampWithZero(result, q.zero_result, q.lo, q.hi);
    };
    Map(out, whole, left, right);
  };
  const auto align = [=](IntVec x, Multiplier m)
                         HWY_ATTR { return Scale(hn::ShiftLeftSame(x, q.left_shift), m); };
  switch (function) {
    case BinaryFunction::kMaximum:
      return Map(
          out, [](IntVec a, IntVec b) HWY_ATTR { return hn::Max(a, b); }, left, right);
    case BinaryFunction::kMinimum:
      return Map(
          out, [](IntVec a, IntVec b) HWY_ATTR { return hn::Min(a, b); }, left, right);
    case BinaryFunction::kMul:
      return map([=](IntVec a, IntVec b) HWY_ATTR { return Scale(hn::Mul(a, b), q.result); });
    case BinaryFunction::kPrelu:
      return map([=](IntVec a, IntVec b) HWY_ATTR {
        return hn::IfThenElse(hn::Lt(a, Splat(0)), Scale(hn::Mul(a, b), q.result), Scale(a, q.a));
      });
    case BinaryFunction::kAdd:
      return map([=](IntVec a, IntVec b)
                     HWY_ATTR { return Scale(hn::Add(align(a, q.a), align(b, q.b)), q.result); });
    default:
      return map([=](IntVec a, IntVec b) HWY_ATTR {
        const IntVec gap = hn::Sub(align(a, q.a), align(b, q.b));
        return Scale(function == BinaryFunction::kSub ? gap : hn::Mul(gap, gap), q.result);
      });
  }
}

template <typename In, typename Out>
void MapRescale(const In* x, ScaleChange r, std::span<Out> out) {
  if (!FitsLanes(r.scale)) {
    for (Out& result : out) result = static_cast<Out>(r(*x++));
    return;
  }
  const auto rescale = [=](IntVec q) HWY_ATTR {
    return ClampWithZero(Scale(hn::Sub(q, Splat(r.zero_in)), r.scale), r.zero_out, r.lo, r.hi);
  };
  Map(out, rescale, x);
}

// Highway exports plain functions only.
constexpr auto& RescaleUp = MapRescale<int8_t, int16_t>;
constexpr auto& RescaleDown = MapRescale<int16_t, int8_t>;
constexpr auto& RescaleWide = MapRescale<int16_t, int16_t>;
constexpr auto& MapInt8 = MapQuantized<int8_t>;
constexpr auto& MapInt16 = MapQuantized<int16_t>;

void LookUpBytes(const ByteTable& table, const uint8_t* x, std::span<uint8_t> out) {
  size_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  // A shuffle reaches 16 entries, so the high half of each byte chooses among 16 shuffles.
  const hn::ScalableTag<uint8_t> bytes;
  for (const size_t lanes = hn::Lanes(bytes); i + lanes <= out.size(); i += lanes) {
    const auto index = hn::LoadU(bytes, x + i);
    const auto low = hn::And(index, hn::Set(bytes, 15));
    const auto pick = [&](int bit, auto clear, auto set) HWY_ATTR {
      return hn::IfThenElse(hn::TestBit(index, hn::Set(bytes, bit)), set, clear);
    };
    const auto among16 = [&](int first) HWY_ATTR {
      return hn::TableLookupBytes(hn::LoadDup128(bytes, &table[first]), low);
    };
    const auto among64 = [&](int first) HWY_ATTR {
      return pick(32, pick(16, among16(first), among16(first + 16)),
                  pick(16, among16(first + 32), among16(first + 48)));
    };
    hn::StoreU(pick(128, pick(64, among64(0), among64(64)), pick(64, among64(128), among64(192))),
               bytes, &out[i]);
  }
#endif
  reference::Lookup(table, x + i, out.subspan(i));
}

// Longer rows could overflow a 32-bit sum.
constexpr int64_t kMaxSoftmaxDepth = (int64_t{1} << (31 - kSoftmaxSumBits)) - 1;

bool SuitsLanes(int64_t depth) {
  return depth >= static_cast<int64_t>(hn::Lanes(Ints())) && depth <= kMaxSoftmaxDepth;
}

// Fills in the row's weights, and returns their sum.
HWY_INLINE int32_t WeighRow(std::span<const int8_t> row, int8_t top, const SoftmaxTable& table,
                            std::span<int32_t> weights) {
  for (size_t i = 0; i < row.size(); ++i) weights[i] = table.weight[top - row[i]];
  return RowSum<int32_t>(weights, [](IntVec weight) HWY_ATTR {
    return ShiftRightAwayFromZero(weight, 31 - kSoftmaxSumBits);
  });
}

void SoftmaxInt8(std::span<const int8_t> x, int64_t depth, const SoftmaxTable& table, int8_t* out) {
  if (!SuitsLanes(depth)) return reference::Softmax(x, depth, table, out);
  int32_t buffer[kMaxSoftmaxDepth];
  const std::span weights(buffer, depth);
  for (size_t start = 0; start < x.size(); start += depth) {
    const std::span<const int8_t> row = x.subspan(start, depth);
    const int32_t sum = WeighRow(row, RowMaximum(row), table, weights);
    const Multiplier share = SoftmaxNormalizer(sum, 8);
    if (!FitsLanes(share)) {
      reference::Softmax(row, depth, table, out + start);
      continue;
    }
    const auto normalize = [=](IntVec w) HWY_ATTR { return hn::Sub(Scale(w, share), Splat(128)); };
    Map(std::span(out + start, depth), normalize, weights.data());
  }
}

void LogSoftmaxInt8(std::span<const int8_t> x, int64_t depth, const SoftmaxTable& table,
                    int8_t* out) {
  if (!SuitsLanes(depth)) return reference::LogSoftmax(x, depth, table, out);
  std::array<int32_t, 256> logits = table.logit;
  std::fill(logits.begin() + table.reach, logits.end(), INT32_MIN);
  int32_t buffer[kMaxSoftmaxDepth];
  for (size_t start = 0; start < x.size(); start += depth) {
    const std::span<const int8_t> row = x.subspan(start, depth);
    const int8_t top = RowMaximum(row);
    const int32_t log_sum = LogOfSoftmaxSum(WeighRow(row, top, table, std::span(buffer, depth)));
    for (int64_t i = 0; i < depth; ++i) buffer[i] = logits[top - row[i]];
    // Below this the difference would wrap, and the result is the lowest anyway.
    const int32_t lowest = INT32_MIN + std::max(log_sum, 0);
    const auto normalize = [=](IntVec logit) HWY_ATTR {
      const IntVec difference = hn::Sub(hn::Max(logit, Splat(lowest)), Splat(log_sum));
      return hn::Add(ShiftRightAwayFromZero(difference, 22), Splat(INT8_MAX));
    };
    Map(std::span(out + start, depth), normalize, buffer);
  }
}

}  // namespace
}  // namespace tflq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflq {

HWY_EXPORT(MapInt8);
HWY_EXPORT(MapInt16);
HWY_EXPORT(RescaleUp);
HWY_EXPORT(RescaleDown);
HWY_EXPORT(RescaleWide);
HWY_EXPORT(LookUpBytes);
HWY_EXPORT(SoftmaxInt8);
HWY_EXPORT(LogSoftmaxInt8);

template <typename T>
void QuantizedBinary(BinaryFunction function, const T* a, const T* b,
                     const BinaryQuantization& quantization, std::span<T> out) {
  if constexpr (std::is_same_v<T, int8_t>) {
    HWY_DYNAMIC_DISPATCH(MapInt8)(function, a, b, quantization, out);
  } else if constexpr (std::is_same_v<T, int16_t>) {
    HWY_DYNAMIC_DISPATCH(MapInt16)(function, a, b, quantization, out);
  } else {
    reference::QuantizedBinary(function, a, b, quantization, out);
  }
}

template void QuantizedBinary(BinaryFunction, const int8_t*, const int8_t*,
                              const BinaryQuantization&, std::span<int8_t>);
template void QuantizedBinary(BinaryFunction, const uint8_t*, const uint8_t*,
                              const BinaryQuantization&, std::span<uint8_t>);
template void QuantizedBinary(BinaryFunction, const int16_t*, const int16_t*,
                              const BinaryQuantization&, std::span<int16_t>);

void Rescale(const int8_t* x, ScaleChange rescaling, std::span<int16_t> out) {
  HWY_DYNAMIC_DISPATCH(RescaleUp)(x, rescaling, out);
}
void Rescale(const int16_t* x, ScaleChange rescaling, std::span<int8_t> out) {
  HWY_DYNAMIC_DISPATCH(RescaleDown)(x, rescaling, out);
}
void Rescale(const int16_t* x, ScaleChange rescaling, std::span<int16_t> out) {
  HWY_DYNAMIC_DISPATCH(RescaleWide)(x, rescaling, out);
}

void Lookup(const ByteTable& table, const uint8_t* x, std::span<uint8_t> out) {
  HWY_DYNAMIC_DISPATCH(LookUpBytes)(table, x, out);
}

void Softmax(std::span<const int8_t> x, int64_t depth, const SoftmaxTable& table, int8_t* out) {
  HWY_DYNAMIC_DISPATCH(SoftmaxInt8)(x, depth, table, out);
}
void LogSoftmax(std::span<const int8_t> x, int64_t depth, const SoftmaxTable& table, int8_t* out) {
  HWY_DYNAMIC_DISPATCH(LogSoftmaxInt8)(x, depth, table, out);
}

}  // namespace tflq
#endif
