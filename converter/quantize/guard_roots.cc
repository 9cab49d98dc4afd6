#include "converter/quantize/guard_roots.h"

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
bool ClampInProducer(int32_t tensor, const UseIndex& uses, const RuntimeOptions& runtime,
                     Subgraph& graph) {
  if (uses.producer[tensor] < 0) return false;
  Node& producer = graph.nodes[uses.producer[tensor]];
  const Flow flow = FindOp(producer, runtime)->flow;
  if ((flow != Flow::kSum && flow != Flow::kDifference && flow != Flow::kProduct) ||
      !producer.options.Has(kActivation) || FusedActivation(producer) != Activation::kNone ||
      uses.consumers[tensor].size() != 1 || uses.is_output[tensor]) {
    return false;
  }
  producer.options.Set(kActivation, static_cast<int64_t>(Activation::kRelu));
  return true;
}

}  // namespace

void GuardRoots(const RuntimeOptions& runtime, Subgraph& graph) {
  const UseIndex uses(graph);
  std::vector<std::pair<int32_t, Node>> guards;
  for (int32_t n = 0; n < graph.nodes.size(); ++n) {
    if (graph.nodes[n].code != OpCode::kSqrt && graph.nodes[n].code != OpCode::kRsqrt) continue;
    const int32_t input = graph.nodes[n].inputs[0];
    const int32_t from = uses.producer[input];
    const bool widened = from >= 0 && graph.nodes[from].code == OpCode::kDequantize;
    if (!CanBeNegative(graph.tensors[widened ? graph.nodes[from].inputs[0] : input]) ||
        ClampInProducer(input, uses, runtime, graph)) {
      continue;
    }
    const Tensor& like = graph.tensors[input];
    const int32_t clamped =
        AddTensor(graph, TensorLike(like, like.name + "_clamped", like.type, like.quant));
    guards.emplace_back(n, Node{.code = OpCode::kRelu, .inputs = {input}, .outputs = {clamped}});
    graph.nodes[n].inputs[0] = clamped;
  }
  for (auto guard = guards.rbegin(); guard != guards.rend(); ++guard)
    graph.nodes.insert(graph.nodes.begin() + guard->first, std::move(guard->second));
}

}  // namespace tflq
