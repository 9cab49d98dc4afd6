#include "converter/transformer/composite_norms.h"

#include <set>

#include "converter/reshape/passes.h"
#include "converter/transformer/rewrites.h"

namespace tflq {

CompositeNorms::CompositeNorms(Model model, const RuntimeOptions& runtime) {
  std::set<int32_t> bodies;
  for (const Subgraph& graph : model.subgraphs) {
    for (const Node& node : graph.nodes) {
      if (node.code == OpCode::kStablehloComposite) bodies.insert(CalledSubgraphs(node).front());
    }
  }
  for (const int32_t s : bodies) {
    const GraphEditor editor(model.subgraphs[s]);
    const Subgraph& body = editor.graph();
    const std::vector<Norm> norms = FindNorms(editor, runtime);
    if (norms.size() != 1 || body.outputs.size() != 1 || norms[0].input != body.inputs[0] ||
        !norms[0].gain.empty() || !norms[0].shift.empty()) {
      continue;
    }
    if (body.outputs[0] == norms[0].output) decompositions_[s] = {norms[0].centres};
    int32_t unit = kNoTensor;
    int32_t gain = kNoTensor;
    const auto is_unit = [&](const Tensor&) { return unit == norms[0].output; };
    const auto is_operand = [&](const Tensor&) {
      return body.inputs.size() == 2 && gain == body.inputs[1];
    };
    const Pattern product = Op(OpCode::kMul, {Pattern(unit).Where(is_unit),
                                              MaybeReshaped(Pattern(gain).Where(is_operand))});
    if (product.MatchAt(editor, editor.producer(body.outputs[0])))
      decompositions_[s] = {norms[0].centres, 1};
  }
}

const CompositeNorms::Decomposition* CompositeNorms::DecompositionOf(const GraphEditor& editor,
                                                                     const Node& node) const {
  if (node.code != OpCode::kStablehloComposite) return nullptr;
  const auto found = decompositions_.find(CalledSubgraphs(node).front());
  if (found == decompositions_.end()) return nullptr;
  const Tensor& gain = editor.tensor(node.inputs[found->second.gain]);
  const bool usable =
      found->second.gain == 0 || (gain.is_constant() && gain.type == DType::kFloat32 &&
                                  IsPerChannel(gain, editor.tensor(node.inputs[0])));
  return usable ? &found->second : nullptr;
}

void CompositeNorms::SeparateGains(GraphEditor& editor) const {
  ApplyRule(editor, [&](int32_t id) {
    Node norm = editor.node(id);
    const Decomposition* parts = DecompositionOf(editor, norm);
    if (parts == nullptr || parts->gain == 0) return false;
    const int32_t gain = norm.inputs[parts->gain];
    const Shape shape = editor.tensor(gain).shape;
    Replacement with(editor, id);
    norm.inputs[parts->gain] =
        with.Floats("ones", shape, std::vector<float>(NumElements(shape), 1));
    const int32_t unit =
        with.Add("unit", std::move(norm), editor.tensor(with.output()).open_shape());
    with.Finish(MakeNode(OpCode::kMul, {unit, gain}), "separated");
    return true;
  });
}

std::vector<Norm> CompositeNorms::Find(const GraphEditor& editor) const {
  std::vector<Norm> norms;
  for (const int32_t id : editor.Nodes()) {
    const Node& node = editor.node(id);
    const Decomposition* parts = DecompositionOf(editor, node);
    if (parts == nullptr ||
        (parts->gain > 0 && UniformValue(editor.tensor(node.inputs[parts->gain])) != 1.0f))
      continue;
    norms.push_back({.input = node.inputs[0],
                     .output = node.outputs[0],
                     .centres = parts->centres,
                     .nodes = {id}});
  }
  return norms;
}

}  // namespace tflq
