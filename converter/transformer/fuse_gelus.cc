#include <cmath>
#include <numbers>

#include "converter/reshape/passes.h"
#include "converter/transformer/rewrites.h"

// A GELU that is spelled out rounds eight tensors or more, one of them a cube. As one operator it
// is a table, and rounds once.

namespace tflq {
namespace {

// The two forms of GELU are up to 5e-4 apart, and polynomials for the error function are closer.
constexpr float kLargestGeluError = 1e-4f;
constexpr int kGeluProbes = 61;

float Gelu(float x, bool by_tanh) {
  const double root = std::sqrt(2 / std::numbers::pi);
  return static_cast<float>(0.5 * x *
                            (1 + (by_tanh ? std::tanh(root * (x + 0.044715 * x * x * x))
                                          : std::erf(x / std::numbers::sqrt2))));
}

// Whether the nodes compute GELU, and if so whether in its form with tanh.
std::optional<bool> ProbeGelu(const GraphEditor& editor, const std::vector<int32_t>& nodes,
                              int32_t input, int32_t output, const RuntimeOptions& runtime) {
  const std::optional<Excerpt> excerpt = ExcerptOf(editor, nodes, {input}, {output}, runtime);
  if (!excerpt) return std::nullopt;
  std::vector<float> ramp;
  for (int i = 0; i < kGeluProbes; ++i) {
    const int step = i * 23 % kGeluProbes - kGeluProbes / 2;
    ramp.push_back(static_cast<float>(step) * 0.27f);
  }
  const auto result = excerpt->Run(std::array{ArrayFor(editor.tensor(input), ramp)});
  if (!result.ok()) return std::nullopt;
  for (const bool by_tanh : {false, true}) {
    std::vector<float> wanted;
    for (const float x : ramp) wanted.push_back(Gelu(x, by_tanh));
    size_t i = 0;
    const auto fits = [&](float y) {
      return std::abs(y - wanted[i++ % kGeluProbes]) < kLargestGeluError;
    };
    if (std::ranges::all_of((*result)[0], fits)) return by_tanh;
  }
  return std::nullopt;
}

// In a gated block the activation is that of one layer, and ends before the gate.
bool FuseGeluAfter(GraphEditor& editor, const FeedForward& block, int32_t up,
                   const TransformerContext& context) {
  int32_t input = editor.node(up).outputs[0];
  std::set<int32_t> known = {input};
  std::vector<int32_t> nodes;
  for (const int32_t id : block.activation) {
    const Node& node = editor.node(id);
    const auto at_hand = [&](int32_t t) {
      return known.contains(t) || editor.tensor(t).is_constant();
    };
    if (!std::ranges::all_of(node.inputs, at_hand)) continue;
    known.insert(node.outputs[0]);
    if (node.code != OpCode::kReshape) {
      nodes.push_back(id);
    } else if (nodes.empty()) {
      input = node.outputs[0];
    }
  }
  if (nodes.size() < 2) return false;
  const int32_t output = editor.node(nodes.back()).outputs[0];
  if (editor.tensor(output).shape != editor.tensor(input).shape) return false;
  const std::optional<bool> by_tanh = ProbeGelu(editor, nodes, input, output, context.runtime);
  if (!by_tanh) return false;
  Replacement(editor, nodes.back())
      .Finish({.code = OpCode::kGelu,
               .inputs = {input},
               .options = Attributes("GeluOptions").Set("approximate", int64_t{*by_tanh})},
              "gelu");
  return true;
}

}  // namespace

int64_t FuseGelus(Model& model, const TransformerContext& context) {
  // TFLite Micro has none, but it gets a shorter spelling of it afterwards.
  if (!context.has_operator(OpCode::kGelu) && context.runtime.rounding != Runtime::kMicro) return 0;
  return ForEachGraph(model, [&](GraphEditor& editor, int32_t) {
    int64_t fused = 0;
    for (const FeedForward& block : FindFeedForwards(editor, context.runtime)) {
      for (const int32_t up : block.ups) fused += FuseGeluAfter(editor, block, up, context) ? 1 : 0;
    }
    return fused;
  });
}

}  // namespace tflq
