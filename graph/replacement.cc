#include "graph/replacement.h"

#include <algorithm>
#include <utility>

#include "graph/pattern.h"

namespace tflq {
namespace {

// An extent of -1 may be anything, so a known extent above 1 decides.
Shape BroadcastShapes(Shape a, Shape b) {
  if (a.size() < b.size()) std::swap(a, b);
  for (size_t back = 1; back <= b.size(); ++back) {
    int32_t& extent = a[a.size() - back];
    const int32_t other = b[b.size() - back];
    if (extent == 1 || (extent < 0 && other != 1)) extent = other;
  }
  return a;
}

Shape Permuted(const Shape& shape, std::span<const int32_t> order) {
  Shape result;
  for (const int32_t axis : order) result.push_back(shape[axis]);
  return result;
}

Tensor InferOutput(const Subgraph& graph, const Node& node) {
  const Tensor& first = graph.tensors[node.inputs[0]];
  if (node.code == OpCode::kShape) {
    return {.type = DType::kInt32,
            .shape = {static_cast<int32_t>(first.shape.size())},
            .has_rank = true};
  }
  Tensor output = TensorLike(first, "", first.type);
  Shape open = first.open_shape();
  if (node.code == OpCode::kTranspose) {
    const std::span<const int32_t> order = graph.tensors[node.inputs[1]].data.As<int32_t>();
    output.shape = Permuted(first.shape, order);
    open = Permuted(open, order);
  } else {
    for (const int32_t input : node.inputs) {
      output.shape = BroadcastShapes(output.shape, graph.tensors[input].shape);
      open = BroadcastShapes(open, graph.tensors[input].open_shape());
    }
  }
  output.shape_signature = std::ranges::count(open, -1) > 0 ? open : Shape();
  return output;
}

// Axes may have moved, so any extent could be one that changes, unless a RESHAPE names it.
uint32_t UndeclaredAxes(const Subgraph& graph, const Node& node, const Tensor& output) {
  bool resizable = false;
  bool implied = false;
  for (const int32_t t : node.inputs) {
    if (t == kNoTensor) continue;
    const Tensor& input = graph.tensors[t];
    resizable |= node.code != OpCode::kReshape && input.is_resizable();
    for (size_t axis = 0; axis < std::min<size_t>(input.shape.size(), 32); ++axis)
      implied |= input.open_shape()[axis] < 0 && (input.undeclared_axes >> axis & 1) != 0;
  }
  uint32_t axes = 0;
  for (size_t axis = 0; axis < std::min<size_t>(output.shape.size(), 32); ++axis)
    axes |= (output.open_shape()[axis] < 0 ? implied : resizable) ? 1U << axis : 0;
  return axes;
}

// Gives a new tensor's open extents the values that they have at the file's input shapes.
void ResolveOpenExtents(const Node& node, const Tensor& input, const Tensor& root, Shape& shape) {
  const bool follows_from_size = IsReshape(node.code) && std::ranges::count(shape, -1) == 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] >= 0) continue;
    shape[axis] = 1;
    for (const Tensor* like : {&root, &input}) {
      if (like->shape.size() == shape.size() && like->open_shape()[axis] < 0)
        shape[axis] = like->shape[axis];
    }
    if (!follows_from_size) continue;
    shape[axis] = 1;
    shape[axis] = static_cast<int32_t>(
        std::clamp<int64_t>(input.size() / std::max<int64_t>(NumElements(shape), 1), 1, INT32_MAX));
  }
}

}  // namespace

Node MakeNode(OpCode code, std::vector<int32_t> inputs, Activation activation) {
  Node node = {.code = code, .inputs = std::move(inputs)};
  const auto fusing = [&](const char* table) {
    return Attributes(table).Set("fused_activation_function", static_cast<int64_t>(activation));
  };
  if (code == OpCode::kAdd) node.options = fusing("AddOptions");
  if (code == OpCode::kSub) node.options = fusing("SubOptions");
  if (code == OpCode::kMul) node.options = fusing("MulOptions");
  if (code == OpCode::kMaximum || code == OpCode::kMinimum) {
    node.options = Attributes("MaximumMinimumOptions");
  }
  if (code == OpCode::kSoftmax) node.options = Attributes("SoftmaxOptions").Set("beta", 1.0);
  if (code == OpCode::kShape) {
    node.options = Attributes("ShapeOptions").Set("out_type", static_cast<int64_t>(DType::kInt32));
  }
  return node;
}

Replacement::Replacement(GraphEditor& editor, std::vector<int32_t> matched)
    : editor_(editor), matched_(std::move(matched)), output_(editor.node(matched_[0]).outputs[0]) {}

int32_t Replacement::Floats(std::string_view step, Shape shape, std::vector<float> values) {
  return AddStepTensor(step,
                       ConstantTensor("", DType::kFloat32, std::move(shape), std::move(values)));
}

int32_t Replacement::Ints(std::string_view step, std::vector<int32_t> values) {
  Shape shape = {static_cast<int32_t>(values.size())};
  return AddStepTensor(step,
                       ConstantTensor("", DType::kInt32, std::move(shape), std::move(values)));
}

int32_t Replacement::Add(std::string_view step, Node node) {
  Tensor output = InferOutput(editor_.graph(), node);
  return AddStepNode(step, std::move(node), std::move(output));
}

int32_t Replacement::Add(std::string_view step, Node node, Shape shape) {
  const DType type = editor_.tensor(node.inputs[0]).type;
  Tensor output = {.type = type, .shape = shape, .has_rank = true};
  if (std::ranges::count(shape, -1) > 0) output.shape_signature = std::move(shape);
  ResolveOpenExtents(node, editor_.tensor(node.inputs[0]), editor_.tensor(output_), output.shape);
  return AddStepNode(step, std::move(node), std::move(output));
}

void Replacement::Finish(Node node, std::string_view step) {
  const int32_t root = matched_[0];
  node.outputs = editor_.node(root).outputs;
  editor_.Replace(root, std::move(node));

  // A node that is matched twice can become unused only after its second reader.
  std::vector<Origin> absorbed;
  for (const int32_t id : std::span(matched_).subspan(1)) {
    const Node& inner = editor_.node(id);
    const auto unused = [&](int32_t tensor) { return editor_.IsUnused(tensor); };
    if (editor_.erased(id) || !std::ranges::all_of(inner.outputs, unused)) continue;
    absorbed.push_back(inner.origin);
    absorbed.insert(absorbed.end(), inner.absorbed.begin(), inner.absorbed.end());
    editor_.Erase(id);
  }
  editor_.Edit(root, [&](Node& last) {
    last.origin = last.origin.Step(step);
    last.absorbed.insert(last.absorbed.end(), absorbed.begin(), absorbed.end());
  });
}

int32_t Replacement::AddStepTensor(std::string_view step, Tensor tensor) {
  const Tensor& owner = editor_.tensor(output_);
  tensor.name = Cat(owner.name, "/", step);
  tensor.origin = owner.origin.Step(step);
  return AddTensor(editor_.graph(), std::move(tensor));
}

int32_t Replacement::AddStepNode(std::string_view step, Node node, Tensor output) {
  const Node& root = editor_.node(matched_[0]);
  output.undeclared_axes = UndeclaredAxes(editor_.graph(), node, output);
  const int32_t result = AddStepTensor(step, std::move(output));
  node.outputs = {result};
  node.origin = root.origin.Step(step);
  node.region = root.region;
  editor_.InsertBefore(matched_[0], std::move(node));
  return result;
}

}  // namespace tflq
