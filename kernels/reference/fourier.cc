#include "kernels/fourier.h"

#include <algorithm>
#include <unsupported/Eigen/FFT>
#include <vector>

namespace tflq {

void RealFourier2D(const float* input, int64_t count, PlaneSize size, PlaneSize length,
                   std::complex<float>* output) {
  using Line = std::vector<std::complex<double>>;
  Eigen::FFT<double> fft;
  Line line, spectrum;
  const auto transform = [&] {
    spectrum = line;
    // Eigen cannot take a length of 1.
    if (line.size() > 1) fft.fwd(spectrum.data(), line.data(), std::ssize(line));
  };
  const int64_t kept = length.columns / 2 + 1;
  Line plane;
  for (int64_t i = 0; i < count; ++i, input += size.rows * size.columns, output += plane.size()) {
    plane.assign(length.rows * kept, 0);
    for (int64_t row = 0; row < std::min(size.rows, length.rows); ++row) {
      line.assign(length.columns, 0);
      std::copy_n(input + row * size.columns, std::min(size.columns, length.columns), line.begin());
      transform();
      std::copy_n(spectrum.begin(), kept, plane.begin() + row * kept);
    }
    line.resize(length.rows);
    for (int64_t column = 0; column < kept; ++column) {
      for (int64_t row = 0; row < length.rows; ++row) line[row] = plane[row * kept + column];
      transform();
      for (int64_t row = 0; row < length.rows; ++row) {
        output[row * kept + column] = std::complex<float>(spectrum[row]);
      }
    }
  }
}

}  // namespace tflq
