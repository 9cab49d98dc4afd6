#include <algorithm>
#include <set>

#include "converter/transformer/parts.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// Rotary positions with shared heads take about 14 operators between a layer and a product.
constexpr size_t kMostNodesOnTheWay = 32;

class AttentionFinder {
 public:
  AttentionFinder(const GraphEditor& editor, const RuntimeOptions& runtime)
      : editor_(editor), runtime_(runtime) {}

  std::optional<Attention> Around(int32_t softmax) const {
    Attention attention = {.softmax = softmax, .nodes = {softmax}};
    if (!FindScores(attention) || !FindMix(attention)) return std::nullopt;
    const Node& scores = editor_.node(attention.scores);
    const int32_t values = editor_.node(attention.mix).inputs[attention.values_operand];
    attention.keys = ProjectionTo(scores.inputs[attention.keys_operand]);
    attention.values = ProjectionTo(values);
    attention.output.dense = FollowCopies(attention.mix, attention.output.nodes).node;
    if (!DenseAt(editor_, attention.output.dense)) attention.output = {};

    std::set<int32_t> all(attention.nodes.begin(), attention.nodes.end());
    all.insert({attention.scores, attention.mix, attention.output.dense});
    all.insert(attention.after_softmax.begin(), attention.after_softmax.end());
    all.insert(attention.output.nodes.begin(), attention.output.nodes.end());
    for (const int32_t operand : {scores.inputs[0], scores.inputs[1], values})
      AddWayFromLayers(operand, all);
    all.erase(-1);
    attention.nodes.assign(all.begin(), all.end());
    return attention;
  }

 private:
  // With one head, exporters write a dense layer whose weights are computed.
  bool IsProduct(int32_t id) const {
    if (id < 0) return false;
    const Node& node = editor_.node(id);
    return (node.code == OpCode::kBatchMatmul || node.code == OpCode::kFullyConnected) &&
           ComputedOperands(editor_, node) == std::vector{0, 1};
  }

  bool IsCopy(const Node& node) const { return FindOp(node, runtime_)->flow == Flow::kCopy; }

  bool FindScores(Attention& attention) const {
    return SearchScores(editor_.node(attention.softmax).inputs[0], attention);
  }

  // Either operand of a sum can be the scores, so both are tried.
  bool SearchScores(int32_t tensor, Attention& attention) const {
    const int32_t id = editor_.producer(tensor);
    if (id < 0 || attention.nodes.size() > kMostNodesOnTheWay / 4) return false;
    if (IsProduct(id)) {
      attention.scores = id;
      return true;
    }
    const Node& node = editor_.node(id);
    if (!IsCopy(node) && !IsElementwise(node, runtime_)) return false;
    for (const int operand : ComputedOperands(editor_, node)) {
      Attention further = attention;
      further.nodes.push_back(id);
      if (node.code == OpCode::kAdd && further.masking < 0) {
        further.masking = id;
        further.mask_operand = 1 - operand;
      }
      if (node.code == OpCode::kTranspose && !MovesWholeRows(editor_, node))
        further.keys_operand = 1 - further.keys_operand;
      if (!SearchScores(node.inputs[operand], further)) continue;
      attention = std::move(further);
      return true;
    }
    return false;
  }

  // The first reader after a node that is not a copy, if all have just one. Its id is -1 if not.
  Use FollowCopies(int32_t id, std::vector<int32_t>& copies) const {
    while (copies.size() < kMostNodesOnTheWay) {
      std::vector<Use> uses = editor_.uses(editor_.node(id).outputs[0]);
      std::erase_if(uses, [&](Use use) { return editor_.node(use.node).code == OpCode::kShape; });
      if (uses.size() != 1 || editor_.is_output(editor_.node(id).outputs[0])) break;
      const Node& next = editor_.node(id = uses[0].node);
      if (!IsCopy(next) || next.outputs.size() != 1 || ComputedOperands(editor_, next).size() != 1)
        return uses[0];
      copies.push_back(id);
    }
    return {-1, 0};
  }

  bool FindMix(Attention& attention) const {
    const Use use = FollowCopies(attention.softmax, attention.after_softmax);
    attention.mix = use.node;
    attention.values_operand = 1 - use.operand;
    return IsProduct(use.node);
  }

  Projection ProjectionTo(int32_t tensor) const {
    Projection projection;
    for (int32_t id = editor_.producer(tensor); id >= 0; id = editor_.producer(tensor)) {
      const Node& node = editor_.node(id);
      if (FusedActivation(node) != Activation::kNone) break;
      if (DenseAt(editor_, id)) {
        projection.dense = id;
        return projection;
      }
      const std::vector<int> computed = ComputedOperands(editor_, node);
      const bool is_affine = IsCopy(node) || node.code == OpCode::kAdd || node.code == OpCode::kMul;
      if (!is_affine || computed.size() != 1 || projection.nodes.size() == kMostNodesOnTheWay)
        break;
      projection.nodes.push_back(id);
      tensor = node.inputs[computed[0]];
    }
    return {};
  }

  void AddWayFromLayers(int32_t operand, std::set<int32_t>& nodes) const {
    const size_t most = nodes.size() + kMostNodesOnTheWay;
    for (std::vector<int32_t> open = {operand}; !open.empty() && nodes.size() < most;) {
      const int32_t id = editor_.producer(open.back());
      open.pop_back();
      if (id < 0) continue;
      const Node& node = editor_.node(id);
      const bool passes_on = IsCopy(node) || IsElementwise(node, runtime_);
      if ((!passes_on && !DenseAt(editor_, id)) || !nodes.insert(id).second || !passes_on) continue;
      for (const int i : ComputedOperands(editor_, node)) open.push_back(node.inputs[i]);
    }
  }

  const GraphEditor& editor_;
  const RuntimeOptions& runtime_;
};

}  // namespace

std::vector<Attention> FindAttentions(const GraphEditor& editor, const RuntimeOptions& runtime) {
  const AttentionFinder finder(editor, runtime);
  std::vector<Attention> attentions;
  for (const int32_t id : editor.Nodes()) {
    if (editor.node(id).code != OpCode::kSoftmax) continue;
    if (std::optional<Attention> attention = finder.Around(id))
      attentions.push_back(*std::move(attention));
  }
  return attentions;
}

}  // namespace tflq
