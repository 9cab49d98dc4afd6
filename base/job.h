#ifndef TFLQ_BASE_JOB_H_
#define TFLQ_BASE_JOB_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "base/status.h"

namespace tflq {

class ThreadPool;
std::shared_ptr<ThreadPool> MakeThreadPool();

// How a long piece of work may use the machine, and whom it keeps informed.
struct Job {
  int threads = 1;
  // What caches of samples and activations may hold together.
  int64_t memory_budget = int64_t{1} << 30;
  // Returns false to cancel. Called only on the thread that started the work.
  std::function<bool(std::string_view stage, int64_t done, int64_t total)> progress;
  // Shared by copies. Its threads start on first use and end with the last copy.
  std::shared_ptr<ThreadPool> pool = MakeThreadPool();

  absl::Status Report(std::string_view stage, int64_t done, int64_t total) const;
};

// The number of processors that this process may use.
int AvailableThreads();

// Calls body(worker, index) for each index in [0, count), with worker below job.threads. Indices
// are handed out in rising order. Of several failures the one with the lowest index is returned,
// so the result does not depend on timing. An empty stage reports no progress. A loop inside
// another gets the threads that the outer one leaves idle.
absl::Status ParallelFor(const Job& job, std::string_view stage, int64_t count,
                         const std::function<absl::Status(int worker, int64_t index)>& body);

}  // namespace tflq

#endif  // TFLQ_BASE_JOB_H_
