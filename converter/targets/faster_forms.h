#ifndef TFLQ_CONVERTER_TARGETS_FASTER_FORMS_H_
#define TFLQ_CONVERTER_TARGETS_FASTER_FORMS_H_

#include <optional>
#include <vector>

#include "converter/targets/cost_model.h"
#include "converter/targets/release.h"
#include "graph/query.h"

// The last rewrites for LiteRT. They work on the quantized graph, where scales are known, and
// change results by no more than a rounding. A rule only proposes a form, and the cost table
// decides.

namespace tflq {

// Takes each proposal that saves a larger share of the model's time than it adds to its size.
void UseFasterForms(CostTable costs, const RuntimeOptions& runtime, std::optional<Release> release,
                    Model& quantized);

// What could take the place of one node.
struct Proposal {
  // Adding to it invalidates references to its tensors.
  Subgraph& graph;
  const UseIndex& uses;
  std::optional<Release> release;
  // Starts as a copy of the old node. It ends up last, and writes the old node's output.
  Node node;
  std::vector<Node> before;
  // A producer that nothing reads any more, or -1.
  int32_t unread = -1;
  // It only says the same thing in another way, so it needs no price.
  bool is_free = false;

  const Tensor& in(int i) const { return graph.tensors[node.inputs[i]]; }
  const Tensor& out() const { return graph.tensors[node.outputs[0]]; }
  void Become(OpCode code, std::vector<int32_t> inputs, Attributes options = {});
  // Both name the new tensor after the node's output.
  int32_t Constant(std::string_view step, Tensor tensor);
  int32_t Computed(std::string_view step, Node producer, const Tensor& like);
  int32_t Ints(std::string_view step, std::vector<int32_t> values);
};

// Returns whether it has changed the proposal.
using FormRule = bool (*)(Proposal&);

// Forms that meet a condition of XNNPACK, and forms that need less work.
std::span<const FormRule> DelegatedForms();
std::span<const FormRule> CheaperForms();

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TARGETS_FASTER_FORMS_H_
