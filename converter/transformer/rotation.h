#ifndef TFLQ_CONVERTER_TRANSFORMER_ROTATION_H_
#define TFLQ_CONVERTER_TRANSFORMER_ROTATION_H_

#include <cstdint>
#include <span>
#include <vector>

namespace tflq {

// A seeded orthogonal matrix R of any width, which spreads each channel evenly over all others.
// An outlying channel then no longer sets the step of a whole tensor (QuaRot, Ashkboos et al.
// 2024).
//
// With width = m 2^k for an odd m, R flips the signs of random channels and then applies the
// Kronecker product of the Hartley transform of size m and the Hadamard transform of size 2^k. No
// entry is above sqrt(2 / width), and a row takes m + k operations for each channel.
class Rotation {
 public:
  // With `keeps_mean`, a reflection follows that returns the vector of ones to its place. R then
  // commutes with centring, and so with a layer norm.
  Rotation(int32_t width, uint64_t seed, bool keeps_mean = false);

  int32_t width() const { return static_cast<int32_t>(signs_.size()); }

  // Multiplies a matrix with rows of this width by R.
  void ApplyToRows(std::span<float> matrix) const;

 private:
  void Spread(std::span<float> row, std::vector<float>& scratch) const;

  std::vector<float> signs_;
  int32_t odd_part_;
  std::vector<float> hartley_;
  // The unit normal of the reflection; empty without one.
  std::vector<float> mirror_;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TRANSFORMER_ROTATION_H_
