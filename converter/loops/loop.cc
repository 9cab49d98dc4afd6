#include "converter/loops/loop.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "converter/core/request.h"
#include "converter/loops/loops.h"
#include "converter/normalize/passes.h"
#include "graph/pattern.h"
#include "runtime/node_runner.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// Counters and bounds are scalars or shapes. Larger constants are not followed.
constexpr int64_t kMostCounterElements = 8;

std::optional<Array> SmallConstant(const Tensor& tensor) {
  if (!tensor.is_constant() || tensor.size() > kMostCounterElements) return std::nullopt;
  return Array{tensor.type, tensor.shape, {tensor.data.span().begin(), tensor.data.span().end()}};
}

// Runs the nodes of a subgraph whose inputs are all fixed, and gives all its values.
FixedValues RunFixedPart(const Model& model, const Subgraph& graph, const FixedValues& arguments,
                         const RuntimeOptions& runtime) {
  FixedValues values;
  for (const Tensor& tensor : graph.tensors) values.push_back(SmallConstant(tensor));
  for (size_t i = 0; i < arguments.size(); ++i) values[graph.inputs[i]] = arguments[i];
  for (const Node& node : graph.nodes) {
    std::vector<const Array*> inputs;
    for (const int32_t t : node.inputs) {
      if (t != kNoTensor && values[t]) inputs.push_back(&*values[t]);
    }
    const OpDef& def = *FindOp(node, runtime);
    if (inputs.size() < node.inputs.size() || def.stateful || def.flow == Flow::kCall) continue;
    absl::StatusOr<std::vector<Array>> results =
        EvaluateNode({model, graph, node, runtime}, inputs);
    for (size_t i = 0; results.ok() && i < node.outputs.size(); ++i) {
      if (NumElements((*results)[i].shape) <= kMostCounterElements)
        values[node.outputs[i]] = std::move((*results)[i]);
    }
  }
  return values;
}

constexpr GraphRewrite kLoopPasses[] = {
    {"fix loop shapes", FixLoopShapes},
    {"fuse LSTMs", FuseLstms, "LSTM loops that became the builtin operator"},
    {"unroll loops", UnrollLoops, "loops of fixed length that were unrolled", false,
     /*required=*/true},
    {"slice wide rows", SliceWideRows},
};

}  // namespace

std::span<const GraphRewrite> LoopPasses() { return kLoopPasses; }

std::optional<Loop> Loop::Of(const Model& model, const Subgraph& outer, const Node& node,
                             const RuntimeOptions& runtime) {
  const std::vector<int32_t> callees = CalledSubgraphs(node);
  if (FindOp(node, runtime)->control != Control::kLoop || callees.size() != 2) return std::nullopt;
  const Subgraph& condition = model.subgraphs[callees[0]];
  const Subgraph& body = model.subgraphs[callees[1]];
  const auto lines_up = [&](const Subgraph& graph, const std::vector<int32_t>& ends) {
    return std::ranges::equal(node.inputs, ends, [&](int32_t operand, int32_t end) {
      return outer.tensors[operand].type == graph.tensors[end].type;
    });
  };
  const auto has_effect = [&](const Node& inner) {
    const OpDef& def = *FindOp(inner, runtime);
    return def.stateful || def.flow == Flow::kCall;
  };
  if (!lines_up(condition, condition.inputs) || !lines_up(body, body.inputs) ||
      !lines_up(body, body.outputs) || !lines_up(outer, node.outputs) ||
      condition.outputs.size() != 1 || std::ranges::any_of(condition.nodes, has_effect)) {
    return std::nullopt;
  }
  return Loop{model, outer, node, condition, body, runtime};
}

std::optional<int64_t> Loop::CountTurns(
    int64_t most, const std::function<bool(int64_t, const FixedValues&)>& holds) const {
  FixedValues carried;
  for (const int32_t t : node.inputs) carried.push_back(SmallConstant(outer.tensors[t]));
  for (int64_t turn = 0; turn <= most; ++turn) {
    const std::optional<Array> again =
        RunFixedPart(model, condition, carried, runtime)[condition.outputs[0]];
    if (!again || again->type != DType::kBool || again->bytes.size() != 1) break;
    if (again->bytes[0] == 0) return turn;
    const FixedValues values = RunFixedPart(model, body, carried, runtime);
    if (holds && !holds(turn, values)) break;
    for (size_t i = 0; i < carried.size(); ++i) carried[i] = values[body.outputs[i]];
  }
  return std::nullopt;
}

std::optional<RowStore> Loop::FindRowStore(size_t position) const {
  using enum OpCode;
  Subgraph copy = body;
  const GraphEditor editor(copy);
  const int32_t id = editor.producer(body.outputs[position]);
  const Shape& shape = outer.tensors[node.inputs[position]].shape;
  if (id < 0 || shape.empty()) return std::nullopt;
  RowStore store;
  int32_t zeros = kNoTensor, after = kNoTensor, all = kNoTensor;
  const bool updates =
      Op(kDynamicUpdateSlice, {store.rows, store.row, store.start}).MatchAt(editor, id).has_value();
  // TensorFlow's converter joins the rows before the new one and those after it.
  const Pattern joined = Op(kConcatenation, {Op(kSlice, {store.rows, zeros, store.start}),
                                             store.row, Op(kSlice, {store.rows, after, all})});
  if (!updates && !(joined.MatchAt(editor, id) && editor.node(id).inputs.size() == 3 &&
                    editor.node(id).options.Int("axis") == 0)) {
    return std::nullopt;
  }
  const auto stores_row = [&](int64_t turn, const FixedValues& values) {
    const bool at_turn = StartsWith(values[store.start], turn, -1);
    if (updates) return at_turn || StartsWith(values[store.start], turn);
    return at_turn && StartsWith(values[zeros], 0) && StartsWith(values[after], turn + 1) &&
           StartsWith(values[all], -1, -1);
  };
  const Shape& row = body.tensors[store.row].shape;
  if (store.rows != body.inputs[position] || row.empty() || row[0] != 1 ||
      CountTurns(shape[0], stores_row) != shape[0]) {
    return std::nullopt;
  }
  return store;
}

bool Loop::HasChoicesByTurn(const Request& request) const {
  return std::ranges::any_of(request.All(), [&](const auto& choice) {
    return choice.first.subgraph == body.origin && absl::StrContains(choice.first.step, "turn");
  });
}

bool StartsWith(const std::optional<Array>& value, int64_t first, int32_t rest) {
  if (!value || value->type != DType::kInt32 || value->bytes.empty()) return false;
  const std::span<const int32_t> values = value->As<int32_t>();
  return values[0] == first &&
         std::ranges::all_of(values.subspan(1), [&](int32_t other) { return other == rest; });
}

absl::Status TidyAfterLoops(Model& model, RewriteContext& context) {
  RewriteContext folding = context;
  folding.infer_all_shapes = context.static_shapes;
  TFLQ_RETURN_IF_ERROR(FoldConstants(model, folding).status());
  for (Subgraph& graph : model.subgraphs) SimplifyRowCopies(graph);
  TFLQ_RETURN_IF_ERROR(RemoveDeadCode(model, context).status());
  TFLQ_RETURN_IF_ERROR(ResolveIdentities(model, context).status());
  RemoveUnusedTensors(model);
  return absl::OkStatus();
}

}  // namespace tflq
