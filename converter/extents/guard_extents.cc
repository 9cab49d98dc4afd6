#include <algorithm>

#include "converter/extents/extents.h"
#include "graph/edit.h"
#include "graph/replacement.h"
#include "runtime/registry.h"

// A guard adds zeros that span the axes in question. That changes no value, and broadcasting
// refuses any other extent. A RESHAPE alone would let a transposed image or a changed batch
// through, so it only serves to fix the batch once the other extents are fixed.

namespace tflq {
namespace {

// A guard's constant has at most this many elements, unless one axis alone is longer.
constexpr int64_t kLargestGuard = 4096;

class Guards {
 public:
  Guards(Subgraph& graph, const RuntimeOptions& runtime)
      : runtime_(runtime),
        pins_inputs_(std::exchange(graph.assumes_input_shapes, false)),
        extents_(graph, runtime),
        editor_(graph) {}

  void Insert() {
    for (size_t i = 0; pins_inputs_ && i < editor_.graph().inputs.size(); ++i)
      GuardInput(editor_.graph().inputs[i]);
    for (const int32_t id : editor_.Nodes()) {
      const Node& node = editor_.node(id);
      if (node.assumed_axes == 0) continue;
      editor_.SetInput(id, 0, GuardSizes(node.inputs[0], node.assumed_axes, id));
    }
  }

 private:
  void GuardInput(int32_t input) {
    // Behind a QUANTIZE the guard adds no float operator.
    if (editor_.HasOneUse(input) &&
        editor_.node(editor_.uses(input)[0].node).code == OpCode::kQuantize)
      input = editor_.node(editor_.uses(input)[0].node).outputs[0];
    const std::vector<Use> uses = editor_.uses(input);
    if (uses.empty() || editor_.tensor(input).size() == 0) return;
    const int32_t first = std::ranges::min(uses, {}, &Use::node).node;
    int32_t guarded = GuardSizes(input, ~0U, first);
    const Shape open = editor_.tensor(input).open_shape();
    if (extents_.CausesOf(input, 0) == Extents::kBatch && std::ranges::count(open, -1) == 0) {
      const Tensor extents =
          ConstantTensor("", DType::kInt32, {static_cast<int32_t>(open.size())}, open);
      guarded = AddGuard(OpCode::kReshape, guarded, extents, first);
    }
    for (const Use& use : uses) editor_.SetInput(use.node, use.operand, guarded);
  }

  // Returns the tensor to read in the place of this one.
  int32_t GuardSizes(int32_t tensor, uint32_t axes, int32_t reader) {
    const Tensor data = editor_.tensor(tensor);
    const bool adds = data.type == DType::kFloat32 || data.type == DType::kInt32 ||
                      data.type == DType::kInt64 || data.quant.quantized();
    if (!adds && data.type != DType::kBool) return tensor;
    int32_t guarded = tensor;
    Shape shape(data.shape.size(), 1);
    const auto flush = [&] {
      if (NumElements(shape) <= 1) return;
      const Tensor zeros = {
          .type = data.type,
          .shape = shape,
          .has_rank = true,
          .data = Bytes::Of(std::vector<uint8_t>(ByteSize(data.type, NumElements(shape)))),
          .quant = data.quant.quantized() ? QuantParams::Of({data.quant.affine().scale, 0})
                                          : QuantParams()};
      guarded = AddGuard(adds ? OpCode::kAdd : OpCode::kLogicalOr, guarded, zeros, reader);
      std::ranges::fill(shape, 1);
    };
    for (size_t axis = 0; axis < std::min<size_t>(shape.size(), 32); ++axis) {
      if ((axes >> axis & 1) == 0 || extents_.CausesOf(tensor, axis) != Extents::kSize) continue;
      if (NumElements(shape) * data.shape[axis] > kLargestGuard) flush();
      shape[axis] = data.shape[axis];
      extents_.Pin(tensor, axis);
      // Kernels are slow to broadcast along a short last axis.
      if (axis + 2 == shape.size() && extents_.CausesOf(tensor, axis + 1) == 0 &&
          NumElements(shape) * data.shape.back() <= kLargestGuard / 4)
        shape.back() = data.shape.back();
    }
    flush();
    return guarded;
  }

  int32_t AddGuard(OpCode code, int32_t input, Tensor constant, int32_t reader) {
    Subgraph& graph = editor_.graph();
    const Tensor& data = graph.tensors[input];
    Tensor result = TensorLike(data, data.name + "/sized", data.type, data.quant);
    constant.name = result.name + "/extents";
    Node node = MakeNode(code, {input, AddTensor(graph, std::move(constant))});
    node.outputs = {AddTensor(graph, std::move(result))};
    if (const auto adjust = FindOp(node, runtime_)->adjust_options) adjust(graph, node);
    return editor_.node(editor_.InsertBefore(reader, std::move(node))).outputs[0];
  }

  const RuntimeOptions& runtime_;
  bool pins_inputs_;
  Extents extents_;
  GraphEditor editor_;
};

}  // namespace

void GuardAssumedExtents(Model& model, const RuntimeOptions& runtime) {
  RestoreDeclaredExtents(model);
  for (Subgraph& graph : model.subgraphs) {
    if (graph.assumes_input_shapes || std::ranges::any_of(graph.nodes, &Node::assumed_axes))
      Guards(graph, runtime).Insert();
  }
}

}  // namespace tflq
