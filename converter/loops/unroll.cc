// TFLite Micro plans its memory once, so it cannot run the slices of changing size with which a
// loop collects its results, and an Ethos-U runs no loop at all.
//
// A loop has a fixed length if its condition follows from constants alone. Running just that part
// of the condition and the body counts the turns. The body is then copied once for each turn, and
// constant folding works out each copy's indices and shapes. That may fix the length of a later or
// an inner loop, so the steps are repeated until no loop is left that can be counted.

#include <algorithm>
#include <optional>

#include "converter/loops/loops.h"
#include "converter/normalize/common.h"
#include "converter/normalize/passes.h"
#include "graph/edit.h"
#include "runtime/node_runner.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// An operator with its output takes about 200 bytes of the file, so this many are 2 MB, which is
// all the flash of a large microcontroller.
constexpr int64_t kMostUnrolledNodes = 10000;
// Counters and bounds are scalars or shapes. Larger constants are not followed.
constexpr int64_t kMostCounterElements = 8;

// Values that are the same in every run, and nothing for the others.
using FixedValues = std::vector<std::optional<Array>>;

std::optional<Array> SmallConstant(const Tensor& tensor) {
  if (!tensor.is_constant() || tensor.size() > kMostCounterElements) return std::nullopt;
  return Array{tensor.type, tensor.shape, {tensor.data.span().begin(), tensor.data.span().end()}};
}

// Runs the nodes of a subgraph whose inputs are all fixed, and gives its outputs.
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
  FixedValues outputs;
  for (const int32_t t : graph.outputs) outputs.push_back(values[t]);
  return outputs;
}

class Unroller {
 public:
  Unroller(const Model& model, GraphEditor& editor, int32_t id, const RuntimeOptions& runtime)
      : model_(model),
        editor_(editor),
        id_(id),
        loop_(editor.node(id)),
        condition_(model.subgraphs[CalledSubgraphs(loop_)[0]]),
        body_(model.subgraphs[CalledSubgraphs(loop_)[1]]),
        runtime_(runtime) {}

  // Returns whether the loop is gone.
  bool Unroll(int64_t& nodes_left) {
    const int64_t nodes = std::max<int64_t>(std::ssize(body_.nodes), 1);
    const std::optional<int64_t> turns = IsPlain() ? CountTurns(nodes_left / nodes) : std::nullopt;
    if (!turns) return false;
    nodes_left -= *turns * nodes;
    ShareConstants();
    std::vector<int32_t> carried = loop_.inputs;
    for (int64_t turn = 0; turn < *turns; ++turn) carried = CopyBody(Cat("turn", turn), carried);
    editor_.Edit(id_, [](Node& node) { node.outputs.clear(); });
    for (size_t i = 0; i < carried.size(); ++i)
      AddIdentity(carried[i], loop_.outputs[i], Cat("output", i));
    editor_.Erase(id_);
    return true;
  }

 private:
  // Its operands line up, and its condition has no effect that leaving it out would lose.
  bool IsPlain() const {
    const auto lines_up = [&](const Subgraph& graph, const std::vector<int32_t>& ends) {
      return std::ranges::equal(loop_.inputs, ends, [&](int32_t outer, int32_t inner) {
        return editor_.tensor(outer).type == graph.tensors[inner].type;
      });
    };
    return lines_up(condition_, condition_.inputs) && lines_up(body_, body_.inputs) &&
           lines_up(body_, body_.outputs) && lines_up(editor_.graph(), loop_.outputs) &&
           condition_.outputs.size() == 1 &&
           std::ranges::none_of(condition_.nodes, [&](const Node& node) {
             const OpDef& def = *FindOp(node, runtime_);
             return def.stateful || def.flow == Flow::kCall;
           });
  }

  std::optional<int64_t> CountTurns(int64_t most) const {
    FixedValues carried;
    for (const int32_t t : loop_.inputs) carried.push_back(SmallConstant(editor_.tensor(t)));
    for (int64_t turns = 0; turns <= most; ++turns) {
      const std::optional<Array> again = RunFixedPart(model_, condition_, carried, runtime_)[0];
      if (!again || again->type != DType::kBool || again->bytes.size() != 1) break;
      if (again->bytes[0] == 0) return turns;
      carried = RunFixedPart(model_, body_, carried, runtime_);
    }
    return std::nullopt;
  }

