#include "converter/normalize/rewrite.h"

#include <set>

#include "graph/edit.h"

namespace tflq {
namespace {

std::string NameAfter(const Subgraph& graph, int32_t owner, std::string_view suffix) {
  return Cat(graph.tensors[owner].name, "/", suffix);
}

}  // namespace

Node Identity(int32_t from, int32_t to) {
  return {.code = OpCode::kCast, .inputs = {from}, .outputs = {to}};
}

bool IsIdentity(const Subgraph& graph, const Node& node) {
  if (node.code != OpCode::kCast) return false;
  const Tensor& from = graph.tensors[node.inputs[0]];
  const Tensor& to = graph.tensors[node.outputs[0]];
  return from.type == to.type && from.quant.scale == to.quant.scale &&
         from.quant.zero_point == to.quant.zero_point;
}

Node BinaryNode(OpCode code, int32_t left, int32_t right, int32_t output, Activation activation) {
  Attributes options("MaximumMinimumOptions");
  if (code == OpCode::kAdd || code == OpCode::kMul) {
    options = Attributes(code == OpCode::kAdd ? "AddOptions" : "MulOptions");
    options.Set("fused_activation_function", static_cast<int64_t>(activation));
  }
  return {
      .code = code, .inputs = {left, right}, .outputs = {output}, .options = std::move(options)};
}

int32_t AddScalar(Subgraph& graph, int32_t owner, std::string_view suffix, float value) {
  return AddTensor(graph, ConstantTensor(NameAfter(graph, owner, suffix), DType::kFloat32, {},
                                         std::vector{value}));
}

int32_t AddInts(Subgraph& graph, int32_t owner, std::string_view suffix,
                std::vector<int32_t> values) {
  Shape shape = {static_cast<int32_t>(values.size())};
  return AddTensor(graph, ConstantTensor(NameAfter(graph, owner, suffix), DType::kInt32,
                                         std::move(shape), std::move(values)));
}

int32_t AddStep(Subgraph& graph, int32_t owner, std::string_view suffix) {
  const Tensor& like = graph.tensors[owner];
  return AddTensor(graph, TensorLike(like, NameAfter(graph, owner, suffix), like.type));
}

int32_t AddShapeOf(Subgraph& graph, int32_t tensor, int32_t owner, std::vector<Node>& nodes) {
  const int32_t shape =
      AddTensor(graph, {.name = NameAfter(graph, owner, "shape"),
                        .type = DType::kInt32,
                        .shape = {static_cast<int32_t>(graph.tensors[tensor].shape.size())},
                        .has_rank = true});
  nodes.push_back(
      {.code = OpCode::kShape,
       .inputs = {tensor},
       .outputs = {shape},
       .options = Attributes("ShapeOptions").Set("out_type", static_cast<int64_t>(DType::kInt32))});
  return shape;
}

bool IsQuantized(const Tensor& tensor) {
  // Old converters left scales on float tensors and on indices, where they mean nothing.
  return tensor.quant.quantized() && BoundsOf(tensor.type).hi != 0 && TypeBits(tensor.type) <= 16;
}

bool IsNarrowFloat(DType type) { return type == DType::kFloat16 || type == DType::kBfloat16; }

std::vector<int32_t> DataInputs(const Node& node, const OpDef& def) {
  std::vector<int32_t> inputs;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] != kNoTensor && HasInput(def.data_inputs, i)) {
      inputs.push_back(node.inputs[i]);
    }
  }
  return inputs;
}

int64_t ConstantBytes(const Model& model) {
  std::set<const uint8_t*> seen;
  int64_t bytes = 0;
  for (const Subgraph& graph : model.subgraphs) {
    for (const Tensor& tensor : graph.tensors) {
      if (seen.insert(tensor.data.data()).second) bytes += static_cast<int64_t>(tensor.data.size());
    }
  }
  return bytes;
}

}  // namespace tflq
