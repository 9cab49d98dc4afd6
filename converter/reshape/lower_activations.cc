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
        return LowerSwishAfterLayer(editor, id) || LowerSwish(editor, id);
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

  // The layer gives u = x / 6, and the result is u * relu6(6u + 3). The second factor is a
  // depthwise 1x1 convolution. That saves an operator, and lets equalization scale the channels of
  // u.
  bool LowerSwishAfterLayer(GraphEditor& editor, int32_t id) const {
    const int32_t x = editor.node(id).inputs[0];
    const int32_t producer = editor.producer(x);
    std::optional<LayerEditor> layer = LayerEditor::Of(editor, producer, context_, shared_);
    if (!layer || !editor.HasOneUse(x) || editor.tensor(x).shape.size() != 4 ||
        !CanAddLayer(context_, editor.node(id)) ||
        FusedActivation(editor.node(producer)) != Activation::kNone) {
      return false;
    }
    layer->ScaleOutputs(std::array{1.0f / 6});
    Tensor& sixth = editor.tensor(x);
    sixth.name += "/sixth";
    sixth.origin = sixth.origin.Step("sixth");
    const Shape shape = sixth.open_shape();

    Replacement with(editor, id);
    const Shape filter = {1, 1, 1, static_cast<int32_t>(layer->outputs())};
    const int32_t gate =
        with.Add("gate", DepthwiseNode(with, x, filter, 6, 3, Activation::kRelu6), shape);
    with.Finish(MakeNode(OpCode::kMul, {x, gate}), "product");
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

}  // namespace tflq
