#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "hwy/targets.h"
#include "kernels/bilinear.h"
#include "kernels/elementwise.h"
#include "kernels/matrix.h"
#include "kernels/quantize.h"
#include "kernels/softmax.h"
#include "kernels/statistics.h"
#include "kernels/weight_rounding.h"

namespace tflq {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
// Around the width of every vector.
constexpr size_t kLengths[] = {0, 1, 3, 8, 15, 16, 17, 33, 64, 131};

// The tuned kernels against their references, on each instruction set of this machine.
class TunedMath : public ::testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  template <typename T>
  std::vector<T> Random(size_t count) {
    std::vector<T> values(count);
    for (T& value : values) {
      if constexpr (std::is_integral_v<T>) {
        value = static_cast<T>(random_());
      } else {
        value = std::normal_distribution<float>(0, 4)(random_);
      }
    }
    return values;
  }

  Matrix RandomMatrix(int64_t rows, int64_t columns) {
    Matrix matrix(rows, columns);
    matrix.values() = Random<float>(rows * columns);
    return matrix;
  }
  // A well-conditioned one.
  Matrix RandomHessian(int64_t size) {
    const Matrix patches = RandomMatrix(2 * size + 8, size);
    Matrix hessian(size, size);
    reference::AddProduct(1, patches.view().Transposed(), patches.view(), hessian.view());
    return hessian;
  }

  template <typename T>
  void ExpectSameQuantization(int32_t zero_point);
  template <typename T>
  void ExpectSameArithmetic(int left_shift);

  std::mt19937 random_{1};
};

INSTANTIATE_TEST_SUITE_P(Targets, TunedMath,
                         ::testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& info) { return std::string(hwy::TargetName(info.param)); });

void ExpectClose(const std::vector<float>& got, const std::vector<float>& want, float absolute,
                 float relative = 2e-6f) {
  for (size_t i = 0; i < want.size(); ++i) {
    if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
    ASSERT_TRUE(std::isfinite(want[i])) << got[i] << " for " << want[i] << " at " << i;
    ASSERT_NEAR(got[i], want[i], absolute + relative * std::abs(want[i])) << "at " << i;
  }
}

template <typename T>
void TunedMath::ExpectSameQuantization(int32_t zero_point) {
  for (const size_t length : kLengths) {
    std::vector<float> values = {kNan, kInfinity, -kInfinity, 0.125f, -0.375f, 0.12499999f, 1e30f};
    for (const float value : Random<float>(length)) values.push_back(value * value * value);
    values.resize(length);
    std::vector<T> got(length);
    std::vector<T> want(length);
    Quantize(values, 0.25f, zero_point, got.data());
    reference::Quantize<T>(values, 0.25f, zero_point, want.data());
    ASSERT_EQ(got, want);
    std::vector<float> reals(length);
    Dequantize(std::span<const T>(got), 0.3f, zero_point, reals.data());
    reference::Dequantize<T>(got, 0.3f, zero_point, values.data());
    ASSERT_EQ(reals, values);
  }
}

TEST_P(TunedMath, Quantize) {
  ExpectSameQuantization<int8_t>(-7);
  ExpectSameQuantization<uint8_t>(140);
  ExpectSameQuantization<int16_t>(0);
  std::vector<int8_t> got(5);
  Quantize(std::vector{kNan, kInfinity, -kInfinity, 2.5f, -2.5f}, 1, 10, got.data());
  EXPECT_EQ(got, (std::vector<int8_t>{10, 127, -128, 13, 7}));
}

TEST_P(TunedMath, FindExtent) {
  for (const size_t length : kLengths) {
    const std::vector<float> values = Random<float>(length);
    ASSERT_EQ(FindExtent(values), reference::FindExtent(values));
    for (size_t i = 0; i < length; ++i) {
      for (const float odd : {kNan, kInfinity, -kInfinity, 99.0f, -99.0f}) {
        std::vector<float> changed = values;
        changed[i] = odd;
        ASSERT_EQ(FindExtent(changed), reference::FindExtent(changed)) << odd << " at " << i;
      }
    }
  }
  EXPECT_EQ(FindExtent(std::vector{2.0f, kNan, -kInfinity, -1.0f}),
            (Extent{{-1, 2}, true, false, true}));
}

