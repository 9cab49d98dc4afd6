#ifndef TFLQ_RUNTIME_DECODING_SCAN_H_
#define TFLQ_RUNTIME_DECODING_SCAN_H_

#include <memory>
#include <vector>

#include "base/job.h"
#include "runtime/decoding/schedule.h"

namespace tflq {

struct ScanOptions {
  // No sequence gets longer than this, so caches need be no longer either.
  int64_t positions = 0;
  bool gives_logits = true;
  RuntimeOptions runtime;
  Job job = {};
  // Runs the subgraphs of loops and branches, and has the observer. With one, the job must have a
  // single thread. It may be null for a plain graph.
  Host* host = nullptr;
};

// Runs one call of a decoder many times, for several sequences, in the order of schedule.h. The
// calls come in batches, and each sequence's states go on from one batch to the next. The results
// depend neither on the threads nor on the batches. A copy goes on by itself.
class Scan {
 public:
  // One sequence's share of a batch: so many calls, the first of which starts at this position.
  struct Part {
    std::span<const int32_t> tokens;
    int64_t start = 0;
    int64_t calls = 0;
    // The encoder's inputs. Only those of the first batch are read.
    std::span<const Array> raw = {};
  };

  // The model must outlive it.
  static absl::StatusOr<Scan> Create(const Model& model, const DecoderCall& call,
                                     ScanOptions options);

  const CallGraph& call() const { return call_; }
  const Schedule& schedule() const { return *schedule_; }

  // Each batch has a part for each sequence. In the last, states go as soon as they are used.
  absl::Status Begin(std::span<const Part> parts, bool is_last);
  // Up to where a node with weights has its inputs. It passes over one that is never run.
  absl::Status AdvanceTo(NodeId layer);
  absl::Status Finish() { return RunStretches(schedule_->stretches.size()); }

  // Of the logits or of the inputs at which it stands: one value for each sequence, with its calls
  // along the first axis. Empty for a tensor that is not held.
  std::vector<TensorView> Values(TensorId id) const;
  // Without rows for a sequence that has no calls.
  std::vector<TensorView> Logits() const { return Column(call_.logits); }

  // For a constant that keeps its shape.
  void ReplaceConstant(TensorId id, const Tensor& value);
  // Takes over the states of a scan of the same sequences, whose caches may have another length.
  void CopyStates(const Scan& other);

 private:
  class Worker;
  // They point into the scan, so a copy starts without any.
  struct Workers : std::vector<std::shared_ptr<Worker>> {
    Workers() = default;
    Workers(const Workers&) : vector() {}
    Workers& operator=(const Workers&) = delete;
  };

  Scan(const Model& model, CallGraph call, ScanOptions options);
  int64_t Count(Scope scope) const;
  std::vector<TensorView> Column(int32_t tensor) const;
  absl::Status Allocate(int32_t tensor);
  uint8_t* At(int32_t tensor, int64_t sequence, int64_t call) const;
  absl::Status Fill(const CallGraph::Input& input, std::span<const Part> parts);
  absl::Status RunStretches(size_t end);
  absl::Status Run(const Stretch& stretch);

  const Model* model_;
  CallGraph call_;
  ScanOptions options_;
  std::shared_ptr<const Schedule> schedule_;
  // For each sequence, each state. One without bytes is all zeros.
  std::vector<std::vector<Array>> states_;
  // For each sequence, the number of its first call in the batch; and then the number of all.
  std::vector<int64_t> first_calls_;
  // For each tensor. A column never changes once it is written, so copies share it.
  std::vector<std::shared_ptr<Storage>> columns_;
  size_t front_ = 0;
  int64_t batches_ = 0;
  bool is_last_ = false;
  Workers workers_;
};

}  // namespace tflq

#endif  // TFLQ_RUNTIME_DECODING_SCAN_H_
