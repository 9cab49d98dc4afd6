#include "converter/plan/crossings.h"

#include <set>

#include "base/disjoint_sets.h"
#include "graph/query.h"
#include "runtime/ops/control/control.h"
#include "runtime/registry.h"

namespace tflq {

std::vector<Crossing> CrossingsOf(const Model& model, const Node& call, const OpDef& def) {
  const std::vector<int32_t> callees = CalledSubgraphs(call);
  const bool loops = def.control == Control::kLoop;
  std::vector<Crossing> crossings;
  const auto add_ends = [&](bool is_output, int32_t position) {
    // A loop's condition gives a boolean, and not the state.
    for (size_t c = loops && is_output ? 1 : 0; c < callees.size(); ++c) {
      const Subgraph& callee = model.subgraphs[callees[c]];
      if (position < (is_output ? callee.outputs : callee.inputs).size()) {
        crossings.back().ends.push_back({callees[c], is_output, position});
      }
    }
  };
  for (int32_t i = def.min_inputs; i < call.inputs.size(); ++i) {
    crossings.push_back({.input = i});
    add_ends(false, i - def.min_inputs);
    if (!loops || i >= call.outputs.size()) continue;
    crossings.back().output = i;
    add_ends(true, i);
  }
  for (int32_t i = loops ? static_cast<int32_t>(call.inputs.size()) : 0; i < call.outputs.size();
       ++i) {
    crossings.push_back({.output = i});
    add_ends(true, i);
  }
  return crossings;
}

std::map<NodeId, int32_t> FindVariables(const Model& model, const RuntimeOptions& runtime) {
  std::vector<int32_t> first_of = {0};
  for (const Subgraph& graph : model.subgraphs) {
    first_of.push_back(first_of.back() + static_cast<int32_t>(graph.tensors.size()));
  }
  DisjointSets handles(first_of.back());
  std::map<std::string, int32_t> named;
  std::map<NodeId, int32_t> accesses;
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    for (int32_t n = 0; n < model.subgraphs[s].nodes.size(); ++n) {
      const Node& node = model.subgraphs[s].nodes[n];
      const OpDef& def = *FindOp(node, runtime);
      if (node.code == OpCode::kVarHandle) {
        const int32_t handle = first_of[s] + node.outputs[0];
        handles.Join(handle, named.try_emplace(VariableName(node), handle).first->second);
      }
      if (def.flow == Flow::kVariable) accesses[{s, n}] = first_of[s] + node.inputs[0];
      if (def.flow != Flow::kCall) continue;
      for (const Crossing& crossing : CrossingsOf(model, node, def)) {
        for (const CalleeEnd& end : crossing.ends) {
          const Subgraph& callee = model.subgraphs[end.subgraph];
          const int32_t inner = first_of[end.subgraph] +
                                (end.is_output ? callee.outputs : callee.inputs)[end.position];
          if (crossing.input >= 0) handles.Join(inner, first_of[s] + node.inputs[crossing.input]);
          if (crossing.output >= 0)
            handles.Join(inner, first_of[s] + node.outputs[crossing.output]);
        }
      }
    }
  }
  std::set<int32_t> traced;
  for (const auto& [name, handle] : named) traced.insert(handles.Find(handle));
  bool all_traced = true;
  for (auto& [node, handle] : accesses)
    all_traced &= traced.contains(handle = handles.Find(handle));
  if (!all_traced) {
    for (auto& [node, handle] : accesses) handle = 0;
  }
  return accesses;
}

}  // namespace tflq
