#ifndef TFLQ_VERIFICATION_LAYERS_CHANNEL_MAP_H_
#define TFLQ_VERIFICATION_LAYERS_CHANNEL_MAP_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/range.h"

// Equalization scales and shifts the channels of inner tensors, and makes up for it in the next
// weights. Held against the original model such a tensor would look ruined.

namespace tflq {

// candidate = scale * reference + shift, for each index of the last axis.
struct ChannelMap {
  std::vector<float> scale;
  std::vector<float> shift;

  void Apply(std::span<float> values) const;
};

// What a least-squares line through each channel's pairs of values needs.
class ChannelFit {
 public:
  explicit ChannelFit(size_t channels = 0) : channels_(channels) {}

  // Pairs whose candidate value is not strictly inside `unsaturated` say nothing of the line.
  void Add(std::span<const float> want, std::span<const float> got, Range unsaturated);
  void Merge(const ChannelFit& other);

  // The map, if it explains far more than rounding could. Rounded weights shift channels too, so a
  // shift alone counts only in a model that is already known to be equalized.
  std::optional<ChannelMap> Solve(bool known_equalized) const;

 private:
  struct Sums {
    double n = 0;
    double x = 0;
    double y = 0;
    double xx = 0;
    double xy = 0;
    double yy = 0;

    // The squared error that is left by y = scale x + shift.
    double Residual(double scale, double shift) const;
  };

  std::vector<Sums> channels_;
};

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_LAYERS_CHANNEL_MAP_H_
