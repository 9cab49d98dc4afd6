#include "converter/transformer/nodes.h"

#include <algorithm>

#include "converter/reshape/passes.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// The values of a constant list of axes, counted from the front. Empty if it is not constant.
std::vector<int32_t> AxesOf(const Tensor& list, size_t rank) {
  if (list.type != DType::kInt32) return {};
  std::vector<int32_t> axes(list.data.As<int32_t>().begin(), list.data.As<int32_t>().end());
  for (int32_t& axis : axes) axis += axis < 0 ? static_cast<int32_t>(rank) : 0;
  return axes;
}

}  // namespace

int32_t WidthOf(const Tensor& tensor) { return tensor.shape.empty() ? 1 : tensor.shape.back(); }

Shape WithWidth(Shape shape, int32_t width) {
  if (!shape.empty()) shape.back() = width;
  return shape;
}

std::vector<int> ComputedOperands(const GraphEditor& editor, const Node& node) {
  std::vector<int> operands;
  for (int i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] == kNoTensor) continue;
    const Tensor& input = editor.tensor(node.inputs[i]);
    if (input.type == DType::kFloat32 && !input.is_constant()) operands.push_back(i);
  }
  return operands;
}

bool MovesWholeRows(const GraphEditor& editor, const Node& node) {
  const int32_t data = node.input(node.code == OpCode::kEmbeddingLookup ? 1 : 0);
  if (node.outputs.size() != 1 || data == kNoTensor) return false;
  const Tensor& input = editor.tensor(data);
  const size_t rank = input.shape.size();
  if (rank == 0 || WidthOf(input) != WidthOf(editor.tensor(node.outputs[0]))) return false;
  const auto last = static_cast<int32_t>(rank) - 1;
  const auto listed = [&](int operand) {
    return AxesOf(editor.tensor(node.inputs[operand]), rank);
  };
  switch (node.code) {
    case OpCode::kTranspose:
      return !listed(1).empty() && listed(1).back() == last;
    case OpCode::kMean:
      return !listed(1).empty() && std::ranges::count(listed(1), last) == 0;
    case OpCode::kGather:
    case OpCode::kConcatenation:
      return node.options.Int("axis") != last && node.options.Int("axis") != -1 &&
             FusedActivation(node) == Activation::kNone;
    case OpCode::kStridedSlice: {
      const Tensor& strides = editor.tensor(node.inputs[3]);
      return strides.type == DType::kInt32 && strides.is_constant() &&
             strides.data.As<int32_t>().back() == 1 &&
             (node.options.Int("shrink_axis_mask") >> last) == 0;
    }
    case OpCode::kSlice:
    case OpCode::kPad:
    case OpCode::kEmbeddingLookup:
      return true;
    default:
      return IsReshape(node.code);
  }
}

std::optional<Excerpt> ExcerptOf(const GraphEditor& editor, std::vector<int32_t> nodes,
                                 const std::vector<int32_t>& inputs,
                                 const std::vector<int32_t>& outputs,
                                 const RuntimeOptions& runtime) {
  // Trials on empty values show nothing, and their callers read the first result.
  const auto is_empty = [&](int32_t t) { return editor.tensor(t).size() == 0; };
  if (std::ranges::any_of(inputs, is_empty) || std::ranges::any_of(outputs, is_empty))
    return std::nullopt;
  std::ranges::sort(nodes);
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  std::vector<Node> copies;
  for (const int32_t id : nodes) copies.push_back(editor.node(id));
  absl::StatusOr<Excerpt> excerpt =
      Excerpt::Of(editor.graph(), std::move(copies), inputs, outputs, runtime);
  if (!excerpt.ok()) return std::nullopt;
  return *std::move(excerpt);
}

std::optional<DenseWeights> DenseAt(const GraphEditor& editor, int32_t id) {
  if (id < 0 || editor.node(id).code != OpCode::kFullyConnected) return std::nullopt;
  const Node& node = editor.node(id);
  const auto is_plain = [&](int32_t t) {
    const Tensor& tensor = editor.tensor(t);
    return tensor.is_constant() && tensor.type == DType::kFloat32 && !tensor.sparsity;
  };
  const Tensor& matrix = editor.tensor(node.inputs[1]);
  if (!is_plain(node.inputs[1]) || matrix.shape.size() != 2 ||
      WidthOf(editor.tensor(node.inputs[0])) != matrix.shape[1]) {
    return std::nullopt;
  }
  DenseWeights weights = {matrix.shape[0], matrix.shape[1], matrix.data};
  if (node.input(2) == kNoTensor) return weights;
  if (!is_plain(node.inputs[2]) || editor.tensor(node.inputs[2]).size() != weights.units)
    return std::nullopt;
  const std::span<const float> bias = editor.tensor(node.inputs[2]).data.As<float>();
  weights.bias.assign(bias.begin(), bias.end());
  return weights;
}

