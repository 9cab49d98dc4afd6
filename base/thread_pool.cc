#include "base/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <utility>

namespace tflq {
namespace {

// Longer than most pauses between two loops.
constexpr std::chrono::milliseconds kPollBeforeSleep(1);

}  // namespace

thread_local ThreadPool::Place ThreadPool::place_;

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
    ++changes_;
  }
  changed_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

ThreadPool* ThreadPool::Current() { return place_.pool; }

void ThreadPool::Allow(int threads) {
  if (threads <= allowed_) return;
  const std::lock_guard lock(mutex_);
  allowed_ = std::max<int>(allowed_, threads);
}

void ThreadPool::Work(const Loop& loop, int worker) {
  const Place before = std::exchange(place_, {this, &loop});
  (*loop.work)(worker);
  place_ = before;
}

ThreadPool::Loop* ThreadPool::OpenLoopWithin(const Loop* own) const {
  for (auto loop = open_.rbegin(); loop != open_.rend(); ++loop) {
    const Loop* outer = *loop;
    while (outer != own && outer != nullptr) outer = outer->outer;
    if (outer == own && (*loop)->joined < (*loop)->workers) return *loop;
  }
  return nullptr;
}

template <typename Condition>
void ThreadPool::HelpUntil(const Loop* own, const Condition& done) {
  std::unique_lock lock(mutex_);
  while (!done()) {
    if (Loop* loop = OpenLoopWithin(own)) {
      const int worker = loop->joined++;
      ++loop->at_work;
      ++busy_;
      lock.unlock();
      Work(*loop, worker);
      lock.lock();
      --busy_;
      --loop->at_work;
      ++changes_;
      changed_.notify_all();
      continue;
    }
    const auto has_changed = [&, seen = changes_.load()] { return changes_ != seen; };
    lock.unlock();
    const auto deadline = std::chrono::steady_clock::now() + kPollBeforeSleep;
    while (!has_changed() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    lock.lock();
    changed_.wait(lock, has_changed);
  }
}

void ThreadPool::Run(int workers, const std::function<void(int)>& work) {
  Allow(workers);
  const Loop* outer = place_.pool == this ? place_.loop : nullptr;
  Loop loop = {&work, workers, outer};
  if (outer == nullptr) ++busy_;
  if (workers <= 1) {
    Work(loop, 0);
  } else {
    {
      const std::lock_guard lock(mutex_);
      open_.push_back(&loop);
      ++changes_;
      Grow(std::min<int>(busy_ + workers - 1, allowed_) - 1);
    }
    changed_.notify_all();
    Work(loop, 0);
    {
      const std::lock_guard lock(mutex_);
      std::erase(open_, &loop);
      --busy_;
    }
    HelpUntil(&loop, [&] { return loop.at_work == 0; });
    ++busy_;
  }
  if (outer == nullptr) --busy_;
}

void ThreadPool::Grow(int helpers) {
  while (std::ssize(helpers_) < helpers) {
    try {
      helpers_.emplace_back([this] { HelpUntil(nullptr, [this] { return closing_; }); });
    } catch (const std::exception&) {
      return;  // Fewer threads give the same result.
    }
  }
}

}  // namespace tflq
