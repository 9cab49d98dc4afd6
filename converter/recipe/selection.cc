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

std::string TypesPresent(const Model& model) {
  std::set<std::string> types;
  for (const Subgraph& graph : model.subgraphs) {
    for (const Node& node : graph.nodes) types.insert(OpName(node));
  }
  if (types.empty()) return "once simplified, the model has no operators";
  return Cat("once simplified, the model has ", absl::StrJoin(types, ", "));
}

Choices SameForAll(const Model& model, const Choice& choice) {
  Choices choices;
  for (const Subgraph& graph : model.subgraphs) choices.emplace_back(graph.nodes.size(), choice);
  return choices;
}

absl::Status CheckWeights(const Choice& choice) {
  if (choice.weight_bits != 8 && choice.weight_bits != 4) {
    return Misuse("weights can have 8 or 4 bits, not ", choice.weight_bits);
  }
  if (choice.block_size < 0 || choice.block_size % 32 != 0) {
    return Misuse("the block size must be a multiple of 32, not ", choice.block_size);
  }
  return absl::OkStatus();
}

}  // namespace tflq
