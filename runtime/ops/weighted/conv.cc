#include <algorithm>
#include <functional>

#include "runtime/ops/weighted/layer.h"
#include "runtime/ops/weighted/ops.h"
#include "runtime/ops/weighted/traits.h"
#include "runtime/ops/weighted/window.h"

namespace tflq {
namespace {

absl::StatusOr<WindowGeometry> FilterWindow(const PrepareContext& context) {
  const TensorView& weights = context.input(1);
  TFLQ_ENSURE(weights.rank() == 4 && weights.size() > 0, "needs weights of rank 4, not ",
              ShapeText(weights.shape));
  return WindowOf(context.options(), context.input(0).shape, weights.dim(1), weights.dim(2));
}

absl::StatusOr<Kernel> PrepareConvolution(PrepareContext& context, const ConvolutionShape& shape,
                                          int channel_axis, bool asymmetric) {
  TFLQ_RETURN_IF_ERROR(CheckBiasTypeIsNamed(context));
  const WindowGeometry& w = shape.window;
  return PrepareLayer(context, {w.batch, w.out_h, w.out_w, shape.out_c},
                      {.shape = shape,
                       .channel_axis = channel_axis,
                       .dynamic = {NumElements(Shape{w.in_h, w.in_w, w.in_c}), asymmetric},
                       .rounds_scale_product = context.input(0).type == DType::kUint8});
}

absl::Status MismatchedChannels(const PrepareContext& context) {
  return Invalid("weights of shape ", ShapeText(context.input(1).shape),
                 " do not fit an input of shape ", ShapeText(context.input(0).shape));
}

absl::StatusOr<Kernel> PrepareConv(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(const WindowGeometry window, FilterWindow(context));
  const TensorView& weights = context.input(1);
  const int32_t out_c = weights.dim(0), inputs = weights.dim(3), groups = window.in_c / inputs;
  if (groups == 0 || window.in_c % inputs != 0 || out_c % groups != 0) {
    return MismatchedChannels(context);
  }
  const WeightStrides strides = {.out = window.taps() * inputs, .tap = inputs};
  // LiteRT has two dynamic-range kernels, and takes the asymmetric one only where scales differ.
  const std::vector<float>& scales = weights.quant().scale;
  const bool asymmetric = std::ranges::adjacent_find(scales, std::not_equal_to()) != scales.end();
  TFLQ_ENSURE(
      groups == 1 || asymmetric || !FormOf(context.graph(), context.node()).dynamic,
      "LiteRT needs per-channel scales for a grouped convolution in the dynamic-range form");
  return PrepareConvolution(context, {window, out_c, groups, strides}, 0, asymmetric);
}

absl::StatusOr<Kernel> PrepareDepthwise(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(const WindowGeometry window, FilterWindow(context));
  // Like LiteRT, this goes by the shapes and ignores the depth_multiplier option.
  const int32_t out_c = context.input(1).dim(3);
  if (context.input(1).dim(0) != 1 || window.in_c == 0 || out_c % window.in_c != 0) {
    return MismatchedChannels(context);
  }
  // Runtimes load these forms, and then read the operands as something else.
  const LayerForm form = FormOf(context.graph(), context.node());
  TFLQ_ENSURE(!form.int16 || !(form.int32_bias || form.int4),
              "int16 data needs int8 weights and an int64 bias");
  TFLQ_ENSURE(!form.dynamic || form.per_channel || out_c == 1,
              "the dynamic-range form needs a scale for each channel");
  return PrepareConvolution(context, {window, out_c, window.in_c, {.out = 1, .tap = out_c}}, 3,
                            /*asymmetric=*/true);
}

bool IsGrouped(const Subgraph& graph, const Node& node) {
  const Shape& input = graph.tensors[node.inputs[0]].shape;
  const Shape& weights = graph.tensors[node.inputs[1]].shape;
  return input.size() == 4 && weights.size() == 4 && input[3] != weights[3];
}

bool IsDilated(const Node& node) {
  return node.options.Int("dilation_h_factor", 1) != 1 ||
         node.options.Int("dilation_w_factor", 1) != 1;
}

std::string ConvObstacle(const Subgraph& graph, const Node& node, Support, Runtime) {
  return ComputedOperand(graph, node);
}

std::string DepthwiseObstacle(const Subgraph& graph, const Node& node, Support form, Runtime) {
  return HasInt4Beside(form, kInt16 | kDynamic) ? kInt4NeedsInt8 : ComputedOperand(graph, node);
}

// TFLite Micro trusts this option.
void SetDepthMultiplier(const Subgraph& graph, Node& node) {
  const Shape& input = graph.tensors[node.inputs[0]].shape;
  const Shape& weights = graph.tensors[node.inputs[1]].shape;
  if (input.size() != 4 || weights.size() != 4 || input[3] == 0) return;
  node.options.Set("depth_multiplier", int64_t{weights[3] / input[3]});
}

int ConvVersion(const Subgraph& graph, const Node& node) {
  const LayerForm form = FormOf(graph, node);
  return HighestVersion({{form.dynamic, 2},
                         {form.int8, 3},
                         {form.int16, 4},
                         {form.dynamic && form.per_channel, 5},
                         {IsGrouped(graph, node), 6},
                         {form.int4, 7},
                         {form.names_bias_type, 8}});
}

int DepthwiseVersion(const Subgraph& graph, const Node& node) {
  const LayerForm form = FormOf(graph, node);
  return HighestVersion({{IsDilated(node), 2},
                         {form.int8, 3},
                         {form.dynamic, 4},
                         {form.int16, 5},
                         {form.dynamic && form.per_channel, 6},
                         {form.int4, 7}});
}

}  // namespace

void AddConvolutions(OpList& ops) {
  OpDef conv = {
      .code = OpCode::kConv2D,
      .min_inputs = 2,
      .max_inputs = 3,
      .prepare = PrepareConv,
      .obstacle = ConvObstacle,
      .weights = {WeightLayout::kConvolution, 1, 0, 2, /*bias_required=*/true},
      .adjust_options = [](const Subgraph& graph, Node& node) { NameBiasType(graph, node); },
      .flow = Flow::kDotProduct,
      .version = ConvVersion};
  ops.push_back(conv);

  conv.code = OpCode::kDepthwiseConv2D;
  conv.prepare = PrepareDepthwise;
  conv.obstacle = DepthwiseObstacle;
  conv.weights = {WeightLayout::kDepthwise, 1, 3, 2, /*bias_required=*/true};
  conv.adjust_options = SetDepthMultiplier;
  conv.version = DepthwiseVersion;
  ops.push_back(conv);
}

}  // namespace tflq
