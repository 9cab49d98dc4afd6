#include <cmath>
#include <limits>
#include <random>

#include "tests/support/expect.h"
#include "verification/gates.h"
#include "verification/in_order.h"
#include "verification/metrics.h"

namespace tflq::testing {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

ErrorSums Sums(const std::vector<float>& want, const std::vector<float>& got) {
  ErrorSums sums;
  sums.Add(want, got);
  return sums;
}

TEST(ErrorSums, GivesTheFiguresOfAWorkedExample) {
  const ErrorSums sums = Sums({3, 4}, {3, 4.5});
  EXPECT_NEAR(sums.SqnrDb(), 20, 1e-9);
  EXPECT_NEAR(sums.Cosine(), 27 / (5 * std::sqrt(29.25)), 1e-12);
  EXPECT_EQ(sums.max_error, 0.5);
  EXPECT_EQ(sums.MeanError(), 0.25);
  EXPECT_EQ(sums.MeanSquaredError(), 0.125);
  EXPECT_EQ(sums.ErrorDeviation(), 0.25);
}

TEST(ErrorSums, TakesARunAsItTakesItsValuesOneByOne) {
  std::vector<float> want, got;
  ErrorSums singly;
  for (int i = 0; i < 37; ++i) {
    want.push_back(static_cast<float>(i % 7) - 2);
    got.push_back(want.back() + static_cast<float>(i % 3 * (i - 30)) / 4);
    singly.Add(want.back(), got.back());
  }
  const auto fields = [](const ErrorSums& s) {
    return std::tie(s.count, s.equal, s.signal, s.got_power, s.noise, s.error, s.max_error);
  };
  EXPECT_EQ(fields(Sums(want, got)), fields(singly));
  got[3] = NAN;
  EXPECT_EQ(Sums(want, got).broken, 1);
}

TEST(ErrorSums, StaysANumberAtTheExtremes) {
  EXPECT_EQ(Sums({0, 0}, {0, 0}).SqnrDb(), 99);
  EXPECT_EQ(Sums({0, 0}, {1, 0}).SqnrDb(), -99);
  EXPECT_EQ(Sums({0, 0}, {1, 0}).Cosine(), 0);
  EXPECT_NEAR(Sums({3e38f}, {-3e38f}).SqnrDb(), -6.02, 0.01);
}

TEST(ErrorSums, ForgivesOnlyEqualInfinities) {
  EXPECT_NEAR(Sums({-kInfinity, 10}, {-kInfinity, 11}).SqnrDb(), 20, 1e-9);
  EXPECT_EQ(Sums({-kInfinity, 10}, {-100, 10}).SqnrDb(), -99);
  EXPECT_EQ(Sums({1, 10}, {kNan, 10}).SqnrDb(), -99);
  EXPECT_EQ(Sums({kNan, 10}, {kNan, 10}).SqnrDb(), -99);
}

TEST(Ranks, TheFirstOfEqualScoresWinsAndNanLoses) {
  const std::vector<float> scores = {kNan, 2, 5, 5, 1};
  EXPECT_EQ(TopClass(scores), 2);
  EXPECT_EQ(RankOf(scores, 2), 0);
  EXPECT_EQ(RankOf(scores, 3), 1);
  EXPECT_EQ(RankOf(scores, 0), 4);
}

TEST(Intervals, WilsonMatchesAWorkedExample) {
  const Interval interval = ConfidenceInterval({81, 263});
  EXPECT_NEAR(interval.lo, 25.53, 0.01);
  EXPECT_NEAR(interval.hi, 36.62, 0.01);
}

TEST(Intervals, ThePairedOneCoversTheTrueDrop) {
  std::mt19937 random(1);
  int covered = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    PairedScore score;
    for (int i = 0; i < 300; ++i) {
      const uint32_t draw = random() % 100;  // 5% are lost and 2% are won
      score.Add(draw >= 2, draw < 2 || draw >= 7);
    }
    covered += score.DropInterval().lo <= 3 && score.DropInterval().hi >= 3;
  }
  EXPECT_GE(covered, 930);
  EXPECT_LE(covered, 985);
  EXPECT_GT(PairedScore{.both = 100}.DropInterval().hi, 2);
}

TEST(InOrder, MergesByIndexWhateverTheArrival) {
  struct Text {
    std::string value;
    void Merge(const Text& other) { value += other.value; }
  };
  InOrder<Text> merged;
  for (const int index : {2, 0, 3, 1}) merged.Add(index, {std::to_string(index)});
  EXPECT_EQ(merged.total().value, "0123");
}

