#include <numeric>
#include <optional>

#include "converter/normalize/passes.h"
#include "graph/pattern.h"
#include "graph/replacement.h"

// DIV has no integer kernel, but two common expressions that end in one have.

namespace tflq {
namespace {

// TRANSPOSE goes no further in its first versions.
constexpr size_t kHighestTransposedRank = 4;

// A reduction of `whole` along one axis, shaped to broadcast against it.
struct AxisReduction {
  int32_t whole = kNoTensor;
  int32_t axes = kNoTensor;
  int32_t result = kNoTensor;

  Pattern By(OpCode code) {
    return MaybeReshaped(Op(code, {whole, Constant(axes, DType::kInt32)})).As(result);
  }

  std::optional<int32_t> Axis(const GraphEditor& editor) const {
    const std::span<const int32_t> listed = editor.tensor(axes).data.As<int32_t>();
    Shape shape = editor.tensor(whole).shape;
    const auto rank = static_cast<int32_t>(shape.size());
    if (listed.size() != 1 || listed[0] < -rank || listed[0] >= rank) return std::nullopt;
    const int32_t axis = listed[0] < 0 ? listed[0] + rank : listed[0];
    shape[axis] = 1;
    return shape == editor.tensor(result).shape ? std::optional(axis) : std::nullopt;
  }
};

// exp(x) / sum(exp(x)), with or without max(x) taken off first.
bool FuseSoftmax(GraphEditor& editor, int32_t id) {
  int32_t logits = kNoTensor;
  AxisReduction sum;
  auto match = Op(OpCode::kDiv, {Op(OpCode::kExp, {logits}).As(sum.whole), sum.By(OpCode::kSum)})
                   .MatchAt(editor, id);
  const std::optional<int32_t> axis = match ? sum.Axis(editor) : std::nullopt;
  if (!axis) return false;

  if (AxisReduction max; editor.producer(logits) >= 0) {
    const auto shift = Op(OpCode::kSub, {max.whole, max.By(OpCode::kReduceMax)})
                           .MatchAt(editor, editor.producer(logits));
    if (shift && max.Axis(editor) == axis) {
      logits = max.whole;
      match->insert(match->end(), shift->begin(), shift->end());
    }
  }

  Replacement with(editor, *match);
  const size_t rank = editor.tensor(logits).shape.size();
  if (editor.tensor(with.output()).shape.size() != rank || *axis >= rank) return false;
  if (*axis + 1 == rank) {
    with.Finish(MakeNode(OpCode::kSoftmax, {logits}));
    return true;
  }
  if (rank > kHighestTransposedRank) return false;
  std::vector<int32_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[*axis], order.back());
  const int32_t swap = with.Ints("order", std::move(order));
  const int32_t rows = with.Add("logits", MakeNode(OpCode::kTranspose, {logits, swap}));
  const int32_t shares = with.Add("softmax", MakeNode(OpCode::kSoftmax, {rows}));
  with.Finish(MakeNode(OpCode::kTranspose, {shares, swap}));
  return true;
}

// x / sqrt(y), as normalizations are often written.
bool FuseRoot(GraphEditor& editor, int32_t id) {
  int32_t x = kNoTensor;
  int32_t y = kNoTensor;
  int32_t root = kNoTensor;
  const auto match = Op(OpCode::kDiv, {x, Op(OpCode::kSqrt, {y}).As(root)})
                         .WithAnyActivation()
                         .MatchAt(editor, id);
  if (!match) return false;
  Replacement with(editor, *match);
  const int32_t factor = with.Add("reciprocal", MakeNode(OpCode::kRsqrt, {y}));
  editor.tensor(factor).name = Cat(editor.tensor(root).name, "/reciprocal");
  with.Finish(MakeNode(OpCode::kMul, {x, factor}, FusedActivation(editor.node(id))));
  return true;
}

}  // namespace

RewriteCount FuseDivisions(Model& model, RewriteContext&) {
  return ApplyRule(model, [](GraphEditor& editor, int32_t id) {
    const Node& node = editor.node(id);
    return node.code == OpCode::kDiv && editor.tensor(node.outputs[0]).type == DType::kFloat32 &&
           (FuseSoftmax(editor, id) || FuseRoot(editor, id));
  });
}

}  // namespace tflq
