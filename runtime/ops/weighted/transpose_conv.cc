#include "runtime/ops/weighted/transpose_conv.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "runtime/ops/weighted/operands.h"
#include "runtime/ops/weighted/ops.h"
#include "runtime/ops/weighted/traits.h"
#include "runtime/ops/weighted/window.h"

// Output pixels that lie a stride apart meet the same taps of the filter: they are in one phase. So
// a transposed convolution is an ordinary one with a set of output channels for each phase, whose
// results are then spread out.

namespace tflq {
namespace {

constexpr LayerInputs kInputs = {.data = 2, .weights = 1, .bias = 3};

// One axis of that convolution.
struct Phases {
  int32_t filter = 1;
  int32_t stride = 1;
  int32_t pad = 0;
  int32_t outputs = 1;

  // Where the stride is longer than the filter, all phases that meet no tap share the last.
  int64_t count() const { return std::min<int64_t>(stride, int64_t{filter} + 1); }
  int32_t taps() const { return (filter - 1) / stride + 1; }
  int32_t positions() const { return static_cast<int32_t>(Position(outputs - 1) + 1); }
  int32_t padding() const { return taps() - 1 - pad / stride; }
  int64_t Position(int64_t output) const { return (output + pad) / stride - pad / stride; }
  int64_t Phase(int64_t output) const { return std::min((output + pad) % stride, count() - 1); }
  // Where a tap of the original filter goes.
  int64_t TapOf(int64_t original) const { return taps() - 1 - original / stride; }
};

struct PhasePlan {
  Phases rows;
  Phases columns;
  int32_t batch = 1;
  int32_t channels = 1;

