#include "runtime/ops/weighted/traits.h"

#include <algorithm>

namespace tflq {
namespace {

constexpr char kBiasType[] = "quantized_bias_type";
constexpr int64_t kInt32Code = static_cast<int64_t>(DType::kInt32);

}  // namespace

LayerForm FormOf(const Subgraph& graph, const Node& node, LayerInputs inputs) {
  const DType data = graph.tensors[node.inputs[inputs.data]].type;
  const Tensor& weights = graph.tensors[node.inputs[inputs.weights]];
  const int32_t bias = node.input(inputs.bias);
  return {.int8 = data == DType::kInt8,
          .int16 = data == DType::kInt16,
          .dynamic = data == DType::kFloat32 && TypeBits(weights.type) <= 8,
          .int4 = weights.type == DType::kInt4,
          .int2 = weights.type == DType::kInt2,
          .per_channel = weights.quant.per_channel(),
          .int32_bias = bias != kNoTensor && graph.tensors[bias].type == DType::kInt32,
          .names_bias_type = node.options.Int(kBiasType) != 0};
}

int HighestVersion(std::initializer_list<std::pair<bool, int>> versions) {
  int highest = 1;
  for (const auto& [applies, version] : versions) {
    if (applies) highest = std::max(highest, version);
  }
  return highest;
}

void NameBiasType(const Subgraph& graph, Node& node, LayerInputs inputs) {
  const LayerForm form = FormOf(graph, node, inputs);
  const bool needed = form.int16 && form.int32_bias;
  if (needed || form.names_bias_type) node.options.Set(kBiasType, needed ? kInt32Code : 0);
}

absl::Status CheckBiasTypeIsNamed(const PrepareContext& context, LayerInputs inputs) {
  const LayerForm form = FormOf(context.graph(), context.node(), inputs);
  TFLQ_ENSURE(context.runtime().rounding != Runtime::kLiteRt || !form.int16 || !form.int32_bias ||
                  context.options().Int(kBiasType) == kInt32Code,
              "LiteRT would read the int32 bias as int64, since quantized_bias_type is not INT32");
  return absl::OkStatus();
}

std::string ComputedBias(const Subgraph& graph, const Node& node, LayerInputs inputs) {
  const int32_t bias = node.input(inputs.bias);
  if (bias == kNoTensor || graph.tensors[bias].is_constant()) return "";
  return "its bias is computed while the model runs";
}

std::string ComputedOperand(const Subgraph& graph, const Node& node, LayerInputs inputs) {
  if (graph.tensors[node.inputs[inputs.weights]].is_constant())
    return ComputedBias(graph, node, inputs);
  return "its weights are computed while the model runs";
}

}  // namespace tflq
