#include <map>
#include <utility>

#include "converter/normalize/passes.h"
#include "graph/editor.h"
#include "graph/query.h"
#include "runtime/ops/control/control.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

std::vector<int32_t> EntrySubgraphs(const Model& model) {
  std::vector<int32_t> entries = {0};
  for (const Signature& signature : model.signatures) entries.push_back(signature.subgraph);
  return entries;
}

// A node is live if an output of the model depends on it, through tensors, calls or variables, or
// if it has an effect that cannot be traced.
class Liveness {
 public:
  Liveness(const Model& model, const RuntimeOptions& options)
      : model_(model), callers_(model.subgraphs.size()), returns_(model.subgraphs.size()) {
    for (const Subgraph& graph : model.subgraphs) {
      uses_.emplace_back(graph);
      live_.emplace_back(graph.nodes.size());
    }
    for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
      for (int32_t n = 0; n < model.subgraphs[s].nodes.size(); ++n) Classify({s, n}, options);
    }
    for (const int32_t entry : EntrySubgraphs(model)) NeedOutputs(entry);
    while (!pending_.empty()) {
      const Pending next = pending_.back();
      pending_.pop_back();
      Visit(next);
    }
  }

  bool live(size_t subgraph, size_t node) const { return live_[subgraph][node]; }

 private:
  struct Pending {
    NodeId site;
    // It is needed for its effect, so whatever calls its subgraph is needed too.
    bool effect = false;
  };

  const Node& NodeAt(NodeId site) const { return model_.subgraphs[site.subgraph].nodes[site.node]; }

  void Classify(NodeId site, const RuntimeOptions& options) {
    const Node& node = NodeAt(site);
    for (const int32_t callee : CalledSubgraphs(node)) callers_[callee].push_back(site);
    if (node.code == OpCode::kAssignVariable) {
      const int32_t handle = uses_[site.subgraph].producer[node.inputs[0]];
      if (handle >= 0 && NodeAt({site.subgraph, handle}).code == OpCode::kVarHandle) {
        writers_[VariableName(NodeAt({site.subgraph, handle}))].push_back(site);
        return;
      }
    }
    const bool traced = node.code == OpCode::kVarHandle || node.code == OpCode::kReadVariable ||
                        node.code == OpCode::kCallOnce;
    if (FindOp(node, options)->stateful && !traced) pending_.push_back({site, true});
  }

  void NeedTensor(int32_t subgraph, int32_t tensor) {
    const int32_t producer = tensor == kNoTensor ? -1 : uses_[subgraph].producer[tensor];
    if (producer >= 0) pending_.push_back({{subgraph, producer}});
  }

  void NeedOutputs(int32_t subgraph) {
    if (returns_[subgraph]) return;
    returns_[subgraph] = true;
    for (const int32_t output : model_.subgraphs[subgraph].outputs) NeedTensor(subgraph, output);
  }

  void NeedEffects(std::vector<NodeId>& sites) {
    for (const NodeId site : std::exchange(sites, {})) pending_.push_back({site, true});
  }

  void Visit(Pending pending) {
    const auto [subgraph, index] = pending.site;
    if (pending.effect) NeedEffects(callers_[subgraph]);
    if (live_[subgraph][index]) return;
    live_[subgraph][index] = true;
    const Node& node = NodeAt(pending.site);
    for (const int32_t input : node.inputs) NeedTensor(subgraph, input);
    for (const int32_t callee : CalledSubgraphs(node)) NeedOutputs(callee);
    if (node.code == OpCode::kVarHandle) NeedEffects(writers_[VariableName(node)]);
  }

  const Model& model_;
  std::vector<UseIndex> uses_;
  std::vector<std::vector<bool>> live_;
  std::vector<std::vector<NodeId>> callers_;
  std::vector<bool> returns_;
  std::map<std::string, std::vector<NodeId>> writers_;
  std::vector<Pending> pending_;
};

}  // namespace

RewriteCount RemoveDeadCode(Model& model, RewriteContext& context) {
  const Liveness liveness(model, context.runtime);
  int64_t removed = 0;
  for (size_t s = 0; s < model.subgraphs.size(); ++s) {
    GraphEditor editor(model.subgraphs[s]);
    removed += ApplyRule(editor, [&](int32_t id) {
      if (!liveness.live(s, id)) editor.Erase(id);
      return editor.erased(id);
    });
  }
  return removed + RemoveUnreachableSubgraphs(model);
}

int64_t RemoveUnreachableSubgraphs(Model& model) {
  std::vector<bool> reached(model.subgraphs.size());
  for (std::vector<int32_t> pending = EntrySubgraphs(model); !pending.empty();) {
    const int32_t subgraph = pending.back();
    pending.pop_back();
    if (reached[subgraph]) continue;
    reached[subgraph] = true;
    for (const Node& node : model.subgraphs[subgraph].nodes) {
      for (const int32_t callee : CalledSubgraphs(node)) pending.push_back(callee);
    }
  }
  std::vector<Subgraph> all = std::exchange(model.subgraphs, {});
  std::vector<int32_t> new_index(all.size());
  for (size_t s = 0; s < all.size(); ++s) {
    new_index[s] = static_cast<int32_t>(model.subgraphs.size());
    if (reached[s]) model.subgraphs.push_back(std::move(all[s]));
  }
  for (Signature& signature : model.signatures) signature.subgraph = new_index[signature.subgraph];
  for (Subgraph& graph : model.subgraphs) {
    for (Node& node : graph.nodes) {
      std::vector<int32_t> called = CalledSubgraphs(node);
      for (int32_t& callee : called) callee = new_index[callee];
      SetCalledSubgraphs(node, called);
    }
  }
  return std::ranges::count(reached, false);
}

}  // namespace tflq
