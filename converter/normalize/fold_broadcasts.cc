#include <algorithm>

#include "converter/normalize/passes.h"
#include "graph/editor.h"
#include "graph/query.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

int32_t ExtentFromEnd(const Shape& shape, size_t back) {
  return back < shape.size() ? shape[shape.size() - 1 - back] : 1;
}

// Whether the node only repeats axes of extent 1.
bool IsBroadcast(const Subgraph& graph, const Node& node) {
  if (node.code != OpCode::kBroadcastTo && node.code != OpCode::kTile) return false;
  const Tensor& from = graph.tensors[node.inputs[0]];
  const Tensor& to = graph.tensors[node.outputs[0]];
  if (to.trained || from.type != to.type) return false;
  for (size_t back = 0; back < from.shape.size(); ++back) {
    const int32_t extent = ExtentFromEnd(from.shape, back);
    if (extent != 1 && extent != ExtentFromEnd(to.shape, back)) return false;
  }
  return true;
}

// Whether the inputs that the node broadcasts still span its whole output.
bool SpansOutput(const Subgraph& graph, const Node& node, const OpDef& def) {
  const Shape& wanted = graph.tensors[node.outputs[0]].shape;
  for (size_t back = 0; back < wanted.size(); ++back) {
    bool spanned = false;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kNoTensor || !HasInput(def.broadcast_inputs, i)) continue;
      const Shape& shape = graph.tensors[node.inputs[i]].shape;
      spanned |= back < shape.size() && ExtentFromEnd(shape, back) == ExtentFromEnd(wanted, back);
    }
    if (!spanned) return false;
  }
  return true;
}

bool FoldInto(GraphEditor& editor, int32_t subgraph, int32_t id, const RewriteContext& context) {
  // Above this rank a broadcast needs a newer operator version, and some runtimes lack it.
  constexpr int kPortableRank = 4;
  const Node& node = editor.node(id);
  const OpDef& def = *FindOp(node, context.runtime);
  if (def.broadcast_inputs == 0 || node.outputs.size() != 1 ||
      !context.HasFixedShape({subgraph, node.outputs[0]}) ||
      editor.tensor(node.outputs[0]).shape.size() > std::min(def.broadcast_rank, kPortableRank)) {
    return false;
  }
  bool folded = false;
  for (int i = 0; i < node.inputs.size(); ++i) {
    const int32_t wide = node.inputs[i];
    if (!HasInput(def.broadcast_inputs, i) || editor.producer(wide) < 0) continue;
    const Node& producer = editor.node(editor.producer(wide));
    if (!context.HasFixedShape({subgraph, wide}) || !IsBroadcast(editor.graph(), producer))
      continue;
    Node narrowed = node;
    narrowed.inputs[i] = producer.inputs[0];
    if (!SpansOutput(editor.graph(), narrowed, def)) continue;
    editor.SetInput(id, i, producer.inputs[0]);
    folded = true;
  }
  return folded;
}

}  // namespace

RewriteCount FoldBroadcasts(Model& model, RewriteContext& context) {
  int64_t count = 0;
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    GraphEditor editor(model.subgraphs[s]);
    count += ApplyRule(editor, [&](int32_t id) { return FoldInto(editor, s, id, context); });
  }
  return count;
}

}  // namespace tflq
