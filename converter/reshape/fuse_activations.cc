#include "converter/core/request.h"
#include "converter/reshape/passes.h"

namespace tflq {
namespace {

constexpr std::pair<Activation, OpCode> kActivations[] = {
    {Activation::kRelu, OpCode::kRelu},
    {Activation::kRelu6, OpCode::kRelu6},
    {Activation::kReluN1To1, OpCode::kReluN1To1}};

// The interval that a node clamps `x` to, if that is all it does.
std::optional<Range> ClampOf(const GraphEditor& editor, int32_t id, int32_t& x) {
  const Node& node = editor.node(id);
  for (const auto& [activation, code] : kActivations) {
    if (node.code != code) continue;
    x = node.inputs[0];
    return ActivationBounds(activation);
  }
  int32_t constant = kNoTensor;
  if (!Op({OpCode::kMaximum, OpCode::kMinimum}, {x, Constant(constant)}).MatchAt(editor, id))
    return std::nullopt;
  const std::optional<float> bound = UniformValue(editor.tensor(constant));
  if (!bound || !IsPerChannel(editor.tensor(constant), editor.tensor(x))) return std::nullopt;
  return node.code == OpCode::kMaximum ? Range{*bound, kInfinity} : Range{-kInfinity, *bound};
}

bool FuseActivation(GraphEditor& editor, int32_t id, const RewriteContext& context) {
  int32_t x = kNoTensor;
  const std::optional<Range> clamp = ClampOf(editor, id, x);
  if (!clamp || editor.producer(x) < 0 || !editor.HasOneUse(x) || editor.tensor(x).trained ||
      editor.tensor(x).type != DType::kFloat32) {
    return false;
  }
  const int32_t producer = editor.producer(x);
  const Activation fused = FusedActivation(editor.node(producer));
  if (!CanFuseActivation(editor.node(producer), fused) ||
      !HaveOneChoice(context, editor, {id, producer}))
    return false;
  for (const auto& [activation, code] : kActivations) {
    if (ClampTo(ActivationBounds(fused), *clamp) != ActivationBounds(activation)) continue;
    editor.Edit(producer, [to = activation](Node& node) { SetActivation(node, to); });
    MergeIntoProducer(editor, id, producer);
    return true;
  }
  return false;
}

bool Unfuse(GraphEditor& editor, int32_t id, const RewriteContext& context) {
  Node layer = editor.node(id);
  if (layer.code != OpCode::kFullyConnected || context.request->Of(layer).block_size == 0)
    return false;
  for (const auto& [activation, code] : kActivations) {
    if (FusedActivation(layer) != activation) continue;
    Replacement with(editor, id);
    SetActivation(layer, Activation::kNone);
    const Tensor& output = editor.tensor(with.output());
    const Shape shape = output.open_shape();
    with.Finish(MakeNode(code, {with.Add("linear", std::move(layer), shape)}), "activation");
    return true;
  }
  return false;
}

}  // namespace

// RELU, RELU6, RELU_N1_TO_1, and a MAXIMUM or MINIMUM that equals one, become their producer's
// fused activation. That saves an operator, and the producer spends no steps on what would be
// clamped.
absl::StatusOr<int64_t> FuseActivations(Model& model, RewriteContext& context) {
  return ApplyRule(
      model, [&](GraphEditor& editor, int32_t id) { return FuseActivation(editor, id, context); });
}

// Without XNNPACK, LiteRT skips the fused activation of a dense layer with blockwise weights.
absl::StatusOr<int64_t> UnfuseBlockwiseActivations(Model& model, RewriteContext& context) {
  return ApplyRule(model,
                   [&](GraphEditor& editor, int32_t id) { return Unfuse(editor, id, context); });
}

}  // namespace tflq
