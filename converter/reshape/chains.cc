#include "converter/reshape/chains.h"

#include <algorithm>
#include <map>

#include "converter/core/request.h"
#include "converter/core/roles.h"
#include "runtime/excerpt.h"

namespace tflq {
namespace {

// A GELU that is spelled as a polynomial for the error function takes about 22.
constexpr size_t kMostChainNodes = 40;

// The shortest first.
std::vector<Chain> ChainsEndingIn(const GraphEditor& editor, int32_t last,
                                  const RewriteContext& context) {
  const auto may_join = [&](int32_t id) {
    const Node& node = editor.node(id);
    return IsElementwise(node, context.runtime) && !editor.tensor(node.outputs[0]).trained &&
           editor.tensor(node.outputs[0]).shape ==
               editor.tensor(editor.node(last).outputs[0]).shape &&
           HaveOneChoice(context, editor, {last, id});
  };
  std::vector<Chain> chains;
  if (!may_join(last) || !IsFloat(editor.graph(), editor.node(last).outputs[0]) ||
      !IsInteger(context.request->Of(editor.node(last)).precision))
    return chains;
  std::vector<int32_t> nodes;
  // The computed tensors that the nodes so far read.
  std::set<int32_t> front;
  for (int32_t id = last; nodes.size() < kMostChainNodes;) {
    nodes.push_back(id);
    front.erase(editor.node(id).outputs[0]);
    for (const int32_t t : editor.node(id).inputs) {
      if (!editor.tensor(t).is_constant()) front.insert(t);
    }
    if (front.size() == 1 && IsFloat(editor.graph(), *front.begin()) &&
        editor.tensor(*front.begin()).shape == editor.tensor(editor.node(id).outputs[0]).shape)
      chains.push_back({*front.begin(), nodes});
    const auto next = std::ranges::find_if(front, [&](int32_t t) {
      return editor.producer(t) >= 0 && IsReadOnlyBy(editor, t, nodes) &&
             may_join(editor.producer(t));
    });
    if (next == front.end()) break;
    id = editor.producer(*next);
  }
  return chains;
}

}  // namespace

// The old nodes are not absorbed. A search that widens a new one would then widen them in the saved
// recipe, which would no longer lead to this replacement.
void Chain::Replace(GraphEditor& editor, Replacement& with, Node last,
                    std::string_view step) const {
  with.Finish(std::move(last), step);
  for (const int32_t id : std::span(nodes).subspan(1)) editor.Erase(id);
}

int64_t ApplyToChains(Model& model, const RewriteContext& context,
                      const std::function<bool(GraphEditor&, int32_t, const Chain&)>& rule) {
  int64_t applied = 0;
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    GraphEditor editor(model.subgraphs[s]);
    const std::vector<int32_t> ids = editor.Nodes();
    for (auto id = ids.rbegin(); id != ids.rend(); ++id) {
      if (editor.erased(*id)) continue;
      const std::vector<Chain> chains = ChainsEndingIn(editor, *id, context);
      applied += std::any_of(chains.rbegin(), chains.rend(),
                             [&](const Chain& chain) { return rule(editor, s, chain); });
    }
  }
  return applied;
}

// The nodes run on a matrix with a row for each point, so the time does not grow with the model.
std::optional<Curves> CurvesOf(const GraphEditor& editor, const Chain& chain,
                               std::span<const float> points, const RuntimeOptions& runtime) {
  Curves curves;
  Subgraph small;
  std::map<int32_t, int32_t> places;
  std::vector<Node> nodes;
  for (auto id = chain.nodes.rbegin(); id != chain.nodes.rend(); ++id) {
    Node& node = nodes.emplace_back(editor.node(*id));
    // SELECT does not broadcast.
    if (node.code == OpCode::kSelect) node.code = OpCode::kSelectV2;
    for (std::vector<int32_t>* side : {&node.inputs, &node.outputs}) {
      for (int32_t& t : *side) {
        if (!places.contains(t)) places[t] = AddTensor(small, editor.tensor(t));
        t = places[t];
      }
    }
  }
  for (Tensor& constant : small.tensors) {
    if (!constant.is_constant()) continue;
    if (const std::optional<float> value = UniformValue(constant)) {
      constant = ConstantTensor("", DType::kFloat32, {1}, std::vector{*value});
      continue;
    }
    const Shape own(std::ranges::find_if(constant.shape, [](int32_t n) { return n != 1; }),
                    constant.shape.end());
    if (constant.type != DType::kFloat32 || (!curves.channels.empty() && curves.channels != own))
      return std::nullopt;
    curves.channels = own;
    constant.shape = {static_cast<int32_t>(constant.size())};
  }
  const Shape matrix = {static_cast<int32_t>(points.size()),
                        static_cast<int32_t>(NumElements(curves.channels))};
  for (Tensor& tensor : small.tensors) {
    if (!tensor.is_constant()) tensor = {.type = tensor.type, .shape = matrix, .has_rank = true};
  }
  const int32_t input = places[chain.input];
  const std::vector<int32_t> outputs = nodes.back().outputs;
  const auto excerpt = Excerpt::Of(small, std::move(nodes), {input}, outputs, runtime);
  if (!excerpt.ok()) return std::nullopt;
  std::vector<float> rows;
  for (const float point : points) rows.insert(rows.end(), matrix[1], point);
  auto results = excerpt->Run(std::array{ArrayFor(small.tensors[input], rows)});
  if (!results.ok() || (*results)[0].size() != rows.size()) return std::nullopt;
  curves.values = std::move((*results)[0]);
  return curves;
}

}  // namespace tflq
