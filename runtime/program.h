#ifndef TFLQ_RUNTIME_PROGRAM_H_
#define TFLQ_RUNTIME_PROGRAM_H_

#include <memory>
#include <vector>

#include "runtime/node_runner.h"

namespace tflq {

// A model made ready to run: kernels prepared, weights packed, memory planned. It is immutable,
// and shared by one Session for each thread.
class Program {
 public:
  struct Graph {
    std::vector<PreparedNode> nodes;
    // Nodes that only unpack a constant, which was done once.
    std::vector<bool> folded;
    // For each tensor, its place in the arena; 0 bytes where it has none.
    std::vector<int64_t> offsets;
    std::vector<int64_t> bytes;
    int64_t arena_bytes = 0;
  };

  static absl::StatusOr<std::shared_ptr<const Program>> Create(Model model,
                                                               RuntimeOptions options = {});

  const Model& model() const { return model_; }
  const RuntimeOptions& options() const { return options_; }
  const Graph& graph(int32_t subgraph) const { return graphs_[subgraph]; }
  // One sample can affect the next.
  bool stateful() const { return stateful_; }

 private:
  Program() = default;
  absl::Status PrepareGraph(int32_t subgraph, bool is_called);

  Model model_;
  RuntimeOptions options_;
  std::vector<Graph> graphs_;
  bool stateful_ = false;
};

}  // namespace tflq

#endif  // TFLQ_RUNTIME_PROGRAM_H_
