#ifndef TFLQ_CONVERTER_GRADIENTS_BACKWARD_H_
#define TFLQ_CONVERTER_GRADIENTS_BACKWARD_H_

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

// The values that one run of a float subgraph gave its tensors.
class Tape : public Observer {
 public:
  explicit Tape(const Subgraph& graph) : graph_(graph), arrays_(graph.tensors.size()) {}

  // From now on it holds only the operands of the nodes in this range. A backward pass over a large
  // model can then run the model once for each range, as in checkpointing.
  void Restrict(int32_t first_node, int32_t end_node);
  bool Covers(int32_t node) const { return node >= first_node_ && node < end_node_; }

  void OnTensor(int32_t subgraph, int32_t tensor, const TensorView& view) override;

  // These two also know the constants.
  std::span<const float> Values(int32_t tensor) const;
  const Shape& ShapeOf(int32_t tensor) const;
  // Null for a constant and for kNoTensor, as EvaluateNode wants it.
  const Array* Computed(int32_t tensor) const;

 private:
  const Subgraph& graph_;
  std::vector<Array> arrays_;
  int32_t first_node_ = 0;
  int32_t end_node_ = INT32_MAX;
  // Empty if all are.
  std::vector<bool> wanted_;
};

class BackwardPass {
 public:
  // Called for each node that the outputs depend on, from the last to the first, with the gradient
  // of each output, and with what the node adds to the gradient of each input.
  using Visitor = std::function<void(int32_t node, std::span<const Gradient> outputs,
                                     std::span<const Gradient> inputs)>;

  // Fails as unsupported if one of `outputs` depends on real values through an operator that has
  // no useful derivative: state, control flow, a comparison or rounding.
  static absl::StatusOr<BackwardPass> Create(const Model& model, int32_t subgraph,
                                             std::span<const int32_t> outputs,
                                             const RuntimeOptions& runtime);

  // Goes back through the nodes that the tape covers. `gradients` has an entry for each tensor, set
  // for the outputs. Those of the subgraph's inputs are left in it. Any thread may call this.
  absl::Status Run(const Tape& tape, std::vector<Gradient>& gradients, const Visitor& visit) const;

 private:
  Model model_;
  int32_t subgraph_ = 0;
  RuntimeOptions runtime_;
  // The nodes to visit, and the values between which their fused activations pass a change on.
  std::vector<std::pair<int32_t, Range>> steps_;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_GRADIENTS_BACKWARD_H_
