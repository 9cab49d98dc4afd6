#include <algorithm>
#include <cmath>

#include "converter/reshape/passes.h"

// Folds multiplications and additions of constants into the weights and biases of the layer beside
// them, as for a batch norm that the exporter left in the graph.

namespace tflq {
namespace {

// A larger constant is a mask, which range selection can only cut off while it is an operand.
constexpr float kLargestFolded = 1000;

bool IsModerate(const Tensor& constant) {
  return !constant.trained && std::ranges::all_of(constant.data.As<float>(), [](float value) {
    return std::abs(value) < kLargestFolded;
  });
}

class AffineFolder {
 public:
  AffineFolder(const Model& model, const RewriteContext& context)
      : context_(context), shared_(SharedConstants(model)) {}

  // layer(x) * c, layer(x) + c and layer(x) - c
  bool IntoProducer(GraphEditor& editor, int32_t id) const {
    int32_t result = kNoTensor;
    int32_t constant = kNoTensor;
    const Pattern pattern = Op({OpCode::kMul, OpCode::kAdd, OpCode::kSub},
                               {Pattern(result).Private(), Constant(constant).Where(IsModerate)});
    if (!pattern.WithAnyActivation().MatchAt(editor, id)) return false;
    const Node& node = editor.node(id);
    const int32_t producer = editor.producer(result);
    std::optional<LayerEditor> layer = LayerEditor::Of(editor, producer, context_, shared_);
    if (!layer || FusedActivation(editor.node(producer)) != Activation::kNone ||
        !IsPerChannel(editor.tensor(constant), editor.tensor(result)) ||
        !HaveOneChoice(context_, editor, {id, producer})) {
      return false;
    }
    // A model's last step often restores units, and is cheap to keep in float only by itself.
    if (editor.is_output(node.outputs[0]) || (node.code != OpCode::kMul && !layer->takes_bias()) ||
        (FusedActivation(node) != Activation::kNone &&
         !CanFuseActivation(editor.node(producer), FusedActivation(node)))) {
      return false;
    }

    const std::span<const float> stored = editor.tensor(constant).data.As<float>();
    std::vector<float> values(stored.begin(), stored.end());
    for (float& value : values) value = node.code == OpCode::kSub ? -value : value;
    node.code == OpCode::kMul ? layer->ScaleOutputs(values) : layer->ShiftOutputs(values);
    if (FusedActivation(node) != Activation::kNone) {
      editor.Edit(producer, [&](Node& fused) { SetActivation(fused, FusedActivation(node)); });
    }
    MergeIntoProducer(editor, id, producer);
    return true;
  }

  // layer(x * c), for one c. Factors for each channel even out the channels, and must stay.
  bool IntoConsumer(GraphEditor& editor, int32_t id) const {
    int32_t x = kNoTensor;
    int32_t constant = kNoTensor;
    if (!Op(OpCode::kMul, {x, Constant(constant).Where(IsModerate)}).Private().MatchAt(editor, id))
      return false;
    const Use use = editor.uses(editor.node(id).outputs[0])[0];
    const std::optional<float> factor = UniformValue(editor.tensor(constant));
    std::optional<LayerEditor> layer = LayerEditor::Of(editor, use.node, context_, shared_);
    if (!factor || !layer || !IsPerChannel(editor.tensor(constant), editor.tensor(x)) ||
        editor.tensor(x).is_constant() || !HaveOneChoice(context_, editor, {id, use.node})) {
      return false;
    }
    layer->ScaleInput(*factor);
    editor.SetInput(use.node, use.operand, x);
    Replacement(editor, {use.node, id}).Finish(editor.node(use.node));
    return true;
  }

  // layer(x * (gate * c)), as after the hard sigmoid of squeeze-and-excite.
  bool PastGate(GraphEditor& editor, int32_t id) const {
    int32_t x = kNoTensor;
    int32_t gate = kNoTensor;
    int32_t constant = kNoTensor;
    const Pattern scaled = Op(OpCode::kMul, {gate, Constant(constant).Where(IsModerate)}).Private();
    const auto match = Op(OpCode::kMul, {x, scaled}).Private().MatchAt(editor, id);
    if (!match) return false;
    const int32_t product = editor.node(id).outputs[0];
    const int32_t reader = editor.uses(product)[0].node;
    const std::optional<float> factor = UniformValue(editor.tensor(constant));
    std::optional<LayerEditor> layer = LayerEditor::Of(editor, reader, context_, shared_);
    if (!factor || !layer || !IsPerChannel(editor.tensor(constant), editor.tensor(gate)) ||
        !HaveOneChoice(context_, editor, {id, (*match)[1], reader}))
      return false;
    layer->ScaleInput(*factor);
    Replacement(editor, *match).Finish(MakeNode(OpCode::kMul, {x, gate}));
    Tensor& unscaled = editor.tensor(product);
    unscaled.name += "/unscaled";
    unscaled.origin = unscaled.origin.Step("unscaled");
    return true;
  }

 private:
  const RewriteContext& context_;
  std::set<const uint8_t*> shared_;
};

}  // namespace

absl::StatusOr<int64_t> FoldAffine(Model& model, RewriteContext& context) {
  const AffineFolder folder(model, context);
  return ApplyRule(model, [&](GraphEditor& editor, int32_t id) {
    const OpCode code = editor.node(id).code;
    return (code == OpCode::kMul || code == OpCode::kAdd || code == OpCode::kSub) &&
           (folder.IntoProducer(editor, id) || folder.IntoConsumer(editor, id));
  });
}

absl::StatusOr<int64_t> FoldGateFactors(Model& model, RewriteContext& context) {
  const AffineFolder folder(model, context);
  return ApplyRule(model,
                   [&](GraphEditor& editor, int32_t id) { return folder.PastGate(editor, id); });
}

}  // namespace tflq
