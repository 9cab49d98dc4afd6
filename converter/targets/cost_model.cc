#include "converter/targets/cost_model.h"

#include <algorithm>

#include "graph/query.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// From about this many rows on, a dense layer's time follows its multiply-adds.
constexpr int64_t kFewRows = 8;
// What calling an operator costs, whatever its size: the order of magnitude in both runtimes.
constexpr double kCallNanoseconds = 200;

struct Work {
  double units = 0;
  CostVariant variant = CostVariant::kUsual;
  // The row to use if the operator has none.
  std::string_view like;
};

Work WorkOf(const Subgraph& graph, const Node& node, const OpDef& def) {
  const Tensor& output = graph.tensors[node.outputs[0]];
  const auto size = static_cast<double>(output.size());
  if (def.flow == Flow::kDotProduct && node.input(def.weights.input) != kNoTensor &&
      !output.shape.empty() && size > 0) {
    const Tensor& weights = graph.tensors[node.inputs[def.weights.input]];
    const double depth = static_cast<double>(weights.size()) / output.shape.back();
    switch (def.weights.layout) {
      case WeightLayout::kDepthwise:
        return {size * depth,
                depth > kMostFastTaps ? CostVariant::kLargeWindow : CostVariant::kUsual};
      case WeightLayout::kDense:
        return {size * depth,
                size < kFewRows * output.shape.back() ? CostVariant::kVector : CostVariant::kUsual};
      case WeightLayout::kMatrix: {
        const double matrices = NumElements(
            std::span(weights.shape).first(std::max<size_t>(weights.shape.size(), 2) - 2));
        return {size * depth / std::max(matrices, 1.0),
                weights.is_constant() ? CostVariant::kConstant : CostVariant::kUsual};
      }
      case WeightLayout::kTransposed:
        return {
            size * depth /
            std::max<double>(node.options.Int("stride_h", 1) * node.options.Int("stride_w", 1), 1)};
      default:
        return {size * depth, CostVariant::kUsual, "CONV_2D"};
    }
  }
  double largest = size;
  double weights = 0;
  for (const int32_t input : node.inputs) {
    if (input == kNoTensor) continue;
    const Tensor& operand = graph.tensors[input];
    if (!operand.is_constant()) largest = std::max(largest, static_cast<double>(operand.size()));
    if (operand.is_constant() && operand.shape.size() > 1)
      weights += static_cast<double>(operand.size());
  }
  if (def.plan_operands != nullptr && !output.shape.empty() && size > 0) {
    return {weights * size / output.shape.back(), CostVariant::kUsual,
            "UNIDIRECTIONAL_SEQUENCE_LSTM"};
  }
  if (def.flow == Flow::kCopy || def.flow == Flow::kConversion)
    return {size, CostVariant::kUsual, "CONCATENATION"};
  return {largest, CostVariant::kUsual, "ADD"};
}

// An index into CostRow::nanoseconds.
int FormIndex(const Subgraph& graph, const Node& node, const OpDef& def) {
  const auto has = [&](DType type, bool constant) {
    return std::ranges::any_of(node.inputs, [&](int32_t t) {
      return t != kNoTensor && graph.tensors[t].type == type &&
             graph.tensors[t].quant.quantized() && graph.tensors[t].is_constant() == constant;
    });
  };
  const DType result = graph.tensors[node.outputs[0]].type;
  if (has(DType::kInt8, false) && def.plan_operands != nullptr) return 1;
  if (has(DType::kInt16, false) || result == DType::kInt16) return 2;
  if (has(DType::kInt8, false) || result == DType::kInt8) return 1;
  return has(DType::kInt8, true) || has(DType::kInt4, true) || has(DType::kInt2, true) ? 3 : 0;
}

}  // namespace

double Nanoseconds(CostTable costs, const Subgraph& graph, const Node& node,
                   const RuntimeOptions& runtime) {
  const OpDef* def = FindOp(node, runtime);
  // Stored weights are widened once, when the model is loaded.
  if (def == nullptr || node.outputs.empty() || def->flow == Flow::kShapeOnly ||
      def->flow == Flow::kCall ||
      (def->flow == Flow::kConversion && graph.tensors[node.inputs[0]].is_constant())) {
    return 0;
  }
  const Work work = WorkOf(graph, node, *def);
  const int form = FormIndex(graph, node, *def);
  const std::string type = OpName(node);
  for (const std::string_view name : {std::string_view(type), work.like}) {
    for (const CostRow& row : costs) {
      if (row.type != name || row.variant != work.variant) continue;
      return kCallNanoseconds +
             work.units * (row.nanoseconds[form] > 0 ? row.nanoseconds[form] : row.nanoseconds[0]);
    }
  }
  return kCallNanoseconds;
}

double Nanoseconds(CostTable costs, const Model& model, const RuntimeOptions& runtime) {
  double total = 0;
  for (const Subgraph& graph : model.subgraphs) {
    for (const Node& node : graph.nodes) total += Nanoseconds(costs, graph, node, runtime);
  }
  return total;
}

}  // namespace tflq
