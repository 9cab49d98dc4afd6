#include "calibration/range_estimators.h"

#include <cmath>
#include <numeric>

namespace tflq {
namespace {

constexpr double kSteps = 255;
constexpr double kTailShare = 1e-4;
// Other data passes an end a little further than the data that the end was fitted to.
constexpr double kClippingWeight = 1.25;
// About the share of a large tensor's values that its histogram counts.
constexpr double kCountOfExtreme = 1.0 / 16;

// Below the histogram's first octaves, too few bins are left to judge by.
bool CanJudge(const Histogram& histogram, Range whole) {
  return !histogram.empty() && whole.magnitude() > std::ldexp(1.0f, Histogram::kLeastExponent + 10);
}

// The candidates for one end, from the end itself inward, with the squared error of clipping there.
struct Cut {
  double at = 0;
  double error = 0;
};

std::vector<Cut> Cuts(const std::vector<Histogram::Bin>& bins, double end) {
  const double sign = end < 0 ? -1 : 1;
  std::vector<Cut> cuts = {{end, 0}};
  // Of the values in the bins that lie wholly beyond the cut: their number, sum and sum of squares.
  double count = 0, sum = 0, squares = 0;
  size_t passed = 0;
  for (double at = std::abs(end) * 0.97; at > std::abs(end) / 32; at *= 0.97) {
    double straddling = 0;
    for (; passed < bins.size(); ++passed) {
      const Histogram::Bin& bin = bins[end < 0 ? passed : bins.size() - 1 - passed];
      const double far = std::max(sign * bin.range.lo, sign * bin.range.hi);
      const double near = std::min(sign * bin.range.lo, sign * bin.range.hi);
      if (near < at) {
        const double excess = far - at;
        if (excess > 0) straddling = bin.count * excess / (far - near) * excess * excess / 3;
        break;
      }
      count += bin.count;
      sum += bin.count * (far + near) / 2;
      squares += bin.count * (far * far + far * near + near * near) / 3;
    }
    cuts.push_back({sign * at, squares - 2 * at * sum + at * at * count + straddling});
  }
  return cuts;
}

// `rounded` is the number of values whose rounding counts.
Range BestCuts(const std::vector<Cut>& lows, const std::vector<Cut>& highs, double rounded) {
  Range best = {static_cast<float>(lows[0].at), static_cast<float>(highs[0].at)};
  double least = kInfinity;
  for (const Cut& low : lows) {
    for (const Cut& high : highs) {
      const double clipping = kClippingWeight * (low.error + high.error);
      // The cuts further in clip still more.
      if (clipping >= least) break;
      const double step = (high.at - low.at) / kSteps;
      const double error = rounded * step * step / 12 + clipping;
      if (error >= least) continue;
      least = error;
      best = {static_cast<float>(low.at), static_cast<float>(high.at)};
    }
  }
  return best;
}

double Divergence(const std::vector<double>& counts, int first, int last) {
  std::vector<double> clipped(counts.begin() + first, counts.begin() + last);
  clipped.front() += std::accumulate(counts.begin(), counts.begin() + first, 0.0);
  clipped.back() += std::accumulate(counts.begin() + last, counts.end(), 0.0);
  const double total = std::accumulate(clipped.begin(), clipped.end(), 0.0);
  const double kept = std::accumulate(counts.begin() + first, counts.begin() + last, 0.0);
  const int size = last - first;
  double divergence = 0;
  for (int level = 0; level < 256; ++level) {
    const int from = level * size / 256;
    const int to = (level + 1) * size / 256;
    double mass = 0;
    int filled = 0;
    for (int i = from; i < to; ++i) {
      mass += counts[first + i];
      filled += clipped[i] > 0 ? 1 : 0;
    }
    for (int i = from; i < to; ++i) {
      if (clipped[i] <= 0) continue;
      const double quantized = std::max(mass / filled, 1e-3) / std::max(kept, 1.0);
      divergence += clipped[i] / total * std::log(clipped[i] / total / quantized);
    }
  }
  return divergence;
}

}  // namespace

Range PercentileRange(const Histogram& histogram, Range whole) {
  if (!CanJudge(histogram, whole)) return whole;
  const std::vector<Histogram::Bin> bins = histogram.Bins(whole);
  double total = 0;
  for (const Histogram::Bin& bin : bins) total += bin.count;
  Range range;
  double below = 0;
  for (const Histogram::Bin& bin : bins) {
    if (below + bin.count > total * kTailShare && below < total * (1 - kTailShare)) {
      range = Hull(range, bin.range);
    }
    below += bin.count;
  }
  return range.magnitude() > 0 ? range : whole;
}

Range MseRange(const Histogram& histogram, Range whole, double heeded_share) {
  if (!CanJudge(histogram, whole)) return whole;
  std::vector<Histogram::Bin> bins = histogram.Bins(whole);
  double rounded = 0;
  for (const Histogram::Bin& bin : bins) rounded += bin.range.magnitude() > 0 ? bin.count : 0;
  if (rounded == 0) return whole;
  // The extremes are known exactly, even where the histogram passed them over.
  bins.insert(bins.begin(), {{whole.lo, whole.lo}, kCountOfExtreme});
  bins.push_back({{whole.hi, whole.hi}, kCountOfExtreme});

  whole = WithZero(whole);
  return BestCuts(Cuts(bins, whole.lo), Cuts(bins, whole.hi), heeded_share * rounded);
}

Range MseRangeThrough(double (*function)(double), const Histogram& histogram, Range whole,
                      double heeded_share) {
  if (!CanJudge(histogram, whole)) return whole;
  struct Point {
    double count = 0, x = 0, y = 0;
  };
  std::vector<Point> points = {{kCountOfExtreme, whole.hi, function(whole.hi)}};
  double rounded = 0;
  for (const Histogram::Bin& bin : histogram.Bins(whole)) {
    const double x = std::midpoint(bin.range.lo, bin.range.hi), dx = 1e-4 * whole.magnitude();
    const Point& point = points.emplace_back(Point{bin.count, x, function(x)});
    rounded += bin.count * std::pow((function(x + dx) - point.y) / dx, 2);
  }
  const auto cuts = [&](double end) {
    std::vector<Cut> all = Cuts({}, end);
    for (Cut& cut : all) {
      const double held = function(cut.at);
      for (const auto& [count, x, y] : points) {
        if (x * end > 0 && std::abs(x) > std::abs(cut.at))
          cut.error += count * (y - held) * (y - held);
      }
    }
    return all;
  };
  whole = WithZero(whole);
  return BestCuts(cuts(whole.lo), cuts(whole.hi), heeded_share * rounded);
}

Range KlRange(const Histogram& histogram, Range whole) {
  if (!CanJudge(histogram, whole) || !(whole.width() > 0)) return whole;
  constexpr int kBins = 2048;
  whole = WithZero(whole);
  std::vector<double> counts = histogram.Resample(whole, kBins);
  const double width = whole.width() / static_cast<double>(kBins);
  const int zero = std::min(static_cast<int>(-whole.lo / width), kBins - 1);
  // Zeros are kept exactly; their spike would only pull the range inward.
  counts[zero] = counts[zero == kBins - 1 ? zero - 1 : zero + 1];

  Range best = whole;
  double least = kInfinity;
  for (int reach = kBins; reach > 0; reach -= 16) {
    const int first = std::max(zero - reach, 0);
    const int last = std::min(zero + reach, kBins);
    if (last - first < 256) break;
    const double divergence = Divergence(counts, first, last);
    if (!(divergence < least)) continue;
    least = divergence;
    best = {static_cast<float>(whole.lo + first * width),
            static_cast<float>(whole.lo + last * width)};
  }
  return best;
}

}  // namespace tflq
