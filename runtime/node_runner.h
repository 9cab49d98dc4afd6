#ifndef TFLQ_RUNTIME_NODE_RUNNER_H_
#define TFLQ_RUNTIME_NODE_RUNNER_H_

#include <array>
#include <vector>

#include "runtime/op_def.h"

// Preparing and running one node: the step that sessions, constant folding and layer-by-layer
// fitting have in common.

namespace tflq {

struct PreparedNode {
  const OpDef* def = nullptr;
  // Empty where preparing had to wait for values.
  Kernel kernel;
  // The kernel holds for inputs of these shapes, unless it also depends on their values.
  std::vector<Shape> input_shapes;
  std::vector<Shape> output_shapes;
  bool used_values = false;
};

// One slot for each tensor, with the file's shapes and its constants' data.
std::vector<Slot> MakeSlots(const Subgraph& graph);

// Rounds a float tensor that has trained parameters to their grid, as the pair that was lifted did.
void RoundToTrainedGrid(Slot& slot);

// Of the constants that a node reads, which its kernel may keep a packed copy of.
int64_t ConstantBytes(const Subgraph& graph, const Node& node);

struct NodeSite {
  const Model& model;
  const Subgraph& graph;
  const Node& node;
  const RuntimeOptions& options;
};

absl::StatusOr<PreparedNode> PrepareNode(const NodeSite& site, std::span<Slot> slots,
                                         bool values_known);

// One thread's means to run nodes.
class NodeRunner {
 public:
  // Without a host, operators with state or subgraphs fail.
  explicit NodeRunner(Host* host = nullptr);

  // Runs `shared` if it fits the inputs as they are now. Otherwise it runs `own`, which it first
  // prepares anew unless that fits.
  absl::Status Run(const NodeSite& site, std::span<Slot> slots, const PreparedNode& shared,
                   PreparedNode& own);

  int64_t ScratchBytes() const;

 private:
  Host* host_;
  std::array<Storage, RunContext::kScratchBuffers> scratch_;
};

// Runs one stateless node. `inputs` lines up with the node's inputs; a null or missing entry stands
// for the tensor's own constant data.
absl::StatusOr<std::vector<Array>> EvaluateNode(const NodeSite& site,
                                                std::span<const Array* const> inputs = {});

// Runs a copying node on arrays that label its data's elements, to show where each one goes. The
// results have the shapes in the file.
absl::StatusOr<std::vector<Array>> MoveLabels(const NodeSite& site,
                                              std::span<const Array* const> labels);

}  // namespace tflq

#endif  // TFLQ_RUNTIME_NODE_RUNNER_H_
