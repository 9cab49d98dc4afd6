#include "kernels/interpolated_table.h"

#include <cmath>

#include "kernels/fixed_point.h"

namespace tflq {
namespace {

// 65536 times the logistic function at steps of 1/24, each moved to halve the error of the line to
// the next.
const std::array<uint16_t, 256>& LogisticPoints() {
  static const std::array<uint16_t, 256> kPoints = [] {
    const auto at = [](double step) { return 65536 / (1 + std::exp(-step / 24)); };
    std::array<uint16_t, 256> points{};
    for (int i = 0; i < 255; ++i) {
      points[i] = RoundAndSaturate<uint16_t>(at(i) + at(i + 0.5) / 2 - (at(i) + at(i + 1)) / 4);
    }
    points[255] = 65535;
    return points;
  }();
  return kPoints;
}

// The curve at |x| / 2^bits steps, times 2^bits.
int32_t Interpolate(int64_t x, int bits, int32_t beyond) {
  const int64_t step = std::abs(x) >> bits;
  if (step >= 255) return beyond;
  const auto& points = LogisticPoints();
  const auto fraction = static_cast<int32_t>(std::abs(x) & ((1 << bits) - 1));
  return (points[step] << bits) + fraction * (points[step + 1] - points[step]);
}

}  // namespace

template <typename Real>
InterpolatedTable InterpolatedTable::Of(const std::function<Real(Real)>& function, Real input_scale,
                                        int32_t input_zero_point, Real output_scale) {
  constexpr int kSteps = 512;
  const Real first = input_scale * static_cast<Real>(int64_t{-32768} - input_zero_point);
  const Real last = input_scale * static_cast<Real>(int64_t{32767} - input_zero_point);
  const Real step = (last - first) / kSteps;
  const Real gain = 65536 / (output_scale * 32767 - output_scale * -32768);
  // Where a function overflows, the correction is NaN, and the runtimes' entry is 0.
  const auto entry = [](Real value) { return TruncateAndSaturate<int16_t>(value); };

  InterpolatedTable table;
  Real next = function(first);
  for (int i = 0; i < kSteps; ++i) {
    const Real here = std::round(next * gain);
    next = function(first + static_cast<Real>(i + 1) * step);
    const Real on_line = std::round((next * gain + here) / 2);
    const Real on_curve =
        std::round(function(first + static_cast<Real>(i) * step + step / 2) * gain);
    table.points_[i] = entry(here - std::round((on_line - on_curve) / 2));
  }
  table.points_[kSteps] = entry(std::round(function(last) * gain));
  return table;
}

template InterpolatedTable InterpolatedTable::Of(const std::function<float(float)>&, float, int32_t,
                                                 float);
template InterpolatedTable InterpolatedTable::Of(const std::function<double(double)>&, double,
                                                 int32_t, double);

SigmoidScale SigmoidScale::Of(float input_scale) {
  double multiplier = input_scale * 12288.0;
  int shift = 0;
  for (; multiplier <= 32767.0 / 2 && shift <= 30; ++shift) multiplier *= 2;
  return {TruncateAndSaturate<int32_t>(multiplier), shift};
}

int16_t TabulatedLogistic(int64_t x) {
  const int32_t y = Interpolate(x, 9, 32767 << 10);
  return static_cast<int16_t>((x >= 0 ? y + 512 : (1 << 25) - y + 511) >> 10);
}

int16_t TabulatedTanh(int64_t x) {
  const int32_t y = Interpolate(x, 8, 65535 << 8) - (1 << 23);
  return static_cast<int16_t>((x >= 0 ? y + 128 : 127 - y) >> 8);
}

}  // namespace tflq
