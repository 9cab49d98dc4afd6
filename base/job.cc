#include "base/job.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <new>

#include "base/system/processes.h"
#include "base/thread_pool.h"

namespace tflq {
namespace {

// An exception that leaves a thread ends the process, which a library must never do.
template <typename Call>
absl::Status Guarded(const Call& call) {
  try {
    return call();
  } catch (const std::bad_alloc&) {
    return OverLimit(
        "out of memory; lower " TFLQ_OPTION(memory_budget) " or " TFLQ_OPTION(threads));
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

}  // namespace

std::shared_ptr<ThreadPool> MakeThreadPool() { return std::make_shared<ThreadPool>(); }

absl::Status Job::Report(std::string_view stage, int64_t done, int64_t total) const {
  if (stage.empty() || !progress || progress(stage, done, total)) return absl::OkStatus();
  return absl::CancelledError("cancelled");
}

int AvailableThreads() { return sys::ProcessorCount(); }

absl::Status ParallelFor(const Job& job, std::string_view stage, int64_t count,
                         const std::function<absl::Status(int worker, int64_t index)>& body) {
  std::atomic<int64_t> next = 0;
  std::atomic<bool> stop = false;
  std::mutex mutex;
  absl::Status failure;
  int64_t failed_index = count;
  const auto work = [&](int worker) {
    while (!stop) {
      const int64_t index = next++;
      if (index >= count) return;
      absl::Status status = Guarded([&] {
        if (worker == 0) TFLQ_RETURN_IF_ERROR(job.Report(stage, index, count));
        return body(worker, index);
      });
      if (status.ok()) continue;
      stop = true;
      const std::lock_guard lock(mutex);
      if (index < failed_index) {
        failed_index = index;
        failure = std::move(status);
      }
    }
  };

  job.pool->Allow(job.threads);
  job.pool->Run(static_cast<int>(std::min<int64_t>(job.threads, count)), work);
  return failure.ok() ? job.Report(stage, count, count) : failure;
}

}  // namespace tflq
