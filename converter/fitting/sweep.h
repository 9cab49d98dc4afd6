#ifndef TFLQ_CONVERTER_FITTING_SWEEP_H_
#define TFLQ_CONVERTER_FITTING_SWEEP_H_

#include <deque>
#include <span>
#include <vector>

#include "converter/fitting/streams.h"
#include "converter/fitting/wavefront.h"
#include "converter/weight_sets.h"

namespace tflq {

// One model's wavefronts over all streams. They advance side by side, so that the readers of shared
// weights can be seen at once, and so that a cache lives only while its layer is being worked on.
// A copy goes on by itself, and must not outlive the original.
class Sweep {
 public:
  // The streams must outlive it.
  explicit Sweep(std::span<const SampleStream> streams) : streams_(streams) {}

  absl::Status Load(const Model& model, const RunSettings& settings, bool keeps_outputs = false);
  // Runs a stream's nodes up to, but not including, `end`.
  absl::Status AdvanceTo(size_t stream, int32_t end);
  // For a stream without caches.
  absl::Status Preview(size_t stream, int32_t end, int32_t tensor, const Wavefront::Look& look) {
    return fronts_[stream].Preview(end, tensor, look);
  }
  // A live tensor, for each sample of the stream.
  std::vector<const TensorView*> Values(size_t stream, int32_t tensor) const {
    return fronts_[stream].Values(tensor);
  }
  void ReplaceConstant(TensorId id, const Tensor& value);

 private:
  // A cache that a stream has not been given yet.
  struct Loan {
    const Tensor* input = nullptr;
    int32_t tensor = 0;
    int32_t first_reader = 0;
    // In the lender's subgraph.
    int32_t output = 0;
    int32_t producer = -1;
  };

  absl::Status Borrow(size_t stream, const Loan& loan);

  std::span<const SampleStream> streams_;
  std::deque<Wavefront> fronts_;
  // For each stream, the one that is needed first at the back.
  std::vector<std::vector<Loan>> loans_;
};

// A stream at a reader of a set of weights.
struct Visit {
  size_t stream = 0;
  // Among WeightSet::readers.
  size_t reader = 0;
};

// Where the streams stand together.
struct SweepStop {
  size_t set = 0;
  std::vector<Visit> visits;
  // No reader of the set has been passed yet.
  bool is_first = false;
};

// An order of stops that takes each stream past all its readers. Streams wait for each other at
// shared weights, unless they read them in different orders.
std::vector<SweepStop> PlanStops(std::span<const SampleStream> streams,
                                 std::span<const WeightSet> sets);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_FITTING_SWEEP_H_
