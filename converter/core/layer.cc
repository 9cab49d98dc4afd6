#include "converter/core/layer.h"

#include "converter/core/roles.h"

namespace tflq {
namespace {

bool SetDimensions(const Node& node, const Shape& input, WeightedLayer& layer) {
  const Shape& shape = layer.weights->shape;
  if (layer.layout == WeightLayout::kDense || layer.layout == WeightLayout::kMatrix) {
    if (shape.size() != 2 || node.options.Bool("adj_x")) return false;
    const bool rows_are_outputs =
        layer.layout == WeightLayout::kDense || node.options.Bool("adj_y");
    layer.outputs = shape[rows_are_outputs ? 0 : 1];
    layer.in_channels = shape[rows_are_outputs ? 1 : 0];
    layer.output_stride = rows_are_outputs ? layer.in_channels : 1;
    layer.channel_stride = rows_are_outputs ? 1 : layer.outputs;
    return true;
  }
  if (shape.size() != 4 || input.size() != 4 || input[3] <= 0) return false;
  layer.filter_h = shape[1];
  layer.filter_w = shape[2];
  layer.in_channels = input[3];
  layer.tap_stride = shape[3];
  if (layer.layout == WeightLayout::kDepthwise) {
    layer.outputs = shape[3];
    layer.groups = layer.in_channels;
    layer.output_stride = 1;
    return shape[0] == 1 && layer.outputs % layer.groups == 0;
  }
  layer.outputs = shape[0];
  layer.groups = layer.in_channels / shape[3];
  layer.output_stride = layer.taps() * shape[3];
  layer.channel_stride = 1;
  return layer.in_channels % shape[3] == 0 && layer.outputs % layer.groups == 0;
}

}  // namespace

std::optional<WeightedLayer> LayerOf(const Subgraph& graph, const Node& node, const OpDef& def) {
  WeightedLayer layer = {.layout = def.weights.layout, .weights = WeightsOf(graph, node, def)};
  const std::vector<int> data = DataOperands(graph, node, def);
  if (def.flow != Flow::kDotProduct || layer.weights == nullptr || data.size() != 1)
    return std::nullopt;
  layer.input_operand = data[0];
  layer.input = node.inputs[data[0]];
  const Tensor& input = graph.tensors[layer.input];
  if (input.is_constant() || input.size() == 0 || !SetDimensions(node, input.shape, layer))
    return std::nullopt;
  if (def.weights.bias >= 0 && node.input(def.weights.bias) != kNoTensor) {
    layer.bias = &graph.tensors[node.inputs[def.weights.bias]];
    if (!layer.bias->is_constant() || layer.bias->type != DType::kFloat32 ||
        layer.bias->size() != layer.outputs)
      return std::nullopt;
  }
  return layer;
}

std::set<const uint8_t*> SharedConstants(const Model& model) {
  std::set<const uint8_t*> read;
  std::set<const uint8_t*> shared;
  for (const Subgraph& graph : model.subgraphs) {
    for (const Node& node : graph.nodes) {
      for (const int32_t input : node.inputs) {
        if (input == kNoTensor || !graph.tensors[input].is_constant()) continue;
        if (!read.insert(graph.tensors[input].data.data()).second)
          shared.insert(graph.tensors[input].data.data());
      }
    }
  }
  return shared;
}

}  // namespace tflq
