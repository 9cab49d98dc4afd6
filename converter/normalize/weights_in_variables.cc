// A model that can be trained on the device keeps its weights in resource variables. CALL_ONCE
// gives them their first values, and signatures such as "train" or "restore" overwrite them.

#include <algorithm>
#include <map>
#include <optional>

#include "converter/normalize/common.h"
#include "converter/normalize/normalize.h"
#include "converter/normalize/passes.h"
#include "graph/edit.h"
#include "runtime/ops/control/control.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

struct VariableUses {
  std::string shared_name;
  std::vector<NodeId> reads;
  // Assignments in a subgraph of CALL_ONCE, and all others.
  std::vector<NodeId> first_writes;
  std::vector<NodeId> later_writes;
};

// By name. A variable whose handle is passed on is left out, since its writers are unknown.
std::map<std::string, VariableUses> FindVariableUses(const Model& model) {
  std::vector<bool> runs_once(model.subgraphs.size());
  for (const Subgraph& graph : model.subgraphs) {
    for (const Node& node : graph.nodes) {
      if (node.code != OpCode::kCallOnce) continue;
      for (const int32_t callee : CalledSubgraphs(node)) runs_once[callee] = true;
    }
  }
  std::map<std::string, VariableUses> variables;
  std::vector<std::string> passed_on;
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    const Subgraph& graph = model.subgraphs[s];
    const UseIndex uses(graph);
    for (const Node& handle : graph.nodes) {
      if (handle.code != OpCode::kVarHandle) continue;
      VariableUses& variable = variables[VariableName(handle)];
      variable.shared_name = handle.options.Text("shared_name");
      if (uses.is_output[handle.outputs[0]]) passed_on.push_back(VariableName(handle));
      for (const Use& use : uses.consumers[handle.outputs[0]]) {
        const OpCode code = graph.nodes[use.node].code;
        if (code == OpCode::kReadVariable) {
          variable.reads.push_back({s, use.node});
        } else if (code == OpCode::kAssignVariable && use.operand == 0) {
          (runs_once[s] ? variable.first_writes : variable.later_writes).push_back({s, use.node});
        } else {
          passed_on.push_back(VariableName(handle));
        }
      }
    }
  }
  for (const std::string& name : passed_on) variables.erase(name);
  return variables;
}

const Node& NodeAt(const Model& model, NodeId id) {
  return model.subgraphs[id.subgraph].nodes[id.node];
}

// The constant that a variable holds for ever, if there is one.
std::optional<Tensor> LastingValue(const Model& model, const VariableUses& variable) {
  if (variable.first_writes.size() != 1 || !variable.later_writes.empty()) return std::nullopt;
  const NodeId write = variable.first_writes[0];
  const Tensor& value = model.subgraphs[write.subgraph].tensors[NodeAt(model, write).inputs[1]];
  return value.is_constant() && !value.quant.blocks ? std::optional(value) : std::nullopt;
}

// Whether a layer takes the tensor, or a rearranged copy of it, as its weights.
bool ServesAsWeights(const Subgraph& graph, const UseIndex& uses, int32_t tensor,
                     const RuntimeOptions& runtime) {
  for (std::vector<int32_t> pending = {tensor}; !pending.empty();) {
    const int32_t next = pending.back();
    pending.pop_back();
    for (const Use& use : uses.consumers[next]) {
      const Node& reader = graph.nodes[use.node];
      const OpDef& def = *FindOp(reader, runtime);
      if (use.operand == def.weights.input) return true;
      if (def.flow == Flow::kCopy && DataInputs(reader, def) == std::vector{next} &&
          reader.inputs[0] == next && use.operand == 0) {
        pending.insert(pending.end(), reader.outputs.begin(), reader.outputs.end());
      }
    }
  }
  return false;
}

}  // namespace

RewriteCount FreezeVariables(Model& model, RewriteContext& context) {
  if (!context.dropped_signatures) return 0;
  int64_t frozen = 0;
  for (const auto& [name, variable] : FindVariableUses(model)) {
    const std::optional<Tensor> value = LastingValue(model, variable);
    if (!value || variable.reads.empty()) continue;
    for (const NodeId id : variable.reads) {
      Subgraph& graph = model.subgraphs[id.subgraph];
      Node& read = graph.nodes[id.node];
      TFLQ_ENSURE(graph.tensors[read.outputs[0]].type == value->type, Describe(graph, read),
                  ": the variable holds ", TypeName(value->type));
      Node copy = Identity(AddTensor(graph, *value));
      copy.outputs = read.outputs;
      copy.origin = read.origin;
      read = std::move(copy);
    }
    ++frozen;
  }
  return frozen;
}

std::vector<std::string> FindTrainedWeights(const Model& model, const RuntimeOptions& runtime) {
  const std::map<std::string, VariableUses> variables = FindVariableUses(model);
  if (variables.empty()) return {};
  const std::vector<UseIndex> uses(model.subgraphs.begin(), model.subgraphs.end());
  // An attention cache also feeds a product as its weights, but it is updated by copying.
  const auto is_update = [&](NodeId write) {
    const int32_t source = uses[write.subgraph].producer[NodeAt(model, write).inputs[1]];
    return source < 0 ||
           FindOp(NodeAt(model, {write.subgraph, source}), runtime)->flow != Flow::kCopy;
  };
  const auto is_weights = [&](NodeId read) {
    return ServesAsWeights(model.subgraphs[read.subgraph], uses[read.subgraph],
                           NodeAt(model, read).outputs[0], runtime);
  };
  std::vector<std::string> names;
  for (const auto& [name, variable] : variables) {
    if (std::ranges::any_of(variable.later_writes, is_update) &&
        std::ranges::any_of(variable.reads, is_weights)) {
      names.push_back(variable.shared_name);
    }
  }
  return names;
}

}  // namespace tflq