TEST_P(TunedMath, CopyMatrixTransposesAndLeavesTheGapsAlone) {
  for (const int64_t rows : {1, 3, 4, 7, 20}) {
    for (const int64_t columns : {1, 4, 9, 16, 37}) {
      const int64_t from_pitch = rows + 2, to_pitch = columns + 3;
      const std::vector<float> from = Random<float>(columns * from_pitch);
      std::vector<float> to(rows * to_pitch, 7);
      CopyMatrix({from.data(), rows, columns, 1, from_pitch}, {to.data(), rows, columns, to_pitch});
      for (int64_t at = 0; at < std::ssize(to); ++at) {
        const int64_t row = at / to_pitch, column = at % to_pitch;
        ASSERT_EQ(to[at], column < columns ? from[column * from_pitch + row] : 7)
            << rows << " x " << columns;
      }
    }
  }
}

TEST_P(TunedMath, FindBins) {
  // One bin for each octave from 1/4 to 4.
  constexpr MagnitudeBins kOctaves = {23, 125, 4};
  for (const size_t length : kLengths) {
    const std::vector<float> values = Random<float>(length);
    std::vector<int32_t> tuned(length), plain(length);
    tuned.resize(FindBins(values, kOctaves, tuned.data()));
    plain.resize(reference::FindBins(values, kOctaves, plain.data()));
    ASSERT_EQ(tuned, plain);
  }
  std::vector<int32_t> bins(7);
  const std::vector values = {0.0f, 0.5f, 1.9f, 99.0f, -0.0f, -1.0f, -kInfinity};
  bins.resize(FindBins(values, kOctaves, bins.data()));
  EXPECT_EQ(bins, (std::vector{1, 2, 3, 4, 6, 7}));
}

TEST_P(TunedMath, ChannelsAndRows) {
  for (const size_t channels : {1, 3, 8, 16, 24, 67, 257}) {
    for (const size_t rows : {0, 1, 5, 83, 300}) {
      std::vector<float> values = Random<float>(rows * channels);
      const std::vector<int8_t> bytes = Random<int8_t>(values.size());
      std::vector<float> sums[2] = {std::vector(channels, 1.0f), std::vector(channels, 1.0f)};
      std::vector<int32_t> totals[2] = {std::vector(channels, 1), std::vector(channels, 1)};
      AddChannelSums(values, sums[0]);
      AddRowSums(values, sums[0]);
      AddChannelSums(bytes, totals[0]);
      AddRowSums(bytes, totals[0]);
      reference::AddChannelSums(values, sums[1]);
      reference::AddRowSums(values, sums[1]);
      reference::AddChannelSums(bytes, totals[1]);
      reference::AddRowSums(bytes, totals[1]);
      ExpectClose(sums[0], sums[1], 1e-3f);
      ASSERT_EQ(totals[0], totals[1]);

      for (const float odd : {7.0f, -3e38f, kInfinity, kNan}) {
        for (size_t i = 0; i < values.size(); i += 7) values[values.size() - 1 - i] = odd;
        std::vector<std::vector<float>> ends(4, std::vector(channels, 0.5f));
        ASSERT_EQ(UpdateChannelExtents(values, ends[0], ends[1]),
                  reference::UpdateChannelExtents(values, ends[2], ends[3]));
        ASSERT_EQ(ends[0], ends[2]);
        ASSERT_EQ(ends[1], ends[3]);
      }
    }
  }
}

TEST_P(TunedMath, FloatFunctions) {
  for (const size_t length : kLengths) {
    std::vector<float> a = {kNan, kInfinity, -kInfinity, 0, 88.5f, 89, -87, -200, 1e-20f, 1e10f};
    for (const float value : Random<float>(length)) a.push_back(value);
    const std::vector<float> b = Random<float>(length);
    std::vector<float> got(length);
    std::vector<float> want(length);
    for (int f = 0; f <= static_cast<int>(UnaryFunction::kGeluByTanh); ++f) {
      SCOPED_TRACE(f);
      const auto function = static_cast<UnaryFunction>(f);
      Unary(function, a.data(), got);
      reference::Unary(function, a.data(), want);
      ExpectClose(got, want, function >= UnaryFunction::kGelu ? 1e-6f : 1e-37f);
    }
    for (int f = 0; f <= static_cast<int>(BinaryFunction::kMinimum); ++f) {
      Binary(static_cast<BinaryFunction>(f), a.data(), b.data(), {-1, 6}, got);
      reference::Binary(static_cast<BinaryFunction>(f), a.data(), b.data(), {-1, 6}, want);
      ExpectClose(got, want, 0);
    }
    LeakyRelu(a.data(), 1.5f, got);
    reference::LeakyRelu(a.data(), 1.5f, want);
    ExpectClose(got, want, 0);
    Clamp(a.data(), {0, 6}, got);
    reference::Clamp(a.data(), {0, 6}, want);
    ExpectClose(got, want, 0);
  }
}

