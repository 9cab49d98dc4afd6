#include "kernels/fixed_point.h"

#include <fixedpoint/fixedpoint.h>
#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "kernels/fixed_point_functions.h"

// gemmlowp is what the runtimes compute with, and shares no code with ours.

namespace tflq {
namespace {

// Both ends of the type, values near zero, and values of every magnitude.
template <typename T>
std::vector<T> Words(int count) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> words = {Limits::min(), Limits::min() + 1, -3, -2, -1, 0, 1, 2, 3, Limits::max()};
  std::mt19937 random(1);
  for (int i = 0; i < count; ++i) {
    words.push_back(static_cast<T>(static_cast<T>(random()) >> (i % Limits::digits)));
  }
  return words;
}

TEST(FixedPoint, ProductsAndShiftsEqualGemmlowp) {
  const std::vector<int32_t> words = Words<int32_t>(200);
  for (const int32_t a : words) {
    for (const int32_t b : words) {
      ASSERT_EQ(HighMul(a, b), gemmlowp::SaturatingRoundingDoublingHighMul(a, b)) << a << " " << b;
    }
    for (int bits = 0; bits < 32; ++bits) {
      ASSERT_EQ(RoundingShiftRight(a, bits), gemmlowp::RoundingDivideByPOT(a, bits)) << a;
    }
  }
}

template <typename T, int kIntegerBits>
void ExpectFunctionsEqualGemmlowp() {
  for (const T word : Words<T>(3000)) {
    // gemmlowp negates its argument, which this one does not survive.
    if (word == std::numeric_limits<T>::min()) continue;
    const auto a = gemmlowp::FixedPoint<T, kIntegerBits>::FromRaw(word);
    ASSERT_EQ(FixedLogistic(word, kIntegerBits), gemmlowp::logistic(a).raw()) << word;
    ASSERT_EQ(FixedTanh(word, kIntegerBits), gemmlowp::tanh(a).raw()) << word;
    if (word > 0) continue;
    ASSERT_EQ(FixedExp(word, kIntegerBits), gemmlowp::exp_on_negative_values(a).raw()) << word;
  }
}

TEST(FixedPoint, FunctionsEqualGemmlowp) {
  ExpectFunctionsEqualGemmlowp<int16_t, 0>();
  ExpectFunctionsEqualGemmlowp<int16_t, 3>();
  ExpectFunctionsEqualGemmlowp<int16_t, 4>();
  ExpectFunctionsEqualGemmlowp<int16_t, 6>();
  ExpectFunctionsEqualGemmlowp<int32_t, 4>();
  ExpectFunctionsEqualGemmlowp<int32_t, 5>();
  ExpectFunctionsEqualGemmlowp<int32_t, 7>();
}

double Real(Multiplier m) { return std::ldexp(m.mantissa, m.exponent - 31); }

TEST(FixedPoint, InversesAndLogarithmsAreClose) {
  for (const int32_t word : Words<int32_t>(500)) {
    if (word < 2) continue;
    EXPECT_NEAR(Real(FixedReciprocal(word, 31)) * word, 1, 1e-7) << word;
    EXPECT_NEAR(Real(InverseSqrt(word)) * std::sqrt(word), 1, 1e-4) << word;
    EXPECT_NEAR(FixedLog(word, 31, 5) * 0x1p-26, std::log(word), 1e-5) << word;
  }
}

TEST(FixedPoint, DecomposesMultipliers) {
  EXPECT_EQ(ToMultiplier(1), (Multiplier{1 << 30, 1}));
  EXPECT_EQ(ToMultiplier(-0.375), (Multiplier{-(3 << 29), -1}));
  EXPECT_EQ(ToMultiplier(1 - 0x1p-40), (Multiplier{1 << 30, 1}));
  for (const double zero : {0.0, 0x1p-33, std::nan(""), std::numeric_limits<double>::infinity()}) {
    EXPECT_EQ(ToMultiplier(zero), Multiplier{});
  }
}

TEST(FixedPoint, RoundingsDiffer) {
  const Multiplier quarter = ToMultiplier(0.25);
  EXPECT_EQ(MultiplyDoubleRounding(5, quarter), 2);
  EXPECT_EQ(MultiplySingleRounding(5, quarter), 1);
  EXPECT_EQ(MultiplyDoubleRounding(-6, quarter), -2);
  EXPECT_EQ(MultiplySingleRounding(-6, quarter), -1);
  EXPECT_EQ(MultiplyWide(int64_t{1} << 40, ToMultiplier(0x1.00008p-20)), 1 << 20);
}

TEST(FixedPoint, ExtremeExponentsAreDefined) {
  EXPECT_EQ(MultiplyDoubleRounding(INT32_MAX, {INT32_MAX, INT32_MIN}), 0);
  EXPECT_EQ(MultiplyDoubleRounding(INT32_MAX, {INT32_MAX, INT32_MAX}), 0);
  EXPECT_EQ(MultiplySingleRounding(INT32_MIN, {INT32_MAX, INT32_MAX}), INT32_MIN);
  EXPECT_EQ(MultiplyWide(INT64_MAX, {INT32_MAX, INT32_MAX}), INT32_MAX);
  EXPECT_EQ(RoundAndSaturate<int8_t>(std::nan("")), 0);
}

}  // namespace
}  // namespace tflq
