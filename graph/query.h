#ifndef TFLQ_GRAPH_QUERY_H_
#define TFLQ_GRAPH_QUERY_H_

#include <string>
#include <string_view>
#include <vector>

#include "base/range.h"
#include "base/status.h"
#include "graph/model.h"

namespace tflq {

// "CONV_2D", or a custom operator's own name.
std::string OpName(const Node& node);
// "CONV_2D 'conv1/Relu'", after the first output: how messages name an operator.
std::string Describe(const Subgraph& graph, const Node& node);

Activation FusedActivation(const Node& node);
// The interval that an activation clamps to.
Range ActivationBounds(Activation activation);

// The subgraphs that a node calls, in the order of its option fields: then and else for IF,
// condition and body for WHILE.
std::vector<int32_t> CalledSubgraphs(const Node& node);
void SetCalledSubgraphs(Node& node, const std::vector<int32_t>& subgraphs);

struct Use {
  int32_t node = 0;
  int32_t operand = 0;
};

// Who writes and who reads each tensor of a subgraph.
struct UseIndex {
  explicit UseIndex(const Subgraph& graph);

  std::vector<int32_t> producer;  // -1 for inputs, constants and state
  std::vector<std::vector<Use>> consumers;
  std::vector<bool> is_input;
  std::vector<bool> is_output;
};

// A way to call a model: a signature, or subgraph 0 by its tensors' names where there is none.
// Inputs and outputs are in the subgraph's order.
struct Entry {
  std::string key;
  int32_t subgraph = 0;
  std::vector<NamedTensor> inputs;
  std::vector<NamedTensor> outputs;
};

std::vector<Entry> Entries(const Model& model);
// An empty key means the only entry. The error lists the keys that there are.
absl::StatusOr<Entry> FindEntry(const Model& model, std::string_view key);

}  // namespace tflq

#endif  // TFLQ_GRAPH_QUERY_H_
