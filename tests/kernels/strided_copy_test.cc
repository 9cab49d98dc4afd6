#include "kernels/strided_copy.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace tflq {
namespace {

void CopyOneByOne(std::span<const CopyAxis> axes, int width, const uint8_t* from, uint8_t* to) {
  if (axes.empty()) return void(std::copy_n(from, width, to));
  for (int64_t i = 0; i < axes[0].count; ++i) {
    CopyOneByOne(axes.subspan(1), width, from + i * axes[0].from * width,
                 to + i * axes[0].to * width);
  }
}

TEST(StridedCopy, EqualsAPlainLoopOnPermutedReversedRepeatedAndPaddedAxes) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    const int width = 1 << round % 5;
    std::vector<CopyAxis> axes(random() % 4);
    int64_t from_size = 1;
    int64_t first = 0;
    for (CopyAxis& axis : axes) {
      constexpr int kCounts[] = {0, 1, 2, 3, 4, 16, 17, 19, 140};
      constexpr int kDirections[] = {1, 1, 1, 1, -1, 0};
      axis.count = kCounts[random() % (axes.size() < 3 ? 9 : 8)];
      axis.from = from_size * kDirections[random() % 6];
      if (axis.from < 0 && axis.count > 0) first -= axis.from * (axis.count - 1);
      from_size *= std::max<int64_t>(axis.count, 1);
    }
    std::ranges::shuffle(axes, random);
    int64_t to_size = 1;
    for (size_t i = axes.size(); i-- > 0;) {
      axes[i].to = to_size;
      to_size *= axes[i].count + (random() % 4 == 0);
    }
    std::vector<uint8_t> from(from_size * width);
    std::ranges::generate(from, std::ref(random));
    std::vector<uint8_t> want(to_size * width);
    std::vector<uint8_t> got = want;
    if (to_size > 0) CopyOneByOne(axes, width, &from[first * width], want.data());
    StridedCopy(axes, width).Run(&from[first * width], got.data());
    ASSERT_EQ(got, want) << "round " << round;
  }
}

}  // namespace
}  // namespace tflq
