#include "runtime/decoding/schedule.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "runtime/registry.h"

namespace tflq {
namespace {

class Scheduler {
 public:
  Scheduler(const CallGraph& call, const RuntimeOptions& runtime)
      : call_(call),
        graph_(call.graph),
        runtime_(runtime),
        uses_(graph_),
        placed_(graph_.nodes.size()),
        carried_(call.states.size()) {
    std::vector<Scope>& scopes = schedule_.scopes =
        std::vector(graph_.tensors.size(), Scope::kOnce);
    for (const CallGraph::Input& input : call.inputs)
      scopes[input.tensor] = input.supply == Supply::kRaw ? Scope::kSequence : Scope::kCall;
    for (size_t s = 0; s < call.states.size(); ++s) {
      for (const int32_t input : call.states[s].inputs) {
        scopes[input] = Scope::kCall;
        state_of_[input] = s;
      }
    }
    schedule_.is_plain = std::ranges::none_of(graph_.nodes, [&](const Node& node) {
      const OpDef& def = *FindOp(node, runtime);
      return def.stateful || def.flow == Flow::kCall;
    });
    for (const Node& node : graph_.nodes) {
      for (const int32_t output : node.outputs) scopes[output] = ScopeOf(node);
    }
  }

  Schedule Make(int32_t result, bool everything) && {
    std::vector<int32_t> all(graph_.nodes.size());
    std::iota(all.begin(), all.end(), 0);
    std::vector<size_t> states(call_.states.size());
    std::iota(states.begin(), states.end(), 0);
    if (!schedule_.is_plain) {
      schedule_.stretches.push_back({.nodes = all, .states = states});
    } else {
      std::vector<int32_t> ends = {result};
      for (const CallGraph::State& state : call_.states) ends.push_back(state.inputs[0]);
      for (size_t n = 0; everything && n < all.size(); ++n)
        std::ranges::copy(graph_.nodes[n].outputs, std::back_inserter(ends));
      const Needs wanted = NeedsOf(ends);
      for (const int32_t n : wanted.nodes) {
        if (!HasWeights(graph_.nodes[n])) continue;
        Compute(VaryingInputs(graph_.nodes[n]));
        schedule_.stops[n] = schedule_.stretches.size();
      }
      // One at a time, or the last stretch would hold all caches that no layer has needed.
      for (const int32_t end : ends) Compute({end});
    }
    FindColumns(result);
    return std::move(schedule_);
  }

 private:
  struct Needs {
    std::set<int32_t> nodes;
    std::set<size_t> states;
  };

  Scope ScopeOf(const Node& node) const {
    Scope scope = schedule_.is_plain ? Scope::kOnce : Scope::kCall;
    for (const int32_t input : node.inputs) {
      if (input != kNoTensor) scope = std::max(scope, schedule_.scopes[input]);
    }
    return scope;
  }

  std::vector<int32_t> VaryingInputs(const Node& node) const {
    std::vector<int32_t> inputs = node.inputs;
    std::erase_if(inputs,
                  [&](int32_t t) { return t == kNoTensor || schedule_.scopes[t] == Scope::kOnce; });
    return inputs;
  }

  bool HasWeights(const Node& node) const {
    const int operand = FindOp(node, runtime_)->weights.input;
    return operand >= 0 && node.input(operand) != kNoTensor &&
           schedule_.scopes[node.inputs[operand]] == Scope::kOnce;
  }

  bool CanStack(const Node& node) const {
    if (node.code != OpCode::kFullyConnected || VaryingInputs(node) != std::vector{node.inputs[0]})
      return false;
    return graph_.tensors[node.inputs[1]].shape.size() == 2 &&
           graph_.tensors[node.outputs[0]].size() > 0;
  }

  // What is not placed yet, of all that the tensors depend on. A state needs its next value.
  Needs NeedsOf(std::vector<int32_t> open) const {
    Needs needs;
    while (!open.empty()) {
      const int32_t t = open.back();
      open.pop_back();
      if (t == kNoTensor) continue;
      if (const auto state = state_of_.find(t); state != state_of_.end()) {
        if (!carried_[state->second] && needs.states.insert(state->second).second)
          open.push_back(call_.states[state->second].output);
      } else if (const int32_t n = uses_.producer[t];
                 n >= 0 && !placed_[n] && needs.nodes.insert(n).second) {
        std::ranges::copy(graph_.nodes[n].inputs, std::back_inserter(open));
      }
    }
    return needs;
  }

