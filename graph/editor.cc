#include "graph/editor.h"

#include <algorithm>
#include <utility>

namespace tflq {

GraphEditor::GraphEditor(Subgraph& graph) : graph_(graph), links_(graph.tensors.size()) {
  for (Node& node : std::exchange(graph.nodes, {})) Insert(order_.end(), std::move(node));
  for (const int32_t input : graph.inputs) ++links_[input].as_input;
  for (const int32_t output : graph.outputs) ++links_[output].as_output;
}

GraphEditor::~GraphEditor() {
  graph_.nodes.reserve(order_.size());
  for (Place& place : order_) graph_.nodes.push_back(std::move(place.node));
}

std::vector<int32_t> GraphEditor::Nodes() const {
  std::vector<int32_t> ids;
  ids.reserve(order_.size());
  for (const Place& place : order_) ids.push_back(place.id);
  return ids;
}

int32_t GraphEditor::InsertBefore(int32_t id, Node node) {
  return Insert(id < 0 ? order_.end() : places_[id], std::move(node));
}

int32_t GraphEditor::InsertAfter(int32_t id, Node node) {
  return Insert(id < 0 ? order_.end() : std::next(places_[id]), std::move(node));
}

void GraphEditor::Edit(int32_t id, const std::function<void(Node&)>& change) {
  Unlink(id);
  change(places_[id]->node);
  Link(id);
}

void GraphEditor::Replace(int32_t id, Node node) {
  Edit(id, [&](Node& old) {
    node.origin = std::move(old.origin);
    node.absorbed = std::move(old.absorbed);
    node.region = old.region;
    old = std::move(node);
  });
}

void GraphEditor::Erase(int32_t id) {
  Unlink(id);
  places_[id]->erased = true;
  erased_.splice(erased_.end(), order_, places_[id]);
}

void GraphEditor::SetInput(int32_t id, int operand, int32_t tensor) {
  RemoveUse(std::exchange(places_[id]->node.inputs[operand], tensor), {id, operand});
  AddUse(tensor, {id, operand});
}

void GraphEditor::SetOutput(int32_t id, int position, int32_t tensor) {
  Links& old = MutableLinks(std::exchange(places_[id]->node.outputs[position], tensor));
  if (old.producer == id) old.producer = -1;
  MutableLinks(tensor).producer = id;
}

void GraphEditor::ReplaceUses(int32_t from, int32_t to) {
  for (const Use use : std::exchange(MutableLinks(from).uses, {})) {
    places_[use.node]->node.inputs[use.operand] = to;
    AddUse(to, use);
  }
}

void GraphEditor::SetGraphInput(size_t position, int32_t tensor) {
  --MutableLinks(std::exchange(graph_.inputs[position], tensor)).as_input;
  ++MutableLinks(tensor).as_input;
}

void GraphEditor::SetGraphOutput(size_t position, int32_t tensor) {
  --MutableLinks(std::exchange(graph_.outputs[position], tensor)).as_output;
  ++MutableLinks(tensor).as_output;
}

// Tensors are added to the subgraph directly, so the list of links may lag behind.
const GraphEditor::Links& GraphEditor::LinksOf(int32_t tensor) const {
  static const Links none;
  return static_cast<size_t>(tensor) < links_.size() ? links_[tensor] : none;
}

GraphEditor::Links& GraphEditor::MutableLinks(int32_t tensor) {
  if (tensor >= links_.size()) links_.resize(tensor + 1);
  return links_[tensor];
}

int32_t GraphEditor::Insert(std::list<Place>::iterator before, Node node) {
  const auto id = static_cast<int32_t>(places_.size());
  places_.push_back(order_.insert(before, {std::move(node), id}));
  Link(id);
  return id;
}

void GraphEditor::AddUse(int32_t tensor, Use use) {
  if (tensor != kNoTensor) MutableLinks(tensor).uses.push_back(use);
}

void GraphEditor::RemoveUse(int32_t tensor, Use use) {
  if (tensor == kNoTensor) return;
  std::vector<Use>& uses = MutableLinks(tensor).uses;
  uses.erase(std::ranges::find_if(
      uses, [&](Use other) { return other.node == use.node && other.operand == use.operand; }));
}

void GraphEditor::Link(int32_t id) {
  const Node& linked = node(id);
  for (int32_t i = 0; i < linked.inputs.size(); ++i) AddUse(linked.inputs[i], {id, i});
  for (const int32_t output : linked.outputs) MutableLinks(output).producer = id;
}

void GraphEditor::Unlink(int32_t id) {
  const Node& linked = node(id);
  for (int32_t i = 0; i < linked.inputs.size(); ++i) RemoveUse(linked.inputs[i], {id, i});
  for (const int32_t output : linked.outputs) {
    if (producer(output) == id) links_[output].producer = -1;
  }
}

int64_t ApplyRule(GraphEditor& editor, const std::function<bool(int32_t id)>& rule) {
  int64_t applied = 0;
  for (const int32_t id : editor.Nodes()) applied += !editor.erased(id) && rule(id) ? 1 : 0;
  return applied;
}

int64_t ForEachGraph(Model& model,
                     const std::function<int64_t(GraphEditor&, int32_t subgraph)>& rewrite) {
  int64_t changes = 0;
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    GraphEditor editor(model.subgraphs[s]);
    changes += rewrite(editor, s);
  }
  return changes;
}

int64_t ApplyRule(Model& model, const std::function<bool(GraphEditor&, int32_t id)>& rule) {
  return ForEachGraph(model, [&](GraphEditor& editor, int32_t) {
    return ApplyRule(editor, [&](int32_t id) { return rule(editor, id); });
  });
}

}  // namespace tflq
