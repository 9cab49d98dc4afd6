#ifndef TFLQ_CONVERTER_FITTING_WAVEFRONT_H_
#define TFLQ_CONVERTER_FITTING_WAVEFRONT_H_

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "calibration/sample_loop.h"

namespace tflq {

// Runs a subgraph without state or control flow on many samples at once, a few nodes at a time,
// holding only the tensors that are still needed. Constants may change ahead of the front.
class Wavefront {
 public:
  // Of the subgraph's outputs, it keeps those that the entry lists.
  Wavefront(const Model& model, Entry entry, RunSettings settings);
  // The copy goes on from the same front by itself, and must not outlive the original.
  Wavefront(const Wavefront& other);
  Wavefront& operator=(const Wavefront&) = delete;
  ~Wavefront();

  // How many of these samples the memory budget holds, with room for an integer twin.
  absl::StatusOr<int64_t> AffordableSamples(const SourcePtr& samples) const;

  // Gives the samples for the inputs that the entry lists. They are read when it first advances.
  absl::Status Load(SourcePtr source);
  // Runs the nodes from the front up to, but not including, `end`.
  absl::Status AdvanceTo(int32_t end);
  // Runs the same nodes, and shows a tensor that is live at `end` to `look`, on any thread. The
  // front stays where it is, and will not stop again before it has passed `end`.
  using Look = std::function<void(int64_t sample, const TensorView&)>;
  absl::Status RunAhead(int32_t end, int32_t tensor, const Look& look);

  std::vector<int32_t> LiveTensors() const;
  // A live tensor, for each sample.
  std::vector<const TensorView*> Values(int32_t tensor) const;

  void ReplaceConstant(int32_t tensor, Tensor value);

 private:
  class Worker;
  // Values never change, so samples and copies of the wavefront can share their memory.
  struct Value {
    TensorView view;
    std::shared_ptr<Storage> memory;
    // Other threads may be reading the memory, so it is not reused.
    bool spans_samples = false;
  };
  using Live = std::map<int32_t, Value>;

  Subgraph& graph() { return model_.subgraphs[entry_.subgraph]; }
  void StartWorkers();
  absl::StatusOr<Value> InputValue(int32_t input, const Array& values, Worker& worker);
  absl::Status ReadInputs(int64_t sample, Worker& worker, Live& live);
  bool TakesOneRow(const Node& node);
  int64_t BytesOfWorker(int32_t end);
  absl::Status RunStretch(int32_t end, int64_t tasks,
                          const std::function<absl::Status(Worker&, int64_t)>& task);
  absl::Status RunNodes(int32_t end, int64_t sample, Worker& worker, Live& live);
  absl::StatusOr<std::vector<int32_t>> WidenConstants(int32_t end);
  absl::Status RunNode(int32_t node, Worker& worker, Live& live);
  absl::Status RunOnStackedRows(int32_t node, Worker& worker, std::span<Live> samples);
  void DropDeadOperands(int32_t node, Worker& worker, Live& live);

  Model model_;
  Entry entry_;
  RunSettings settings_;
  // For each tensor: the last node that reads it, and whether it is kept beyond that.
  std::vector<int32_t> last_use_;
  std::vector<bool> kept_;
  // From the outputs of DEQUANTIZE nodes that widen a constant, to those nodes.
  std::map<int32_t, int32_t> wideners_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<Live> samples_;
  int32_t front_ = 0;
  int32_t recomputed_up_to_ = -1;
  // Null once the samples hold their inputs.
  SourcePtr unread_;
  int64_t first_input_bytes_ = 0;
};

// The entry's subgraph as the first of a model, followed by those that it calls. A model with many
// signatures must not be copied whole for each of them.
Model ModelOfEntry(const Model& model, const Entry& entry);

// Whether a wavefront can run a subgraph of the model.
bool IsPlainGraph(const Model& model, const Subgraph& graph, const RuntimeOptions& runtime);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_FITTING_WAVEFRONT_H_