// 20 dB, 97% agreement and a drop of 0.3 points.
Comparison Classifier(int64_t thousands) {
  const int64_t n = 1000 * thousands;
  Comparison comparison{.samples = n};
  comparison.outputs.push_back(
      {"", "scores", false, Sums({3, 4}, {3, 4.5}), Share{n * 97 / 100, n}});
  const PairedScore top1 = {n - 17 * thousands, 10 * thousands, 7 * thousands, 0};
  comparison.metric = {
      .figures = {{.label = "top-1", .drop = top1.Drop(), .interval = top1.DropInterval()}},
      .samples = n};
  return comparison;
}

GateVerdict Verdict(const Gates& gates, const Comparison& comparison) {
  return Must(
      JudgeGates(gates, {.comparison = &comparison, .size_bytes = 5000, .float_operators = 2}));
}

TEST(Gates, PassAtTheirLimits) {
  const GateVerdict verdict = Verdict({20, 0.3, 97, 5000, 2}, Classifier(1));
  EXPECT_EQ(verdict.results.size(), 5);
  EXPECT_TRUE(verdict.passed());
}

TEST(Gates, SayByHowMuchTheyFailed) {
  const GateVerdict verdict = Verdict({25, 0.1, 99, 4000, 0}, Classifier(1));
  ASSERT_EQ(verdict.results.size(), 5);
  for (const GateResult& result : verdict.results) EXPECT_FALSE(result.passed) << result.name;
  EXPECT_EQ(verdict.results[0].message,
            "output 'scores' has 20.0 dB, 5.0 dB under the limit of 25 dB");
  EXPECT_TRUE(Contains(verdict.results[1].message, "0.2 over the limit of 0.1"));
  EXPECT_TRUE(Contains(verdict.results[2].message, "2.0 points under"));
  EXPECT_TRUE(Contains(verdict.results[3].message, "1000 over"));
  EXPECT_TRUE(Contains(verdict.results[4].message, "2 over"));
}

TEST(Gates, AgreementUpToOneIsAShare) {
  EXPECT_FALSE(Verdict({.min_agreement = 0.99}, Classifier(1)).passed());
  EXPECT_TRUE(Verdict({.min_agreement = 0.95}, Classifier(1)).passed());
}

TEST(Gates, SqnrJudgesTheWorstPart) {
  Comparison comparison = Classifier(1);
  comparison.outputs[0].parts = {{{Sums({1}, {1})}, "boxes"}, {{Sums({1}, {0})}, "odds"}};
  const GateVerdict verdict = Verdict({.min_sqnr_db = 15}, comparison);
  EXPECT_FALSE(verdict.passed());
  EXPECT_TRUE(Contains(verdict.results[0].message, "part 'odds' of output 'scores'"));
}

TEST(Gates, ThatCannotBeJudgedAreUsageErrors) {
  Comparison bare{.samples = 100, .outputs = {{"", "index", true, Sums({1}, {1})}}};
  for (const Gates& gates :
       {Gates{.min_sqnr_db = 1}, Gates{.max_drop = 1}, Gates{.min_agreement = 50}}) {
    EXPECT_TRUE(absl::IsFailedPrecondition(JudgeGates(gates, {}).status()));
    EXPECT_TRUE(absl::IsFailedPrecondition(JudgeGates(gates, {&bare}).status()));
  }
  EXPECT_TRUE(
      FailsWith(CheckGates({.min_sqnr_db = kNan}, true, true), TFLQ_OPTION(min_sqnr) " must be"));
  EXPECT_TRUE(FailsWith(CheckGates({.min_agreement = 101}, true, true), "from 0 to 100"));
  EXPECT_TRUE(CheckGates({.max_size_bytes = 1, .max_float_ops = 0}, false, false).ok());
}

TEST(Gates, WarnWhereTheDataCannotSettleThem) {
  const Gates gates{.max_drop = 0.5, .min_agreement = 96.5};
  const GateVerdict few = Verdict(gates, Classifier(1));
  ASSERT_EQ(few.warnings.size(), 2);
  EXPECT_TRUE(Contains(few.warnings[0], "too few samples"));
  const Comparison many = Classifier(100);
  EXPECT_TRUE(Verdict(gates, many).warnings.empty());
  EXPECT_TRUE(Contains(Must(JudgeGates(gates, {&many, true})).warnings.at(0), "calibration data"));
}

}  // namespace
}  // namespace tflq::testing
