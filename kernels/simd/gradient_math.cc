#include "kernels/gradient_math.h"

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/gradient_math.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"
#include "kernels/simd/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflq::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Calls `body(tag, i)` for whole vectors, and then for narrower ones. None overlap, so the body may
// work in place.
template <typename Body>
HWY_INLINE void InVectors(int64_t count, const Body& body) {
  int64_t i = 0;
  const auto with = [&](auto d) HWY_ATTR {
    for (const int64_t width = hn::Lanes(d); i + width <= count; i += width) body(d, i);
  };
  with(hn::ScalableTag<float>());
  with(hn::CappedTag<float, 4>());
  with(hn::CappedTag<float, 1>());
}

// The sum of `term(tag, i)` over a run.
template <typename Term>
HWY_INLINE float SumOver(int64_t count, const Term& term) {
  const hn::ScalableTag<float> d;
  auto sums = hn::Zero(d);
  int64_t i = 0;
  for (const int64_t width = hn::Lanes(d); i + width <= count; i += width)
    sums = hn::Add(sums, term(d, i));
  float sum = hn::GetLane(hn::SumOfLanes(d, sums));
  for (; i < count; ++i) sum += hn::GetLane(term(hn::CappedTag<float, 1>(), i));
  return sum;
}

template <typename D>
HWY_INLINE hn::Vec<D> ZeroUnlessFinite(D d, hn::Vec<D> v) {
  return hn::IfThenElseZero(hn::Lt(hn::Abs(v), hn::Set(d, std::numeric_limits<float>::infinity())),
                            v);
}

template <bool kRepeats, bool kReduces>
void AddRowProducts(ConstMatrix a, ConstMatrix b, MutableMatrix sum) {
  for (int64_t r = 0; r < a.rows; ++r) {
    const float *left = &a(r, 0), *right = &b(r, 0);
    float* to = &sum(r, 0);
    const auto product = [=](auto d, int64_t c) HWY_ATTR {
      return hn::Mul(hn::LoadU(d, left + c),
                     kRepeats ? hn::Set(d, *right) : hn::LoadU(d, right + c));
    };
    if constexpr (kReduces) {
      *to += SumOver(a.columns, product);
    } else {
      InVectors(a.columns, [=](auto d, int64_t c) HWY_ATTR {
        hn::StoreU(hn::Add(hn::LoadU(d, to + c), product(d, c)), d, to + c);
      });
    }
  }
}

void TunedAddElementProducts(ConstMatrix a, ConstMatrix b, MutableMatrix sum) {
  const bool repeats = b.column_stride == 0;
  if (sum.column_stride == 0)
    return (repeats ? AddRowProducts<true, true> : AddRowProducts<false, true>)(a, b, sum);
  (repeats ? AddRowProducts<true, false> : AddRowProducts<false, false>)(a, b, sum);
}

void TunedMoveWhereEqual(ConstMatrix a, ConstMatrix b, MutableMatrix gradient, MutableMatrix sum) {
  for (int64_t r = 0; r < a.rows; ++r) {
    const float *left = &a(r, 0), *right = &b(r, 0);
    float *from = &gradient(r, 0), *to = &sum(r, 0);
    InVectors(a.columns, [=](auto d, int64_t c) HWY_ATTR {
      const auto equal = hn::Eq(hn::LoadU(d, left + c), hn::LoadU(d, right + c));
      const auto rest = hn::LoadU(d, from + c);
      hn::StoreU(hn::Add(hn::LoadU(d, to + c), hn::IfThenElseZero(equal, rest)), d, to + c);
      hn::StoreU(hn::IfThenZeroElse(equal, rest), d, from + c);
    });
  }
}

void TunedKeepWithin(const float* values, Range bounds, std::span<float> gradient) {
  InVectors(std::ssize(gradient), [=](auto d, int64_t i) HWY_ATTR {
    const auto x = hn::LoadU(d, values + i);
    const auto inside = hn::And(hn::Gt(x, hn::Set(d, bounds.lo)), hn::Lt(x, hn::Set(d, bounds.hi)));
    hn::StoreU(hn::IfThenElseZero(inside, hn::LoadU(d, &gradient[i])), d, &gradient[i]);
  });
}

