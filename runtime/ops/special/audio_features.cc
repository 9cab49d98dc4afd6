// AudioSpectrogram and Mfcc, the custom operators with which TensorFlow's speech models turn a
// waveform into features.

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include "kernels/fourier.h"
#include "runtime/ops/special/checks.h"
#include "runtime/ops/special/special_ops.h"
#include "schema/model_file.h"

namespace tflq::special {
namespace {

// From [samples, channels] to [channels, frames, bins]. Each frame is weighted by a periodic Hann
// window, and padded with zeros to a power of two.
absl::StatusOr<Kernel> PrepareAudioSpectrogram(PrepareContext& context) {
  constexpr int64_t kLongestWindow = 1 << 30;
  const TensorView& input = context.input(0);
  TFLQ_RETURN_IF_ERROR(CheckRank(input, "the input", DType::kFloat32, 2));
  TFLQ_ASSIGN_OR_RETURN(const Attributes options, ReadFlexOptions(context.node().custom_options));
  const int64_t size = options.Int("window_size");
  const int64_t stride = options.Int("stride");
  const bool squared = options.Bool("magnitude_squared");
  TFLQ_ENSURE(size >= 2 && size <= kLongestWindow && stride >= 1,
              "its window_size or stride is out of range");
  const auto length = static_cast<int32_t>(std::bit_ceil<uint32_t>(size));
  // The transform works on several copies of a frame, in double.
  TFLQ_RETURN_IF_ERROR(CheckShape(DType::kComplex128, {4, length}, context.runtime().limits));
  const int32_t channels = input.dim(1);
  const auto frames =
      static_cast<int32_t>(input.dim(0) < size ? 0 : 1 + (input.dim(0) - size) / stride);
  const int32_t bins = length / 2 + 1;
  TFLQ_RETURN_IF_ERROR(SetOutput(context, 0, DType::kFloat32, {channels, frames, bins}));
  TFLQ_RETURN_IF_ERROR(CheckShape(DType::kFloat32, {frames, length + 2}, context.runtime().limits));
  std::vector<double> window(size);
  for (int64_t i = 0; i < size; ++i)
    window[i] = 0.5 - 0.5 * std::cos(2 * std::numbers::pi * i / size);
  return Kernel([=](const RunContext& run) {
    auto* weighted = run.Scratch<float>(frames * size);
    auto* spectra = run.Scratch<std::complex<float>>(int64_t{frames} * bins, 1);
    float* out = run.output().As<float>();
    for (int32_t channel = 0; channel < channels && frames > 0; ++channel) {
      const float* wave = run.input(0).As<float>() + channel;
      for (int64_t i = 0; i < frames * size; ++i) {
        weighted[i] =
            static_cast<float>(wave[(i / size * stride + i % size) * channels] * window[i % size]);
      }
      RealFourier2D(weighted, frames, {1, static_cast<int32_t>(size)}, {1, length}, spectra);
      for (const std::complex<double> z : std::span(spectra, int64_t{frames} * bins)) {
        *out++ = static_cast<float>(squared ? std::norm(z) : std::abs(z));
      }
    }
    return absl::OkStatus();
  });
}

struct MfccOptions {
  double lowest_hz = 0;
  double highest_hz = 0;
  int64_t bands = 0;
  int64_t coefficients = 0;
};

double MelOf(double hertz) { return 1127 * std::log1p(hertz / 700); }

// Triangular bands, evenly spaced in mel, each of which reaches from its neighbours' peaks. A bin
// between two peaks gives `share` of its magnitude to the band above it, and the rest to the one
// below.
struct MelBin {
  int64_t bin = 0;
  int64_t band_above = 0;
  double share = 0;
};

absl::StatusOr<std::vector<MelBin>> MelBins(const MfccOptions& options, int64_t bins,
                                            int32_t rate) {
  TFLQ_ENSURE(rate > 0, "its sample rate of ", rate, " is not positive");
  const double step = 0.5 * rate / static_cast<double>(bins - 1);
  TFLQ_ENSURE(options.highest_hz / step < bins, "its upper_frequency_limit of ", options.highest_hz,
              " Hz is above half of the sample rate ", rate);
  const double lowest = MelOf(options.lowest_hz);
  const double spacing =
      (MelOf(options.highest_hz) - lowest) / static_cast<double>(options.bands + 1);
  std::vector<MelBin> weights;
  // TensorFlow starts one bin late, which always leaves out the constant term.
  for (auto bin = static_cast<int64_t>(1.5 + options.lowest_hz / step);
       bin <= options.highest_hz / step; ++bin) {
    const double place = (MelOf(bin * step) - lowest) / spacing;
    const int64_t above = std::clamp<int64_t>(static_cast<int64_t>(place), 0, options.bands);
    weights.push_back({bin, above, place - above});
  }
  return weights;
}

// From a power spectrogram [channels, frames, bins] and its sample rate to [channels, frames,
// coefficients]: the DCT-II of the logarithms of the magnitudes in mel bands.
absl::StatusOr<Kernel> PrepareMfcc(PrepareContext& context) {
  constexpr double kSmallestMagnitude = 1e-12;
  const TensorView& input = context.input(0);
  TFLQ_RETURN_IF_ERROR(CheckRank(input, "the spectrogram", DType::kFloat32, 3));
  TFLQ_RETURN_IF_ERROR(CheckScalar(context.input(1), "the sample rate", DType::kInt32));
  TFLQ_ASSIGN_OR_RETURN(const Attributes map, ReadFlexOptions(context.node().custom_options));
  // The runtime reads the two frequencies as integers.
  const MfccOptions options = {std::trunc(map.Float("lower_frequency_limit")),
                               std::trunc(map.Float("upper_frequency_limit")),
                               map.Int("filterbank_channel_count"),
                               map.Int("dct_coefficient_count")};
  const int64_t bands = options.bands;
  const int64_t bins = input.dim(2);
  TFLQ_ENSURE(options.lowest_hz >= 0 && options.lowest_hz < options.highest_hz,
              "its frequency limits are out of order");
  TFLQ_ENSURE(
      bins >= 2 && options.coefficients >= 1 && options.coefficients <= bands && bands <= INT32_MAX,
      "it needs two bins or more, and from 1 to filterbank_channel_count coefficients");
  const auto coefficients = static_cast<int32_t>(options.coefficients);
  TFLQ_RETURN_IF_ERROR(CheckShape(DType::kFloat64, {coefficients, static_cast<int32_t>(bands)},
                                  context.runtime().limits));
  TFLQ_RETURN_IF_ERROR(
      SetOutput(context, 0, DType::kFloat32, {input.dim(0), input.dim(1), coefficients}));
  std::vector<double> cosines;
  for (int64_t i = 0; i < coefficients * bands; ++i) {
    const int64_t coefficient = i / bands;
    cosines.push_back(std::sqrt(2.0 / bands) *
                      std::cos(std::numbers::pi / bands * coefficient * (i % bands + 0.5)));
  }
  return Kernel([=](const RunContext& run) -> absl::Status {
    TFLQ_ASSIGN_OR_RETURN(const auto weights, MelBins(options, bins, *run.input(1).As<int32_t>()));
    // With one more at each end, for the outer halves of the first and the last bins.
    double* sums = run.Scratch<double>(bands + 2);
    float* out = run.output().As<float>();
    for (int64_t first = 0; first < run.input(0).size(); first += bins) {
      std::fill_n(sums, bands + 2, 0.0);
      for (const auto& [bin, band_above, share] : weights) {
        const double magnitude = std::sqrt(double{run.input(0).As<float>()[first + bin]});
        sums[band_above] += magnitude * (1 - share);
        sums[band_above + 1] += magnitude * share;
      }
      for (double& sum : std::span(sums + 1, bands))
        sum = std::log(std::max(sum, kSmallestMagnitude));
      for (int64_t i = 0; i < coefficients; ++i) {
        *out++ = static_cast<float>(
            std::inner_product(sums + 1, sums + 1 + bands, &cosines[i * bands], 0.0));
      }
    }
    return absl::OkStatus();
  });
}

}  // namespace

void AddAudioFeatureOps(OpList& ops) {
  ops.push_back({.custom_name = "AudioSpectrogram", .prepare = PrepareAudioSpectrogram});
  ops.push_back({.custom_name = "Mfcc", .min_inputs = 2, .max_inputs = 2, .prepare = PrepareMfcc});
}

}  // namespace tflq::special
