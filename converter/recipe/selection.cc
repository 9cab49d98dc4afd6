#include "converter/recipe/selection.h"

#include <re2/re2.h>

#include <memory>
#include <set>

#include "absl/strings/str_join.h"
#include "graph/query.h"

namespace tflq {

absl::StatusOr<Search> CompileSearch(const std::string& regex) {
  auto compiled = std::make_shared<const RE2>(regex, RE2::Quiet);
  if (!compiled->ok()) {
    return Misuse("'", regex, "' is not a regex in RE2's syntax: ", compiled->error());
  }
  return [compiled](const std::string& text) { return RE2::PartialMatch(text, *compiled); };
}

std::string CanonicalType(const std::string& name) {
  return name == "CONV_2D_TRANSPOSE" ? "TRANSPOSE_CONV" : name;
}

std::vector<NamedOperator> NamedModel::NamesOf(const Subgraph& graph, const Node& node) const {
  std::vector<NamedOperator> names = {{graph, node}};
  const auto add = [&](const Origin& origin) {
    const Subgraph& source = original.subgraphs[origin.subgraph];
    names.push_back({source, source.nodes[origin.index]});
  };
  add(node.origin);
  std::ranges::for_each(node.absorbed, add);
  return names;
}

std::set<std::string> NamedModel::Types() const {
  std::set<std::string> types;
  for (const Subgraph& graph : normalized.subgraphs) {
    for (const Node& node : graph.nodes) {
      for (const NamedOperator& name : NamesOf(graph, node)) types.insert(OpName(name.node));
    }
  }
  return types;
}

std::string TypesPresent(const NamedModel& model) {
  const std::set<std::string> types = model.Types();
  if (types.empty()) return "once simplified, the model has no operators";
  return Cat("once simplified, the model has ", absl::StrJoin(types, ", "));
}

absl::Status CheckWeights(const Choice& choice) {
  if (choice.weight_bits != 8 && choice.weight_bits != 4 && choice.weight_bits != 2) {
    return Misuse("weights can have 8, 4 or 2 bits, not ", choice.weight_bits);
  }
  if (choice.block_size < 0 || choice.block_size % 32 != 0) {
    return Misuse("the block size must be a multiple of 32, not ", choice.block_size);
  }
  return absl::OkStatus();
}

}  // namespace tflq
