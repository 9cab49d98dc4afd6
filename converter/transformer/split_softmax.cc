#include <algorithm>
#include <cmath>

#include "converter/transformer/rewrites.h"

// An int8 softmax has steps of 1/256, so over hundreds of keys most shares are rounded to zero.
// Their logarithms are not. Each share p is therefore taken from LOG_SOFTMAX in two parts, min(p,
// c) with steps of c/255, and max(p - c, 0). Each part is mixed with the values, and the results
// are added.
//
// Most accelerators lack those operators in int8. There the shares stay in float, or, where nothing
// may, the values are centred so that a lost share matters less.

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

// A row's shares add up to 1, so pV = p(V - m) + m. With m the mean of this sample's values, the
// shares that are rounded to zero count as if their keys had that mean.
bool CentreValuesOf(GraphEditor& editor, const Attention& attention) {
  Node mix = editor.node(attention.mix);
  if (attention.values_operand != 1) return false;
  const int32_t values = mix.inputs[1];
  const bool transposed = mix.code != OpCode::kBatchMatmul || mix.options.Int("adj_y") != 0;
  Shape shape = editor.tensor(values).open_shape();
  const auto axis = static_cast<int32_t>(shape.size()) - (transposed ? 1 : 2);
  shape[axis] = 1;
  Replacement with(editor, attention.mix);
  int32_t mean = with.Add("mean_value",
                          {.code = OpCode::kMean,
                           .inputs = {values, with.Ints("keys_axis", {axis})},
                           .options = Attributes("ReducerOptions").Set("keep_dims", 1)},
                          shape);
  mix.inputs[1] = with.Add("centred_values", MakeNode(OpCode::kSub, {values, mean}));
  if (transposed) {
    std::swap(shape.back(), shape.end()[-2]);
    mean = AddReshape(editor, with, "mean_row", mean, shape);
  }
  const Shape result = editor.tensor(mix.outputs[0]).open_shape();
  with.Finish(MakeNode(OpCode::kAdd, {with.Add("centred_mix", std::move(mix), result), mean}),
              "mix");
  return true;
}

// An Ethos-U's host runs the LOG_SOFTMAX, in integers. Other accelerators would be split in two.
bool CanSplit(const TransformerContext& context) {
  const auto& has =
      context.runtime.rounding == Runtime::kMicro ? context.has_operator : context.accelerates;
  return has(OpCode::kLogSoftmax) && has(OpCode::kExp);
}

int64_t ForEachLongAttention(Model& model, const TransformerContext& context,
                             const std::function<bool(GraphEditor&, const Attention&)>& rewrite) {
  if (context.precision != Precision::kInt8) return 0;
  return ForEachGraph(model, [&](GraphEditor& editor, int32_t subgraph) {
    return std::ranges::count_if(
        FindAttentions(editor, context.runtime), [&](const Attention& attention) {
          const Node& softmax = editor.node(attention.softmax);
          const Node& mix = editor.node(attention.mix);
          return context.request.Of(softmax).precision == Precision::kInt8 &&
                 mix.input(2) == kNoTensor && FusedActivation(mix) == Activation::kNone &&
                 context.survey[{subgraph, softmax.outputs[0]}].lost_share > kLeastLostShare &&
                 rewrite(editor, attention);
        });
  });
}

}  // namespace

int64_t SplitSoftmaxes(Model& model, const TransformerContext& context) {
  return CanSplit(context) ? ForEachLongAttention(model, context, SplitSoftmaxOf) : 0;
}

int64_t KeepSmallShares(Model& model, const TransformerContext& context) {
  if (CanSplit(context) || !context.has_accelerator) return 0;
  if (!context.widen) return ForEachLongAttention(model, context, CentreValuesOf);
  return ForEachLongAttention(model, context, [&](GraphEditor& editor, const Attention& attention) {
    for (const int32_t id : attention.after_softmax) context.widen(editor.node(id));
    for (const int32_t id : {attention.softmax, attention.mix}) context.widen(editor.node(id));
    return true;
  });
}

}  // namespace tflq
