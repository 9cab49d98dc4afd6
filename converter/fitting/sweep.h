#ifndef TFLQ_CONVERTER_FITTING_SWEEP_H_
#define TFLQ_CONVERTER_FITTING_SWEEP_H_

#include <deque>
#include <span>
#include <vector>

#include "converter/fitting/streams.h"
#include "converter/fitting/wavefront.h"
#include "converter/plan/weight_sets.h"
#include "runtime/decoding/scan.h"

namespace tflq {

// One model on all streams, each of which stands at a front: its samples have all been run up to
// the same node. The streams advance side by side, so that the readers of shared weights can be
// seen at once. A copy goes on by itself, and must not outlive the original.
class Sweep {
 public:
  // The streams, and the model that is loaded, must outlive it.
  explicit Sweep(std::span<const SampleStream> streams) : streams_(streams) {}

  absl::Status Load(const Model& model, const RunSettings& settings, bool keeps_outputs = false);
  // Runs a stream's nodes up to, but not including, one with weights.
  absl::Status AdvanceTo(size_t stream, NodeId layer);
  absl::Status Finish(size_t stream);
  // For a stream that is no decoder's.
  absl::Status RunAhead(size_t stream, int32_t end, int32_t tensor, const Wavefront::Look& look) {
    return fronts_[stream].wavefront->RunAhead(end, tensor, look);
  }
  // A live tensor, for each sample of the stream. A sequence's tokens are along the first axis.
  // They last until the next call for that stream.
  std::vector<const TensorView*> Values(size_t stream, TensorId tensor);
  void ReplaceConstant(TensorId id, const Tensor& value);

 private:
  struct Front {
    // One of these two.
    std::optional<Wavefront> wavefront;
    std::optional<Scan> scan;
    int32_t nodes = 0;
    std::vector<TensorView> shown;
  };

  std::span<const SampleStream> streams_;
  std::deque<Front> fronts_;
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
