#ifndef TFLQ_GRAPH_EDITOR_H_
#define TFLQ_GRAPH_EDITOR_H_

#include <functional>
#include <list>
#include <vector>

#include "graph/edit.h"
#include "graph/query.h"

namespace tflq {

// Edits one subgraph, and always knows who writes and who reads each tensor.
//
// A node's id is its index at the start, and new nodes get the following numbers. Ids and
// references to nodes stay valid through all edits. Tensors keep their indices, and one that loses
// its last use stays in the subgraph. The editor holds the nodes while it lives, and puts them back
// in their new order when it ends.
class GraphEditor {
 public:
  explicit GraphEditor(Subgraph& graph);
  GraphEditor(const GraphEditor&) = delete;
  GraphEditor& operator=(const GraphEditor&) = delete;
  ~GraphEditor();

  // For its tensors, ends and regions. Its list of nodes is empty.
  Subgraph& graph() const { return graph_; }
  // Adding a tensor invalidates references to the others.
  Tensor& tensor(int32_t index) const { return graph_.tensors[index]; }
  const Node& node(int32_t id) const { return places_[id]->node; }
  bool erased(int32_t id) const { return places_[id]->erased; }
  // The ids in the order of execution, as it is now.
  std::vector<int32_t> Nodes() const;

  // -1 for inputs, constants and state.
  int32_t producer(int32_t tensor) const { return LinksOf(tensor).producer; }
  const std::vector<Use>& uses(int32_t tensor) const { return LinksOf(tensor).uses; }
  bool is_input(int32_t tensor) const { return LinksOf(tensor).as_input > 0; }
  bool is_output(int32_t tensor) const { return LinksOf(tensor).as_output > 0; }
  // One operand reads it, and the graph does not hand it out.
  bool HasOneUse(int32_t tensor) const { return uses(tensor).size() == 1 && !is_output(tensor); }
  bool IsUnused(int32_t tensor) const { return uses(tensor).empty() && !is_output(tensor); }

  // Each returns the new node's id. An id of -1 stands for the end of the graph.
  int32_t InsertBefore(int32_t id, Node node);
  int32_t InsertAfter(int32_t id, Node node);
  // Lets `change` alter a node in any way.
  void Edit(int32_t id, const std::function<void(Node&)>& change);
  // The new node takes over the id, the place, the origins and the region.
  void Replace(int32_t id, Node node);
  void Erase(int32_t id);

  void SetInput(int32_t id, int operand, int32_t tensor);
  void SetOutput(int32_t id, int position, int32_t tensor);
  // Makes the nodes that read `from` read `to`. The graph's outputs stay.
  void ReplaceUses(int32_t from, int32_t to);
  void SetGraphInput(size_t position, int32_t tensor);
  void SetGraphOutput(size_t position, int32_t tensor);

 private:
  struct Place {
    Node node;
    int32_t id = 0;
    bool erased = false;
  };
  struct Links {
    int32_t producer = -1;
    std::vector<Use> uses;
    int as_input = 0;
    int as_output = 0;
  };

  const Links& LinksOf(int32_t tensor) const;
  Links& MutableLinks(int32_t tensor);
  int32_t Insert(std::list<Place>::iterator before, Node node);
  void AddUse(int32_t tensor, Use use);
  void RemoveUse(int32_t tensor, Use use);
  void Link(int32_t id);
  void Unlink(int32_t id);

  Subgraph& graph_;
  std::list<Place> order_;
  std::list<Place> erased_;
  std::vector<std::list<Place>::iterator> places_;
  std::vector<Links> links_;
};

// Gives each subgraph a new editor and adds up what `rewrite` returns.
int64_t ForEachGraph(Model& model,
                     const std::function<int64_t(GraphEditor&, int32_t subgraph)>& rewrite);

// Tries a rule on each node that the graph has at the start, in order, unless an earlier
// application erased it. The rule returns whether it applied. Returns how often it did.
int64_t ApplyRule(GraphEditor& editor, const std::function<bool(int32_t id)>& rule);
int64_t ApplyRule(Model& model, const std::function<bool(GraphEditor&, int32_t id)>& rule);

}  // namespace tflq

#endif  // TFLQ_GRAPH_EDITOR_H_
