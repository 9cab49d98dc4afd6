#include "converter/quantize/apply_plan.h"
#include "graph/edit.h"
#include "graph/query.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

constexpr char kActivation[] = "fused_activation_function";

bool CanBeNegative(const Tensor& stored) {
  return stored.quant.scale.size() == 1 &&
         stored.quant.affine().zero_point > BoundsOf(stored.type).lo;
}

// Returns whether the operator that makes `tensor` now clamps it.
bool ClampInProducer(int32_t tensor, const RuntimeOptions& runtime, GraphEditor& editor) {
  if (editor.producer(tensor) < 0 || !editor.HasOneUse(tensor)) return false;
  const Node& producer = editor.node(editor.producer(tensor));
  const Flow flow = FindOp(producer, runtime)->flow;
  if ((flow != Flow::kSum && flow != Flow::kDifference && flow != Flow::kProduct) ||
      !producer.options.Has(kActivation) || FusedActivation(producer) != Activation::kNone) {
    return false;
  }
  editor.Edit(editor.producer(tensor), [](Node& node) {
    node.options.Set(kActivation, static_cast<int64_t>(Activation::kRelu));
  });
  return true;
}

}  // namespace

void GuardRoots(const RuntimeOptions& runtime, GraphEditor& editor) {
  for (const int32_t id : editor.Nodes()) {
    if (!FindOp(editor.node(id), runtime)->needs_nonnegative_input) continue;
    const int32_t input = editor.node(id).inputs[0];
    const int32_t from = editor.producer(input);
    const bool widened = from >= 0 && editor.node(from).code == OpCode::kDequantize;
    if (!CanBeNegative(editor.tensor(widened ? editor.node(from).inputs[0] : input)) ||
        ClampInProducer(input, runtime, editor)) {
      continue;
    }
    const Tensor& like = editor.tensor(input);
    const int32_t clamped =
        AddTensor(editor.graph(), TensorLike(like, like.name + "_clamped", like.type, like.quant));
    editor.InsertBefore(id, {.code = OpCode::kRelu, .inputs = {input}, .outputs = {clamped}});
    editor.SetInput(id, 0, clamped);
  }
}

}  // namespace tflq
