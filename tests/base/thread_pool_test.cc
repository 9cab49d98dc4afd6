#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <latch>

namespace tflq {
namespace {

// The latch holds worker 0 back until all have come.
std::vector<std::thread::id> ThreadsOfOneRun(ThreadPool& pool, int workers) {
  std::vector<std::thread::id> threads(workers);
  std::latch all_here(workers);
  pool.Run(workers, [&](int worker) {
    threads.at(worker) = std::this_thread::get_id();
    all_here.arrive_and_wait();
  });
  return threads;
}

TEST(ThreadPool, KeepsItsThreadsAndUsesNoMoreThanAsked) {
  ThreadPool pool;
  const std::vector<std::thread::id> four = ThreadsOfOneRun(pool, 4);
  EXPECT_EQ(four[0], std::this_thread::get_id());
  for (int round = 0; round < 200; ++round) {
    const int workers = 1 + round % 4;
    EXPECT_EQ(ThreadsOfOneRun(pool, workers), std::vector(four.begin(), four.begin() + workers));
  }
}

TEST(ThreadPool, WakesThreadsThatFellAsleep) {
  ThreadPool pool;
  const std::vector<std::thread::id> before = ThreadsOfOneRun(pool, 3);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  EXPECT_EQ(ThreadsOfOneRun(pool, 3), before);
}

TEST(ThreadPool, RunsANestedLoopOnItsCaller) {
  ThreadPool pool;
  std::latch all_here(3);
  std::atomic<int> inner_calls = 0;
  pool.Run(3, [&](int) {
    all_here.arrive_and_wait();
    const std::thread::id outer = std::this_thread::get_id();
    pool.Run(3, [&](int worker) {
      EXPECT_EQ(worker, 0);
      EXPECT_EQ(std::this_thread::get_id(), outer);
      ++inner_calls;
    });
  });
  EXPECT_EQ(inner_calls, 3);
}

}  // namespace
}  // namespace tflq
