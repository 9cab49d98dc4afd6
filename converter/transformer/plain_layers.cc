#include <algorithm>
#include <numeric>

#include "converter/reshape/passes.h"
#include "converter/transformer/rewrites.h"

// Brings the layers that write and read the residual stream into one form, a dense layer or a
// convolution with nothing but reshapes after it, so that the later rewrites can change their
// weights.

namespace tflq {
namespace {

constexpr size_t kMostPermutingNodes = 8;
// A float tells whole numbers apart up to here.
constexpr int64_t kMostLabelledElements = 1 << 24;

// A product with a constant matrix, as ONNX converters write a dense layer.
bool LowerAsDense(GraphEditor& editor, int32_t id) {
  const Node& node = editor.node(id);
  if (node.code != OpCode::kBatchMatmul || node.options.Bool("adj_x") ||
      ComputedOperands(editor, node) != std::vector{0}) {
    return false;
  }
  const Tensor& matrix = editor.tensor(node.inputs[1]);
  const Tensor& input = editor.tensor(node.inputs[0]);
  DenseWeights weights = {WidthOf(editor.tensor(node.outputs[0])), WidthOf(input), matrix.data};
  if (matrix.type != DType::kFloat32 || matrix.size() != int64_t{weights.units} * weights.depth ||
      matrix.shape.size() > input.shape.size() ||
      editor.tensor(node.outputs[0]).size() / weights.units != input.size() / weights.depth) {
    return false;
  }
  if (!node.options.Bool("adj_y")) {
    const std::span<const float> old = matrix.data.As<float>();
    std::vector<float> transposed(old.size());
    for (size_t i = 0; i < old.size(); ++i)
      transposed[i % weights.units * weights.depth + i / weights.units] = old[i];
    weights.matrix = Bytes::Of(std::move(transposed));
  }
  Replacement with(editor, id);
  with.Finish(DenseNode(editor, with, "dense", node.inputs[0], weights));
  return true;
}

// With an open batch, Keras flattens the tokens before a dense layer and restores them after it, by
// shapes that it computes.
bool SkipFlattening(GraphEditor& editor, int32_t id) {
  int32_t rows = kNoTensor;
  int32_t result = kNoTensor;
  const Pattern layer =
      Op(OpCode::kFullyConnected, {Op(OpCode::kReshape, {rows})}).WithAnyActivation();
  if (!Op(OpCode::kReshape, {layer.Private().As(result)}).MatchAt(editor, id)) return false;
  const Node& last = editor.node(id);
  Node dense = editor.node(editor.producer(result));
  const Tensor& matrix = editor.tensor(dense.inputs[1]);
  const Shape& before = editor.tensor(rows).open_shape();
  if (last.input(1) == kNoTensor || editor.tensor(last.inputs[1]).is_constant() ||
      dense.options.table().empty() || !matrix.is_constant() || matrix.shape.size() != 2 ||
      before.empty() || before.back() != matrix.shape[1] ||
      editor.tensor(last.outputs[0]).open_shape() != WithWidth(before, matrix.shape[0])) {
    return false;
  }
  dense.inputs[0] = rows;
  dense.options.Set("keep_num_dims", 1);
  dense.version = std::max(dense.version, 5);
  dense.outputs = last.outputs;
  const int32_t producer = editor.producer(result);
  editor.Erase(id);
  editor.Replace(producer, std::move(dense));
  return true;
}

// layer(x) * c and layer(x) + c for each channel, with reshapes between them or in the broadcast.
bool FoldIntoDense(GraphEditor& editor, int32_t id) {
  int32_t result = kNoTensor;
  int32_t reshaped = kNoTensor;
  int32_t constant = kNoTensor;
  const Pattern layer = Op(OpCode::kFullyConnected).Private().As(result);
  const Pattern behind = AnyOf({layer, Op(OpCode::kReshape, {layer}).Private()}).As(reshaped);
  if (!Op({OpCode::kMul, OpCode::kAdd}, {behind, Constant(constant)}).MatchAt(editor, id))
    return false;
  const Node& node = editor.node(id);
  const int32_t producer = editor.producer(result);
  std::optional<DenseWeights> weights = DenseAt(editor, producer);
  const std::optional<Shape> shape = ShapeUpToBatch(editor.graph(), node.outputs[0]);
  const Tensor& values = editor.tensor(constant);
  if (!weights || values.size() != weights->units || WidthOf(values) != weights->units ||
      WidthOf(editor.tensor(reshaped)) != weights->units ||
      (!shape && editor.tensor(reshaped).shape != editor.tensor(node.outputs[0]).shape) ||
      editor.is_output(node.outputs[0])) {
    return false;
  }
  const std::span<const float> terms = values.data.As<float>();
  if (node.code == OpCode::kAdd) {
    weights->bias.resize(weights->units);
    std::ranges::transform(weights->bias, terms, weights->bias.begin(), std::plus());
  } else {
    std::ranges::transform(weights->bias, terms, weights->bias.begin(), std::multiplies());
    std::vector<float> scaled;
    for (int32_t unit = 0; unit < weights->units; ++unit) {
      for (const float weight : weights->Row(unit)) scaled.push_back(weight * terms[unit]);
    }
    weights->matrix = Bytes::Of(std::move(scaled));
  }
  SetWeights(editor, producer, *weights);
  for (const int32_t changed : std::set{result, reshaped})
    MarkChanged(editor.tensor(changed), "folded");
  if (editor.tensor(reshaped).shape == editor.tensor(node.outputs[0]).shape)
    return Bypass(editor, id, reshaped);
  Replacement with(editor, id);
  with.Finish(ReshapeNode(with, "shape", reshaped, *shape), "reshape");
  return true;
}

// Transposes that undo each other across a reshape, as after PyTorch's patch convolution.
bool CancelPermutations(GraphEditor& editor, int32_t id, const RuntimeOptions& runtime) {
  const Node& last = editor.node(id);
  if (last.code != OpCode::kTranspose || ComputedOperands(editor, last).empty()) return false;
  const std::optional<Shape> shape = ShapeUpToBatch(editor.graph(), last.outputs[0]);
  if (!shape || editor.tensor(last.outputs[0]).size() > kMostLabelledElements) return false;
  std::vector<int32_t> chain = {id};
  while (chain.size() < kMostPermutingNodes) {
    const int32_t earlier = editor.producer(editor.node(chain.back()).inputs[0]);
    if (earlier < 0 || earlier > chain.back()) return false;
    const Node& node = editor.node(earlier);
    if (node.code != OpCode::kTranspose && !IsReshape(node.code)) return false;
    chain.push_back(earlier);
    const Tensor& source = editor.tensor(node.inputs[0]);
    if (node.code != OpCode::kTranspose || WidthOf(source) != shape->back()) continue;
    std::vector<float> labels(source.size());
    std::iota(labels.begin(), labels.end(), 0.0f);
    const auto excerpt = ExcerptOf(editor, chain, {node.inputs[0]}, last.outputs, runtime);
    if (!excerpt) return false;
    const auto moved = excerpt->Run(std::array{ArrayFor(source, labels)});
    if (!moved.ok() || (*moved)[0] != labels) continue;
    Replacement with(editor, id);
    with.Finish(ReshapeNode(with, "shape", node.inputs[0], *shape), "reshape");
    return true;
  }
  return false;
}

}  // namespace

int64_t LowerPlainLayers(Model& model, const TransformerContext& context) {
  const std::set<const uint8_t*> shared = SharedConstants(model);
  return ApplyRule(model, [&](GraphEditor& editor, int32_t id) {
    const Node& node = editor.node(id);
    const bool is_shared =
        node.input(1) != kNoTensor && shared.contains(editor.tensor(node.inputs[1]).data.data());
    return (!is_shared && LowerAsDense(editor, id)) || SkipFlattening(editor, id) ||
           FoldIntoDense(editor, id) || CancelPermutations(editor, id, context.runtime);
  });
}

}  // namespace tflq
