#include <algorithm>

#include "converter/core/request.h"
#include "converter/reshape/passes.h"
#include "runtime/registry.h"

namespace tflq {

bool IsReadOnlyBy(const GraphEditor& editor, int32_t tensor, std::span<const int32_t> nodes) {
  return !editor.is_output(tensor) && std::ranges::all_of(editor.uses(tensor), [&](Use use) {
    return std::ranges::count(nodes, use.node) > 0;
  });
}

bool IsElementwise(const Node& node, const RuntimeOptions& runtime) {
  const OpDef& def = *FindOp(node, runtime);
  return node.outputs.size() == 1 &&
         (def.flow == Flow::kElementwise || def.flow == Flow::kRectifier ||
          def.flow == Flow::kClamp || def.broadcast_inputs != 0 || node.code == OpCode::kPow ||
          node.code == OpCode::kSign || node.code == OpCode::kSelect);
}

void MarkChanged(Tensor& tensor, std::string_view step) {
  tensor.name = Cat(tensor.name, "/", step);
  tensor.origin = tensor.origin.Step(step);
}

bool HaveOneChoice(const RewriteContext& context, const GraphEditor& editor,
                   const std::vector<int32_t>& ids) {
  const auto form = [&](int32_t id) {
    Choice choice = context.request->Of(editor.node(id));
    choice.reason.clear();
    return choice;
  };
  return std::ranges::all_of(ids, [&](int32_t id) { return form(id) == form(ids[0]); });
}

bool IsAskedInInt8(const RewriteContext& context, const Node& node) {
  return context.request->Of(node).precision == Precision::kInt8;
}

std::optional<Shape> AssumedShape(const Tensor& tensor) {
  const Shape& open = tensor.open_shape();
  if (tensor.size() == 0 ||
      (open.empty() ? !tensor.has_rank : std::count(open.begin() + 1, open.end(), -1) > 0))
    return std::nullopt;
  return open;
}

std::optional<Shape> ShapeUpToBatch(const Subgraph& graph, int32_t tensor) {
  return graph.tensors[tensor].is_resizable() ? std::nullopt : AssumedShape(graph.tensors[tensor]);
}

Node ReshapeNode(Replacement& with, std::string_view step, int32_t input, const Shape& shape) {
  Node node = MakeNode(OpCode::kReshape, {input, with.Ints(step, shape)});
  node.assumed_axes = ~0U;
  return node;
}

bool CanAddLayer(const RewriteContext& context, const Node& node) {
  const Choice& choice = context.request->Of(node);
  return choice.precision == Precision::kInt8 && choice.weight_bits == 8 && choice.per_channel;
}

Node DepthwiseNode(std::vector<int32_t> inputs) {
  Node node = MakeNode(OpCode::kDepthwiseConv2D, std::move(inputs));
  node.options =
      Attributes("DepthwiseConv2DOptions").Set("padding", static_cast<int64_t>(Padding::kValid));
  for (const char* field : {"stride_h", "stride_w", "depth_multiplier"}) node.options.Set(field, 1);
  return node;
}

Node DepthwiseNode(Replacement& with, int32_t input, const Shape& filter, float weight, float bias,
                   Activation activation) {
  Node node = DepthwiseNode(
      {input, with.Floats("weights", filter, std::vector(NumElements(filter), weight)),
       with.Floats("bias", {filter[3]}, std::vector(filter[3], bias))});
  SetActivation(node, activation);
  return node;
}

int32_t AddRowMean(GraphEditor& editor, Replacement& with, std::string_view step, int32_t input) {
  Shape shape = editor.tensor(input).open_shape();
  shape.back() = 1;
  const int32_t axis = with.Ints(Cat(step, "_axis"), {static_cast<int32_t>(shape.size()) - 1});
  return with.Add(step,
                  {.code = OpCode::kMean,
                   .inputs = {input, axis},
                   .options = Attributes("ReducerOptions").Set("keep_dims", 1)},
                  shape);
}

Node LeakyNode(int32_t input, float slope) {
  return {.code = OpCode::kLeakyRelu,
          .inputs = {input},
          .options = Attributes("LeakyReluOptions").Set("alpha", double{slope})};
}

Node LookupNode(Replacement& with, std::string_view step, std::vector<float> table,
                int32_t indices) {
  const Shape length = {static_cast<int32_t>(table.size())};
  return {.code = OpCode::kGather,
          .inputs = {with.Floats(step, length, std::move(table)), indices},
          .options = Attributes("GatherOptions").Set("axis", 0)};
}

std::optional<float> UniformValue(const Tensor& tensor) {
  if (tensor.type != DType::kFloat32 || !tensor.is_constant()) return std::nullopt;
  const std::span<const float> values = tensor.data.As<float>();
  if (std::ranges::count(values, values[0]) != std::ssize(values)) return std::nullopt;
  return values[0];
}

bool IsPerChannel(const Tensor& constant, const Tensor& like) {
  if (constant.shape.size() > like.shape.size()) return false;
  return constant.size() == 1 ||
         (constant.size() == constant.shape.back() && constant.size() == like.shape.back());
}

bool CanFuseActivation(const Node& node, Activation activation) {
  constexpr OpCode kFusing[] = {OpCode::kConv2D,
                                OpCode::kDepthwiseConv2D,
                                OpCode::kFullyConnected,
                                OpCode::kAdd,
                                OpCode::kSub,
                                OpCode::kMul,
                                OpCode::kMaxPool2D};
  return activation != Activation::kTanh && activation != Activation::kSignBit &&
         !node.options.table().empty() && std::ranges::count(kFusing, node.code) > 0;
}

void SetActivation(Node& node, Activation activation) {
  node.options.Set("fused_activation_function", static_cast<int64_t>(activation));
}

void MergeIntoProducer(GraphEditor& editor, int32_t id, int32_t producer) {
  editor.Erase(id);
  const Node& merged = editor.node(id);
  editor.Edit(producer, [&](Node& node) {
    node.outputs = merged.outputs;
    node.absorbed.push_back(merged.origin);
    node.absorbed.insert(node.absorbed.end(), merged.absorbed.begin(), merged.absorbed.end());
  });
}

bool Bypass(GraphEditor& editor, int32_t id, int32_t source) {
  const int32_t output = editor.node(id).outputs[0];
  if (editor.is_output(output) || editor.tensor(output).trained ||
      editor.tensor(source).is_variable)
    return false;
  editor.Erase(id);
  editor.ReplaceUses(output, source);
  return true;
}

std::optional<LayerEditor> LayerEditor::Of(GraphEditor& editor, int32_t id,
                                           const RewriteContext& context,
                                           const std::set<const uint8_t*>& shared) {
  if (id < 0) return std::nullopt;
  const OpDef& def = *FindOp(editor.node(id), context.runtime);
  const std::optional<WeightedLayer> layer = LayerOf(editor.graph(), editor.node(id), def);
  if (!layer || layer->weights->trained || shared.contains(layer->weights->data.data()) ||
      (layer->bias != nullptr && layer->bias->trained)) {
    return std::nullopt;
  }
  const Shape& output = editor.tensor(editor.node(id).outputs[0]).shape;
  if (output.empty() || output.back() != layer->outputs) return std::nullopt;
  return LayerEditor(editor, id, def, layer->outputs);
}

void LayerEditor::ScaleOutputs(std::span<const float> factors) {
  ScaleWeights(factors);
  const int32_t bias = takes_bias() ? editor_->node(id_).input(def_->weights.bias) : kNoTensor;
  if (bias == kNoTensor) return;
  const std::span<const float> old = editor_->tensor(bias).data.As<float>();
  std::vector<float> values(old.size());
  for (size_t o = 0; o < values.size(); ++o) values[o] = old[o] * factors[o % factors.size()];
  SetConstant(def_->weights.bias, editor_->tensor(bias), std::move(values));
}

void LayerEditor::ShiftOutputs(std::span<const float> terms) {
  const Node& node = editor_->node(id_);
  const int32_t bias = node.input(def_->weights.bias);
  const Tensor old =
      bias != kNoTensor
          ? editor_->tensor(bias)
          : ConstantTensor(Cat(editor_->tensor(node.outputs[0]).name, "/bias"), DType::kFloat32,
                           {static_cast<int32_t>(outputs_)}, std::vector<float>(outputs_));
  std::vector<float> values(outputs_);
  for (size_t o = 0; o < values.size(); ++o)
    values[o] = old.data.As<float>()[o] + terms[o % terms.size()];
  // A transposed convolution takes a bias from version 3 on.
  if (bias == kNoTensor && node.code == OpCode::kTransposeConv) {
    editor_->Edit(id_, [](Node& layer) { layer.version = std::max(layer.version, 3); });
  }
  SetConstant(def_->weights.bias, old, std::move(values));
}

void LayerEditor::ScaleInput(float factor) { ScaleWeights({&factor, 1}); }

void LayerEditor::MapInputs(std::span<const float> gain, std::span<const float> offset) {
  const WeightedLayer layer = *LayerOf(editor_->graph(), editor_->node(id_), *def_);
  std::vector<float> values(layer.weights->size()), terms(layer.outputs);
  for (int64_t o = 0; o < layer.outputs; ++o) {
    for (int64_t tap = 0; tap < layer.taps(); ++tap) {
      for (int64_t i = 0; i < layer.group_channels(); ++i) {
        const float weight = layer.weights->data.As<float>()[layer.Index(o, tap, i)];
        values[layer.Index(o, tap, i)] = weight * gain[layer.FirstChannel(o) + i];
        terms[o] += weight * offset[layer.FirstChannel(o) + i];
      }
    }
  }
  SetConstant(def_->weights.input, *layer.weights, std::move(values));
  ShiftOutputs(terms);
}

void LayerEditor::ScaleWeights(std::span<const float> factors) {
  const WeightedLayer layer = *LayerOf(editor_->graph(), editor_->node(id_), *def_);
  const std::span<const float> old = layer.weights->data.As<float>();
  std::vector<float> values(old.size());
  for (int64_t o = 0; o < layer.outputs; ++o) {
    const float factor = factors[o % factors.size()];
    for (int64_t tap = 0; tap < layer.taps(); ++tap) {
      for (int64_t i = 0; i < layer.group_channels(); ++i)
        values[layer.Index(o, tap, i)] = old[layer.Index(o, tap, i)] * factor;
    }
  }
  SetConstant(def_->weights.input, *layer.weights, std::move(values));
}

// As a new tensor, since biases are often shared.
void LayerEditor::SetConstant(int operand, Tensor tensor, std::vector<float> values) {
  tensor.data = Bytes::Of(std::move(values));
  const int32_t added = AddTensor(editor_->graph(), std::move(tensor));
  editor_->Edit(id_, [&](Node& node) {
    node.inputs.resize(std::max<size_t>(node.inputs.size(), operand + 1), kNoTensor);
    node.inputs[operand] = added;
  });
}

}  // namespace tflq
