#include <algorithm>
#include <map>

#include "converter/reshape/passes.h"
#include "converter/transformer/rewrites.h"

// Exporters compute the attention mask with CAST and float arithmetic, which have no integer form,
// or with boolean operators that microcontrollers lack. Whatever the spelling, the term that a key
// gets is one of two values, so it is looked up. A mask of zeros is dropped.

namespace tflq {
namespace {

constexpr size_t kMostMaskNodes = 16;
// A term below this leaves a key no share in a softmax.
constexpr float kHiddenScore = -1000;

bool IsComparison(OpCode code) {
  return code == OpCode::kEqual || code == OpCode::kNotEqual || code == OpCode::kGreater ||
         code == OpCode::kGreaterEqual || code == OpCode::kLess || code == OpCode::kLessEqual;
}

// mask = min(table[bit of the key], fixed)
struct MaskParts {
  std::vector<float> table;
  // The mask of a text without padding: zeros, or a causal mask.
  std::vector<float> fixed;
};

std::optional<MaskParts> ProbeMask(const GraphEditor& editor, const MaskSource& source,
                                   int32_t mask, const RuntimeOptions& runtime) {
  const auto excerpt = ExcerptOf(editor, source.nodes, {source.tensor}, {mask}, runtime);
  if (!excerpt) return std::nullopt;
  const Tensor& bits = editor.tensor(source.tensor);
  std::vector<float> mixed;
  for (int64_t i = 0; i < bits.size(); ++i) mixed.push_back(i * i % 7 < 2 ? 1 : 0);
  std::vector<std::vector<float>> results;
  for (const std::vector<float>& values : {std::vector{0.0f}, std::vector{1.0f}, mixed}) {
    auto outputs = excerpt->Run(std::array{ArrayFor(bits, values)});
    if (!outputs.ok() || (*outputs)[0].size() != editor.tensor(mask).size()) return std::nullopt;
    results.push_back(std::move((*outputs)[0]));
  }
  const int shown = results[1][0] > results[0][0] ? 1 : 0;
  const float hidden = std::ranges::max(results[1 - shown]);
  if (!(hidden < kHiddenScore)) return std::nullopt;
  MaskParts parts = {{hidden, hidden}, results[shown]};
  parts.table[shown] = 0;
  const int64_t tokens = WidthOf(editor.tensor(mask));
  const int64_t per_text = editor.tensor(mask).size() / editor.tensor(mask).shape[0];
  for (int64_t i = 0; i < std::ssize(parts.fixed); ++i) {
    const bool fixed_hides = parts.fixed[i] < kHiddenScore;
    const bool hides =
        fixed_hides || mixed[i / per_text * tokens + i % tokens] != static_cast<float>(shown);
    if ((!fixed_hides && parts.fixed[i] != 0) ||
        !(hides ? results[2][i] < kHiddenScore : results[2][i] == 0)) {
      return std::nullopt;
    }
  }
  return parts;
}

// Returns the new mask, or kNoTensor.
int32_t LookUpMask(GraphEditor& editor, int32_t mask, const TransformerContext& context) {
  const std::optional<Shape> open = context.ShapeOf(editor.tensor(mask));
  const Shape shape = editor.tensor(mask).shape;
  if (!open || shape.size() < 2) return kNoTensor;
  const auto source = FindMaskSource(editor, mask, int64_t{shape.front()} * shape.back());
  std::optional<MaskParts> parts =
      source ? ProbeMask(editor, *source, mask, context.runtime) : std::nullopt;
  if (!parts) return kNoTensor;
  Shape keys(shape.size(), 1);
  keys.front() = open->front();
  keys.back() = shape.back();
  Replacement with(editor, editor.producer(mask));
  const int32_t terms = AddLookup(editor, with, "terms", parts->table,
                                  AddMaskBits(editor, with, source->tensor, keys));
  if (std::ranges::min(parts->fixed) == 0) return terms;
  return with.Add(
      "all_terms",
      MakeNode(OpCode::kMinimum, {terms, with.Floats("fixed", shape, std::move(parts->fixed))}));
}

}  // namespace

std::optional<MaskSource> FindMaskSource(const GraphEditor& editor, int32_t mask, int64_t tokens) {
  std::optional<MaskSource> found;
  MaskSource way = {mask};
  while (way.nodes.size() < kMostMaskNodes) {
    const Tensor& tensor = editor.tensor(way.tensor);
    const bool holds_bits =
        tensor.type == DType::kBool || tensor.type == DType::kInt32 || tensor.type == DType::kInt64;
    if (holds_bits && tensor.size() == tokens) found = way;
    const int32_t id = editor.producer(way.tensor);
    // What is compared may hold any numbers, such as the tokens themselves.
    if (id < 0 || (found && IsComparison(editor.node(id).code))) break;
    std::vector<int32_t> computed = editor.node(id).inputs;
    std::erase_if(computed,
                  [&](int32_t t) { return t == kNoTensor || editor.tensor(t).is_constant(); });
    if (computed.size() != 1 || editor.node(id).code == OpCode::kEmbeddingLookup) break;
    way.nodes.push_back(id);
    way.tensor = computed[0];
  }
  return found;
}

int32_t AddMaskBits(GraphEditor& editor, Replacement& with, int32_t source, const Shape& shape) {
  const auto cast = [&](std::string_view step, int32_t input, DType type) {
    if (editor.tensor(input).type == type) return input;
    const int32_t output = with.Add(step, MakeNode(OpCode::kCast, {input}));
    editor.tensor(output).type = type;
    return output;
  };
  // By way of booleans, so that no value can lie outside the table.
  const int32_t bits = cast("bits", cast("flags", source, DType::kBool), DType::kInt32);
  return with.Add("bits_by_key", ReshapeNode(with, "bits_by_key_shape", bits, shape), shape);
}

int32_t AddLookup(GraphEditor& editor, Replacement& with, std::string_view step,
                  std::vector<float> table, int32_t indices) {
  Node lookup = LookupNode(with, Cat(step, "_table"), std::move(table), indices);
  return with.Add(step, std::move(lookup), editor.tensor(indices).open_shape());
}

int64_t LookUpMasks(Model& model, const TransformerContext& context) {
  return ForEachGraph(model, [&](GraphEditor& editor, int32_t) {
    // All layers usually share one mask.
    std::map<int32_t, int32_t> looked_up;
    int64_t changes = 0;
    for (const Attention& attention : FindAttentions(editor, context.runtime)) {
      if (attention.masking < 0) continue;
      const Node& sum = editor.node(attention.masking);
      const int32_t mask = sum.inputs[attention.mask_operand];
      const int32_t scores = sum.inputs[1 - attention.mask_operand];
      const std::optional<Shape> shape = context.ShapeOf(editor.tensor(sum.outputs[0]));
      if (!shape || editor.tensor(scores).size() != editor.tensor(sum.outputs[0]).size()) continue;
      Replacement with(editor, attention.masking);
      if (UniformValue(editor.tensor(mask)) == 0.0f && FusedActivation(sum) == Activation::kNone) {
        with.Finish(ReshapeNode(with, "shape", scores, *shape), "reshape");
        ++changes;
        continue;
      }
      const auto [found, added] = looked_up.try_emplace(mask);
      if (added) found->second = LookUpMask(editor, mask, context);
      if (found->second == kNoTensor) continue;
      editor.SetInput(attention.masking, attention.mask_operand, found->second);
      ++changes;
    }
    return changes;
  });
}

}  // namespace tflq