  // Adds the stretches that give the tensors their values.
  void Compute(std::vector<int32_t> tensors) {
    const Needs needs = NeedsOf(std::move(tensors));
    std::set<int32_t> waiting;
    for (const size_t s : needs.states) {
      carried_[s] = true;
      waiting.insert(call_.states[s].inputs.begin(), call_.states[s].inputs.end());
    }
    std::vector<int32_t> free, in_order;
    for (const int32_t n : needs.nodes) {
      placed_[n] = true;
      const Node& node = graph_.nodes[n];
      const bool waits =
          std::ranges::any_of(node.inputs, [&](int32_t t) { return waiting.contains(t); });
      (waits ? in_order : free).push_back(n);
      if (waits) waiting.insert(node.outputs.begin(), node.outputs.end());
    }
    std::ranges::stable_sort(free, {}, [&](int32_t n) { return ScopeOf(graph_.nodes[n]); });
    std::vector<Stretch>& stretches = schedule_.stretches;
    const size_t first = stretches.size();
    const auto extend = [&](Scope scope, bool stacked) -> Stretch& {
      const bool fits = stretches.size() > first && stretches.back().scope == scope &&
                        !stretches.back().stacked && !stacked;
      return fits ? stretches.back() : stretches.emplace_back(Stretch{scope, {}, stacked});
    };
    for (const int32_t n : free)
      extend(ScopeOf(graph_.nodes[n]), CanStack(graph_.nodes[n])).nodes.push_back(n);
    if (needs.states.empty()) return;
    Stretch& last = extend(Scope::kCall, false);
    last.nodes.insert(last.nodes.end(), in_order.begin(), in_order.end());
    last.states.assign(needs.states.begin(), needs.states.end());
  }

  void FindColumns(int32_t result) {
    std::vector<Stretch>& stretches = schedule_.stretches;
    // For each tensor: the stretch that gives it, and the last one before which it must be held.
    std::vector<int64_t> giver(graph_.tensors.size(), -1), last_use = giver;
    for (int64_t i = 0; i < std::ssize(stretches); ++i) {
      Stretch& stretch = stretches[i];
      std::set<int32_t> read;
      for (const size_t s : stretch.states) {
        for (const int32_t input : call_.states[s].inputs) giver[input] = i;
        read.insert(call_.states[s].output);
      }
      for (const int32_t n : stretch.nodes) {
        read.insert(graph_.nodes[n].inputs.begin(), graph_.nodes[n].inputs.end());
        for (const int32_t output : graph_.nodes[n].outputs) giver[output] = i;
      }
      for (const int32_t t : read) {
        if (t == kNoTensor || giver[t] == i || graph_.tensors[t].is_constant()) continue;
        stretch.reads.push_back(t);
        last_use[t] = i;
        const Scope scope = schedule_.scopes[t];
        if (stretch.scope == Scope::kCall &&
            (scope == Scope::kOnce ? giver[t] < 0 : scope != Scope::kCall))
          schedule_.lasting.insert(t);
      }
    }
    for (const auto& [n, stop] : schedule_.stops) {
      for (const int32_t t : VaryingInputs(graph_.nodes[n]))
        last_use[t] = std::max(last_use[t], static_cast<int64_t>(stop));
    }
    if (result != kNoTensor) last_use[result] = std::ssize(stretches);
    std::map<Scope, std::vector<int64_t>> changes;
    for (int32_t t = 0; t < graph_.tensors.size(); ++t) {
      if (last_use[t] < 0) continue;
      if (giver[t] >= 0) stretches[giver[t]].writes.push_back(t);
      if (last_use[t] < std::ssize(stretches)) stretches[last_use[t]].frees.push_back(t);
      if (t == result) continue;
      std::vector<int64_t>& change = changes[schedule_.scopes[t]];
      change.resize(stretches.size() + 2);
      change[giver[t] + 1] += call_.BytesOf(t);
      change[last_use[t] + 1] -= call_.BytesOf(t);
    }
    const auto peak = [&](Scope scope) {
      int64_t held = 0, most = 0;
      for (const int64_t change : changes[scope]) most = std::max(most, held += change);
      return most;
    };
    schedule_.bytes_per_call = peak(Scope::kCall);
    schedule_.bytes_per_sequence = peak(Scope::kSequence);
  }

  const CallGraph& call_;
  const Subgraph& graph_;
  const RuntimeOptions& runtime_;
  UseIndex uses_;
  std::map<int32_t, size_t> state_of_;
  std::vector<bool> placed_;
  std::vector<bool> carried_;
  Schedule schedule_;
};

}  // namespace

Schedule MakeSchedule(const CallGraph& call, int32_t result, bool everything,
                      const RuntimeOptions& runtime) {
  return Scheduler(call, runtime).Make(result, everything);
}

}  // namespace tflq
