#include <algorithm>
#include <set>

#include "converter/reshape/passes.h"
#include "converter/transformer/parts.h"

namespace tflq {
namespace {

// A GELU that is spelled as a polynomial for the error function takes about 22.
constexpr size_t kMostActivationNodes = 40;

// Whether the node computes each neuron by itself, and would do so for a subset of them too.
bool KeepsNeuronsApart(const GraphEditor& editor, const Node& node, int32_t neurons,
                       const RuntimeOptions& runtime) {
  if (node.outputs.size() != 1) return false;
  const Tensor& output = editor.tensor(node.outputs[0]);
  if (WidthOf(output) != neurons) return false;
  if (node.code == OpCode::kReshape)
    return MovesWholeRows(editor, node) && ShapeUpToBatch(editor.graph(), node.outputs[0]);
  return IsElementwise(node, runtime) && std::ranges::all_of(node.inputs, [&](int32_t t) {
           const Tensor& input = editor.tensor(t);
           if (!input.is_constant()) return WidthOf(input) == neurons;
           return input.type == DType::kFloat32 && IsPerChannel(input, output);
         });
}

std::optional<FeedForward> FeedForwardBefore(const GraphEditor& editor, int32_t down,
                                             const RuntimeOptions& runtime) {
  const std::optional<DenseWeights> last = DenseAt(editor, down);
  if (!last || FusedActivation(editor.node(down)) != Activation::kNone) return std::nullopt;
  std::set<int32_t> ups;
  std::set<int32_t> activation;
  bool bends = false;
  for (std::vector<int32_t> open = {editor.node(down).inputs[0]}; !open.empty();) {
    const int32_t id = editor.producer(open.back());
    open.pop_back();
    if (id < 0 || activation.size() > kMostActivationNodes) return std::nullopt;
    const Node& node = editor.node(id);
    if (const std::optional<DenseWeights> up = DenseAt(editor, id)) {
      if (up->depth != last->units) return std::nullopt;
      bends |= FusedActivation(node) != Activation::kNone;
      ups.insert(id);
      continue;
    }
    if (!KeepsNeuronsApart(editor, node, last->depth, runtime)) return std::nullopt;
    bends |= node.code != OpCode::kReshape;
    if (!activation.insert(id).second) continue;
    for (const int32_t input : node.inputs) {
      if (!editor.tensor(input).is_constant()) open.push_back(input);
    }
  }
  if (!bends || ups.size() > 2) return std::nullopt;

  FeedForward block = {{ups.begin(), ups.end()}, {activation.begin(), activation.end()}, down};
  std::vector<int32_t> readers = block.activation;
  readers.push_back(down);
  const auto is_private = [&](int32_t id) {
    return IsReadOnlyBy(editor, editor.node(id).outputs[0], readers);
  };
  if (!std::ranges::all_of(ups, is_private) || !std::ranges::all_of(activation, is_private))
    return std::nullopt;
  return block;
}

}  // namespace

std::vector<FeedForward> FindFeedForwards(const GraphEditor& editor,
                                          const RuntimeOptions& runtime) {
  std::vector<FeedForward> blocks;
  std::set<int32_t> downs;
  for (const int32_t id : editor.Nodes()) {
    std::optional<FeedForward> block = FeedForwardBefore(editor, id, runtime);
    // In a chain of layers of one width, each would end one block and start the next.
    if (!block || std::ranges::any_of(block->ups, [&](int32_t up) { return downs.contains(up); }))
      continue;
    downs.insert(id);
    blocks.push_back(*std::move(block));
  }
  return blocks;
}

}  // namespace tflq
