#include "verification/layers/channel_map.h"

#include <algorithm>
#include <cmath>

namespace tflq {
namespace {

// These thresholds only decide what a report shows. They are round numbers, and were not tuned.
//
// With fewer points than this, a line can fit by chance.
constexpr double kFewestPoints = 8;
// A model's first map must cut the squared error to a quarter. After that the model is known to be
// equalized, and a map need only cut it by a sixth.
constexpr double kFirstGain = 4;
constexpr double kLaterGain = 1.2;
// A channel gets a shift if that halves its squared error.
constexpr double kShiftGain = 2;
// What a map leaves must be small beside the signal, or the layer is simply wrong.
constexpr double kLargestResidual = 0.1;
// Errors below this share of the signal are those of float arithmetic.
constexpr double kSmallestError = 1e-9;
constexpr double kLargestScale = 1e9;

}  // namespace

void ChannelMap::Apply(std::span<float> values) const {
  const size_t channels = scale.size();
  for (size_t at = 0; channels > 0 && at + channels <= values.size(); at += channels) {
    for (size_t c = 0; c < channels; ++c) values[at + c] = scale[c] * values[at + c] + shift[c];
  }
}

double ChannelFit::Sums::Residual(double scale, double shift) const {
  return std::max(0.0, yy - 2 * scale * xy - 2 * shift * y + scale * scale * xx +
                           2 * scale * shift * x + shift * shift * n);
}

void ChannelFit::Add(std::span<const float> want, std::span<const float> got, Range unsaturated) {
  const size_t channels = channels_.size();
  for (size_t at = 0; channels > 0 && at + channels <= want.size(); at += channels) {
    for (size_t c = 0; c < channels; ++c) {
      const double x = want[at + c];
      const double y = got[at + c];
      if (!(y > unsaturated.lo && y < unsaturated.hi) || !std::isfinite(x)) continue;
      Sums& sums = channels_[c];
      sums = {sums.n + 1,      sums.x + x,      sums.y + y,
              sums.xx + x * x, sums.xy + x * y, sums.yy + y * y};
    }
  }
}

void ChannelFit::Merge(const ChannelFit& other) {
  for (size_t c = 0; c < channels_.size(); ++c) {
    Sums& a = channels_[c];
    const Sums& b = other.channels_[c];
    a = {a.n + b.n, a.x + b.x, a.y + b.y, a.xx + b.xx, a.xy + b.xy, a.yy + b.yy};
  }
}

std::optional<ChannelMap> ChannelFit::Solve(bool known_equalized) const {
  ChannelMap map;
  double signal = 0;
  double unmapped = 0;
  double only_shifted = 0;
  double mapped = 0;
  for (const Sums& sums : channels_) {
    const auto plausible = [](double scale) { return scale > 0 && scale < kLargestScale; };
    double scale = sums.xx > 0 && plausible(sums.xy / sums.xx) ? sums.xy / sums.xx : 1;
    double shift = 0;
    if (sums.n >= kFewestPoints) {
      const double spread = sums.xx - sums.x * sums.x / sums.n;
      const bool varies = spread > kSmallestError * sums.xx;
      const double slope = varies ? (sums.xy - sums.x * sums.y / sums.n) / spread : 1;
      const double offset = (sums.y - slope * sums.x) / sums.n;
      if (plausible(slope) && kShiftGain * sums.Residual(slope, offset) < sums.Residual(scale, 0)) {
        scale = slope;
        shift = offset;
      }
      signal += sums.yy;
      unmapped += sums.Residual(1, 0);
      only_shifted += sums.Residual(1, (sums.y - sums.x) / sums.n);
      // A line fits its own points better than it would fit new ones. This factor corrects for the
      // two parameters that were fitted (Akaike's final prediction error).
      mapped += sums.Residual(scale, shift) * (sums.n + 2) / (sums.n - 2);
    }
    map.scale.push_back(static_cast<float>(scale));
    map.shift.push_back(static_cast<float>(std::clamp(shift, -1e30, 1e30)));
  }
  const double floor = mapped + kSmallestError * signal;
  const bool explains =
      known_equalized ? unmapped > kLaterGain * floor : only_shifted > kFirstGain * floor;
  if (!explains || mapped > kLargestResidual * signal) return std::nullopt;
  return map;
}

}  // namespace tflq
