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
//
// Loops may nest. A thread that has run out of work joins the newest loop that has room, so the
// last samples of a pass get the threads that the others have left.
class ThreadPool {
 public:
  ThreadPool() = default;
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  // Calls work(0) on this thread, and work(1) to work(workers - 1) on those others that come before
  // it returns. `work` must not throw.
  void Run(int workers, const std::function<void(int worker)>& work);

  // The pool whose work this thread is doing, or null.
  static ThreadPool* Current();
  // Raises the number of threads that all loops together may keep busy.
  void Allow(int threads);
  int IdleThreads() const { return allowed_ - busy_; }

 private:
  struct Loop {
    const std::function<void(int)>* work = nullptr;
    int workers = 1;
    // The loop that it was started in.
    const Loop* outer = nullptr;
    int joined = 1;
    int at_work = 0;
  };
  struct Place {
    ThreadPool* pool = nullptr;
    const Loop* loop = nullptr;
  };

  void Work(const Loop& loop, int worker);
  void Grow(int helpers);
  Loop* OpenLoopWithin(const Loop* own) const;
  // Joins the loops inside `own`, or any if that is null, until `done` holds.
  template <typename Condition>
  void HelpUntil(const Loop* own, const Condition& done);

  static thread_local Place place_;

  // The mutex guards all changes below; the atomic members are also polled without it.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::thread> helpers_;
  std::vector<Loop*> open_;
  std::atomic<uint64_t> changes_ = 0;
  std::atomic<int> allowed_ = 1;
  std::atomic<int> busy_ = 0;
  bool closing_ = false;
};

}  // namespace tflq

#endif  // TFLQ_BASE_THREAD_POOL_H_
