#ifndef TFLQ_KERNELS_FOURIER_H_
#define TFLQ_KERNELS_FOURIER_H_

#include <complex>
#include <cstdint>

namespace tflq {

struct PlaneSize {
  int64_t rows = 0;
  int64_t columns = 0;
};

// The Fourier transforms of `count` real planes, each first cropped or padded with zeros to
// `length`. A result has length.columns / 2 + 1 columns, since the others mirror those.
void RealFourier2D(const float* input, int64_t count, PlaneSize size, PlaneSize length,
                   std::complex<float>* output);

}  // namespace tflq

#endif  // TFLQ_KERNELS_FOURIER_H_
