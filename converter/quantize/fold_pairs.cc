#include <numeric>

#include "converter/quantize/apply_plan.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

bool IsInserted(const Node& node) { return node.origin < 0; }

Encoding EncodingOf(const Tensor& tensor) {
  return tensor.type == DType::kFloat32 ? Encoding() : Encoding{tensor.type, tensor.quant.affine()};
}

// Runtimes convert between integer types directly, except between uint8 and int16.
bool CanRequantize(DType from, DType to) {
  return TypeBits(from) == TypeBits(to) || (from != DType::kUint8 && to != DType::kUint8);
}

// DEQUANTIZE -> operator -> QUANTIZE becomes the integer operator.
void AbsorbIntoOperators(const GraphPlan& plan, const RuntimeOptions& runtime, Subgraph& graph) {
  const UseIndex uses(graph);
  std::vector<bool> absorbed(graph.nodes.size());
  for (Node& node : graph.nodes) {
    if (IsInserted(node)) continue;
    const NodePlan& node_plan = plan.nodes[node.origin];
    const bool takes_any_type = FindOp(node, runtime)->flow == Flow::kShapeOnly;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kNoTensor || uses.producer[node.inputs[i]] < 0) continue;
      const Node& producer = graph.nodes[uses.producer[node.inputs[i]]];
      if (IsInserted(producer) && (takes_any_type || !node_plan.inputs[i].is_float()))
        node.inputs[i] = producer.inputs[0];
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node_plan.outputs[i].is_float()) continue;
      const int32_t quantize = uses.consumers[node.outputs[i]][0].node;
      node.outputs[i] = graph.nodes[quantize].outputs[0];
      absorbed[quantize] = true;
    }
  }
  std::erase_if(graph.nodes,
                [&](const Node& node) { return absorbed[&node - graph.nodes.data()]; });
}

// DEQUANTIZE -> QUANTIZE becomes one step or none, equal steps are shared, and constants are
// quantized here and now.
void MergeConversions(Subgraph& graph) {
  std::vector<int32_t> replacement(graph.tensors.size());
  std::iota(replacement.begin(), replacement.end(), 0);
  std::vector<int32_t> dequantized_from(graph.tensors.size(), kNoTensor);
  std::vector<std::vector<int32_t>> conversions_of(graph.tensors.size());
  std::vector<Node> kept;
  for (Node& node : graph.nodes) {
    for (int32_t& input : node.inputs) {
      if (input != kNoTensor) input = replacement[input];
    }
    if (IsInserted(node)) {
      int32_t& input = node.inputs[0];
      const int32_t output = node.outputs[0];
      const Encoding wanted = EncodingOf(graph.tensors[output]);
      const int32_t stored = dequantized_from[input];
      if (stored != kNoTensor && CanRequantize(graph.tensors[stored].type, wanted.type))
        input = stored;
      std::vector<int32_t>& forms = conversions_of[input];
      if (forms.empty()) forms.push_back(input);
      const auto same =
          std::ranges::find(forms, wanted, [&](int32_t t) { return EncodingOf(graph.tensors[t]); });
      if (same != forms.end()) {
        replacement[output] = *same;
        continue;
      }
      forms.push_back(output);
      const Tensor& source = graph.tensors[input];
      if (wanted.is_float()) {
        dequantized_from[output] = input;
      } else if (source.is_constant() && source.type == DType::kFloat32) {
        graph.tensors[output].data = Encode(source.data.As<float>(), wanted);
        continue;
      }
    }
    kept.push_back(std::move(node));
  }
  graph.nodes = std::move(kept);
  for (int32_t& output : graph.outputs) output = replacement[output];
}

void DropIdleConversions(Subgraph& graph) {
  std::vector<bool> needed(graph.tensors.size());
  for (const int32_t output : graph.outputs) needed[output] = true;
  std::vector<Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (IsInserted(*node) && !needed[node->outputs[0]]) continue;
    for (const int32_t input : node->inputs) {
      if (input != kNoTensor) needed[input] = true;
    }
    kept.push_back(std::move(*node));
  }
  graph.nodes.assign(std::move_iterator(kept.rbegin()), std::move_iterator(kept.rend()));
}

}  // namespace

void FoldPairs(const GraphPlan& plan, const RuntimeOptions& runtime, Subgraph& graph) {
  AbsorbIntoOperators(plan, runtime, graph);
  MergeConversions(graph);
  DropIdleConversions(graph);
}

}  // namespace tflq
