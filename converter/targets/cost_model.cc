#include "converter/targets/cost_model.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "converter/core/layer.h"
#include "converter/targets/xnnpack.h"
#include "graph/pattern.h"
#include "graph/query.h"
#include "runtime/ops/special/transpose_conv_bias.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// What calling an operator costs, whatever its size. Outside XNNPACK, that includes leaving the
// delegate and entering it again.
constexpr double kDelegatedCallNanoseconds = 40;
constexpr double kCallNanoseconds = 200;

// The amounts that a Price is for. In a layer, `units` and `runs` are for one channel.
struct Work {
  double units = 0;
  double runs = 0;
  double weights = 0;
  double inputs = 0;
  int64_t channels = 0;
  int64_t depth = 1;
  CostVariant variant = CostVariant::kUsual;
  // The row to use if the operator has none.
  std::string_view like;

  double At(const Price& price) const {
    const auto padded = [](int64_t n, int to) {
      return std::ceil(static_cast<double>(n) / to) * to;
    };
    const double width = channels == 0 ? 1 : padded(channels, price.tile);
    return width * (units * padded(depth, price.lanes) * price.unit + runs * price.run) +
           weights * price.weight + inputs * price.input;
  }
};

Work LayerWork(const Subgraph& graph, const Node& node, const Tensor& weights,
               WeightLayout layout) {
  const Tensor& output = graph.tensors[node.outputs[0]];
  const Tensor& input = graph.tensors[node.inputs[node.code == OpCode::kTransposeConv ? 2 : 0]];
  Work work = {.weights = static_cast<double>(weights.size()),
               .inputs = static_cast<double>(input.size()),
               .channels = output.shape.back(),
               .depth = weights.shape.back(),
               .like = layout == WeightLayout::kTransposed ? "TRANSPOSE_CONV" : "CONV_2D"};
  work.runs = static_cast<double>(output.size()) / output.shape.back();
  double taps = work.weights / static_cast<double>(work.channels * work.depth);
  if (layout == WeightLayout::kDepthwise) {
    taps *= static_cast<double>(std::exchange(work.depth, 1));
    if (taps > kMostFastTaps) work.variant = CostVariant::kLargeWindow;
    // The kernels are for 3, 9 and 25 taps.
    taps = taps <= 3 ? 3 : taps <= 9 ? 9 : std::max<double>(taps, kMostFastTaps);
  } else if (layout == WeightLayout::kMatrix) {
    taps = 1;
    if (node.options.Int("adj_y") == 0) work.depth = weights.shape[weights.shape.size() - 2];
    if (weights.is_constant()) work.variant = CostVariant::kConstant;
  } else if (layout == WeightLayout::kTransposed) {
    taps *= work.inputs / static_cast<double>(work.depth) / work.runs;
  }
  work.units = work.runs * taps;
  if (weights.type == DType::kInt4) work.variant = CostVariant::kFourBits;
  if (weights.type == DType::kInt2) work.variant = CostVariant::kTwoBits;
  if (weights.quant.blocks) work.variant = CostVariant::kBlocks;
  return work;
}

// How many adjacent elements of the result have adjacent sources in an operand.
double RunLength(const Shape& operand, const Shape& result, bool copies) {
  double run = 1;
  for (auto a = operand.rbegin(), b = result.rbegin(); a != operand.rend() && b != result.rend();
       ++a, ++b) {
    if (*a != *b) return copies ? run * std::min(*a, *b) : run > 1 ? run : *b;
    run *= *a;
  }
  return run;
}

Work WorkOf(const Subgraph& graph, const Node& node, const OpDef& def) {
  const Tensor& output = graph.tensors[node.outputs[0]];
  const auto size = static_cast<double>(output.size());
  if (size == 0 || output.shape.empty() || node.input(0) == kNoTensor) return {};
  if (def.flow == Flow::kDotProduct && node.input(def.weights.input) != kNoTensor) {
    const Tensor& weights = graph.tensors[node.inputs[def.weights.input]];
    if (weights.shape.size() > 1 && weights.size() > 0)
      return LayerWork(graph, node, weights, def.weights.layout);
  }
  if (node.custom_name == kTransposeConvBiasName)
    return LayerWork(graph, node, graph.tensors[node.inputs[1]], WeightLayout::kTransposed);
  if (node.code == OpCode::kConv3D) {
    // It runs in the matrix product of the runtime's own CONV_2D.
    Tensor filter = graph.tensors[node.inputs[1]];
    if (filter.shape.size() == 5 && filter.size() > 0) {
      std::swap(filter.shape[3], filter.shape[4]);
      return LayerWork(graph, node, filter, WeightLayout::kConvolution);
    }
  }
  const bool copies = def.flow == Flow::kCopy;
  Work work = {.units = size, .like = copies ? "CONCATENATION" : "ADD"};
  double weights = 0;
  double run = size;
  for (const int32_t input : node.inputs) {
    if (input == kNoTensor) continue;
    const Tensor& operand = graph.tensors[input];
    const auto elements = static_cast<double>(operand.size());
    if (operand.is_constant() && operand.shape.size() > 1) weights += elements;
    if (elements <= 1 || operand.type != output.type) continue;
    if (!copies && !operand.is_constant()) work.units = std::max(work.units, elements);
    run = std::min(run, RunLength(operand.shape, output.shape, copies));
  }
  if (def.plan_operands != nullptr) {
    return {.units = weights * size / output.shape.back(),
            .runs = size,
            .like = "UNIDIRECTIONAL_SEQUENCE_LSTM"};
  }
  const Tensor& first = graph.tensors[node.inputs[0]];
  const bool reduces = def.flow == Flow::kAverage || def.flow == Flow::kExtremum;
  if (const int64_t taps = node.options.Int("filter_height") * node.options.Int("filter_width"))
    work.units = size * static_cast<double>(taps);
  if (node.code == OpCode::kPad) {
    run = output.shape.back();
  } else if (def.flow == Flow::kSoftmax || (reduces && !first.shape.empty())) {
    run = first.shape.back();
    if (output.shape.back() != run) work.variant = CostVariant::kLastAxis;
  } else if (def.flow == Flow::kConversion) {
    if (first.quant.quantized() && output.quant.quantized())
      work.variant = CostVariant::kRequantize;
  } else if (IsReshape(node.code)) {
    run = size;
  } else if (!copies && run < size) {
    work.variant = CostVariant::kBroadcast;
  }
  work.runs = work.units / std::max(run, 1.0);
  return work;
}

