#include "tools/time_left.h"

#include <gtest/gtest.h>

namespace tflq::cli {
namespace {

TimeLeft::Clock::time_point At(int milliseconds) {
  return TimeLeft::Clock::time_point(std::chrono::milliseconds(milliseconds));
}

// After one step of `total` took twenty seconds.
std::string LeftOf(int64_t total) {
  TimeLeft left;
  left.Update("fitting", 0, total, At(0));
  left.Update("fitting", 1, total, At(20'000));
  return left.Text();
}

TEST(TimeLeft, FollowsThePaceInUnitsThatSuitIt) {
  EXPECT_EQ(LeftOf(1), "");
  EXPECT_EQ(LeftOf(5), "80 s left");
  EXPECT_EQ(LeftOf(10), "3 min left");
  EXPECT_EQ(LeftOf(241), "1 h 20 min left");
}

TEST(TimeLeft, SaysNothingUntilThePaceIsKnown) {
  TimeLeft left;
  left.Update("calibrating", 10, 100, At(0));
  left.Update("calibrating", 10, 100, At(5'000));
  EXPECT_EQ(left.Text(), "");
  left.Update("calibrating", 11, 100, At(5'000));
  EXPECT_EQ(left.Text(), "");
  left.Update("calibrating", 55, 100, At(5'000));
  EXPECT_EQ(left.Text(), "5 s left");
  left.Update("fitting", 0, 100, At(5'000));
  left.Update("fitting", 8, 100, At(5'010));
  EXPECT_EQ(left.Text(), "");
}

TEST(TimeLeft, StartsAnewWhenAStageIsRepeated) {
  TimeLeft left;
  EXPECT_TRUE(left.Update("fitting", 0, 10, At(0)));
  EXPECT_FALSE(left.Update("fitting", 10, 10, At(60'000)));
  EXPECT_TRUE(left.Update("fitting", 0, 10, At(60'000)));
  left.Update("fitting", 5, 10, At(62'000));
  EXPECT_EQ(left.Text(), "2 s left");
}

}  // namespace
}  // namespace tflq::cli