// As new tensors, since other layers may read the old ones.
void SetWeights(GraphEditor& editor, int32_t id, const DenseWeights& weights) {
  Tensor matrix = editor.tensor(editor.node(id).inputs[1]);
  const std::string name = matrix.name;
  if (matrix.data.data() != weights.matrix.data()) {
    matrix.data = weights.matrix;
    editor.SetInput(id, 1, AddTensor(editor.graph(), std::move(matrix)));
  }
  if (weights.bias.empty()) return;
  const int32_t old = editor.node(id).input(2);
  const int32_t bias = AddTensor(
      editor.graph(), ConstantTensor(old == kNoTensor ? name + "/bias" : editor.tensor(old).name,
                                     DType::kFloat32, {weights.units}, weights.bias));
  editor.Edit(id, [&](Node& node) {
    node.inputs.resize(3);
    node.inputs[2] = bias;
  });
}

Node DenseNode(GraphEditor& editor, Replacement& with, std::string_view step, int32_t input,
               const DenseWeights& weights) {
  const int32_t matrix = with.Floats(Cat(step, "_weights"), {weights.units, weights.depth}, {});
  editor.tensor(matrix).data = weights.matrix;
  const int32_t bias = weights.bias.empty()
                           ? kNoTensor
                           : with.Floats(Cat(step, "_bias"), {weights.units}, weights.bias);
  Node node = {.code = OpCode::kFullyConnected,
               .version = 5,
               .inputs = {input, matrix, bias},
               .options = Attributes("FullyConnectedOptions").Set("keep_num_dims", 1)};
  SetActivation(node, Activation::kNone);
  return node;
}

int32_t AddDense(GraphEditor& editor, Replacement& with, std::string_view step, int32_t input,
                 const DenseWeights& weights) {
  const Shape shape = WithWidth(editor.tensor(input).open_shape(), weights.units);
  return with.Add(step, DenseNode(editor, with, step, input, weights), shape);
}

Node MatrixProductNode(int32_t left, int32_t right, bool transposes_right) {
  return {.code = OpCode::kBatchMatmul,
          .inputs = {left, right},
          .options = Attributes("BatchMatMulOptions").Set("adj_y", int64_t{transposes_right})};
}

int32_t AddReshape(GraphEditor& editor, Replacement& with, std::string_view step, int32_t input,
                   const Shape& shape) {
  if (editor.tensor(input).open_shape() == shape) return input;
  return with.Add(step, ReshapeNode(with, Cat(step, "_shape"), input, shape), shape);
}

int32_t AddMeanOfSquares(GraphEditor& editor, Replacement& with, std::string_view step,
                         int32_t input) {
  const int32_t squares = with.Add(Cat(step, "_terms"), MakeNode(OpCode::kMul, {input, input}));
  return WidthOf(editor.tensor(input)) == 1 ? squares : AddRowMean(editor, with, step, squares);
}

int32_t AddSumOfSquares(GraphEditor& editor, Replacement& with, std::string_view step,
                        int32_t input) {
  const Shape shape = editor.tensor(input).open_shape();
  const int32_t width = shape.back();
  if (ShapeUpToBatch(editor.graph(), input)) {
    const auto count = shape[0] < 0 ? -1 : static_cast<int32_t>(NumElements(shape) / width);
    const int32_t rows = AddReshape(editor, with, Cat(step, "_rows"), input, {count, 1, width});
    const int32_t sums =
        with.Add(Cat(step, "_products"), MatrixProductNode(rows, rows, true), {count, 1, 1});
    return AddReshape(editor, with, step, sums, WithWidth(shape, 1));
  }
  // RESHAPE can leave only one extent open.
  const auto axis = static_cast<int32_t>(shape.size()) - 1;
  Shape split = shape;
  split.insert(split.begin() + axis, 1);
  const int32_t rows = with.Add(
      Cat(step, "_rows"),
      MakeNode(OpCode::kExpandDims, {input, with.Ints(Cat(step, "_axis"), {axis})}), split);
  const int32_t sums =
      with.Add(Cat(step, "_products"), MatrixProductNode(rows, rows, true), WithWidth(split, 1));
  return with.Add(
      step,
      {.code = OpCode::kSqueeze,
       .inputs = {sums},
       .options = Attributes("SqueezeOptions").Set("squeeze_dims", std::vector<int64_t>{axis})},
      WithWidth(shape, 1));
}

}  // namespace tflq
