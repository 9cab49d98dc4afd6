#include "graph/validate.h"

#include <cmath>
#include <functional>

#include "graph/edit.h"
#include "tests/support/expect.h"

namespace tflq::testing {
namespace {

// y = x + c
Model Sum() {
  Subgraph graph{.tensors = {{.name = "x", .shape = {2}},
                             ConstantTensor<float>("c", DType::kFloat32, {2}, {1, 2}),
                             {.name = "y", .shape = {2}}},
                 .nodes = {{.inputs = {0, 1}, .outputs = {2}}},
                 .inputs = {0},
                 .outputs = {2}};
  return {.subgraphs = {graph}, .signatures = {{"main", 0, {{"x", 0}}, {{"y", 2}}}}};
}

void Call(Subgraph& graph, int64_t callee) {
  graph.nodes.push_back(
      {.code = OpCode::kCallOnce,
       .options = Attributes("CallOnceOptions").Set("init_subgraph_index", callee)});
}

TEST(Validate, AcceptsEmptyConstantsAndAbsentInputs) {
  Model model = Sum();
  Subgraph& graph = model.subgraphs[0];
  const int32_t empty = AddTensor(graph, {.shape = {0}});
  graph.nodes[0].inputs = {0, empty, kNoTensor};
  EXPECT_TRUE(Validate(model).ok());
}

TEST(Validate, NamesEachFaultOfAGraph) {
  const std::pair<std::function<void(Subgraph&)>, std::string_view> faults[] = {
      {[](Subgraph& g) { g.nodes[0].inputs[0] = 3; }, "names tensor 3"},
      {[](Subgraph& g) { g.nodes[0].outputs[0] = -1; }, "names tensor -1"},
      {[](Subgraph& g) { g.nodes[0].intermediates = {9}; }, "names tensor 9"},
      {[](Subgraph& g) { g.nodes[0].inputs[0] = 2; }, "'y' is read before"},
      {[](Subgraph& g) { g.nodes[0].outputs[0] = 1; }, "'c' is a constant"},
      {[](Subgraph& g) { g.nodes[0].outputs[0] = 0; }, "'x' already has a value"},
      {[](Subgraph& g) { g.nodes.push_back(g.nodes[0]); }, "'y' already has a value"},
      {[](Subgraph& g) { g.nodes.clear(); }, "the list of outputs"},
      {[](Subgraph& g) { g.tensors[1].shape = {3}; }, "has 8 bytes"},
      {[](Subgraph& g) { g.tensors[0].shape = {-1}; }, "negative extent"},
      {[](Subgraph& g) {
         g.tensors[0].shape = {0, 1 << 30, 1 << 30};
       },
       "over the limit"},
      {[](Subgraph& g) { g.tensors[0].shape.assign(9, 1); }, "rank of 9"},
      {[](Subgraph& g) { g.tensors[0].type = static_cast<DType>(99); }, "element type 99"},
      {[](Subgraph& g) { g.tensors[1].is_variable = true; }, "both state and a constant"},
      {[](Subgraph& g) {
         g.tensors[0].quant = {{1, 1}, {0}};
       },
       "2 scales and 1 zero"},
      {[](Subgraph& g) {
         g.tensors[0].quant = {{1, 1}, {0, 0}, 1};
       },
       "do not fit axis 1"},
      {[](Subgraph& g) {
         g.tensors[0].quant = {{NAN}, {0}};
       },
       "the scale nan"},
      {[](Subgraph& g) {
         g.tensors[1].quant.blocks = {1, -1, 2};
       },
       "cannot hold the parameters"},
      {[](Subgraph& g) { g.tensors[1].sparsity = Sparsity(); }, "sparse layout"},
      {[](Subgraph& g) { g.outputs = {0}; }, "'y' is not an output"},
      {[](Subgraph& g) { Call(g, 1); }, "calls subgraph 1"},
      {[](Subgraph& g) { Call(g, 0); }, "calls itself"},
  };
  for (const auto& [damage, words] : faults) {
    Model model = Sum();
    damage(model.subgraphs[0]);
    EXPECT_TRUE(FailsWith(Validate(model), words));
  }
}

TEST(Validate, BoundsTheDepthOfCalls) {
  Model model = Sum();
  model.subgraphs.resize(4);
  for (int s = 0; s < 3; ++s) Call(model.subgraphs[s], s + 1);
  EXPECT_TRUE(Validate(model, {.subgraph_depth = 3}).ok());
  EXPECT_TRUE(FailsWith(Validate(model, {.subgraph_depth = 2}), "nest deeper"));
}

}  // namespace
}  // namespace tflq::testing
