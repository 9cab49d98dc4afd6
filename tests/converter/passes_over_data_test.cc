#include <map>

#include "converter/converter.h"
#include "tests/converter/support.h"
#include "tests/support/expect.h"

namespace tflq::testing {
namespace {

// So many that the held-out ones need no refit.
constexpr int kSamples = 72;

struct CountedConversion {
  Conversion conversion;
  // By stage.
  std::map<std::string, int64_t> samples_run;
};

CountedConversion ConvertAndCount(Effort effort, int64_t memory_budget = Job().memory_budget) {
  const Model model =
      UnevenModel([](ModelBuilder& b, int32_t x) { return UnevenConv(b, x, Activation::kRelu); });
  CountedConversion counted;
  ConverterOptions options = {.effort = effort};
  options.run.job.memory_budget = memory_budget;
  options.run.job.progress = [&](std::string_view stage, int64_t done, int64_t total) {
    if (done == total) counted.samples_run[std::string(stage)] += total;
    return true;
  };
  counted.conversion = Must(Convert(model, FeedOf(RandomSamples(model, kSamples)), {}, options));
  return counted;
}

TEST(PassesOverData, OneFloatPassServesCalibrationHistogramsAndScores) {
  for (const Effort effort : {Effort::kFast, Effort::kNormal}) {
    CountedConversion counted = ConvertAndCount(effort);
    EXPECT_EQ(counted.conversion.record.method_layers.contains("equalization"),
              effort == Effort::kNormal);
    EXPECT_EQ(counted.samples_run["calibrating"], kSamples);
    EXPECT_GT(counted.samples_run["scoring"], 0);
    EXPECT_EQ(counted.samples_run["running in float"], 0);
  }
}

TEST(PassesOverData, WithLittleMemoryHistogramsTakeASecondPassAndComeOutAsWell) {
  CountedConversion tight = ConvertAndCount(Effort::kNormal, 4 << 20);
  EXPECT_GT(tight.samples_run["calibrating"], kSamples);
  const auto db = [](const Conversion& conversion) {
    return Sqnr(conversion.prepared, conversion.quantized,
                RandomSamples(conversion.prepared, 64, 2));
  };
  EXPECT_NEAR(db(tight.conversion), db(ConvertAndCount(Effort::kNormal).conversion), 0.5);
}

}  // namespace
}  // namespace tflq::testing
