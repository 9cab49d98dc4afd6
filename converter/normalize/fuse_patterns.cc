#include <numeric>
#include <optional>

#include "converter/normalize/passes.h"
#include "converter/normalize/rewrite.h"
#include "graph/edit.h"
#include "graph/query.h"

// Each pattern ends in a DIV, which has no integer kernel. Only that node is replaced; the others
// go with the dead code if nothing else reads them.

namespace tflq {
namespace {

// TRANSPOSE goes no further in its first versions.
constexpr size_t kHighestTransposedRank = 4;

class Fuser {
 public:
  explicit Fuser(Subgraph& graph) : graph_(graph), uses_(graph) {}

  void Run() {
    for (const Node& node : graph_.nodes) {
      const bool divides =
          node.code == OpCode::kDiv && graph_.tensors[node.outputs[0]].type == DType::kFloat32;
      if (!divides || (!FuseSoftmax(node) && !FuseRoot(node))) nodes_.push_back(node);
    }
    graph_.nodes = std::move(nodes_);
  }

 private:
  const Node* Producer(int32_t tensor, OpCode code) const {
    if (uses_.producer[tensor] < 0) return nullptr;
    const Node& node = graph_.nodes[uses_.producer[tensor]];
    return node.code == code && FusedActivation(node) == Activation::kNone ? &node : nullptr;
  }

  // The axis, if `reduced` is `whole` reduced along one and shaped to broadcast against it.
  std::optional<int32_t> ReducedAxis(int32_t reduced, OpCode code, int32_t whole) const {
    const Node* reshape = Producer(reduced, OpCode::kReshape);
    if (reshape == nullptr) reshape = Producer(reduced, OpCode::kExpandDims);
    const Node* reduction = Producer(reshape != nullptr ? reshape->inputs[0] : reduced, code);
    if (reduction == nullptr || reduction->inputs[0] != whole) return std::nullopt;
    const Tensor& axes = graph_.tensors[reduction->inputs[1]];
    if (axes.type != DType::kInt32 || axes.data.As<int32_t>().size() != 1) return std::nullopt;
    Shape shape = graph_.tensors[whole].shape;
    const auto rank = static_cast<int32_t>(shape.size());
    int32_t axis = axes.data.As<int32_t>()[0];
    if (axis < -rank || axis >= rank) return std::nullopt;
    if (axis < 0) axis += rank;
    shape[axis] = 1;
    return shape == graph_.tensors[reduced].shape ? std::optional(axis) : std::nullopt;
  }

  // exp(x) / sum(exp(x)), with or without max(x) taken off first.
  bool FuseSoftmax(const Node& division) {
    const Node* exp = Producer(division.inputs[0], OpCode::kExp);
    const auto axis = ReducedAxis(division.inputs[1], OpCode::kSum, division.inputs[0]);
    if (exp == nullptr || !axis || FusedActivation(division) != Activation::kNone) return false;
    int32_t logits = exp->inputs[0];
    if (const Node* shift = Producer(logits, OpCode::kSub);
        shift != nullptr &&
        ReducedAxis(shift->inputs[1], OpCode::kReduceMax, shift->inputs[0]) == axis) {
      logits = shift->inputs[0];
    }
    const int32_t output = division.outputs[0];
    const size_t rank = graph_.tensors[logits].shape.size();
    if (graph_.tensors[output].shape.size() != rank || *axis >= rank) return false;
    if (*axis + 1 == rank) {
      EmitSoftmax(logits, output);
      return true;
    }
    if (rank > kHighestTransposedRank) return false;
    std::vector<int32_t> order(rank);
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[*axis], order.back());
    const int32_t swap = AddInts(graph_, output, "order", std::move(order));
    const int32_t rows = SwappedStep(output, *axis, "logits");
    const int32_t shares = SwappedStep(output, *axis, "softmax");
    nodes_.push_back({.code = OpCode::kTranspose, .inputs = {logits, swap}, .outputs = {rows}});
    EmitSoftmax(rows, shares);
    nodes_.push_back({.code = OpCode::kTranspose, .inputs = {shares, swap}, .outputs = {output}});
    return true;
  }

  void EmitSoftmax(int32_t logits, int32_t output) {
    nodes_.push_back({.code = OpCode::kSoftmax,
                      .inputs = {logits},
                      .outputs = {output},
                      .options = Attributes("SoftmaxOptions").Set("beta", 1.0)});
  }

  int32_t SwappedStep(int32_t owner, int32_t axis, std::string_view suffix) {
    const int32_t step = AddStep(graph_, owner, suffix);
    for (Shape* shape : {&graph_.tensors[step].shape, &graph_.tensors[step].shape_signature}) {
      if (axis < shape->size()) std::swap((*shape)[axis], shape->back());
    }
    return step;
  }

  // x / sqrt(y), as normalizations are often written.
  bool FuseRoot(const Node& division) {
    const Node* root = Producer(division.inputs[1], OpCode::kSqrt);
    if (root == nullptr) return false;
    const int32_t factor = AddStep(graph_, root->outputs[0], Cat("reciprocal", nodes_.size()));
    nodes_.push_back({.code = OpCode::kRsqrt, .inputs = root->inputs, .outputs = {factor}});
    nodes_.push_back(BinaryNode(OpCode::kMul, division.inputs[0], factor, division.outputs[0],
                                FusedActivation(division)));
    return true;
  }

  Subgraph& graph_;
  UseIndex uses_;
  std::vector<Node> nodes_;
};

}  // namespace

void FusePatterns(Subgraph& graph) { Fuser(graph).Run(); }

}  // namespace tflq
