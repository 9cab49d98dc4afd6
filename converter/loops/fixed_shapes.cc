// TFLite Micro plans its memory once, so it runs a loop only if no shape changes from turn to turn.
// A loop gets there by storing its rows in place, and by having the shapes of its operands folded
// into its subgraphs. That is done on a copy, which is kept if all its shapes turn out fixed.

#include <algorithm>

#include "converter/core/request.h"
#include "converter/loops/loop.h"
#include "converter/normalize/passes.h"
#include "graph/replacement.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// DYNAMIC_UPDATE_SLICE clamps its start, so the size of the rows before, [turn, -1, ...], serves.
void StoreRowsInPlace(const Loop& loop, Subgraph& body) {
  for (size_t i = 0; i < body.outputs.size(); ++i) {
    const std::optional<RowStore> store = loop.FindRowStore(i);
    if (!store) continue;
    GraphEditor editor(body);
    Replacement(editor, editor.producer(body.outputs[i]))
        .Finish(MakeNode(OpCode::kDynamicUpdateSlice, {store->rows, store->row, store->start}));
  }
}

// Gives the subgraphs under a call the shapes of their arguments, and marks them as fixed.
void PassShapesDown(Model& model, const Subgraph& caller, const Node& call,
                    RewriteContext& context) {
  for (const int32_t callee : CalledSubgraphs(call)) {
    Subgraph& graph = model.subgraphs[callee];
    if (graph.inputs.size() > call.inputs.size() ||
        !context.fixed_subgraphs.insert(graph.origin).second) {
      continue;
    }
    // A branch's selector comes first, and does not go in.
    const auto arguments = std::span(call.inputs).last(graph.inputs.size());
    for (size_t i = 0; i < arguments.size(); ++i) {
      graph.tensors[graph.inputs[i]].shape = caller.tensors[arguments[i]].shape;
      graph.tensors[graph.inputs[i]].has_rank = true;
    }
    const std::optional<Loop> loop = Loop::Of(model, caller, call, context.runtime);
    if (loop && &loop->body == &graph) StoreRowsInPlace(*loop, graph);
    for (const Node& node : graph.nodes) PassShapesDown(model, graph, node, context);
  }
}

// After folding: whether the subgraphs that are marked as fixed really are, for all their callers.
bool ShapesHold(const Model& model, const RewriteContext& folded) {
  const auto is_marked = [&](const Subgraph& g) {
    return folded.fixed_subgraphs.contains(g.origin);
  };
  for (int32_t s = 0; s < std::ssize(model.subgraphs); ++s) {
    const Subgraph& graph = model.subgraphs[s];
    const auto is_fixed = [&](int32_t t) { return folded.HasFixedShape({s, t}); };
    for (const Node& node : graph.nodes) {
      if (is_marked(graph) && !std::ranges::all_of(node.outputs, is_fixed)) return false;
      const std::vector<int32_t> callees = CalledSubgraphs(node);
      const bool loops = FindOp(node, folded.runtime)->control == Control::kLoop;
      for (const int32_t index : callees) {
        const Subgraph& callee = model.subgraphs[index];
        const auto alike = [&](int32_t outer, int32_t inner) {
          return graph.tensors[outer].shape == callee.tensors[inner].shape;
        };
        const bool is_condition = loops && index == callees[0];
        const size_t count = std::min(node.inputs.size(), callee.inputs.size());
        if (is_marked(callee) &&
            !(std::ranges::equal(std::span(node.inputs).last(count), callee.inputs, alike) &&
              (is_condition || std::ranges::equal(node.outputs, callee.outputs, alike)))) {
          return false;
        }
      }
    }
  }
  return true;
}

// Of the first loop that is still open. The shapes of the later ones may hang on it.
absl::StatusOr<bool> FixNextLoop(Model& model, RewriteContext& context) {
  const std::vector<Node>& nodes = model.subgraphs[0].nodes;
  const auto open = std::ranges::find_if(nodes, [&](const Node& node) {
    const auto loop = Loop::Of(model, model.subgraphs[0], node, context.runtime);
    return loop && !context.fixed_subgraphs.contains(loop->body.origin);
  });
  if (open == nodes.end()) return false;
  Model trial = model;
  RewriteContext folding = context;
  folding.infer_all_shapes = true;
  folding.fixed_shapes.clear();
  PassShapesDown(trial, trial.subgraphs[0], *open, folding);
  TFLQ_RETURN_IF_ERROR(RemoveDeadCode(trial, folding).status());
  TFLQ_RETURN_IF_ERROR(FoldConstants(trial, folding).status());
  if (!ShapesHold(trial, folding)) return false;
  model = std::move(trial);
  context.fixed_subgraphs = std::move(folding.fixed_subgraphs);
  return true;
}

bool SliceRow(GraphEditor& editor, int32_t id, const Request& request) {
  const Node gather = editor.node(id);
  if (gather.code != OpCode::kGather || request.Of(gather).precision != Precision::kInt16)
    return false;
  const Tensor source = editor.tensor(gather.inputs[0]);
  const Tensor& index = editor.tensor(gather.inputs[1]);
  if (source.type != DType::kFloat32 || source.is_constant() || source.shape.size() < 2 ||
      index.type != DType::kInt32 || !index.shape.empty() || gather.options.Int("axis") != 0) {
    return false;
  }
  Replacement with(editor, id);
  const auto rank = static_cast<int32_t>(source.shape.size());
  Node begin = MakeNode(
      OpCode::kConcatenation,
      {with.Add("first", MakeNode(OpCode::kReshape, {gather.inputs[1], with.Ints("one", {1})}),
                {1}),
       with.Ints("zeros", Shape(rank - 1))});
  begin.options = Attributes("ConcatenationOptions");
  Shape size = source.shape;
  size[0] = 1;
  const int32_t row = with.Add(
      "row",
      MakeNode(OpCode::kSlice, {gather.inputs[0], with.Add("begin", std::move(begin), {rank}),
                                with.Ints("size", size)}),
      size);
  // The values are the same, and so are the statistics.
  editor.tensor(row).origin = editor.tensor(with.output()).origin;
  with.Finish(
      MakeNode(OpCode::kReshape, {row, with.Ints("shape", {size.begin() + 1, size.end()})}));
  return true;
}

}  // namespace

absl::StatusOr<int64_t> FixLoopShapes(Model& model, RewriteContext& context) {
  int64_t fixed = 0;
  for (bool more = context.static_shapes; more; fixed += more ? 1 : 0) {
    TFLQ_ASSIGN_OR_RETURN(more, FixNextLoop(model, context));
  }
  if (fixed > 0) TFLQ_RETURN_IF_ERROR(TidyAfterLoops(model, context));
  return fixed;
}

// Micro's GATHER has no int16, so a loop that is to keep 16 bits reads its rows with a SLICE.
absl::StatusOr<int64_t> SliceWideRows(Model& model, RewriteContext& context) {
  return ApplyRule(model, [&](GraphEditor& editor, int32_t id) {
    return context.fixed_subgraphs.contains(editor.graph().origin) &&
           SliceRow(editor, id, *context.request);
  });
}

}  // namespace tflq
