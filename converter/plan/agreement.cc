#include <algorithm>
#include <map>

#include "base/disjoint_sets.h"
#include "converter/core/roles.h"
#include "converter/plan/crossings.h"
#include "converter/plan/precisions.h"
#include "runtime/registry.h"

namespace tflq {

void AgreeAcrossCrossings(const Model& model, const RuntimeOptions& runtime, Choices& choices) {
  std::vector<NodeId> members;
  DisjointSets parties;
  std::map<std::pair<bool, int32_t>, int32_t> first_of;
  const auto join = [&](bool is_variable, int32_t shared) {
    const int32_t member = parties.size() - 1;
    parties.Join(member, first_of.try_emplace({is_variable, shared}, member).first->second);
  };
  const std::map<NodeId, int32_t> variables = FindVariables(model, runtime);
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    for (int32_t n = 0; n < model.subgraphs[s].nodes.size(); ++n) {
      const Node& node = model.subgraphs[s].nodes[n];
      Precision& precision = choices[s][n].precision;
      if (!IsPlumbing(*FindOp(node, runtime)) || precision == Precision::kUntouched) continue;
      members.push_back({s, n});
      parties.Add();
      if (variables.contains({s, n})) join(true, variables.at({s, n}));
      for (const int32_t callee : CalledSubgraphs(node)) {
        join(false, callee);
        const bool is_entry =
            callee == 0 || std::ranges::count(model.signatures, callee, &Signature::subgraph) > 0;
        if (is_entry && IsInteger(precision)) {
          choices[s][n] = InFloat("its subgraph is also an entry of the model");
        }
      }
    }
  }
  const auto choice_of = [&](int32_t member) -> Choice& {
    return choices[members[member].subgraph][members[member].node];
  };
  std::vector<bool> split(members.size());
  std::vector<std::string> causes(members.size());
  for (int32_t m = 0; m < members.size(); ++m) {
    if (!choice_of(m).reason.empty()) causes[parties.Find(m)] = Cat(": ", choice_of(m).reason);
    if (choice_of(m).precision != choice_of(parties.Find(m)).precision)
      split[parties.Find(m)] = true;
  }
  for (int32_t m = 0; m < members.size(); ++m) {
    if (split[parties.Find(m)] && IsInteger(choice_of(m).precision)) {
      choice_of(m) =
          InFloat(Cat("it shares a variable or subgraph with an operator of another precision",
                      causes[parties.Find(m)]));
    }
  }
}

}  // namespace tflq
