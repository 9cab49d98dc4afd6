#include "base/job.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>
#include <vector>

namespace tflq {
namespace {

TEST(ParallelFor, VisitsEachIndexOnceOnAValidWorker) {
  for (const int threads : {1, 4}) {
    for (const int count : {0, 1, 1000}) {
      std::vector<std::atomic<int>> visits(count);
      const auto visit = [&](int worker, int64_t index) {
        visits[index] += worker >= 0 && worker < threads ? 1 : 100;
        return absl::OkStatus();
      };
      EXPECT_TRUE(ParallelFor({.threads = threads}, "", count, visit).ok());
      for (const std::atomic<int>& times : visits) EXPECT_EQ(times, 1);
    }
  }
}

TEST(ParallelFor, ReturnsTheFailureWithTheLowestIndex) {
  const auto fail_from_37 = [](int, int64_t index) {
    if (index == 37) std::this_thread::yield();
    return index < 37 ? absl::OkStatus() : Invalid("at ", index);
  };
  for (int round = 0; round < 20; ++round)
    EXPECT_EQ(ParallelFor({.threads = 4}, "", 500, fail_from_37).message(), "at 37");
}

TEST(ParallelFor, ReportsOnTheCallingThreadAndCanBeCancelled) {
  const std::thread::id caller = std::this_thread::get_id();
  const auto cancel = [&](std::string_view stage, int64_t, int64_t total) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    EXPECT_EQ(stage, "counting");
    EXPECT_EQ(total, 100);
    return false;
  };
  const auto idle = [](int, int64_t) { return absl::OkStatus(); };
  for (const int threads : {1, 3}) {
    const Job job = {.threads = threads, .progress = cancel};
    EXPECT_TRUE(absl::IsCancelled(ParallelFor(job, "counting", 100, idle)));
    EXPECT_TRUE(ParallelFor(job, "", 100, idle).ok());
  }
}

}  // namespace
}  // namespace tflq
