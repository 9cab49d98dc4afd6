#include <algorithm>
#include <cmath>

#include "converter/reshape/passes.h"

// XNNPACK leaves int8 HARD_SWISH, PRELU, ABS and lone RELUs to far slower kernels, and each one
// splits the graph. It does take ADD, MUL, LEAKY_RELU and depthwise convolutions, with fused
// activations.

namespace tflq {
namespace {

class ActivationLowering {
 public:
  ActivationLowering(const Model& model, const RewriteContext& context)
      : context_(context), shared_(SharedConstants(model)) {}

  bool Lower(GraphEditor& editor, int32_t id) const {
    const Node& node = editor.node(id);
    if (node.inputs.empty() || node.outputs.size() != 1 || node.inputs[0] == kNoTensor ||
        !IsAskedInInt8(context_, node))
      return false;
    const int32_t x = node.inputs[0];
    // A trained model may come without data, and then a new tensor would have no range.
    const bool trained = editor.tensor(x).trained || editor.tensor(node.outputs[0]).trained;
    if (editor.tensor(x).type != DType::kFloat32 ||
        editor.tensor(x).shape.size() > kHighestBroadcastRank || trained)
      return false;
    switch (node.code) {
      case OpCode::kHardSwish:
        return SwishAt(editor, id) ? Open(editor, id) : LowerSwish(editor, id);
      case OpCode::kPrelu:
        return LowerPrelu(editor, id);
      case OpCode::kAbs:
        return LowerLeaky(editor, id, -1);
      case OpCode::kRelu:
        return LowerClamp(editor, id, Activation::kRelu);
      case OpCode::kRelu6:
        return LowerClamp(editor, id, Activation::kRelu6);
      case OpCode::kReluN1To1:
        return LowerClamp(editor, id, Activation::kReluN1To1);
      default:
        return false;
    }
  }

  // The subgraph is not filled in.
  std::optional<Swish> SwishAt(GraphEditor& editor, int32_t id) const {
    const Node& gate = editor.node(id);
    if (gate.code != OpCode::kHardSwish && gate.code != OpCode::kLogistic) return std::nullopt;
    const int32_t x = gate.inputs[0], shares = gate.outputs[0];
    Swish swish = {.layer = editor.producer(x), .gate = id, .product = id};
    if (gate.code == OpCode::kLogistic) {
      if (!editor.HasOneUse(shares)) return std::nullopt;
      swish.product = editor.uses(shares)[0].node;
      const Node& product = editor.node(swish.product);
      if (product.code != OpCode::kMul || std::ranges::count(product.inputs, x) == 0)
        return std::nullopt;
    }
    const bool opens = LayerEditor::Of(editor, swish.layer, context_, shared_) &&
                       IsReadOnlyBy(editor, x, std::array{id, swish.product}) &&
                       editor.tensor(x).shape.size() == 4 && !editor.tensor(x).trained &&
                       !editor.tensor(shares).trained && CanAddLayer(context_, gate) &&
                       FusedActivation(editor.node(swish.layer)) == Activation::kNone;
    return opens ? std::optional(swish) : std::nullopt;
  }

  // Before a HARD_SWISH the layer then gives u = x / 6, and the result is u * relu6(6u + 3). That
  // is one operator fewer than the plain form has.
  bool Open(GraphEditor& editor, int32_t id) const {
    const int32_t x = editor.node(id).inputs[0];
    const Shape shape = editor.tensor(x).open_shape();
    const Shape filter = {1, 1, 1, editor.tensor(x).shape[3]};
    Replacement with(editor, id);
    if (editor.node(id).code == OpCode::kLogistic) {
      const int32_t logit =
          with.Add("logit", DepthwiseNode(with, x, filter, 1, 0, Activation::kNone), shape);
      with.Finish(MakeNode(OpCode::kLogistic, {logit}), "gate");
      return true;
    }
    LayerEditor::Of(editor, editor.producer(x), context_, shared_)
        ->ScaleOutputs(std::array{1.0f / 6});
    MarkChanged(editor.tensor(x), "sixth");
    const int32_t gate =
        with.Add("gate", DepthwiseNode(with, x, filter, 6, 3, Activation::kRelu6), shape);
    with.Finish(MakeNode(OpCode::kMul, {x, gate}), "product");
    return true;
  }

