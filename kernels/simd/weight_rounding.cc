#include "kernels/weight_rounding.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/weight_rounding.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tflq::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, RoundingPanel::kOutputMultiple>;
using Vector = hn::Vec<Floats>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());

HWY_INLINE Vector NearestLevel(Vector steps, Range levels) {
  const Floats d;
  return hn::Round(hn::Min(hn::Max(steps, hn::Set(d, levels.lo)), hn::Set(d, levels.hi)));
}

}  // namespace

void TunedAddRoundingErrors(std::span<const float> values, std::span<const float> importance,
                            std::span<const float> steps, Range levels, std::span<double> errors) {
  const Floats d;
  const size_t whole = values.size() / kLanes * kLanes;
  for (size_t s = 0; s < steps.size() && whole > 0; ++s) {
    const Vector step = hn::Set(d, steps[s]), inverse = hn::Set(d, 1 / steps[s]);
    Vector sum = hn::Zero(d);
    for (size_t i = 0; i < whole; i += kLanes) {
      const Vector value = hn::LoadU(d, &values[i]);
      const Vector error = hn::MulSub(NearestLevel(hn::Mul(value, inverse), levels), step, value);
      sum = hn::MulAdd(importance.empty() ? error : hn::Mul(error, hn::LoadU(d, &importance[i])),
                       error, sum);
    }
    errors[s] += hn::GetLane(hn::SumOfLanes(d, sum));
  }
  if (whole == values.size()) return;
  reference::AddRoundingErrors(values.subspan(whole),
                               importance.subspan(importance.empty() ? 0 : whole), steps, levels,
                               errors);
}

// Until its column is rounded, a row of `levels` holds what has been carried over to it.
void TunedRoundPanel(const RoundingPanel& shared_panel, MutableMatrix levels,
                     std::span<float> losses) {
  const Floats d;
  // A copy, since any float that is stored could otherwise change it.
  const RoundingPanel panel = shared_panel;
  for (int64_t o = 0; o < levels.columns; o += kLanes) {
    const Vector step = hn::LoadU(d, &panel.steps[o]), inverse = hn::Div(hn::Set(d, 1), step);
    for (int64_t j = 0; j < levels.rows; ++j)
      hn::StoreU(hn::LoadU(d, &panel.carried(j, o)), d, &levels(j, o));
    Vector loss = hn::Zero(d);
    for (int64_t j = levels.rows - 1; j >= 0; --j) {
      const float pivot = panel.factor(j, j);
      const Vector weight = hn::LoadU(d, &panel.weights(j, o));
      const Vector carried = hn::LoadU(d, &levels(j, o));
      const Vector aim = hn::NegMulAdd(carried, hn::Set(d, 1 / pivot), weight);
      const Vector level = NearestLevel(hn::Mul(aim, inverse), panel.levels);
      const Vector change = hn::MulSub(level, step, weight);
      const Vector term = hn::MulAdd(hn::Set(d, pivot), change, carried);
      loss = hn::MulAdd(term, term, loss);
      hn::StoreU(level, d, &levels(j, o));
      for (int64_t i = j - 1; i >= 0; --i) {
        float* at = &levels(i, o);
        hn::StoreU(hn::MulAdd(hn::Set(d, panel.factor(i, j)), change, hn::LoadU(d, at)), d, at);
      }
    }
    hn::StoreU(loss, d, &losses[o]);
  }
}

}  // namespace tflq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflq {

HWY_EXPORT(TunedAddRoundingErrors);
HWY_EXPORT(TunedRoundPanel);

void AddRoundingErrors(std::span<const float> values, std::span<const float> importance,
                       std::span<const float> steps, Range levels, std::span<double> errors) {
  HWY_DYNAMIC_DISPATCH(TunedAddRoundingErrors)(values, importance, steps, levels, errors);
}

void RoundPanel(const RoundingPanel& panel, MutableMatrix levels, std::span<float> losses) {
  HWY_DYNAMIC_DISPATCH(TunedRoundPanel)(panel, levels, losses);
}

}  // namespace tflq
#endif
