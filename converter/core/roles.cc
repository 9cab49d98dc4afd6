#include "converter/core/roles.h"

#include "runtime/registry.h"

namespace tflq {

Role RoleOf(const Subgraph& graph, const Node& node, const OpDef& def, int operand,
            Precision precision) {
  if (!IsFloat(graph, node.input(operand)) || def.flow == Flow::kShapeOnly) return Role::kOther;
  if (operand == def.weights.input) {
    // An integer lookup copies its rows, and a 16-bit matrix product wants two like operands.
    const bool as_data =
        (def.weights.layout == WeightLayout::kTable && IsInteger(precision)) ||
        (def.weights.layout == WeightLayout::kMatrix && precision == Precision::kInt16);
    return graph.tensors[node.inputs[operand]].is_constant() && !as_data ? Role::kWeights
                                                                         : Role::kData;
  }
  if (operand == def.weights.bias) return Role::kBias;
  if (HasInput(def.data_inputs, operand)) return Role::kData;
  return def.plan_operands != nullptr ? Role::kPrivate : Role::kFloatOnly;
}

std::vector<int> DataOperands(const Subgraph& graph, const Node& node, const OpDef& def) {
  std::vector<int> operands;
  for (int i = 0; i < node.inputs.size(); ++i) {
    if (RoleOf(graph, node, def, i) == Role::kData) operands.push_back(i);
  }
  return operands;
}

uint32_t ReducedAxes(const Subgraph& graph, const Node& node) {
  const Tensor& list = graph.tensors[node.inputs[1]];
  if (!list.is_constant() || list.type != DType::kInt32) return ~0U;
  const auto rank = static_cast<uint32_t>(graph.tensors[node.inputs[0]].shape.size());
  uint32_t axes = 0;
  for (const int32_t axis : list.data.As<int32_t>())
    axes |= 1U << ((axis < 0 ? axis + rank : axis) & 31);
  return axes;
}

bool EndsInDecision(const Subgraph& graph, const UseIndex& uses, int32_t tensor,
                    const RuntimeOptions& runtime) {
  // Only the first reader is followed, which keeps this linear. Scores rarely branch.
  while (!uses.is_output[tensor]) {
    if (uses.consumers[tensor].empty()) return false;
    const Node& reader = graph.nodes[uses.consumers[tensor][0].node];
    const OpDef& def = *FindOp(reader, runtime);
    if (reader.outputs.empty()) return false;
    tensor = reader.outputs[0];
    if (def.selects || graph.tensors[tensor].type == DType::kBool) return true;
    if (def.flow != Flow::kCopy && def.flow != Flow::kExtremum) return false;
  }
  return true;
}

const Tensor* WeightsOf(const Subgraph& graph, const Node& node, const OpDef& def) {
  if (def.weights.input < 0 || !IsFloat(graph, node.input(def.weights.input))) return nullptr;
  const Tensor& weights = graph.tensors[node.inputs[def.weights.input]];
  return weights.is_constant() ? &weights : nullptr;
}

}  // namespace tflq
