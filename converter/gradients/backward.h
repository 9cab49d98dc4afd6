#ifndef TFLQ_CONVERTER_GRADIENTS_BACKWARD_H_
#define TFLQ_CONVERTER_GRADIENTS_BACKWARD_H_

#include <map>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/model.h"
#include "runtime/op_def.h"
#include "runtime/session.h"

// Reverse-mode differentiation (Linnainmaa, 1970) of a float subgraph, for its activations. One
// pass gives the slope of a weighted sum of the outputs at every tensor. The rules for single
// operators are in rules.cc, and those for layers in layer_rules.cc.

namespace tflq {

// One value for each of a tensor's. Empty stands for zeros.
using Gradient = std::vector<float>;

// Where a copying node puts the elements of its data operands, if its inputs have these shapes.
struct Routes {
  struct Run {
    int32_t input = 0;
    int32_t output = 0;
    uint32_t from = 0;
    uint32_t to = 0;
    uint32_t count = 0;
  };
  std::vector<Shape> shapes;
  std::vector<Run> runs;
};

// The values that one run of a float subgraph gave its tensors. It also keeps what one thread's
// backward passes reuse.
class Tape : public Observer {
 public:
  explicit Tape(const Subgraph& graph) : graph_(graph), arrays_(graph.tensors.size()) {}

  // From now on it holds only the outputs, and the operands of the nodes in this range. A backward
  // pass over a large model can then run the model once for each range, as in checkpointing.
  void Restrict(int32_t first_node, int32_t end_node);
  // Such ranges, if each is to hold about `most_bytes`.
  struct Ranges {
    // From the number of nodes down to 0.
    std::vector<int32_t> ends;
    int64_t bytes = 0;
  };
  static Ranges Split(const Subgraph& graph, std::span<const int64_t> tensor_bytes,
                      int64_t most_bytes);
  bool Covers(int32_t node) const { return node >= first_node_ && node < end_node_; }

  void OnTensor(int32_t subgraph, int32_t tensor, const TensorView& view) override;

  // These two also know the constants.
  std::span<const float> Values(int32_t tensor) const;
  const Shape& ShapeOf(int32_t tensor) const;
  // Null for a constant and for kNoTensor, as EvaluateNode wants it.
  const Array* Computed(int32_t tensor) const;

  // Fresh pages cost more than most rules do, so gradients pass their memory on.
  Gradient Zeros(size_t size) const;
  Gradient CopyOf(std::span<const float> values) const;
  void Recycle(Gradient& gradient) const;
  Routes& RoutesOf(const Node& node) const { return routes_[node.outputs[0]]; }

 private:
  Gradient Spare(size_t size) const;

  const Subgraph& graph_;
  std::vector<Array> arrays_;
  int32_t first_node_ = 0;
  int32_t end_node_ = INT32_MAX;
  // Empty if all are.
  std::vector<bool> wanted_;
  // By capacity.
  mutable std::multimap<size_t, Gradient> spare_;
  mutable std::map<int32_t, Routes> routes_;
};

// False for an operator that has no useful derivative: state, control flow, a comparison or
// rounding.
bool HasGradient(const Subgraph& graph, const Node& node, const OpDef& def);

class BackwardPass {
 public:
  // Called for each node that the outputs depend on, from the last to the first, with the gradient
  // of each output, and with what the node adds to the gradient of each input.
  using Visitor = std::function<void(int32_t node, std::span<const Gradient> outputs,
                                     std::span<const Gradient> inputs)>;

  // Fails as unsupported if one of `outputs` depends on real values through an operator without
  // a gradient.
  // With `holds_steps`, what a comparison, an argmax or a rounding gives counts as constant
  // instead.
  static absl::StatusOr<BackwardPass> Create(const Model& model, int32_t subgraph,
                                             std::span<const int32_t> outputs,
                                             const RuntimeOptions& runtime,
                                             bool holds_steps = false);

  // Goes back through the nodes that the tape covers. `gradients` has an entry for each tensor, set
  // for the outputs. Those of the subgraph's inputs are left in it. Any thread may call this,
  // with its own tape. Constants get gradients only for a visitor.
  absl::Status Run(const Tape& tape, std::vector<Gradient>& gradients,
                   const Visitor& visit = nullptr) const;

 private:
  Model model_;
  int32_t subgraph_ = 0;
  RuntimeOptions runtime_;
  // The nodes to visit, and the values between which their fused activations pass a change on.
  std::vector<std::pair<int32_t, Range>> steps_;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_GRADIENTS_BACKWARD_H_
