#ifndef TFLQ_CONVERTER_RECIPE_SELECTION_H_
#define TFLQ_CONVERTER_RECIPE_SELECTION_H_

#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "base/status.h"
#include "converter/core/choice.h"
#include "graph/model.h"

// What flags and both forms of recipe have in common.

namespace tflq {

// An operator, with the graph that has the names of its tensors.
struct NamedOperator {
  const Subgraph& graph;
  const Node& node;
};

// A normalized model, and the user's file that its origins refer to.
struct NamedModel {
  const Model& original;
  const Model& normalized;

  // All that a node can be called: itself, and the operators of the file that it stands for.
  std::vector<NamedOperator> NamesOf(const Subgraph& graph, const Node& node) const;
  std::set<std::string> Types() const;
};

// Whether a regex occurs in a text.
using Search = std::function<bool(const std::string& text)>;
absl::StatusOr<Search> CompileSearch(const std::string& regex);

// The operator type as OpName spells it. AI Edge Quantizer has a name of its own for one.
std::string CanonicalType(const std::string& name);

// "the model has ADD, CONV_2D": how a message about an unmatched rule ends.
std::string TypesPresent(const NamedModel& model);

// Fails for weight settings that exist in no runtime.
absl::Status CheckWeights(const Choice& choice);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_RECIPE_SELECTION_H_
