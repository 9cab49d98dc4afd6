#include "base/idle_threads.h"

#include <algorithm>
#include <exception>

#include "base/thread_pool.h"

namespace tflq {
namespace {

// About 20 microseconds, which is several times what it costs to hand a stretch over.
constexpr int64_t kLeastWorkOfStretch = 1 << 20;

}  // namespace

void SplitAmongIdleThreads(int64_t count, int64_t work,
                           absl::FunctionRef<void(int64_t first, int64_t end)> body) {
  ThreadPool* pool = work >= 2 * kLeastWorkOfStretch ? ThreadPool::Current() : nullptr;
  const auto stretches = static_cast<int>(std::min<int64_t>(
      {pool != nullptr ? 1 + pool->IdleThreads() : 1, count, work / kLeastWorkOfStretch}));
  if (stretches <= 1) return body(0, count);
  std::atomic<int> next = 0;
  std::vector<std::exception_ptr> failures(stretches);
  pool->Run(stretches, [&](int) {
    for (int s = next++; s < stretches; s = next++) {
      try {
        body(count * s / stretches, count * (s + 1) / stretches);
      } catch (...) {
        failures[s] = std::current_exception();
      }
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace tflq