// An index into CostRow::forms.
int FormIndex(const Subgraph& graph, const Node& node, const OpDef& def) {
  const auto has = [&](int bits, bool constant) {
    return std::ranges::any_of(node.inputs, [&](int32_t t) {
      return t != kNoTensor && TypeBits(graph.tensors[t].type) == bits &&
             graph.tensors[t].quant.quantized() && graph.tensors[t].is_constant() == constant;
    });
  };
  const int result = TypeBits(graph.tensors[node.outputs[0]].type);
  if (has(8, false) && def.plan_operands != nullptr) return 1;
  if (has(16, false) || result == 16) return 2;
  if (has(8, false) || result == 8) return 1;
  return has(8, true) || has(4, true) || has(2, true) ? 3 : 0;
}

// The nearest that a table has: the variant before the usual case, and the form before float.
Price PriceOf(std::span<const CostRow> rows, std::string_view type, const Work& work, int form) {
  for (const std::string_view name : {type, work.like}) {
    for (const int column : {form, 0}) {
      const Price* found = nullptr;
      for (const CostRow& row : rows) {
        if (row.type != name || row.forms[column].unit == 0) continue;
        if (found == nullptr || row.variant == work.variant) found = &row.forms[column];
      }
      if (found != nullptr) return *found;
    }
  }
  return {};
}

}  // namespace

bool IsFusedPad(CostTable costs, const Subgraph& graph, const Node& pad) {
  if (pad.code != OpCode::kPad || costs.xnnpack.empty() || !XnnpackTakes(graph, pad)) return false;
  const Shape& before = graph.tensors[pad.inputs[0]].shape;
  const Shape& after = graph.tensors[pad.outputs[0]].shape;
  if (before.size() != 4 || after.size() != 4 || before[0] != after[0] || before[3] != after[3])
    return false;
  int readers = 0;
  for (const Node& node : graph.nodes) {
    if (std::ranges::count(node.inputs, pad.outputs[0]) == 0) continue;
    if ((node.code != OpCode::kConv2D && node.code != OpCode::kDepthwiseConv2D) ||
        node.options.Int("padding") != static_cast<int>(Padding::kValid) ||
        !XnnpackTakes(graph, node) ||
        graph.tensors[node.inputs[1]].quant.quantized() !=
            graph.tensors[pad.outputs[0]].quant.quantized())
      return false;
    ++readers;
  }
  return readers == 1;
}

double Nanoseconds(CostTable costs, const Subgraph& graph, const Node& node,
                   const RuntimeOptions& runtime) {
  const OpDef* def = FindOp(node, runtime);
  // Stored weights are widened once, when the model is loaded or first run.
  if (def == nullptr || node.outputs.empty() || def->flow == Flow::kShapeOnly ||
      def->flow == Flow::kCall ||
      (def->flow == Flow::kConversion &&
       (node.input(0) == kNoTensor || graph.tensors[node.inputs[0]].is_constant()))) {
    return 0;
  }
  if (IsFusedPad(costs, graph, node)) return 0;
  const Work work = WorkOf(graph, node, *def);
  const bool delegated = !costs.xnnpack.empty() && XnnpackTakes(graph, node);
  const Price price = PriceOf(delegated ? costs.xnnpack : costs.builtin, OpName(node), work,
                              FormIndex(graph, node, *def));
  return (delegated ? kDelegatedCallNanoseconds : kCallNanoseconds) + work.At(price);
}

double Nanoseconds(CostTable costs, const Model& model, const RuntimeOptions& runtime) {
  double total = 0;
  for (const Subgraph& graph : model.subgraphs) {
    for (const Node& node : graph.nodes) total += Nanoseconds(costs, graph, node, runtime);
  }
  return total;
}

}  // namespace tflq
