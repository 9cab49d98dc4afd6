#include <algorithm>
#include <cmath>
#include <random>

#include "calibration/key_mask.h"
#include "converter/reshape/passes.h"
#include "converter/transformer/rewrites.h"

// A sentence's embedding is the mean of its n real tokens, and ends in a DIV, which has no integer
// form. It becomes a product with weights that are looked up by n. Each weight is 1/n rounded to
// the int8 grid, and a second table holds the factor near 1 that makes up for that rounding.

namespace tflq {
namespace {

constexpr size_t kMostPoolingNodes = 24;
constexpr float kLargestPoolingError = 1e-4f;
constexpr float kInt8Steps = 255;

struct Pooling {
  // [batch, tokens, width]
  int32_t rows = kNoTensor;
  int32_t mask = kNoTensor;
  std::vector<int32_t> nodes;
};

// From a result of shape [batch, width] back to the product of the rows with a mask.
std::optional<Pooling> FindPooling(const GraphEditor& editor, int32_t root) {
  const Node& last = editor.node(root);
  if ((last.code != OpCode::kDiv && last.code != OpCode::kMul) ||
      ComputedOperands(editor, last).size() != 2) {
    return std::nullopt;
  }
  Pooling pooling;
  int32_t weights = kNoTensor;
  const Pattern product = Op(OpCode::kMul, {Pattern(pooling.rows).Where([](const Tensor& rows) {
                                              return rows.shape.size() == 3 && !rows.is_constant();
                                            }),
                                            weights});
  const Pattern sum = AnyOf({Op(OpCode::kSum, {product}), Op(OpCode::kMean, {product}),
                             Op(OpCode::kMul, {Op(OpCode::kMean, {product})})});
  if (!Op(last.code, {MaybeReshaped(sum)}).MatchAt(editor, root)) return std::nullopt;
  if (editor.tensor(weights).size() > editor.tensor(pooling.rows).size())
    std::swap(weights, pooling.rows);
  const Shape& shape = editor.tensor(pooling.rows).shape;
  if (shape.size() != 3) return std::nullopt;
  std::optional<MaskSource> source = FindMaskSource(editor, weights, int64_t{shape[0]} * shape[1]);
  // The mask may have been broadcast to the rows' shape.
  if (!source && editor.tensor(weights).shape == shape) {
    std::swap(weights, pooling.rows);
    source = FindMaskSource(editor, weights, int64_t{shape[0]} * shape[1]);
  }
  if (!source) return std::nullopt;
  pooling.mask = source->tensor;
  for (std::vector<int32_t> open = last.outputs; !open.empty();) {
    const int32_t tensor = open.back();
    open.pop_back();
    if (tensor == kNoTensor || tensor == pooling.rows || tensor == pooling.mask ||
        editor.tensor(tensor).is_constant() ||
        std::ranges::count(pooling.nodes, editor.producer(tensor)) > 0) {
      continue;
    }
    if (editor.producer(tensor) < 0 || pooling.nodes.size() == kMostPoolingNodes)
      return std::nullopt;
    const Node& node = editor.node(pooling.nodes.emplace_back(editor.producer(tensor)));
    open.insert(open.end(), node.inputs.begin(), node.inputs.end());
  }
  return pooling;
}

// With `largest` above 1, it must also count a token only once whatever number marks it.
bool TakesMaskedMean(const GraphEditor& editor, const Pooling& pooling, int32_t output,
                     size_t largest, const RuntimeOptions& runtime) {
  const Tensor& rows = editor.tensor(pooling.rows);
  const int64_t tokens = rows.shape[1];
  const int64_t width = rows.shape[2];
  const auto excerpt =
      ExcerptOf(editor, pooling.nodes, {pooling.rows, pooling.mask}, {output}, runtime);
  if (!excerpt || editor.tensor(output).size() != rows.shape[0] * width) return false;
  std::mt19937 random(1);
  std::vector<float> values(rows.size());
  for (float& value : values) value = static_cast<float>(random() % 1000) / 1000;
  std::vector<float> bits(editor.tensor(pooling.mask).size());
  for (size_t i = 0; i < bits.size(); ++i)
    bits[i] = static_cast<float>(i % tokens == 0 ? largest : i % 3 == 2 ? 1 : 0);
  const auto outputs =
      excerpt->Run(std::array{ArrayFor(rows, values), ArrayFor(editor.tensor(pooling.mask), bits)});
  if (!outputs.ok() || (*outputs)[0].size() != rows.shape[0] * width) return false;
  for (int64_t i = 0; i < std::ssize((*outputs)[0]); ++i) {
    float sum = 0;
    float count = 0;
    for (int64_t token = i / width * tokens; token < (i / width + 1) * tokens; ++token) {
      if (bits[token] == 0) continue;
      sum += values[token * width + i % width];
      ++count;
    }
    if (!(std::abs((*outputs)[0][i] - sum / count) < kLargestPoolingError)) return false;
  }
  return true;
}

// From bits of shape [batch, 1, tokens] to [batch, 1, 1].
int32_t AddCount(GraphEditor& editor, Replacement& with, int32_t bits, Runtime runtime) {
  Shape shape = editor.tensor(bits).open_shape();
  if (runtime != Runtime::kMicro) {
    return with.Add("count",
                    {.code = OpCode::kSum,
                     .inputs = {bits, with.Ints("count_axis", {2})},
                     .options = Attributes("ReducerOptions").Set("keep_dims", 1)},
                    WithWidth(shape, 1));
  }
  // TFLite Micro sums no integers along an axis, so halves are added until one entry is left.
  int parts = 0;
  const auto slice = [&](int32_t input, int32_t first, int32_t length) {
    const std::string step = Cat("count_part", parts++);
    return with.Add(step,
                    MakeNode(OpCode::kSlice, {input, with.Ints(step + "_first", {0, 0, first}),
                                              with.Ints(step + "_size", {shape[0], 1, length})}),
                    WithWidth(shape, length));
  };
  const auto add = [&](int32_t a, int32_t b) {
    return with.Add(Cat("count_sum", parts++), MakeNode(OpCode::kAdd, {a, b}));
  };
  std::vector<int32_t> odd_ones;
  for (int32_t length = shape[2]; length > 1; length /= 2) {
    if (length % 2 == 1) odd_ones.push_back(slice(bits, length - 1, 1));
    const int32_t front = slice(bits, 0, length / 2);
    bits = add(front, slice(bits, length / 2, length / 2));
  }
  for (const int32_t odd : odd_ones) bits = add(bits, odd);
  return bits;
}

// `hides_keys` tells the tensors that an attention's mask is made from.
bool PoolByProduct(GraphEditor& editor, int32_t root, const std::vector<bool>& hides_keys,
                   const TransformerContext& context) {
  const RuntimeOptions& runtime = context.runtime;
  const std::optional<Pooling> pooling = FindPooling(editor, root);
  if (!pooling) return false;
  const int32_t output = editor.node(root).outputs[0];
  const std::optional<Shape> rows = context.ShapeOf(editor.tensor(pooling->rows));
  const std::optional<Shape> result = context.ShapeOf(editor.tensor(output));
  // Integers may be counts that weigh the tokens. An attention's mask holds only zeros and ones. So
  // must any other where integers are demanded, since counts have no integer form; the probe of the
  // rewrites then checks that against the data.
  const bool holds_bits = context.integer_only ||
                          editor.tensor(pooling->mask).type == DType::kBool ||
                          (pooling->mask < hides_keys.size() && hides_keys[pooling->mask]);
  if (!rows || !result || !TakesMaskedMean(editor, *pooling, output, holds_bits ? 1 : 3, runtime))
    return false;

  const int32_t tokens = (*rows)[1];
  std::vector<float> weights = {0};
  std::vector<float> corrections = {1};
  for (int32_t n = 1; n <= tokens; ++n) {
    const auto count = static_cast<float>(n);
    weights.push_back(std::max(std::round(kInt8Steps / count), 1.0f) / kInt8Steps);
    corrections.push_back(1 / (count * weights.back()));
  }
  Replacement with(editor, root);
  const int32_t bits = AddMaskBits(editor, with, pooling->mask, {(*rows)[0], 1, tokens});
  const int32_t count = AddCount(editor, with, bits, runtime.rounding);
  const int32_t counts = with.Add("counts", MakeNode(OpCode::kMul, {bits, count}));
  const int32_t shares = AddLookup(editor, with, "shares", std::move(weights), counts);
  const int32_t correction = AddLookup(editor, with, "correction", std::move(corrections), count);
  const int32_t sum =
      with.Add("sum", MatrixProductNode(shares, pooling->rows, false), {(*rows)[0], 1, (*rows)[2]});
  const int32_t mean = with.Add("pooled", MakeNode(OpCode::kMul, {sum, correction}));
  with.Finish(ReshapeNode(with, "shape", mean, *result), "result");
  std::vector<int32_t> made;
  for (const int32_t tensor : {shares, correction, sum, mean, output})
    made.push_back(editor.producer(tensor));
  MarkRegion(editor, kPoolingRegion, made);
  return true;
}

}  // namespace

int64_t PoolInIntegers(Model& model, const TransformerContext& context) {
  int64_t changes = 0;
  for (Subgraph& graph : model.subgraphs) {
    const std::optional<KeyMask> mask = FindKeyMask(graph, context.runtime);
    const std::vector<bool> hides_keys = mask ? SourcesOf(graph, mask->mask) : std::vector<bool>();
    GraphEditor editor(graph);
    changes += ApplyRule(
        editor, [&](int32_t id) { return PoolByProduct(editor, id, hides_keys, context); });
  }
  return changes;
}

}  // namespace tflq
