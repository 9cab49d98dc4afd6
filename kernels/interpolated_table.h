#ifndef TFLQ_KERNELS_INTERPOLATED_TABLE_H_
#define TFLQ_KERNELS_INTERPOLATED_TABLE_H_

#include <array>
#include <cstdint>
#include <functional>

// Functions of an int16, as the runtimes approximate them.

namespace tflq {

// A line through 513 points over the whole input type.
class InterpolatedTable {
 public:
  // The input's real value is input_scale * (q - input_zero_point); the output's zero point is 0.
  // Runtimes build some tables in float and others in double, which moves entries.
  template <typename Real>
  static InterpolatedTable Of(const std::function<Real(Real)>& function, Real input_scale,
                              int32_t input_zero_point, Real output_scale);

  int16_t operator()(int16_t q) const {
    const int i = 256 + (q >> 7);
    const auto slope = static_cast<int16_t>(points_[i + 1] - points_[i]);
    return static_cast<int16_t>(points_[i] + ((slope * (q & 127) + 64) >> 7));
  }

 private:
  std::array<int16_t, 513> points_{};
};

// Brings an input to the scale 1 / 12288 that the next two functions take.
struct SigmoidScale {
  int32_t multiplier = 0;
  int shift = 0;

  static SigmoidScale Of(float input_scale);
  // The product wraps, as it does in the runtimes.
  int32_t operator()(int16_t q) const {
    return static_cast<int32_t>(int64_t{q} * multiplier + ((int64_t{1} << shift) >> 1)) >> shift;
  }
};

// Their results have 15 fraction bits.
int16_t TabulatedLogistic(int64_t x);
int16_t TabulatedTanh(int64_t x);

}  // namespace tflq

#endif  // TFLQ_KERNELS_INTERPOLATED_TABLE_H_
