#include <map>

#include "converter/core/roles.h"
#include "converter/core/weights.h"
#include "converter/plan/weight_sets.h"
#include "converter/quantize/apply_plan.h"
#include "graph/constants.h"
#include "graph/edit.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

class OperandQuantizer {
 public:
  OperandQuantizer(const Subgraph& source, const NodeWeights& weights, GraphEditor& editor)
      : source_(source), weights_(weights), editor_(editor), graph_(editor.graph()) {}

  void Quantize(int32_t id, const OpDef& def, const NodePlan& plan) {
    current_ = id;
    editor_.Edit(id, [&](Node& node) { Quantize(node, def, plan); });
  }

 private:
  void Quantize(Node& node, const OpDef& def, const NodePlan& plan) {
    const Precision precision = plan.choice.precision;
    if (precision == Precision::kFloat16) return NarrowToHalf(node, def);
    if (weights_[node.float_node]) QuantizeWeights(node, def, plan, *weights_[node.float_node]);
    if (IsInteger(precision) && def.weights.bias >= 0) QuantizeBias(node, def, plan);
    QuantizePrivateOperands(node, plan);
    if (def.adjust_options != nullptr && precision != Precision::kWeightOnly)
      def.adjust_options(graph_, node);
  }

  int32_t Twin(int32_t tensor, DType type) {
    return AddTensor(graph_, TensorLike(graph_.tensors[tensor], graph_.tensors[tensor].name, type));
  }

  int32_t BehindDequantize(int32_t stored) {
    const auto [found, added] = widened_.try_emplace(stored);
    if (added) {
      found->second = Twin(stored, DType::kFloat32);
      graph_.tensors[found->second].name += "_float";
      editor_.InsertBefore(current_, ConversionNode(stored, found->second, DType::kFloat32));
    }
    return found->second;
  }

  void QuantizeWeights(Node& node, const OpDef& def, const NodePlan& plan,
                       const StoredWeights& weights) {
    int32_t& operand = node.inputs[WeightsOperand(def)];
    const auto [found, added] = stored_weights_.try_emplace({operand, &weights});
    if (added) weights.WriteTo(graph_, found->second = Twin(operand, DType::kInt8));
    operand = plan.choice.precision == Precision::kWeightOnly ? BehindDequantize(found->second)
                                                              : found->second;
  }

  // Each use gets a bias of its own, since the scale depends on the input's. A missing one is added
  // where the kernel needs it.
  void QuantizeBias(Node& node, const OpDef& def, const NodePlan& plan) {
    const Tensor& weights = graph_.tensors[node.inputs[def.weights.input]];
    const std::vector<float> scales = weights.quant.scale;
    std::span<const float> bias = FloatBias(source_, source_.nodes[node.float_node], def);
    std::vector<float> zeros;
    std::string name = weights.name + "_bias";
    if (bias.empty()) {
      // Without one, LiteRT sums an int16 dense layer in 32 bits, which can wrap.
      const bool wide_sum =
          plan.choice.precision == Precision::kInt16 && def.weights.layout == WeightLayout::kDense;
      if ((!def.weights.bias_required && !wide_sum) || def.weights.axis >= weights.shape.size())
        return;
      zeros.resize(weights.shape[def.weights.axis]);
      bias = zeros;
    } else {
      name = graph_.tensors[node.inputs[def.weights.bias]].name;
    }
    Tensor stored = {.name = std::move(name), .has_rank = true};
    StoreBias(bias, DataEncoding(plan, def), scales, stored);
    node.inputs.resize(std::max<size_t>(node.inputs.size(), def.weights.bias + 1), kNoTensor);
    node.inputs[def.weights.bias] = AddTensor(graph_, std::move(stored));
  }

  void QuantizePrivateOperands(Node& node, const NodePlan& plan) {
    for (const OperandPlan& operand : plan.private_operands.inputs) {
      int32_t& index = node.inputs[operand.input];
      const Bytes values = graph_.tensors[index].data;
      if (!values.empty()) index = Twin(index, operand.type);
      Tensor& tensor = graph_.tensors[index];
      tensor.type = operand.type;
      tensor.quant = QuantParams::Of(operand.params);
      if (values.empty()) continue;
      tensor.data = Encode(values.As<float>(), {operand.type, operand.params});
      if (plan.choice.precision == Precision::kWeightOnly) index = BehindDequantize(index);
    }
    if (plan.private_operands.intermediates.empty()) return;
    node.intermediates.clear();
    for (const Tensor& tensor : plan.private_operands.intermediates)
      node.intermediates.push_back(AddTensor(graph_, tensor));
  }

  void NarrowToHalf(Node& node, const OpDef& def) {
    const Node& original = source_.nodes[node.float_node];
    for (int i = 0; i < node.inputs.size(); ++i) {
      const Role role = RoleOf(source_, original, def, i, Precision::kFloat16);
      // Biases and other vectors are small, and their precision counts.
      if (role == Role::kOther || !source_.tensors[original.inputs[i]].is_constant() ||
          source_.tensors[original.inputs[i]].shape.size() < 2) {
        continue;
      }
      const auto [found, added] = halves_.try_emplace(node.inputs[i]);
      if (added) {
        const std::span<const float> values = source_.tensors[original.inputs[i]].data.As<float>();
        std::vector<uint16_t> halves(values.size());
        std::ranges::transform(values, halves.begin(), FloatToHalf);
        found->second = Twin(node.inputs[i], DType::kFloat16);
        graph_.tensors[found->second].data = Bytes::Of(std::move(halves));
      }
      node.inputs[i] = BehindDequantize(found->second);
    }
  }

  const Subgraph& source_;
  const NodeWeights& weights_;
  GraphEditor& editor_;
  Subgraph& graph_;
  int32_t current_ = -1;
  // Shared constants stay shared.
  std::map<std::pair<int32_t, const StoredWeights*>, int32_t> stored_weights_;
  std::map<int32_t, int32_t> halves_;
  std::map<int32_t, int32_t> widened_;
};

}  // namespace

void QuantizeOperands(const Subgraph& source, const GraphPlan& plan, const NodeWeights& weights,
                      const RuntimeOptions& runtime, GraphEditor& editor) {
  OperandQuantizer quantizer(source, weights, editor);
  for (int32_t id = 0; id < plan.nodes.size(); ++id) {
    const Precision precision = plan.nodes[id].choice.precision;
    if (precision == Precision::kFloat || precision == Precision::kUntouched) continue;
    quantizer.Quantize(id, *FindOp(editor.node(id), runtime), plan.nodes[id]);
  }
}

}  // namespace tflq
