#ifndef TFLQ_CONVERTER_CORE_REQUEST_H_
#define TFLQ_CONVERTER_CORE_REQUEST_H_

#include <functional>
#include <map>
#include <optional>

#include "converter/core/choice.h"
#include "graph/model.h"

namespace tflq {

// The precisions that the user asked for, before anyone looks at what operators and targets
// support. Choices hang on origins, so they hold through all later rewrites of the graph.
class Request {
 public:
  // The same choice for every node of a normalized model.
  Request(const Model& normalized, const Choice& choice);

  // Of the model's float ends. Unset where neither the options nor the recipe say.
  std::optional<DType> input_type;
  std::optional<DType> output_type;
  // See PlanOptions.
  bool integer_tables = false;
  // An algorithm that the recipe names and that needs samples, or empty.
  std::string fitting_algorithm;

  // A node that a rewrite has made gets the choice of the node that it replaced.
  const Choice& Of(const Node& node) const;
  Choices For(const Model& model) const;

  // The origin is that of a normalized node, or a step that a later rewrite makes of one.
  void Set(const Origin& origin, const Choice& choice);
  // Sets the choice of a node and of all that it has absorbed. The same request then leads to the
  // same rewrites, since they merge only nodes with equal choices.
  void Adopt(const Node& node, const Choice& choice);
  // Changes the choice of a normalized node, and of its later steps.
  void Change(const Origin& origin, const std::function<void(Choice&)>& change);

  // Every choice that was made, by origin.
  std::map<Origin, Choice> All() const;

 private:
  const Choice* Find(Origin origin) const;

  std::map<Origin, Choice> nodes_;
  std::map<Origin, Choice> later_steps_;
};

// The rotation before a layer with narrow weights stays float, whatever was asked of its layer.
inline bool IsRotation(const Node& node) { return node.origin.step.ends_with("hadamard"); }

}  // namespace tflq

#endif  // TFLQ_CONVERTER_CORE_REQUEST_H_