 private:
  // x * (relu6(x + 3) / 6)
  static bool LowerSwish(GraphEditor& editor, int32_t id) {
    const int32_t x = editor.node(id).inputs[0];
    Replacement with(editor, id);
    const int32_t ramp =
        with.Add("ramp", MakeNode(OpCode::kAdd, {x, with.Scalar("three", 3)}, Activation::kRelu6));
    const int32_t share =
        with.Add("share", MakeNode(OpCode::kMul, {ramp, with.Scalar("factor", 1.0f / 6)}));
    with.Finish(MakeNode(OpCode::kMul, {x, share}), "product");
    return true;
  }

  // x + sign(1 - a) * relu(-|1 - a| * x). The sign is left out where no slope is above 1.
  static bool LowerPrelu(GraphEditor& editor, int32_t id) {
    const int32_t x = editor.node(id).inputs[0];
    const Tensor slopes = editor.tensor(editor.node(id).inputs[1]);
    if (!slopes.is_constant() || slopes.type != DType::kFloat32 || slopes.trained ||
        slopes.shape.size() > editor.tensor(x).shape.size())
      return false;
    const std::optional<float> slope = UniformValue(slopes);
    if (slope && IsPerChannel(slopes, editor.tensor(x))) return LowerLeaky(editor, id, *slope);

    std::vector<float> factors;
    std::vector<float> signs;
    for (const float a : slopes.data.As<float>()) {
      factors.push_back(-std::abs(1 - a));
      signs.push_back(a > 1 ? -1 : 1);
    }
    Replacement with(editor, id);
    int32_t excess = with.Add(
        "excess", MakeNode(OpCode::kMul, {x, with.Floats("factors", slopes.shape, factors)},
                           Activation::kRelu));
    if (std::ranges::min(signs) < 0) {
      excess = with.Add(
          "signed", MakeNode(OpCode::kMul, {excess, with.Floats("signs", slopes.shape, signs)}));
    }
    with.Finish(MakeNode(OpCode::kAdd, {x, excess}), "sum");
    return true;
  }

  static bool LowerLeaky(GraphEditor& editor, int32_t id, float slope) {
    Replacement(editor, id).Finish(LeakyNode(editor.node(id).inputs[0], slope), "leaky");
    return true;
  }

  // For one that could not be fused into its producer.
  static bool LowerClamp(GraphEditor& editor, int32_t id, Activation activation) {
    Replacement with(editor, id);
    with.Finish(
        MakeNode(OpCode::kMul, {editor.node(id).inputs[0], with.Scalar("one", 1)}, activation),
        "clamp");
    return true;
  }

  const RewriteContext& context_;
  std::set<const uint8_t*> shared_;
};

}  // namespace

absl::StatusOr<int64_t> LowerActivations(Model& model, RewriteContext& context) {
  const ActivationLowering lowering(model, context);
  return ApplyRule(model,
                   [&](GraphEditor& editor, int32_t id) { return lowering.Lower(editor, id); });
}

std::vector<Swish> FindClosedSwishes(Model& model, const RewriteContext& context) {
  const ActivationLowering lowering(model, context);
  std::vector<Swish> swishes;
  ForEachGraph(model, [&](GraphEditor& editor, int32_t subgraph) {
    for (const int32_t id : editor.Nodes()) {
      if (const auto swish = lowering.SwishAt(editor, id))
        swishes.emplace_back(*swish).subgraph = subgraph;
    }
    return 0;
  });
  return swishes;
}

void OpenSwishes(Model& model, const std::set<NodeId>& gates, const RewriteContext& context) {
  const ActivationLowering lowering(model, context);
  ForEachGraph(model, [&](GraphEditor& editor, int32_t subgraph) {
    return ApplyRule(editor, [&](int32_t id) {
      return gates.contains({subgraph, id}) && lowering.Open(editor, id);
    });
  });
}

}  // namespace tflq
