#include "base/thread_pool.h"

#include <chrono>
#include <exception>

namespace tflq {
namespace {

// Longer than most pauses between two loops.
constexpr std::chrono::milliseconds kPollBeforeSleep(1);

}  // namespace

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

template <typename Condition>
std::unique_lock<std::mutex> ThreadPool::Await(const Condition& holds) {
  const auto deadline = std::chrono::steady_clock::now() + kPollBeforeSleep;
  while (!holds() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
  std::unique_lock lock(mutex_);
  changed_.wait(lock, holds);
  return lock;
}

void ThreadPool::Run(int workers, const std::function<void(int)>& work) {
  if (workers <= 1 || in_use_.exchange(true)) return work(0);
  {
    const std::lock_guard lock(mutex_);
    work_ = &work;
    workers_ = workers;
    ++round_;
  }
  changed_.notify_all();
  Grow(workers - 1);
  work(0);
  {
    const std::lock_guard lock(mutex_);
    workers_ = 0;
  }
  Await([&] { return at_work_ == 0; });
  in_use_ = false;
}

void ThreadPool::Grow(int helpers) {
  for (auto worker = static_cast<int>(helpers_.size()) + 1; worker <= helpers; ++worker) {
    try {
      helpers_.emplace_back(&ThreadPool::Serve, this, worker);
    } catch (const std::exception&) {
      return;  // Fewer threads give the same result.
    }
  }
}

void ThreadPool::Serve(int worker) {
  for (uint64_t served = 0;;) {
    std::unique_lock lock = Await([&] { return closing_ || round_ != served; });
    if (closing_) return;
    served = round_;
    if (worker >= workers_) continue;
    const std::function<void(int)>& work = *work_;
    ++at_work_;
    lock.unlock();
    work(worker);
    lock.lock();
    --at_work_;
    lock.unlock();
    changed_.notify_all();
  }
}

}  // namespace tflq
