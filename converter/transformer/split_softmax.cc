#include <algorithm>
#include <cmath>

#include "converter/transformer/rewrites.h"

// An int8 softmax has steps of 1/256, so over hundreds of keys most shares are rounded to zero.
// Their logarithms are not. Each share p is therefore taken from LOG_SOFTMAX in two parts, min(p,
// c) with steps of c/255, and max(p - c, 0). Each part is mixed with the values, and the results
// are added.

namespace tflq {
namespace {

// Below this, as on texts and on 65 patches, the two more roundings would cost what the split
// gains. ViT-B's 197 patches lose 0.04, and Whisper's 1,500 frames up to 0.3.
constexpr float kLeastLostShare = 0.02f;
// LOG_SOFTMAX adds up its terms in 12 integer bits.
constexpr int32_t kLongestLogSoftmaxRow = 4096;
constexpr float kLogShareStep = 1.0f / 16;

bool SplitSoftmaxOf(GraphEditor& editor, const Attention& attention) {
  const Node softmax = editor.node(attention.softmax);
  const int32_t keys = WidthOf(editor.tensor(softmax.outputs[0]));
  if (keys > kLongestLogSoftmaxRow || softmax.options.Float("beta") != 1) return false;
  // The shares of a flat row get eight steps or more. The logarithm lies on LOG_SOFTMAX's grid.
  const float border = std::min(1.0f / 16, 32 / static_cast<float>(keys));
  const float log_border = std::round(std::log(border) / kLogShareStep) * kLogShareStep;

  const Node mix = editor.node(attention.mix);
  Replacement with(editor, attention.mix);
  const int32_t logs =
      with.Add("log_shares", {.code = OpCode::kLogSoftmax, .inputs = softmax.inputs});
  const int32_t capped =
      with.Add("capped", MakeNode(OpCode::kMinimum, {logs, with.Scalar("log_border", log_border)}));
  const int32_t small = with.Add("small_shares", MakeNode(OpCode::kExp, {capped}));
  const int32_t all = with.Add("shares", MakeNode(OpCode::kExp, {logs}));
  const int32_t large = with.Add(
      "large_shares", MakeNode(OpCode::kSub, {all, with.Scalar("border", std::exp(log_border))},
                               Activation::kRelu));

  const auto mixed = [&](std::string_view step, int32_t shares) {
    for (size_t i = 0; i < attention.after_softmax.size(); ++i) {
      Node copy = editor.node(attention.after_softmax[i]);
      const Shape shape = editor.tensor(copy.outputs[0]).open_shape();
      copy.inputs[ComputedOperands(editor, copy)[0]] = shares;
      shares = with.Add(Cat(step, "_copy", i), std::move(copy), shape);
    }
    Node product = mix;
    product.inputs[1 - attention.values_operand] = shares;
    return with.Add(step, std::move(product), editor.tensor(mix.outputs[0]).open_shape());
  };
  const int32_t of_small = mixed("small_mix", small);
  with.Finish(MakeNode(OpCode::kAdd, {of_small, mixed("large_mix", large)}), "mix");
  return true;
}

}  // namespace

int64_t SplitSoftmaxes(Model& model, const TransformerContext& context) {
  if (context.precision != Precision::kInt8 || !context.has_operator(OpCode::kLogSoftmax) ||
      !context.has_operator(OpCode::kExp)) {
    return 0;
  }
  return ForEachGraph(model, [&](GraphEditor& editor, int32_t subgraph) {
    return std::ranges::count_if(
        FindAttentions(editor, context.runtime), [&](const Attention& attention) {
          const Node& softmax = editor.node(attention.softmax);
          const Node& mix = editor.node(attention.mix);
          return context.request.Of(softmax).precision == Precision::kInt8 &&
                 mix.input(2) == kNoTensor && FusedActivation(mix) == Activation::kNone &&
                 context.survey[{subgraph, softmax.outputs[0]}].lost_share > kLeastLostShare &&
                 SplitSoftmaxOf(editor, attention);
        });
  });
}

}  // namespace tflq
