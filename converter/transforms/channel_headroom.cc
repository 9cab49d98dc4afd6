#include "converter/transforms/channel_headroom.h"

#include <algorithm>
#include <cmath>

namespace tflq {
namespace {

constexpr float kCautions[] = {0, 0.15f, 0.3f, 0.5f, 0.7f, 1};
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

float CautiousExtreme(float own, float whole, float caution) {
  if (caution == 0 || whole == 0) return own;
  return whole * std::pow(std::clamp(own / whole, kLeastShare, 1.0f), 1 - caution);
}

float ChooseCaution(const std::array<const TensorStatistics*, 2>& halves, Range whole,
                    double values_per_channel) {
  const size_t channels = halves[0]->channel_lo.size();
  if (halves[1]->channel_lo.size() != channels) return 0;
  const auto error = [&](float caution) {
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
                                           CautiousExtreme(extreme(half), 1, caution), 1.0f);
          const double clipped = std::max(extreme(1 - half) - likely, 0.0);
          sum += end * end *
                 (values_per_channel / 2 * likely * likely / kSquaredStepsOfASide +
                  kClippingWeight * clipped * clipped);
        }
      }
    }
    return sum;
  };
  std::array<double, std::size(kCautions)> errors;
  std::ranges::transform(kCautions, errors.begin(), error);
  return kCautions[std::ranges::min_element(errors) - errors.begin()];
}

}  // namespace tflq