  int64_t count() const { return rows.count() * columns.count(); }
};

template <typename T>
void Repeat(std::vector<T>& values, int64_t times) {
  const size_t size = values.size();
  values.resize(size * times);
  for (size_t i = size; i < values.size(); ++i) values[i] = values[i - size];
}

Bytes SplitIntoPhases(const PhasePlan& plan, ConvolutionSpec& spec, const Bytes& weights) {
  const Phases &rows = plan.rows, &columns = plan.columns;
  WindowGeometry& w = spec.shape.window;
  w.out_h = rows.positions();
  w.out_w = columns.positions();
  w.filter_h = rows.taps();
  w.filter_w = columns.taps();
  w.pad_top = rows.padding();
  w.pad_left = columns.padding();
  spec.shape.out_c = static_cast<int32_t>(plan.count() * plan.channels);
  spec.shape.strides = {.out = spec.shape.depth(), .tap = w.in_c};
  Repeat(spec.float_bias, plan.count());
  Repeat(spec.integer_bias, plan.count());
  Repeat(spec.multipliers, plan.count());

  const int64_t tap_bytes = int64_t{w.in_c} * ElementBytes(spec.weights.type);
  std::vector<uint8_t> split(spec.shape.out_c * w.taps() * tap_bytes, spec.weights.zero_point);
  const uint8_t* from = weights.data();
  for (int64_t channel = 0; channel < plan.channels; ++channel) {
    for (int64_t ky = 0; ky < rows.filter; ++ky) {
      for (int64_t kx = 0; kx < columns.filter; ++kx, from += tap_bytes) {
        const int64_t phase = ky % rows.stride * columns.count() + kx % columns.stride;
        const int64_t tap = rows.TapOf(ky) * w.filter_w + columns.TapOf(kx);
        const int64_t place = (phase * plan.channels + channel) * w.taps() + tap;
        std::memcpy(&split[place * tap_bytes], from, tap_bytes);
      }
    }
  }
  return Bytes::Of(std::move(split));
}

void SpreadPhases(const PhasePlan& plan, const uint8_t* phases, const TensorView& output) {
  const Phases &rows = plan.rows, &columns = plan.columns;
  const int64_t pixel_bytes = ByteSize(output.type, plan.channels);
  const int64_t position_bytes = plan.count() * pixel_bytes;
  const int64_t pitch = columns.positions() * position_bytes, last_phase = columns.count() - 1;
  auto* to = output.As<uint8_t>();
  for (int64_t image = 0; image < plan.batch; ++image, phases += rows.positions() * pitch) {
    for (int64_t y = 0; y < rows.outputs; ++y) {
      const uint8_t* position =
          phases + rows.Position(y) * pitch + rows.Phase(y) * columns.count() * pixel_bytes;
      int64_t phase = columns.pad % columns.stride;
      for (int64_t x = 0; x < columns.outputs; ++x, ++phase, to += pixel_bytes) {
        if (phase == columns.stride) {
          phase = 0;
          position += position_bytes;
        }
        std::memcpy(to, position + std::min(phase, last_phase) * pixel_bytes, pixel_bytes);
      }
    }
  }
}

absl::StatusOr<Kernel> PrepareTransposeConv(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(const std::vector<int64_t> extents, context.Ints(0));
  Shape shape;
  for (const int64_t extent : extents) {
    TFLQ_ENSURE(extent >= 0 && extent <= std::numeric_limits<int32_t>::max(),
                "the output cannot have an extent of ", extent);
    shape.push_back(static_cast<int32_t>(extent));
  }
  TFLQ_RETURN_IF_ERROR(CheckBiasTypeIsNamed(context, kInputs));
  const LayerForm form = FormOf(context.graph(), context.node(), kInputs);
  TFLQ_ENSURE(context.runtime().rounding != Runtime::kMicro || !form.int16 || !form.int32_bias,
              "TFLite Micro would read the int32 bias as int64");
  return PrepareTransposedConvolution(context, kInputs, context.options(), shape);
}

int TransposeConvVersion(const Subgraph& graph, const Node& node) {
  const LayerForm form = FormOf(graph, node, kInputs);
  return HighestVersion({{form.int8 || form.int16 || form.dynamic, 2},
                         {node.input(kInputs.bias) != kNoTensor, 3},
                         {node.options.Int("fused_activation_function") != 0, 4},
                         {form.names_bias_type, 5}});
}

}  // namespace

absl::StatusOr<Kernel> PrepareTransposedConvolution(PrepareContext& context, LayerInputs inputs,
                                                    const Attributes& options,
                                                    const Shape& output_shape) {
  const TensorView &input = context.input(inputs.data), &weights = context.input(inputs.weights);
  TFLQ_ENSURE(input.rank() == 4 && weights.rank() == 4 && output_shape.size() == 4 &&
                  weights.dim(3) == input.dim(3) && weights.dim(0) == output_shape[3] &&
                  input.dim(0) == output_shape[0],
              "weights of shape ", ShapeText(weights.shape), " cannot turn ",
              ShapeText(input.shape), " into ", ShapeText(output_shape));
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, output_shape));
  if (NumElements(output_shape) == 0) return NothingToCompute();
  TFLQ_ASSIGN_OR_RETURN(const WindowGeometry w,
                        WindowOf(options, output_shape, weights.dim(1), weights.dim(2)));
  const PhasePlan plan = {.rows = {w.filter_h, w.stride_h, w.pad_top, w.in_h},
                          .columns = {w.filter_w, w.stride_w, w.pad_left, w.in_w},
                          .batch = w.batch,
                          .channels = w.in_c};
  const int64_t channels = std::min<int64_t>(plan.count(), int64_t{1} << 31) * plan.channels;
  TFLQ_ENSURE(channels <= std::numeric_limits<int32_t>::max(), "the filter is too large");
  const Shape phases = {w.batch, plan.rows.positions(), plan.columns.positions(),
                        static_cast<int32_t>(channels)};
  TFLQ_RETURN_IF_ERROR(CheckShape(context.output().type, phases, context.runtime().limits));

  const WindowGeometry over_input = {input.dim(0), input.dim(1), input.dim(2), input.dim(3)};
  LayerRules rules = {.inputs = inputs,
                      .shape = {.window = over_input, .out_c = plan.channels},
                      .dynamic = {input.size() / w.batch, /*asymmetric=*/true},
                      .rounds_scale_product = input.type == DType::kUint8,
                      .rewrite = std::bind_front(SplitIntoPhases, plan)};
  TFLQ_ASSIGN_OR_RETURN(auto layer, PreparedLayer::Prepare(context, options, std::move(rules)));
  const int64_t bytes = ByteSize(context.output().type, NumElements(phases));
  return [layer, plan, bytes, data = inputs.data](const RunContext& run) {
    auto* results = run.Scratch<uint8_t>(bytes, 2);
    layer->Run(run, run.input(data).data, results);
    SpreadPhases(plan, results, run.output());
    return absl::OkStatus();
  };
}

void AddTransposeConv(OpList& ops) {
  ops.push_back({.code = OpCode::kTransposeConv,
                 .min_inputs = 3,
                 .max_inputs = 4,
                 .prepare = PrepareTransposeConv,
                 .obstacle = [](const Subgraph& graph, const Node& node, Support,
                                Runtime) { return ComputedOperand(graph, node, kInputs); },
                 .data_inputs = Inputs(kInputs.data),
                 .weights = {WeightLayout::kTransposed, kInputs.weights, 0, kInputs.bias},
                 .adjust_options = [](const Subgraph& graph,
                                      Node& node) { NameBiasType(graph, node, kInputs); },
                 .flow = Flow::kDotProduct,
                 .version = TransposeConvVersion});
}

}  // namespace tflq