template <typename T>
void TunedMath::ExpectSameArithmetic(int left_shift) {
  using Limits = std::numeric_limits<T>;
  for (const size_t length : kLengths) {
    const std::vector<T> a = Random<T>(length);
    const std::vector<T> b = Random<T>(length);
    for (int exponent = -32; exponent <= 34; exponent += 2) {
      const BinaryQuantization q = {3,
                                    -100,
                                    left_shift,
                                    ToMultiplier(0.5),
                                    ToMultiplier(0.0713),
                                    ToMultiplier(std::ldexp(0.77, exponent)),
                                    -9,
                                    Limits::min() + 5,
                                    Limits::max()};
      for (int f = 0; f <= static_cast<int>(BinaryFunction::kMinimum); ++f) {
        const auto function = static_cast<BinaryFunction>(f);
        std::vector<T> got(length);
        std::vector<T> want(length);
        QuantizedBinary<T>(function, a.data(), b.data(), q, got);
        reference::QuantizedBinary<T>(function, a.data(), b.data(), q, want);
        ASSERT_EQ(got, want) << "function " << f << ", exponent " << exponent;
      }
    }
  }
}

TEST_P(TunedMath, QuantizedArithmetic) {
  ExpectSameArithmetic<int8_t>(20);
  ExpectSameArithmetic<int8_t>(7);
  ExpectSameArithmetic<int16_t>(15);
}

template <typename In, typename Out>
void ExpectRescaled(const std::vector<In>& x, ScaleChange rescaling) {
  std::vector<Out> got(x.size());
  Rescale(x.data(), rescaling, std::span(got));
  for (size_t i = 0; i < x.size(); ++i) ASSERT_EQ(got[i], rescaling(x[i])) << x[i];
}

TEST_P(TunedMath, Rescale) {
  for (const double ratio : {1e-9, 0.004, 0.5, 1.0, 217.3, 1e12}) {
    const Multiplier scale = ToMultiplier(ratio);
    ExpectRescaled<int8_t, int16_t>(Random<int8_t>(99), {-5, scale, 0, -32768, 32767});
    ExpectRescaled<int16_t, int8_t>(Random<int16_t>(99), {0, scale, 11, -128, 127});
    ExpectRescaled<int16_t, int16_t>(Random<int16_t>(5), {0, scale, 0, 0, 9000});
  }
}

TEST_P(TunedMath, Lookup) {
  ByteTable table;
  std::ranges::copy(Random<uint8_t>(256), table.begin());
  const std::vector<uint8_t> x = Random<uint8_t>(3001);
  std::vector<uint8_t> got(x.size());
  Lookup(table, x.data(), got);
  for (size_t i = 0; i < x.size(); ++i) ASSERT_EQ(got[i], table[x[i]]) << i;
}

TEST_P(TunedMath, Softmax) {
  Softmax({}, 0, 1.0f, nullptr);
  for (const int64_t depth : {1, 2, 10, 16, 17, 99, 1001, 4095, 4096}) {
    std::vector<float> reals = Random<float>(2 * depth);
    reals.back() = -kInfinity;
    std::vector<float> got(reals.size());
    std::vector<float> want(reals.size());
    Softmax(reals, depth, 0.8f, got.data());
    reference::Softmax(reals, depth, 0.8f, want.data());
    ExpectClose(got, want, 1e-30f, 3e-5f);
    reals.back() = -1e4f;
    LogSoftmax(reals, depth, got.data());
    reference::LogSoftmax(reals, depth, want.data());
    ExpectClose(got, want, 1e-5f, 3e-5f);
    for (const double step : {1e-7, 0.003, 0.06, 2.0, 100.0}) {
      const std::vector<int8_t> bytes = Random<int8_t>(2 * depth);
      std::vector<int8_t> shares[2] = {bytes, bytes};
      Softmax(bytes, depth, SoftmaxTable(step), shares[0].data());
      reference::Softmax<int8_t, int8_t>(bytes, depth, SoftmaxTable(step), shares[1].data());
      ASSERT_EQ(shares[0], shares[1]) << depth << " " << step;
      LogSoftmax(bytes, depth, SoftmaxTable(step), shares[0].data());
      reference::LogSoftmax<int8_t>(bytes, depth, SoftmaxTable(step), shares[1].data());
      ASSERT_EQ(shares[0], shares[1]) << depth << " " << step;
    }
  }
}

