#ifndef TFLQ_KERNELS_REQUANTIZER_H_
#define TFLQ_KERNELS_REQUANTIZER_H_

#include <cstdint>
#include <vector>

#include "kernels/convolution.h"
#include "kernels/fixed_point.h"

namespace tflq {

// Turns the sums of an integer convolution into its outputs, one at a time.
class Requantizer {
 public:
  // The spec must outlive it.
  explicit Requantizer(const ConvolutionSpec& spec);

  // Adds the bias to one pixel's sums, rescales and clamps them. Returns the end of what it wrote.
  void* WritePixel(const int64_t* sums, void* output) const;

  const Multiplier& multiplier(int64_t channel) const { return multipliers_[channel]; }

 private:
  int32_t Rescale(int64_t sum, int32_t channel) const;

  const ConvolutionSpec& spec_;
  std::vector<Multiplier> multipliers_;
};

}  // namespace tflq

#endif  // TFLQ_KERNELS_REQUANTIZER_H_
