// An Ethos-U runs no loop, and TFLite Micro only one whose shapes are fixed. Any other loop of
// fixed length is unrolled: its body is copied once for each turn, and constant folding works out
// each copy's indices and shapes. That may fix the length or the shapes of a later or an inner
// loop, so the steps are repeated.

#include <algorithm>
#include <optional>

#include "converter/loops/loop.h"
#include "converter/normalize/common.h"
#include "graph/edit.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// An operator with its output takes about 200 bytes of the file, so this many are 2 MB, which is
// all the flash of a large microcontroller.
constexpr int64_t kMostUnrolledNodes = 10000;

class Unroller {
 public:
  Unroller(const Loop& loop, GraphEditor& editor, int32_t id)
      : whole_(loop), editor_(editor), id_(id), loop_(loop.node), body_(loop.body) {}

  // Returns whether the loop is gone.
  bool Unroll(int64_t& nodes_left) {
    const int64_t nodes = std::max<int64_t>(std::ssize(body_.nodes), 1);
    const std::optional<int64_t> turns = whole_.CountTurns(nodes_left / nodes);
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

  const Loop& whole_;
  GraphEditor& editor_;
  int32_t id_;
  const Node& loop_;
  const Subgraph& body_;
  // For each tensor of the body that no turn writes, its copy in the outer graph.
  std::vector<int32_t> shared_;
};

bool RunsInLoop(const Model& model, const Node& call, const RewriteContext& context) {
  return std::ranges::all_of(CalledSubgraphs(call), [&](int32_t callee) {
    const Subgraph& graph = model.subgraphs[callee];
    return std::ranges::all_of(graph.nodes, [&](const Node& node) {
      return context.runs_in_loop(graph, node, *FindOp(node, context.runtime)) &&
             RunsInLoop(model, node, context);
    });
  });
}

// For a loop with fixed shapes.
bool IsBestKept(const Loop& loop, const RewriteContext& context) {
  if (context.runs_in_loop == nullptr || !RunsInLoop(loop.model, loop.node, context) ||
      loop.HasChoicesByTurn(*context.request)) {
    return false;
  }
  // Unrolling folds the nodes that depend only on the counter. Those that give real values, as for
  // a position's encoding, would have no integer form.
  int64_t unrolled_nodes = 0;
  bool counts_in_reals = false;
  const int64_t kept_nodes = 1 + std::ssize(loop.condition.nodes) + std::ssize(loop.body.nodes);
  const auto count = [&](int64_t, const FixedValues& values) {
    for (const Node& node : loop.body.nodes) {
      const bool folds = !node.outputs.empty() && values[node.outputs[0]];
      unrolled_nodes += folds ? 0 : 1;
      counts_in_reals |= folds && node.code == OpCode::kCast &&
                         loop.body.tensors[node.outputs[0]].type == DType::kFloat32;
    }
    return unrolled_nodes <= kept_nodes;
  };
  return !loop.CountTurns(kept_nodes, count) && !counts_in_reals;
}

int64_t UnrollOuterLoops(Model& model, const RewriteContext& context, int64_t& nodes_left) {
  int64_t unrolled = 0;
  for (const Entry& entry : Entries(model)) {
    GraphEditor editor(model.subgraphs[entry.subgraph]);
    for (const int32_t id : editor.Nodes()) {
      const auto loop = Loop::Of(model, editor.graph(), editor.node(id), context.runtime);
      const bool fixed = loop && context.fixed_subgraphs.contains(loop->body.origin);
      if (!loop || (fixed && IsBestKept(*loop, context))) continue;
      if (!Unroller(*loop, editor, id).Unroll(nodes_left)) continue;
      ++unrolled;
      // The shapes of the later loops may be known now.
      if (!fixed && context.runs_in_loop != nullptr) break;
    }
  }
  return unrolled;
}

}  // namespace

absl::StatusOr<int64_t> UnrollLoops(Model& model, RewriteContext& context) {
  if (!context.static_shapes) return 0;
  int64_t nodes_left = kMostUnrolledNodes;
  int64_t unrolled = 0;
  while (const int64_t more = UnrollOuterLoops(model, context, nodes_left)) {
    unrolled += more;
    TFLQ_RETURN_IF_ERROR(TidyAfterLoops(model, context));
    TFLQ_RETURN_IF_ERROR(FixLoopShapes(model, context).status());
  }
  return unrolled;
}

}  // namespace tflq