  void ShareConstants() {
    const UseIndex uses(body_);
    for (size_t t = 0; t < body_.tensors.size(); ++t) {
      const bool same_in_all_turns = uses.producer[t] < 0 && !uses.is_input[t];
      shared_.push_back(same_in_all_turns ? AddTensor(editor_.graph(), body_.tensors[t])
                                          : kNoTensor);
    }
  }

  // Each copy keeps the origin of the body's tensor, whose stored statistics cover all turns.
  int32_t CopyTensor(int32_t inner, const std::string& turn) {
    Tensor copy = body_.tensors[inner];
    copy.name += Cat("/", turn);
    return AddTensor(editor_.graph(), std::move(copy));
  }

  void AddIdentity(int32_t from, int32_t to, const std::string& step) {
    Node copy = Identity(from);
    copy.outputs = {to};
    copy.origin = loop_.origin.Step(step);
    editor_.InsertBefore(id_, std::move(copy));
  }

  // Returns the tensors that this turn hands to the next.
  std::vector<int32_t> CopyBody(const std::string& turn, const std::vector<int32_t>& carried) {
    std::vector<int32_t> outer = shared_;
    for (size_t i = 0; i < carried.size(); ++i) {
      const int32_t input = body_.inputs[i];
      outer[input] = carried[i];
      if (!body_.tensors[input].trained) continue;
      outer[input] = CopyTensor(input, turn);
      AddIdentity(carried[i], outer[input], Cat(turn, "/input", i));
    }
    std::vector<Region>& regions = editor_.graph().regions;
    const auto first_region = static_cast<int32_t>(regions.size());
    for (const Region& region : body_.regions)
      regions.push_back({region.kind, Cat(region.name, "/", turn)});
    for (Node node : body_.nodes) {
      for (const int32_t output : node.outputs) outer[output] = CopyTensor(output, turn);
      for (std::vector<int32_t>* side : {&node.inputs, &node.outputs, &node.intermediates}) {
        for (int32_t& t : *side) t = t == kNoTensor ? t : outer[t];
      }
      node.origin = node.origin.Step(turn);
      if (node.region >= 0) node.region += first_region;
      editor_.InsertBefore(id_, std::move(node));
    }
    std::vector<int32_t> results;
    for (const int32_t output : body_.outputs) results.push_back(outer[output]);
    return results;
  }

  const Model& model_;
  GraphEditor& editor_;
  int32_t id_;
  Node loop_;
  const Subgraph& condition_;
  const Subgraph& body_;
  const RuntimeOptions& runtime_;
  // For each tensor of the body that no turn writes, its copy in the outer graph.
  std::vector<int32_t> shared_;
};

int64_t UnrollOuterLoops(Model& model, const RuntimeOptions& runtime, int64_t& nodes_left) {
  int64_t unrolled = 0;
  for (const Entry& entry : Entries(model)) {
    GraphEditor editor(model.subgraphs[entry.subgraph]);
    unrolled += ApplyRule(editor, [&](int32_t id) {
      const Node& node = editor.node(id);
      return FindOp(node, runtime)->control == Control::kLoop &&
             CalledSubgraphs(node).size() == 2 &&
             Unroller(model, editor, id, runtime).Unroll(nodes_left);
    });
  }
  return unrolled;
}

RewriteCount UnrollLoops(Model& model, RewriteContext& context) {
  if (!context.static_shapes) return 0;
  int64_t nodes_left = kMostUnrolledNodes;
  int64_t unrolled = 0;
  RewriteContext folding = context;
  folding.infer_all_shapes = true;
  while (const int64_t more = UnrollOuterLoops(model, context.runtime, nodes_left)) {
    unrolled += more;
    TFLQ_RETURN_IF_ERROR(FoldConstants(model, folding).status());
    for (Subgraph& graph : model.subgraphs) SimplifyRowCopies(graph);
    TFLQ_RETURN_IF_ERROR(RemoveDeadCode(model, context).status());
    TFLQ_RETURN_IF_ERROR(ResolveIdentities(model, context).status());
    RemoveUnusedTensors(model);
  }
  return unrolled;
}

constexpr GraphRewrite kUnrolling[] = {
    {"unroll loops", UnrollLoops, "loops of fixed length that were unrolled"}};

}  // namespace

std::span<const GraphRewrite> UnrollingPasses() { return kUnrolling; }

}  // namespace tflq
