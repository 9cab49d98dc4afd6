#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <condition_variable>
#include <mutex>
#include <set>

#include "base/idle_threads.h"
#include "base/job.h"

namespace tflq {
namespace {

// In place of std::latch, whose GCC 12 version can miss its wake-up on systems other than Linux.
class Latch {
 public:
  explicit Latch(int expected) : missing_(expected) {}

  void ArriveAndWait() {
    std::unique_lock lock(mutex_);
    if (--missing_ == 0) all_here_.notify_all();
    all_here_.wait(lock, [this] { return missing_ == 0; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable all_here_;
  int missing_;
};

// The latch holds worker 0 back until all have come.
std::set<std::thread::id> ThreadsOfOneRun(ThreadPool& pool, int workers) {
  std::vector<std::thread::id> threads(workers);
  Latch all_here(workers);
  pool.Run(workers, [&](int worker) {
    threads.at(worker) = std::this_thread::get_id();
    all_here.ArriveAndWait();
  });
  return {threads.begin(), threads.end()};
}

TEST(ThreadPool, KeepsItsThreadsAndUsesNoMoreThanAsked) {
  ThreadPool pool;
  const std::set<std::thread::id> four = ThreadsOfOneRun(pool, 4);
  EXPECT_TRUE(four.contains(std::this_thread::get_id()));
  for (int round = 0; round < 200; ++round) {
    const int workers = 1 + round % 4;
    const std::set<std::thread::id> some = ThreadsOfOneRun(pool, workers);
    EXPECT_EQ(some.size(), workers);
    EXPECT_TRUE(std::ranges::includes(four, some));
  }
}

TEST(ThreadPool, WakesThreadsThatFellAsleep) {
  ThreadPool pool;
  const std::set<std::thread::id> before = ThreadsOfOneRun(pool, 3);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  EXPECT_EQ(ThreadsOfOneRun(pool, 3), before);
}

TEST(ThreadPool, LendsTheThreadsThatAreDoneToANestedLoop) {
  // The last one at work is the caller in one round, and a helper in the others.
  for (int last = 0; last < 3; ++last) {
    ThreadPool pool;
    Latch all_here(3);
    std::set<std::thread::id> inner;
    pool.Run(3, [&](int worker) {
      all_here.ArriveAndWait();
      if (worker == last) inner = ThreadsOfOneRun(pool, 3);
    });
    EXPECT_EQ(inner, ThreadsOfOneRun(pool, 3));
  }
}

std::set<std::pair<int64_t, int64_t>> StretchesOf(int threads, int64_t work) {
  std::mutex mutex;
  std::set<std::pair<int64_t, int64_t>> stretches;
  EXPECT_TRUE(ParallelFor({.threads = threads}, "", 1, [&](int, int64_t) {
                SplitAmongIdleThreads(10, work, [&](int64_t first, int64_t end) {
                  const std::lock_guard lock(mutex);
                  stretches.insert({first, end});
                });
                return absl::OkStatus();
              }).ok());
  return stretches;
}

TEST(IdleThreads, EachTakeAStretchOfLargeWorkOnly) {
  using Stretches = std::set<std::pair<int64_t, int64_t>>;
  EXPECT_EQ(StretchesOf(3, 1 << 30), (Stretches{{0, 3}, {3, 6}, {6, 10}}));
  EXPECT_EQ(StretchesOf(1, 1 << 30), (Stretches{{0, 10}}));
  EXPECT_EQ(StretchesOf(3, 1000), (Stretches{{0, 10}}));
}

TEST(IdleThreads, HandALackOfMemoryBackToTheLoop) {
  const absl::Status status = ParallelFor({.threads = 2}, "", 1, [](int, int64_t) {
    SplitAmongIdleThreads(2, 1 << 30, [](int64_t first, int64_t) {
      if (first == 1) throw std::bad_alloc();
    });
    return absl::OkStatus();
  });
  EXPECT_TRUE(absl::IsResourceExhausted(status)) << status;
}

}  // namespace
}  // namespace tflq
