#ifndef TFLQ_CALIBRATION_SAMPLE_WORKERS_H_
#define TFLQ_CALIBRATION_SAMPLE_WORKERS_H_

#include <condition_variable>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "calibration/sample_loop.h"

namespace tflq {

// The allocator keeps what is freed, in pieces that the next stage's buffers often do not fit. This
// hands it back to the system if a stage has freed many bytes; small models would only lose time.
void ReturnMemoryAfter(int64_t freed_bytes, const Job& job);

// The sessions of a loop over samples. Each worker has one for every program, and keeps its memory
// from sample to sample. A thread borrows a worker for one sample, and waits if the memory budget
// holds no further one. There is always at least one worker.
//
// What a worker takes is first estimated from the programs' arenas, and then measured as it
// runs. The arenas say nothing about samples that are larger than the file's shapes, so the first
// such sample runs alone, and later ones are estimated in proportion to their size.
class SampleWorkers {
 public:
  // A worker, for as long as this lives.
  class Loan {
   public:
    Loan(SampleWorkers& owner, const Sample& sample, int64_t stated_elements);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan();

    int worker() const { return worker_; }
    std::span<const std::unique_ptr<Session>> OpenSessions();

   private:
    SampleWorkers& owner_;
    // 0 for a sample that the arenas hold.
    int64_t oversize_elements_ = 0;
    bool measures_ = false;
    int worker_ = 0;
  };

  // `other_bytes` is what the caller holds for each worker.
  SampleWorkers(std::span<const std::shared_ptr<const Program>> programs, const Job& job,
                int64_t other_bytes);
  SampleWorkers(const SampleWorkers&) = delete;
  SampleWorkers& operator=(const SampleWorkers&) = delete;
  ~SampleWorkers();

  // The most that can be lent at once.
  int size() const { return static_cast<int>(workers_.size()); }

 private:
  struct Worker {
    std::vector<std::unique_ptr<Session>> sessions;
    bool busy = false;
  };

  int Affordable() const;

  std::span<const std::shared_ptr<const Program>> programs_;
  std::vector<RepackedNodes> repacked_;
  Job job_;
  int64_t other_bytes_;

  std::mutex mutex_;
  std::condition_variable returned_;
  std::vector<Worker> workers_;
  uint64_t loans_ = 0;
  // The most that one worker's sessions have held.
  int64_t session_bytes_ = 0;
  // Of the samples beyond the file's shapes: the largest that has been read, and that has been run.
  int64_t largest_elements_ = 0;
  int64_t measured_elements_ = 0;
};

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_SAMPLE_WORKERS_H_
