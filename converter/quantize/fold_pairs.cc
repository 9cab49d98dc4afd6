#include <algorithm>
#include <map>

#include "converter/quantize/apply_plan.h"
#include "graph/editor.h"
#include "runtime/registry.h"
#include "verification/census.h"

namespace tflq {
namespace {

// An inserted conversion, or that of one of the model's own integer ends.
bool IsMergeable(const Node& node) { return node.float_node < 0 || IsConversion(node); }

Encoding EncodingOf(const Tensor& tensor) {
  return tensor.type == DType::kFloat32 ? Encoding() : Encoding{tensor.type, tensor.quant.affine()};
}

// Runtimes convert between integer types directly, except between uint8 and int16.
bool CanRequantize(const GraphPlan& plan, DType from, DType to) {
  if (plan.widens_through_float && from == DType::kInt8 && to == DType::kInt16) return false;
  return TypeBits(from) == TypeBits(to) || (from != DType::kUint8 && to != DType::kUint8);
}

// What such a conversion made `tensor` from, or kNoTensor.
int32_t ConvertedFrom(const GraphEditor& editor, int32_t tensor) {
  const int32_t producer = editor.producer(tensor);
  return producer >= 0 && IsMergeable(editor.node(producer)) ? editor.node(producer).inputs[0]
                                                             : kNoTensor;
}

// DEQUANTIZE -> operator -> QUANTIZE becomes the integer operator.
void AbsorbIntoOperators(const GraphPlan& plan, const RuntimeOptions& runtime,
                         GraphEditor& editor) {
  for (const int32_t id : editor.Nodes()) {
    const Node& node = editor.node(id);
    if (IsMergeable(node)) continue;
    const NodePlan& node_plan = plan.nodes[node.float_node];
    const bool takes_any_type = FindOp(node, runtime)->flow == Flow::kShapeOnly;
    for (int i = 0; i < node.inputs.size(); ++i) {
      const int32_t stored = ConvertedFrom(editor, node.inputs[i]);
      if (stored != kNoTensor && (takes_any_type || !node_plan.inputs[i].is_float())) {
        editor.SetInput(id, i, stored);
      }
    }
    for (int i = 0; i < node.outputs.size(); ++i) {
      if (node_plan.outputs[i].is_float()) continue;
      const int32_t quantize = editor.uses(node.outputs[i])[0].node;
      editor.Erase(quantize);
      editor.SetOutput(id, i, editor.node(quantize).outputs[0]);
    }
  }
}

// DEQUANTIZE -> QUANTIZE becomes one step or none, equal steps are shared, and constants are
// quantized here and now.
void MergeConversions(const GraphPlan& plan, GraphEditor& editor) {
  // For each tensor: itself, and its conversions so far.
  std::map<int32_t, std::vector<int32_t>> forms_of;
  std::map<int32_t, int32_t> merged_outputs;
  for (const int32_t id : editor.Nodes()) {
    const Node& node = editor.node(id);
    if (!IsMergeable(node)) continue;
    const int32_t output = node.outputs[0];
    const Encoding wanted = EncodingOf(editor.tensor(output));
    const int32_t stored = ConvertedFrom(editor, node.inputs[0]);
    if (stored != kNoTensor && editor.tensor(node.inputs[0]).type == DType::kFloat32 &&
        CanRequantize(plan, editor.tensor(stored).type, wanted.type)) {
      editor.SetInput(id, 0, stored);
    }
    // Bytes that only changed their sign on the way hold the same real values.
    if (stored != kNoTensor && wanted.is_float() && editor.tensor(stored).type == DType::kUint8 &&
        AsInt8(EncodingOf(editor.tensor(stored))) == EncodingOf(editor.tensor(node.inputs[0])))
      editor.SetInput(id, 0, stored);

    const int32_t input = node.inputs[0];
    std::vector<int32_t>& forms = forms_of.try_emplace(input, 1, input).first->second;
    const auto same =
        std::ranges::find(forms, wanted, [&](int32_t t) { return EncodingOf(editor.tensor(t)); });
    if (same != forms.end()) {
      editor.Erase(id);
      editor.ReplaceUses(output, *same);
      if (editor.is_output(output)) merged_outputs[output] = *same;
      continue;
    }
    forms.push_back(output);
    const Tensor& source = editor.tensor(input);
    if (source.is_constant() && source.type == DType::kFloat32 && CanEncode(wanted)) {
      editor.tensor(output).data = Encode(source.data.As<float>(), wanted);
      editor.Erase(id);
    }
  }
  for (size_t i = 0; i < editor.graph().outputs.size(); ++i) {
    const auto merged = merged_outputs.find(editor.graph().outputs[i]);
    if (merged != merged_outputs.end()) editor.SetGraphOutput(i, merged->second);
  }
}

void DropUnusedConversions(GraphEditor& editor) {
  const std::vector<int32_t> ids = editor.Nodes();
  for (auto id = ids.rbegin(); id != ids.rend(); ++id) {
    const Node& node = editor.node(*id);
    if (IsMergeable(node) && editor.IsUnused(node.outputs[0])) editor.Erase(*id);
  }
}

}  // namespace

void FoldPairs(const GraphPlan& plan, const RuntimeOptions& runtime, GraphEditor& editor) {
  AbsorbIntoOperators(plan, runtime, editor);
  MergeConversions(plan, editor);
  DropUnusedConversions(editor);
}

}  // namespace tflq
