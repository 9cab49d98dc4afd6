#include "calibration/padding.h"

#include <algorithm>

#include "calibration/calibrate.h"
#include "calibration/inert_padding.h"
#include "tests/support/expect.h"
#include "tests/support/model_builder.h"
#include "tests/support/run_model.h"

namespace tflq::testing {
namespace {

constexpr int32_t kTokens = 20;
constexpr int32_t kWidth = 6;

// One attention. It gives all tokens, or only the one at `chosen`.
Model MaskedAttention(std::optional<int32_t> chosen = {}) {
  ModelBuilder b;
  const Shape stream = {1, kTokens, kWidth}, square = {1, kTokens, kTokens};
  const int32_t x = b.Input("x", stream), mask = b.Input("mask", {1, 1, kTokens});
  const auto dense = [&](int32_t input) { return b.Dense(input, kWidth); };
  const int32_t scores = b.Op(OpCode::kBatchMatmul, {dense(x), dense(x)}, square,
                              Attributes("BatchMatMulOptions").Set("adj_y", int64_t{1}));
  const int32_t shares = b.Op(OpCode::kSoftmax, {b.Op(OpCode::kAdd, {scores, mask}, square)},
                              square, Attributes("SoftmaxOptions").Set("beta", 1.0));
  int32_t result = dense(b.Op(OpCode::kBatchMatmul, {shares, dense(x)}, stream));
  if (chosen) {
    result =
        b.Op(OpCode::kSlice, {result, b.Ints({3}, {0, *chosen, 0}), b.Ints({3}, {1, 1, kWidth})},
             {1, 1, kWidth});
  }
  b.Output(result, "y");
  return b.Build();
}

std::vector<Feed> TextsOf(const Model& model, int32_t length) {
  std::vector<Sample> samples = RandomSamples(model, 4);
  for (Sample& sample : samples) {
    for (int32_t i = 0; i < kTokens; ++i) sample[1].As<float>()[i] = i < length ? 0 : -1e9f;
  }
  return {{"", InMemorySource(std::move(samples))}};
}

TEST(Padding, IsInertOnlyIfThereIsSomeAndNoOutputReadsIt) {
  const auto is_inert = [](const Model& model, int32_t length) {
    return Must(PaddingIsInert(model, TextsOf(model, length), {}));
  };
  EXPECT_FALSE(is_inert(MaskedAttention(), 7));
  EXPECT_TRUE(is_inert(MaskedAttention(0), 7));
  EXPECT_FALSE(is_inert(MaskedAttention(kTokens - 1), 7));
  EXPECT_FALSE(is_inert(MaskedAttention(0), kTokens));
}

TEST(Padding, IsSkippedWithoutChangingRealValues) {
  const Model model = MaskedAttention();
  for (const int32_t length : {2, 7, kTokens - 1}) {
    std::array<std::vector<float>, 2> outputs;

    for (const bool skips : {false, true}) {
      RunSettings settings;
      settings.runtime.skips_padding = skips;
      Must(Calibrate(model, TextsOf(model, length), {}, settings, [&](const SampleStep& step) {
        ToReal(step.sessions[0]->Output(step.entries[0], 0), outputs[skips]);
        return absl::OkStatus();
      }));
    }
    const auto difference = std::ranges::mismatch(outputs[0], outputs[1]).in1;
    EXPECT_EQ(difference - outputs[0].begin(), length * kWidth);
  }
}
}  // namespace
}  // namespace tflq::testing
