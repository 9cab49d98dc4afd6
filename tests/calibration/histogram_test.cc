#include "calibration/histogram.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <random>

#include "calibration/range_estimators.h"

namespace tflq {
namespace {

Histogram HistogramOf(const std::vector<float>& values) {
  Histogram histogram;
  histogram.Add(values);
  return histogram;
}

Range RangeOf(const std::vector<float>& values) {
  return {std::ranges::min(values), std::ranges::max(values)};
}

template <typename Distribution>
std::vector<float> Draw(Distribution distribution, size_t count) {
  std::mt19937 random(1);
  std::vector<float> values(count);
  for (float& value : values) value = distribution(random);
  return values;
}

std::vector<float> Normal(size_t count) { return Draw(std::normal_distribution<float>(), count); }

// The squared error of really rounding the values to 8 bits over the range.
double QuantizationError(const std::vector<float>& values, Range range) {
  range = WithZero(range);
  const double step = range.width() / 255;
  double sum = 0;
  for (const float value : values) {
    sum += std::pow(step * std::round(range.Clamp(value) / step) - value, 2);
  }
  return sum;
}

TEST(Histogram, PutsEachValueInANarrowBinThatHoldsIt) {
  for (const float value : {1.0f, -1.0f, 3.14f, -250.5f, 1e-5f, 900000.0f}) {
    const auto bins = HistogramOf({value}).Bins(kAllReals);
    ASSERT_EQ(bins.size(), 1);
    EXPECT_EQ(bins[0].range.Clamp(value), value);
    EXPECT_LE(bins[0].range.width(), std::abs(value) / Histogram::kBinsPerOctave);
  }
}

// Stored statistics hold these numbers.
TEST(Histogram, NumbersItsBinsAsDocumented) {
  const Histogram histogram = HistogramOf({0.0f, 1.0f, 1.5f, -1.0f, 1e30f});
  for (const int bin : {0, 640, 656, 1920, 1279}) EXPECT_EQ(histogram.counts()[bin], 1) << bin;
}

TEST(Histogram, CountsTinyValuesAsZeroAndClampsHugeOnesToTheWindow) {
  const auto bins = HistogramOf({-kInfinity, -1e9f, 0.0f, 1e-12f, 1e9f}).Bins({-4, 8});
  ASSERT_EQ(bins.size(), 3);
  EXPECT_EQ(bins[0].range, (Range{-4, -4}));
  EXPECT_EQ(bins[0].count, 2);
  EXPECT_EQ(bins[1].range, (Range{0, 0}));
  EXPECT_EQ(bins[1].count, 2);
  EXPECT_EQ(bins[2].range, (Range{8, 8}));
}

TEST(Histogram, CountsPast32Bits) {
  constexpr int kBinOfOne = 640;
  Histogram histogram;
  histogram.AddToBin(kBinOfOne, UINT32_MAX - 1);
  histogram.Add(std::array{1.0f, 1.0f, 1.0f});
  const uint64_t once = (uint64_t{1} << 32) + 1;
  EXPECT_EQ(histogram.counts()[kBinOfOne], once);

  Histogram sum;
  sum.AddToBin(kBinOfOne, UINT32_MAX);
  sum.Merge(histogram);
  sum.Merge(histogram);
  EXPECT_EQ(sum.counts()[kBinOfOne], 2 * once + UINT32_MAX);
  EXPECT_EQ(sum.counts()[kBinOfOne + 1], 0);
}

TEST(Histogram, MergesExactlyInEitherOrder) {
  const std::vector<float> values = Normal(1000);
  const Histogram head = HistogramOf({values.begin(), values.begin() + 300});
  const Histogram tail = HistogramOf({values.begin() + 300, values.end()});
  for (const auto& parts : {std::vector{head, Histogram(), tail}, std::vector{tail, head}}) {
    Histogram merged;
    for (const Histogram& part : parts) merged.Merge(part);
    EXPECT_EQ(merged.counts(), HistogramOf(values).counts());
  }
}

TEST(Histogram, ResamplesWithoutLosingCounts) {
  std::vector<float> values(4000);
  for (size_t i = 0; i < values.size(); ++i) values[i] = (static_cast<float>(i) - 999.5f) / 1000;
  const Histogram histogram = HistogramOf(values);
  for (const double count : histogram.Resample({-1, 3}, 10)) EXPECT_NEAR(count, 400, 2);

  const std::vector<double> clipped = histogram.Resample({0, 1}, 4);
  EXPECT_NEAR(clipped.front(), 1250, 2);
  EXPECT_NEAR(clipped.back(), 2250, 2);
  EXPECT_NEAR(std::accumulate(clipped.begin(), clipped.end(), 0.0), 4000, 1e-6);
  EXPECT_EQ(histogram.Resample({1, 1}, 2), std::vector<double>(2));
}

TEST(PercentileRange, LeavesOutOneInTenThousandAtEachEnd) {
  std::vector<float> values = Normal(200000);
  std::ranges::sort(values);
  const Range range = PercentileRange(HistogramOf(values), RangeOf(values));
  // It ends at the outer edge of a bin, which is up to a 32nd of the value away.
  EXPECT_NEAR(range.lo, values[20] - 0.06, 0.07);
  EXPECT_NEAR(range.hi, values[values.size() - 21] + 0.06, 0.07);
}

TEST(MseRange, ComesNearTheLeastErrorOnALongTail) {
  const std::vector<float> values = Draw(std::exponential_distribution<float>(), 1000000);
  const Range whole = RangeOf(values);
  const Range range = MseRange(HistogramOf(values), whole);
  EXPECT_LT(range.hi, whole.hi);
  double least = kInfinity;
  for (const float share : {0.6f, 0.7f, 0.8f, 0.9f, 1.0f}) {
    least = std::min(least, QuantizationError(values, {0, share * whole.hi}));
  }
  EXPECT_LT(QuantizationError(values, range), 1.1 * least);
  EXPECT_LT(QuantizationError(values, range), QuantizationError(values, whole));
}

TEST(KlRange, CutsOffALoneOutlier) {
  std::vector<float> values = Normal(100000);
  values.push_back(25);
  const Range range = KlRange(HistogramOf(values), RangeOf(values));
  EXPECT_GT(range.hi, 2.5);
  EXPECT_LT(range.hi, 12);
  EXPECT_LT(range.lo, -2.5);
}

class RangeEstimator : public ::testing::TestWithParam<Range (*)(const Histogram&, Range)> {};

TEST_P(RangeEstimator, KeepsAllOfAUniformDistribution) {
  const std::vector<float> values = Draw(std::uniform_real_distribution<float>(-2, 6), 100000);
  const Range range = GetParam()(HistogramOf(values), RangeOf(values));
  EXPECT_NEAR(range.lo, -2, 0.1);
  EXPECT_NEAR(range.hi, 6, 0.1);
}

TEST_P(RangeEstimator, StaysInsideTheGivenRange) {
  const Range range = GetParam()(HistogramOf(Normal(10000)), {-0.5f, 1});
  EXPECT_NEAR(range.lo, -0.5, 0.01);
  EXPECT_NEAR(range.hi, 1, 0.01);
}

TEST_P(RangeEstimator, KeepsTheRangeWithoutEvidence) {
  EXPECT_EQ(GetParam()(Histogram(), {-1, 2}), (Range{-1, 2}));
  EXPECT_EQ(GetParam()(HistogramOf({0, 0}), {0, 0}), (Range{0, 0}));
  EXPECT_EQ(GetParam()(HistogramOf({-1e-9f, 1e-8f}), {-1e-9f, 1e-8f}), (Range{-1e-9f, 1e-8f}));
}

TEST_P(RangeEstimator, CoversAConstant) {
  EXPECT_EQ(GetParam()(HistogramOf(std::vector<float>(100, 5)), {5, 5}).hi, 5);
}

Range PlainMseRange(const Histogram& histogram, Range whole) { return MseRange(histogram, whole); }
Range MseRangeOfIdentity(const Histogram& histogram, Range whole) {
  return MseRangeThrough([](double x) { return x; }, histogram, whole);
}

INSTANTIATE_TEST_SUITE_P(All, RangeEstimator,
                         ::testing::Values(PercentileRange, PlainMseRange, MseRangeOfIdentity,
                                           KlRange));

}  // namespace
}  // namespace tflq
