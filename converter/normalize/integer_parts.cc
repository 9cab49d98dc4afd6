// In a model that is only partly integer, each integer operator is spelled as quantization-aware
// training would have left it: DEQUANTIZE, the float operator, QUANTIZE. The later passes then lift
// its scales as trained ones, so that part keeps its weights and ranges while the rest is
// calibrated.

#include <algorithm>

#include "converter/normalize/common.h"
#include "converter/normalize/passes.h"
#include "graph/constants.h"
#include "graph/edit.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// Whether any operator still computes in float, if only a softmax at the end.
bool HasFloatPart(const Model& model, const RuntimeOptions& runtime) {
  for (const Subgraph& graph : model.subgraphs) {
    const auto is_float = [&](int32_t t) {
      return t != kNoTensor && graph.tensors[t].type == DType::kFloat32;
    };
    for (const Node& node : graph.nodes) {
      const Flow flow = FindOp(node, runtime)->flow;
      if (flow != Flow::kConversion && flow != Flow::kShapeOnly &&
          (std::ranges::any_of(node.outputs, is_float) || is_float(node.input(0)))) {
        return true;
      }
    }
  }
  return false;
}

// Integer state and subgraph operands have no float twin that a conversion could stand beside.
bool HasFloatTwin(const Node& node, const OpDef& def) {
  return node.code != OpCode::kCustom && !def.stateful && def.flow != Flow::kCall &&
         def.plan_operands == nullptr;
}

Tensor FloatTwinOf(const Tensor& stored, std::string name) {
  Tensor twin = TensorLike(stored, std::move(name), DType::kFloat32);
  twin.origin = stored.origin;
  return twin;
}

absl::Status LowerInFloat(GraphEditor& editor, int32_t id, const OpDef& def) {
  Subgraph& graph = editor.graph();
  const Node node = editor.node(id);
  const auto conversion = [&](OpCode code, int32_t from, int32_t to, const std::string& step) {
    return Node{.code = code, .inputs = {from}, .outputs = {to}, .origin = node.origin.Step(step)};
  };
  for (int i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] == kNoTensor) continue;
    const Tensor& stored = graph.tensors[node.inputs[i]];
    const bool is_bias = i == def.weights.bias && stored.is_constant();
    if (!is_bias && !IsQuantized(stored)) continue;
    Tensor twin = FloatTwinOf(stored, stored.name + (stored.is_constant() ? "" : "/real"));
    if (is_bias) {
      TFLQ_ASSIGN_OR_RETURN(std::vector<float> values, RealValues(graph, stored));
      twin.data = Bytes::Of(std::move(values));
    }
    const int32_t real = AddTensor(graph, std::move(twin));
    if (!is_bias)
      editor.InsertBefore(id,
                          conversion(OpCode::kDequantize, node.inputs[i], real, Cat("input", i)));
    editor.SetInput(id, i, real);
  }
  for (int i = 0; i < node.outputs.size(); ++i) {
    const int32_t stored = node.outputs[i];
    if (!IsQuantized(graph.tensors[stored])) continue;
    // The twin takes the name, since it is the one that lasts, except at the graph's ends.
    const std::string name = graph.tensors[stored].name + (editor.is_output(stored) ? "/real" : "");
    const int32_t real = AddTensor(graph, FloatTwinOf(graph.tensors[stored], name));
    editor.SetOutput(id, i, real);
    editor.InsertAfter(id, conversion(OpCode::kQuantize, real, stored, Cat("output", i)));
  }
  if (node.options.Has("quantized_bias_type"))
    editor.Edit(id, [](Node& layer) { layer.options.Set("quantized_bias_type", int64_t{0}); });
  return absl::OkStatus();
}

}  // namespace

RewriteCount LiftIntegerParts(Model& model, RewriteContext& context) {
  if (!context.takes_integer_models && !HasFloatPart(model, context.runtime)) return 0;
  int64_t lifted = 0;
  for (Subgraph& graph : model.subgraphs) {
    const std::vector<int32_t> integer_nodes = FindIntegerNodes(graph, context.runtime);
    GraphEditor editor(graph);
    for (const int32_t id : integer_nodes) {
      const OpDef& def = *FindOp(editor.node(id), context.runtime);
      if (!HasFloatTwin(editor.node(id), def)) continue;
      const std::string described = Describe(graph, editor.node(id));
      TFLQ_RETURN_IF_ERROR(Annotate(LowerInFloat(editor, id, def), described));
      ++lifted;
    }
  }
  return lifted;
}

}  // namespace tflq
