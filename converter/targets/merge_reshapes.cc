#include <algorithm>

#include "converter/core/roles.h"
#include "converter/targets/kernel_faults.h"
#include "graph/edit.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

class ReshapeMerger {
 public:
  ReshapeMerger(Subgraph& graph, const RuntimeOptions& runtime)
      : editor_(graph), runtime_(runtime) {}

  void Run() {
    for (const auto rule : {&ReshapeMerger::Share, &ReshapeMerger::Hoist, &ReshapeMerger::Chain}) {
      for (const int32_t id : editor_.Nodes()) {
        if (!editor_.erased(id) && Reshapes(id)) (this->*rule)(id);
      }
    }
  }

 private:
  const Tensor& In(int32_t id, int i) const { return editor_.tensor(editor_.node(id).inputs[i]); }
  const Tensor& Out(int32_t id) const { return editor_.tensor(editor_.node(id).outputs[0]); }
  int32_t Source(int32_t id) const { return editor_.producer(editor_.node(id).inputs[0]); }
  std::span<const int32_t> Extents(int32_t id) const { return In(id, 1).data.As<int32_t>(); }
  bool IsAdded(int32_t id) const { return editor_.node(id).float_node < 0; }

  // One that keeps the shape is there as a copy.
  bool Reshapes(int32_t id) const {
    if (id < 0) return false;
    const Node& node = editor_.node(id);
    return node.code == OpCode::kReshape && node.input(1) != kNoTensor && node.assumed_axes == 0 &&
           In(id, 1).type == DType::kInt32 && In(id, 1).is_constant() && !In(id, 0).is_variable &&
           In(id, 0).shape != Out(id).shape;
  }

  // A RESHAPE without a -1 refuses a resized input, and what takes its place has to do so too.
  int32_t ExtentsAfter(int32_t first, int32_t second) {
    if (std::ranges::count(Extents(first), -1) > 0 || std::ranges::count(Extents(second), -1) == 0)
      return editor_.node(second).inputs[1];
    Tensor fixed = In(second, 1);
    fixed.name += "/fixed";
    fixed.data = Bytes::Of(Shape(Out(second).shape));
    return AddTensor(editor_.graph(), std::move(fixed));
  }

  void Share(int32_t id) {
    const int32_t output = editor_.node(id).outputs[0];
    for (const Use& twin : std::vector(editor_.uses(editor_.node(id).inputs[0]))) {
      if (twin.node == id || !Reshapes(twin.node) || !IsAdded(id) || !IsAdded(twin.node) ||
          !std::ranges::equal(Extents(id), Extents(twin.node)))
        continue;
      const int32_t same = editor_.node(twin.node).outputs[0];
      for (const Use& use : std::vector(editor_.uses(same)))
        editor_.SetInput(use.node, use.operand, output);
      if (editor_.IsUnused(same)) editor_.Erase(twin.node);
    }
  }

  // RESHAPE(f(RESHAPE(x))) is f(RESHAPE(x)), for a function of each element and its channel.
  void Hoist(int32_t id) {
    const int32_t function = Source(id);
    if (!IsAdded(id) || function < 0 || !editor_.HasOneUse(editor_.node(id).inputs[0])) return;
    const Node node = editor_.node(function);
    const auto is_per_channel = [&](int32_t t) {
      return editor_.tensor(t).is_constant() && editor_.tensor(t).shape.size() <= 1;
    };
    if (node.input(0) == kNoTensor || node.assumed_axes != 0 ||
        !IsElementwise(node, *FindOp(node, runtime_)) ||
        !std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_per_channel) ||
        !Reshapes(Source(function)) || !editor_.HasOneUse(node.inputs[0]) ||
        In(function, 0).shape != Out(function).shape || Out(id).shape.empty() ||
        Out(function).shape.empty() || Out(id).shape.back() != Out(function).shape.back())
      return;
    const int32_t first = Source(function), output = editor_.node(id).outputs[0];
    if (const Tensor& source = In(first, 0);
        source.open_shape() == Out(id).shape && !source.is_resizable()) {
      editor_.SetInput(function, 0, editor_.node(first).inputs[0]);
      editor_.Erase(first);
    } else {
      editor_.SetInput(first, 1, ExtentsAfter(first, id));
      editor_.Edit(first, [](Node& reshape) { reshape.options = {}; });
      const Tensor& before = In(function, 0);
      const int32_t between =
          AddTensor(editor_.graph(), TensorLike(Out(id), before.name, before.type, before.quant));
      editor_.SetOutput(first, 0, between);
      editor_.SetInput(function, 0, between);
    }
    editor_.Erase(id);
    editor_.SetOutput(function, 0, output);
  }

  void Chain(int32_t id) {
    const int32_t first = Source(id);
    if (!Reshapes(first) || !(IsAdded(id) || IsAdded(first))) return;
    editor_.SetInput(id, 1, ExtentsAfter(first, id));
    editor_.SetInput(id, 0, editor_.node(first).inputs[0]);
    if (editor_.IsUnused(editor_.node(first).outputs[0])) editor_.Erase(first);
  }

  GraphEditor editor_;
  const RuntimeOptions& runtime_;
};

}  // namespace

void MergeAddedReshapes(const RuntimeOptions& runtime, Model& quantized) {
  for (Subgraph& graph : quantized.subgraphs) ReshapeMerger(graph, runtime).Run();
}

}  // namespace tflq
