#include "converter/transforms/channel_headroom.h"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>

namespace tflq {
namespace {

constexpr float kShrinkages[] = {0, 0.15f, 0.3f, 0.5f, 0.7f, 1};
// Only a channel's largest value is known, while several are clipped, and their errors do not
// cancel as rounding errors do. Tuned on the models of benchmarks/accuracy.py and on
// EfficientNet-Lite0.
constexpr double kClippingWeight = 1.5;
// About the room that equalization leaves any channel. Without it, the ordinary scatter of the
// largest channel would count against all the others.
constexpr float kUsualRoom = 1.25f;
// About half of a channel's values lie on one side of zero.
constexpr double kSquaredStepsOfASide = 2 * 12 * 255 * 255;
// A channel that was silent counts as this share of the tensor's extreme.
constexpr float kLeastShare = 1.0f / 64;

}  // namespace

float ShrunkExtreme(float own, float whole, float shrinkage) {
  if (shrinkage == 0 || whole == 0) return own;
  return whole * std::pow(std::clamp(own / whole, kLeastShare, 1.0f), 1 - shrinkage);
}

float ChooseShrinkage(const std::array<const TensorStatistics*, 2>& halves, Range whole,
                      double values_per_channel) {
  if (halves[1]->channel_lo.size() != halves[0]->channel_lo.size()) return 0;
  std::array<double, std::size(kShrinkages)> errors = {};
  for (const bool upper : {false, true}) {
    const float end = upper ? whole.hi : whole.lo;
    if (end == 0) continue;
    const auto extremes = [&](int half) -> Eigen::ArrayXf {
      const std::vector<float>& seen = upper ? halves[half]->channel_hi : halves[half]->channel_lo;
      return (Eigen::Map<const Eigen::ArrayXf>(seen.data(), std::ssize(seen)) / end).max(0).min(1);
    };
    for (const int half : {0, 1}) {
      const Eigen::ArrayXf own = extremes(half), other = extremes(1 - half);
      const Eigen::ArrayXf logs = own.max(kLeastShare).log();
      for (size_t i = 0; i < errors.size(); ++i) {
        Eigen::ArrayXf likely = (own * kUsualRoom).min(1);
        // As in ShrunkExtreme.
        if (kShrinkages[i] > 0) likely = likely.max((logs * (1 - kShrinkages[i])).exp());
        errors[i] += double{end} * end *
                     (values_per_channel / 2 / kSquaredStepsOfASide * likely.square().sum() +
                      kClippingWeight * (other - likely).max(0).square().sum());
      }
    }
  }
  return kShrinkages[std::ranges::min_element(errors) - errors.begin()];
}

}  // namespace tflq
