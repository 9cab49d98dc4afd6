#ifndef TFLQ_BASE_THREAD_POOL_H_
#define TFLQ_BASE_THREAD_POOL_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace tflq {

// Threads that stay between loops. Fitting a model takes hundreds of loops of under a millisecond,
// and starting or waking a thread for each would cost a good part of that.
class ThreadPool {
 public:
  ThreadPool() = default;
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  // Calls work(0) on this thread, and work(1) to work(workers - 1) on those others that come before
  // it returns. None comes if the pool is in use. `work` must not throw.
  void Run(int workers, const std::function<void(int worker)>& work);

 private:
  void Grow(int helpers);
  void Serve(int worker);
  template <typename Condition>
  std::unique_lock<std::mutex> Await(const Condition& holds);

  std::atomic<bool> in_use_ = false;
  std::vector<std::thread> helpers_;

  // The mutex guards all changes below; the atomic members are also polled without it.
  std::mutex mutex_;
  std::condition_variable changed_;
  const std::function<void(int)>* work_ = nullptr;
  int workers_ = 0;
  std::atomic<uint64_t> round_ = 0;
  std::atomic<int> at_work_ = 0;
  std::atomic<bool> closing_ = false;
};

}  // namespace tflq

#endif  // TFLQ_BASE_THREAD_POOL_H_
