#include "converter/core/request.h"

#include "runtime/decoder.h"

namespace tflq {

Request::Request(const Model& normalized, const Choice& choice) {
  for (const Subgraph& graph : normalized.subgraphs) {
    for (const Node& node : graph.nodes) nodes_[node.origin] = choice;
  }
}

const Choice* Request::Find(Origin origin) const {
  for (;; origin = origin.Parent()) {
    for (const auto* choices : {&later_steps_, &nodes_}) {
      if (const auto found = choices->find(origin); found != choices->end()) return &found->second;
    }
    if (origin.step.empty()) return nullptr;
  }
}

const Choice& Request::Of(const Node& node) const {
  static const Choice usual;
  static const Choice untouched = {.precision = Precision::kUntouched};
  static const Choice in_float = {.precision = Precision::kFloat};
  if (IsSequenceOperator(node)) return untouched;
  if (IsRotation(node)) return in_float;
  const Choice* found = Find(node.origin);
  return found != nullptr ? *found : usual;
}

Choices Request::For(const Model& model) const {
  // A recipe can name a step that this conversion does not make, as when it was saved for another
  // target. The operator that was left whole then takes the step's choice.
  std::map<Origin, Choice> unmade = later_steps_;
  for (const Subgraph& graph : model.subgraphs) {
    for (const Node& node : graph.nodes) {
      unmade.erase(node.origin);
      for (const Origin& origin : node.absorbed) unmade.erase(origin);
    }
  }
  Choices choices;
  for (const Subgraph& graph : model.subgraphs) {
    std::vector<Choice>& own = choices.emplace_back();
    for (const Node& node : graph.nodes) {
      const auto step = unmade.lower_bound(node.origin);
      const bool left_whole = step != unmade.end() && step->first.IsWithin(node.origin);
      own.push_back(left_whole ? step->second : Of(node));
    }
  }
  return choices;
}

void Request::Set(const Origin& origin, const Choice& choice) {
  (nodes_.contains(origin) ? nodes_ : later_steps_)[origin] = choice;
}

void Request::Adopt(const Node& node, const Choice& choice) {
  Set(node.origin, choice);
  for (const Origin& origin : node.absorbed) {
    if (Find(origin) != nullptr) Set(origin, choice);
  }
}

void Request::Change(const Origin& origin, const std::function<void(Choice&)>& change) {
  change(nodes_[origin]);
  for (auto step = later_steps_.lower_bound(origin);
       step != later_steps_.end() && step->first.IsWithin(origin); ++step) {
    change(step->second);
  }
}

std::map<Origin, Choice> Request::All() const {
  std::map<Origin, Choice> all = nodes_;
  all.insert(later_steps_.begin(), later_steps_.end());
  return all;
}

}  // namespace tflq