void TunedNudge(const float* values, float share, std::span<float> nudged) {
  const float part = 1 / (16 * static_cast<float>(nudged.size()));
  const float least = 1e-20f + SumOver(std::ssize(nudged), [=](auto d, int64_t i) HWY_ATTR {
                        const auto magnitude = hn::Abs(hn::LoadU(d, values + i));
                        return hn::Mul(ZeroUnlessFinite(d, magnitude), hn::Set(d, part));
                      });
  InVectors(std::ssize(nudged), [=](auto d, int64_t i) HWY_ATTR {
    const auto x = hn::LoadU(d, values + i);
    hn::StoreU(hn::MulAdd(hn::Max(hn::Abs(x), hn::Set(d, least)), hn::Set(d, share), x), d,
               &nudged[i]);
  });
}

void TunedChainDifferences(const float* gradient, const float* y, const float* step,
                           std::span<float> result) {
  InVectors(std::ssize(result), [=](auto d, int64_t i) HWY_ATTR {
    const auto rise = hn::Sub(hn::LoadU(d, &result[i]), hn::LoadU(d, y + i));
    const auto slope = ZeroUnlessFinite(d, hn::Div(rise, hn::LoadU(d, step + i)));
    hn::StoreU(hn::Mul(slope, hn::LoadU(d, gradient + i)), d, &result[i]);
  });
}

EffectSums TunedRoundingEffects(const float* values, Range bounds, float scale,
                                std::span<const float> gradient) {
  // Short runs keep the sums in float accurate.
  constexpr int64_t kRun = 1024;
  float effects[kRun];
  EffectSums sums;
  for (int64_t at = 0; at < std::ssize(gradient); at += kRun) {
    const int64_t count = std::min(kRun, std::ssize(gradient) - at);
    const auto effect = [&](lanes::FloatVec value, lanes::FloatVec slope) HWY_ATTR {
      const auto x = lanes::Bound(value, -1e30f, 1e30f);
      const auto steps = hn::Mul(lanes::Bound(x, bounds.lo, bounds.hi), lanes::Splat(1 / scale));
      return hn::Mul(hn::Sub(hn::Mul(hn::Round(steps), lanes::Splat(scale)), x), slope);
    };
    lanes::Map(std::span(effects, count), effect, values + at, &gradient[at]);
    const auto load = [&](auto d, int64_t i) HWY_ATTR { return hn::LoadU(d, effects + i); };
    sums.sum += SumOver(count, load);
    sums.squares +=
        SumOver(count, [&](auto d, int64_t i) HWY_ATTR { return hn::Mul(load(d, i), load(d, i)); });
  }
  return sums;
}

}  // namespace
}  // namespace tflq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflq {

HWY_EXPORT(TunedAddElementProducts);
HWY_EXPORT(TunedMoveWhereEqual);
HWY_EXPORT(TunedKeepWithin);
HWY_EXPORT(TunedNudge);
HWY_EXPORT(TunedChainDifferences);
HWY_EXPORT(TunedRoundingEffects);

void AddElementProducts(ConstMatrix a, ConstMatrix b, MutableMatrix sum) {
  HWY_DYNAMIC_DISPATCH(TunedAddElementProducts)(a, b, sum);
}
void MoveWhereEqual(ConstMatrix a, ConstMatrix b, MutableMatrix gradient, MutableMatrix sum) {
  HWY_DYNAMIC_DISPATCH(TunedMoveWhereEqual)(a, b, gradient, sum);
}
void KeepWithin(const float* values, Range bounds, std::span<float> gradient) {
  HWY_DYNAMIC_DISPATCH(TunedKeepWithin)(values, bounds, gradient);
}
void Nudge(const float* values, float share, std::span<float> nudged) {
  HWY_DYNAMIC_DISPATCH(TunedNudge)(values, share, nudged);
}
void ChainDifferences(const float* gradient, const float* y, const float* step,
                      std::span<float> result) {
  HWY_DYNAMIC_DISPATCH(TunedChainDifferences)(gradient, y, step, result);
}
EffectSums RoundingEffects(const float* values, Range bounds, float scale,
                           std::span<const float> gradient) {
  return HWY_DYNAMIC_DISPATCH(TunedRoundingEffects)(values, bounds, scale, gradient);
}

}  // namespace tflq
#endif
