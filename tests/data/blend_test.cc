#include "data/image/blend.h"

#include <gtest/gtest.h>

#include <random>

#include "hwy/targets.h"

namespace tflq::data_io {
namespace {

TEST(BlendLines, EveryInstructionSetGivesTheRoundedSum) {
  constexpr int32_t kOne = 1 << kBlendBits;
  constexpr size_t kLength = 77;
  const Blend blend = {{{1, 2}, {0, 1}}, {kOne / 4, 3 * kOne / 4, kOne}};
  std::mt19937 random(1);
  std::vector<uint8_t> in(3 * kLength);
  for (uint8_t& value : in) value = random() % 256;
  std::vector<uint8_t> expected(2 * kLength);
  for (size_t x = 0; x < kLength; ++x) {
    expected[x] = (in[kLength + x] + 3 * in[2 * kLength + x] + 2) / 4;
    expected[kLength + x] = in[x];
  }
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    std::vector<uint8_t> out(expected.size());
    BlendLines(blend, in.data(), kLength, out.data());
    EXPECT_EQ(out, expected) << hwy::TargetName(target);
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace
}  // namespace tflq::data_io
