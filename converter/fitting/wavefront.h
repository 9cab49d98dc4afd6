#ifndef TFLQ_CONVERTER_FITTING_WAVEFRONT_H_
#define TFLQ_CONVERTER_FITTING_WAVEFRONT_H_

#include <map>
#include <memory>
#include <vector>

#include "calibration/sample_loop.h"

namespace tflq {

// Runs a subgraph without state or calls on many samples at once, a few nodes at a time, holding
// only the tensors that are still needed. Constants may change ahead of the front.
class Wavefront {
 public:
  Wavefront(Model model, Entry entry, RunSettings settings);

  // How many of these samples the memory budget holds, with room for an integer twin.
  absl::StatusOr<int64_t> AffordableSamples(const SourcePtr& samples) const;

  absl::Status Load(const SampleSource& source);
  // Runs the nodes from the front up to, but not including, `end`.
  absl::Status AdvanceTo(int32_t end);

  std::vector<int32_t> LiveTensors() const;
  // A live tensor, for each sample.
  std::vector<const TensorView*> Values(int32_t tensor) const;
  void ReplaceConstant(int32_t tensor, Tensor value);

 private:
  struct Worker {
    std::vector<Slot> slots;
    NodeRunner runner;
    std::vector<PreparedNode> prepared;
    // Fresh pages cost more than many a layer, so buffers go from sample to sample.
    std::vector<Storage> spare;
  };
  using Live = std::map<int32_t, Slot>;

  Subgraph& graph() { return model_.subgraphs[entry_.subgraph]; }
  absl::Status FoldConstants(int32_t end);
  absl::Status RunNode(int32_t node, Worker& worker, Live& live);

  Model model_;
  Entry entry_;
  RunSettings settings_;
  std::vector<int32_t> last_use_;
  std::vector<Worker> workers_;
  std::vector<Live> samples_;
  int32_t front_ = 0;
};

// Whether a wavefront can run the subgraph.
bool IsPlainGraph(const Subgraph& graph, const RuntimeOptions& runtime);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_FITTING_WAVEFRONT_H_