TEST_P(TunedMath, Bilinear) {
  for (const int64_t channels : {1, 5, 16, 37}) {
    const std::vector<int8_t> row = Random<int8_t>(3 * channels);
    const std::vector<Neighbours<int32_t>> columns = {{0, channels, 256},
                                                      {channels, 2 * channels, 1023}};
    std::vector<std::vector<int32_t>> wide(2, std::vector<int32_t>(2 * channels));
    StretchRow(row.data(), columns, channels, wide[0].data());
    reference::StretchRow<int8_t, int32_t>(row.data(), columns, channels, wide[1].data());
    ASSERT_EQ(wide[0], wide[1]);
    std::vector<std::vector<int8_t>> blended(2, std::vector<int8_t>(channels));
    BlendRows(wide[0].data(), &wide[0][channels], 512, blended[0]);
    reference::BlendRows<int8_t, int32_t>(wide[0].data(), &wide[0][channels], 512, blended[1]);
    ASSERT_EQ(blended[0], blended[1]);
  }
}

TEST_P(TunedMath, MatrixProductsTakeAnyShapeAndStrides) {
  for (const auto [rows, depth, columns] :
       {std::array<int64_t, 3>{1, 1, 1}, {7, 19, 33}, {6, 0, 16}, {13, 300, 5}, {5, 9, 270}}) {
    for (const int turned : {0, 1, 2, 3}) {
      const Matrix a = RandomMatrix(rows, depth), b = RandomMatrix(depth, columns);
      const ConstMatrix left =
          turned & 1 ? ConstMatrix{a.view().data, rows, depth, 1, rows} : a.view();
      const ConstMatrix right =
          turned & 2 ? ConstMatrix{b.view().data, depth, columns, 1, depth} : b.view();
      Matrix got = RandomMatrix(rows, columns + 3), want = got;
      AddProduct(-0.5f, left, right, got.view().Columns(1, columns));
      reference::AddProduct(-0.5f, left, right, want.view().Columns(1, columns));
      ExpectClose(got.values(), want.values(), 1e-3f);
    }
  }
}

TEST_P(TunedMath, CholeskysFactorSolvesTheSystem) {
  for (const int64_t size : {1, 2, 9, 140}) {
    const Matrix hessian = RandomHessian(size), unknown = RandomMatrix(size, 3);
    Matrix factor = hessian, sides(size, 3);
    reference::AddProduct(1, hessian.view(), unknown.view(), sides.view());
    ASSERT_TRUE(FactorCholesky(factor.view()));
    SolveTransposedUpper(factor.view(), sides.view());
    SolveUpper(factor.view(), sides.view());
    ExpectClose(sides.values(), unknown.values(), 1e-3f);
    factor = hessian;
    factor(size - 1, size - 1) = 0;
    EXPECT_FALSE(FactorCholesky(factor.view()));
  }
}

TEST_P(TunedMath, RoundingErrorsAreTheReferences) {
  const std::vector<float> steps = {0.25f, 1, 3};
  for (const size_t count : kLengths) {
    const std::vector<float> values = Random<float>(count);
    for (const std::vector<float>& importance : {std::vector<float>(), Random<float>(count)}) {
      std::vector<double> got(3, 1), want(3, 1);
      AddRoundingErrors(values, importance, steps, {-8, 7}, got);
      reference::AddRoundingErrors(values, importance, steps, {-8, 7}, want);
      for (int s = 0; s < 3; ++s) EXPECT_NEAR(got[s], want[s], 1e-2);
    }
  }
}

TEST_P(TunedMath, PanelsRoundAsTheReferenceDoes) {
  Matrix factor = RandomHessian(11);
  ASSERT_TRUE(FactorCholesky(factor.view()));
  const Matrix weights = RandomMatrix(11, 32), carried = RandomMatrix(11, 32);
  std::vector<float> steps(32), got_losses(32), want_losses(32);
  for (size_t o = 0; o < steps.size(); ++o) steps[o] = 0.5f + static_cast<float>(o) / 16;
  const RoundingPanel panel = {factor.view(), weights.view(), carried.view(), steps, {-8, 7}};
  Matrix got(11, 32), want(11, 32);
  RoundPanel(panel, got.view(), got_losses);
  reference::RoundPanel(panel, want.view(), want_losses);
  EXPECT_EQ(got.values(), want.values());
  ExpectClose(got_losses, want_losses, 0, 1e-3f);
}

}  // namespace
}  // namespace tflq
