#include "verification/output_error.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstring>
#include <numbers>
#include <numeric>

#include "kernels/fourier.h"
#include "runtime/session.h"

namespace tflq {
namespace {

// An error of a whole logit or a whole cell changes answers often, and counts as 12 dB: as one
// part in this many.
constexpr double kUnitsInYardstick = 4;
// A detector's many probabilities are ranked before they are thresholded, and bear twice that: half
// a logit costs about 0.3 points of mAP.
constexpr double kLogitsInRankingYardstick = 8;

float Sigmoid(float logit) { return 1 / (1 + std::exp(-logit)); }

void CentreRows(size_t width, std::span<float> values) {
  for (size_t at = 0; width > 0 && at + width <= values.size(); at += width) {
    const std::span<float> row = values.subspan(at, width);
    const auto mean = static_cast<float>(std::accumulate(row.begin(), row.end(), 0.0) /
                                         static_cast<double>(width));
    for (float& value : row) value -= mean;
  }
}

// Changes the values.
PartError MeasurePart(const OutputPart& part, const ErrorSums& error, size_t width,
                      std::span<float> want, std::span<float> got) {
  PartError result = {error, error.signal, {error.noise}};
  if (part.scale == ErrorScale::kCentred) {
    CentreRows(width, want);
    CentreRows(width, got);
    ErrorSums centred;
    centred.Add(want, got);
    return {error, centred.signal, {centred.noise}};
  }
  if (part.scale == ErrorScale::kCell)
    result.yardstick =
        static_cast<double>(want.size()) * std::pow(kUnitsInYardstick * part.cell, 2);
  if (part.scale == ErrorScale::kLogit || part.scale == ErrorScale::kProbability) {
    double slopes = 0;
    for (const float p : want) slopes += std::pow(p * (1 - p), 2);
    // A sample on which nothing fires counts as one score at the threshold.
    const double units =
        part.scale == ErrorScale::kLogit ? kUnitsInYardstick : kLogitsInRankingYardstick;
    result.yardstick += units * units * std::max(slopes, 1.0 / 16);
  }
  return result;
}

Share EqualElements(const OutputMeaning& meaning, const TensorView& want, const TensorView& got,
                    const RealValuePair& values) {
  Share share{0, std::abs(want.size() - got.size())};
  const int64_t width = ByteSize(want.type, 1);
  for (int64_t i = 0; i < std::min(want.size(), got.size()); ++i) {
    // Bytes are compared where possible, since a float cannot hold every large integer.
    const bool equal = want.type == got.type ? std::memcmp(want.As<char>() + i * width,
                                                           got.As<char>() + i * width, width) == 0
                                             : values.want[i] == values.got[i];
    // Without the background that both agree on, the share is the intersection over the union.
    if (!equal || meaning.kind != OutputKind::kSparseMask || values.want[i] != meaning.background)
      share.Add(equal);
  }
  return share;
}

Share CommonItems(int64_t row, RealValuePair values) {
  Share share;
  std::vector<float> common;
  for (int64_t at = 0; row > 0 && at + row <= std::ssize(values.want); at += row) {
    const auto want = std::span(values.want).subspan(at, row),
               got = std::span(values.got).subspan(at, row);
    std::ranges::sort(want);
    std::ranges::sort(got);
    common.clear();
    std::ranges::set_intersection(want, got, std::back_inserter(common));
    share.Merge({std::ssize(common), row});
  }
  return share;
}

// Levels more than 60 dB under `loudest` count as that, since noise hides them from a listener.
std::vector<float> SpectrumDb(std::span<const float> wave, float& loudest) {
  constexpr int64_t kFrame = 512, kBins = kFrame / 2 + 1;
  const int64_t frames = std::ssize(wave) / kFrame;
  std::vector<float> windowed(frames * kFrame);
  for (size_t i = 0; i < windowed.size(); ++i) {
    const float sine =
        std::sin(std::numbers::pi_v<float> * static_cast<float>(i % kFrame) / kFrame);
    windowed[i] = wave[i] * sine * sine;
  }
  std::vector<std::complex<float>> bins(frames * kBins);
  RealFourier2D(windowed.data(), frames, {1, kFrame}, {1, kFrame}, bins.data());
  std::vector<float> levels;
  for (const std::complex<float> bin : bins) levels.push_back(std::abs(bin));
  if (loudest == 0 && !levels.empty()) loudest = std::max(std::ranges::max(levels), 1e-20f);
  for (float& level : levels) level = 20 * std::log10(std::max(level, loudest / 1000));
  return levels;
}

void ReorderRows(std::span<const int32_t> order, std::vector<float>& values) {
  const std::vector<float> before = values;
  const size_t width = values.size() / order.size();
  for (size_t row = 0; row < order.size(); ++row)
    std::copy_n(before.data() + order[row] * width, width, values.data() + row * width);
}

}  // namespace

void PartError::Merge(const PartError& other) {
  error.Merge(other.error);
  yardstick += other.yardstick;
  noise_by_sample.insert(noise_by_sample.end(), other.noise_by_sample.begin(),
                         other.noise_by_sample.end());
}

void OutputError::Merge(const OutputError& other) {
  error.Merge(other.error);
  agreement.Merge(other.agreement);
  shape_mismatches += other.shape_mismatches;
  for (size_t p = 0; p < parts.size(); ++p) parts[p].Merge(other.parts[p]);
  spread.Merge(other.spread);
  spectrum.Merge(other.spectrum);
}

OutputError MeasureOutput(const OutputMeaning& meaning, const TensorView& want,
                          const TensorView& got, std::span<const int32_t> row_order,
                          RealValuePair& values) {
  OutputError result;
  ToReal(want, values.want);
  ToReal(got, values.got);
  result.shape_mismatches = values.want.size() != values.got.size();
  const size_t size = std::max(values.want.size(), values.got.size());
  values.want.resize(size);
  values.got.resize(size);
  if (meaning.kind == OutputKind::kDetections && !row_order.empty() && size % row_order.size() == 0)
    ReorderRows(row_order, values.got);
  if (meaning.kind == OutputKind::kLogits) {
    for (auto* side : {&values.want, &values.got})
      std::ranges::transform(*side, side->begin(), Sigmoid);
  }
  result.error.Add(values.want, values.got);
  result.spread = SpreadSums::Of(result.error,
                                 std::span(values.want).first(meaning.judges_variation ? size : 0));
  if (IsDiscrete(*want.tensor)) {
    result.agreement = meaning.kind == OutputKind::kRankedList
                           ? CommonItems(meaning.row, values)
                           : EqualElements(meaning, want, got, values);
    return result;
  }
  for (size_t at = 0; meaning.row > 0 && at + meaning.row <= size; at += meaning.row) {
    result.agreement.Add(PredictedClass(std::span(values.want).subspan(at, meaning.row)) ==
                         PredictedClass(std::span(values.got).subspan(at, meaning.row)));
  }
  if (float loudest = 0; meaning.kind == OutputKind::kWaveform) {
    const std::vector<float> levels = SpectrumDb(values.want, loudest);
    result.spectrum.Add(levels, SpectrumDb(values.got, loudest));
  }
  if (meaning.parts.size() == 1) {
    const size_t width = want.rank() > 0 ? want.dim(-1) : 1;
    result.parts = {MeasurePart(meaning.parts[0], result.error, width, values.want, values.got)};
    return result;
  }
  std::vector<RealValuePair> of_part(meaning.parts.size());
  const bool known = meaning.HasPartsAt(want.shape) && size == want.size();
  for (size_t at = 0; known && at < size; at += meaning.part_of.size()) {
    for (size_t i = 0; i < meaning.part_of.size(); ++i) {
      if (meaning.part_of[i] < 0) continue;
      of_part[meaning.part_of[i]].want.push_back(values.want[at + i]);
      of_part[meaning.part_of[i]].got.push_back(values.got[at + i]);
    }
  }
  for (size_t p = 0; p < of_part.size(); ++p) {
    ErrorSums error;
    error.Add(of_part[p].want, of_part[p].got);
    result.parts.push_back(
        MeasurePart(meaning.parts[p], error, 1, of_part[p].want, of_part[p].got));
    // Where the parts cannot be told apart, each has the whole output's loss.
    if (!known) result.parts[p] = {{}, result.error.signal, {result.error.noise}};
  }
  return result;
}

std::vector<int32_t> MatchRows(const TensorView& want, const TensorView& got) {
  // Matching takes quadratic time, and no detector keeps more.
  constexpr int64_t kMostRows = 1024;
  if (want.shape != got.shape || want.rank() < 2 || want.size() == 0) return {};
  const int64_t width = want.dim(-1), rows = want.size() / width;
  if (rows > kMostRows) return {};
  RealValuePair values;
  ToReal(want, values.want);
  ToReal(got, values.got);
  std::vector<int32_t> order(rows);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t row = 0; row < rows; ++row) {
    const auto distance = [&](int32_t other) {
      float sum = 0;
      for (int64_t i = 0; i < width; ++i)
        sum += std::abs(values.want[row * width + i] - values.got[other * width + i]);
      return sum;
    };
    std::swap(order[row],
              *std::ranges::min_element(order.begin() + row, order.end(), {}, distance));
  }
  return order;
}

void PullBack(const OutputMeaning& meaning, const TensorView& output,
              std::span<const float> part_factors, std::span<float> direction) {
  const bool has_parts = meaning.HasPartsAt(output.shape);
  for (size_t i = 0; i < direction.size(); ++i) {
    const int32_t part = has_parts ? meaning.part_of[i % meaning.part_of.size()] : 0;
    direction[i] *= part < 0 ? 0 : part_factors[part];
    if (meaning.kind != OutputKind::kLogits) continue;
    const float probability = Sigmoid(output.As<float>()[i]);
    direction[i] *= probability * (1 - probability);
  }
  if (meaning.kind == OutputKind::kTokenScores && output.rank() > 0)
    CentreRows(output.dim(-1), direction);
}

}  // namespace tflq
