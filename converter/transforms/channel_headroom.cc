#include "converter/transforms/channel_headroom.h"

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
  const size_t channels = halves[0]->channel_lo.size();
  if (halves[1]->channel_lo.size() != channels) return 0;
  const auto error = [&](float shrinkage) {
    double sum = 0;
    for (const bool upper : {false, true}) {
      const float end = upper ? whole.hi : whole.lo;
      for (size_t c = 0; c < channels && end != 0; ++c) {
        const auto extreme = [&](int half) {
          return std::clamp(
              (upper ? halves[half]->channel_hi[c] : halves[half]->channel_lo[c]) / end, 0.0f,
              1.0f);
        };
        for (const int half : {0, 1}) {
          const double likely = std::clamp(extreme(half) * kUsualRoom,
                                           ShrunkExtreme(extreme(half), 1, shrinkage), 1.0f);
          const double clipped = std::max(extreme(1 - half) - likely, 0.0);
          sum += end * end *
                 (values_per_channel / 2 * likely * likely / kSquaredStepsOfASide +
                  kClippingWeight * clipped * clipped);
        }
      }
    }
    return sum;
  };
  std::array<double, std::size(kShrinkages)> errors;
  std::ranges::transform(kShrinkages, errors.begin(), error);
  return kShrinkages[std::ranges::min_element(errors) - errors.begin()];
}

}  // namespace tflq
