#include "calibration/channel_values.h"

#include <numeric>
#include <random>

#include "calibration/calibrate.h"
#include "tests/support/expect.h"
#include "tests/support/model_builder.h"
#include "tests/support/run_model.h"

namespace tflq::testing {
namespace {

// Too large for a histogram to take every value.
class ThreeChannels : public ::testing::Test {
 protected:
  static constexpr TensorId kInput = {0, 0};
  static constexpr int32_t kRows = 10000;
  static constexpr int kSamples = 8;
  static constexpr std::array kFactors = {1.0f, 2.7f, 19.0f};

  ThreeChannels() {
    ModelBuilder builder;
    builder.Output(builder.Op(OpCode::kRelu, {builder.Input("x", {kRows, 3})}, {kRows, 3}));
    model_ = builder.Build();
  }

  // The values are whole numbers that 16 bits hold exactly, times their channel's factor.
  Histogram Gather(std::span<const float> factors, ChannelValues* kept, int threads = 1) const {
    std::mt19937 random(1);
    std::vector<Sample> samples;
    for (int s = 0; s < kSamples; ++s) {
      std::vector<float> values(int64_t{kRows} * 3);
      for (size_t i = 0; i < values.size(); ++i)
        values[i] = (static_cast<float>(random() % 200) - 50) * factors[i % factors.size()];
      samples.push_back({FloatArray({kRows, 3}, values)});
    }
    const Feed feed = {"", InMemorySource(std::move(samples))};
    const Statistics statistics = Must(Calibrate(
        model_, {&feed, 1}, {.histograms = true, .kept = kept}, {.job = {.threads = threads}}));
    return statistics.tensors[kInput.subgraph][kInput.tensor].histogram;
  }

  static uint64_t Total(const Histogram& histogram) {
    const std::vector<uint64_t> counts = histogram.counts();
    return std::reduce(counts.begin(), counts.end());
  }

  Model model_;
};

TEST_F(ThreeChannels, KeptValuesGiveTheHistogramOfASecondPass) {
  for (const int threads : {1, 3}) {
    ChannelValues kept({kInput}, 1 << 20);
    Gather(std::array{1.0f}, &kept, threads);
    EXPECT_EQ(kept.RescaledHistogram(kInput, kFactors).counts(),
              Gather(kFactors, nullptr).counts());
  }
}

TEST_F(ThreeChannels, OnlyTheChosenTensorsAndSoManyValuesAreKept) {
  const uint64_t all = Total(Gather(kFactors, nullptr));
  ChannelValues kept({kInput}, static_cast<int64_t>(all / 4));
  Gather(kFactors, &kept);
  EXPECT_EQ(Total(kept.RescaledHistogram(kInput, kFactors)), all / 4);
  EXPECT_TRUE(kept.RescaledHistogram({0, 1}, kFactors).empty());
}

}  // namespace
}  // namespace tflq::testing
