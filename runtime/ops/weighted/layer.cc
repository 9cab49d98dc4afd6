#include "runtime/ops/weighted/layer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/constants.h"
#include "kernels/dynamic_rounding.h"
#include "kernels/reference/convolution.h"
#include "kernels/simd/convolution.h"
#include "runtime/ops/weighted/operands.h"
#include "runtime/ops/weighted/streamed_dense.h"

namespace tflq {
namespace {

bool IsAffineWeightType(DType type) {
  return type == DType::kInt8 || type == DType::kUint8 || type == DType::kInt4 ||
         type == DType::kInt2;
}

absl::Status MismatchedWeights(const TensorView& input, const TensorView& weights) {
  return Unsupported(TypeName(input.type), " data cannot be combined with the ",
                     TypeName(weights.type), " weights '", weights.tensor->name, "'");
}

std::vector<double> Multipliers(float input, const std::vector<float>& weights, float output,
                                int32_t channels, bool rounds_product) {
  std::vector<double> multipliers(channels);
  for (int32_t c = 0; c < channels; ++c) {
    const float weight = weights[weights.size() > 1 ? c : 0];
    const double product = rounds_product ? input * weight : double{input} * weight;
    // The bound keeps an overflowed product finite; anything near it saturates every output.
    multipliers[c] = std::min(product / output, 0x1p200);
  }
  return multipliers;
}

void LoadBias(const Operands& operands, int index, ConvolutionSpec& spec) {
  spec.float_bias.resize(spec.is_float() ? spec.shape.out_c : 0);
  spec.integer_bias.resize(spec.is_float() ? 0 : spec.shape.out_c);
  if (!operands.has_input(index)) return;
  const TensorView& bias = operands.input(index);
  if (bias.type == DType::kFloat32) {
    std::ranges::copy(bias.Span<const float>(), spec.float_bias.begin());
  } else if (bias.type == DType::kInt32) {
    std::ranges::copy(bias.Span<const int32_t>(), spec.integer_bias.begin());
  } else {
    std::ranges::transform(bias.Span<const int64_t>(), spec.integer_bias.begin(), [](int64_t b) {
      return std::clamp(b, -ConvolutionSpec::kMaxBias, ConvolutionSpec::kMaxBias);
    });
  }
}

}  // namespace

absl::Status PreparedLayer::CheckFloatForm(const PrepareContext& context) {
  const TensorView& weights = context.input(rules_.inputs.weights);
  const Tensor& tensor = *weights.tensor;
  is_dynamic_ = tensor.quant.quantized() && weights.type != DType::kFloat32;
  if (!tensor.sparsity && !tensor.quant.blocks) {
    if (weights.type == DType::kFloat32) return absl::OkStatus();
    if (IsAffineWeightType(weights.type)) return CheckWeightScales(weights, rules_.channel_axis);
  }
  const bool is_plain_integer = !tensor.quant.quantized() && weights.type != DType::kFloat32 &&
                                weights.type != DType::kFloat16 && weights.type != DType::kBfloat16;
  if (!tensor.is_constant() || is_plain_integer)
    return MismatchedWeights(context.input(rules_.inputs.data), weights);
  if (HasPlainBlocks(context.graph(), tensor)) {
    block_scales_ = context.graph().tensors[tensor.quant.blocks->scales].data;
    return absl::OkStatus();
  }
  TFLQ_ASSIGN_OR_RETURN(std::vector<float> values, RealValues(context.graph(), tensor));
  expanded_ = Bytes::Of(std::move(values));
  return absl::OkStatus();
}

absl::Status PreparedLayer::CheckIntegerForm(const PrepareContext& context) {
  const TensorView& input = context.input(rules_.inputs.data);
  const TensorView& weights = context.input(rules_.inputs.weights);
  const bool fits = input.type == DType::kUint8
                        ? weights.type == DType::kUint8
                        : weights.type == DType::kInt8 || weights.type == DType::kInt4 ||
                              weights.type == DType::kInt2 ||
                              (weights.type == input.type && rules_.weights_may_be_int16);
  if (!fits) return MismatchedWeights(input, weights);
  TFLQ_RETURN_IF_ERROR(CheckWeightScales(weights, rules_.channel_axis));
  const QuantParams& quant = weights.quant();
  const bool may_shift = TypeBits(weights.type) == 8 && !quant.per_channel() &&
                         (rules_.weights_have_zero_point || weights.type == DType::kUint8);
  TFLQ_ENSURE(may_shift || std::ranges::count(quant.zero_point, 0) == quant.zero_point.size(),
              "weights '", weights.tensor->name, "' must have zero points of 0");
  spec_.weights = {weights.type == input.type ? spec_.input.type : Element::kInt8,
                   weights.affine().zero_point};
  if (weights.tensor->sparsity) {
    TFLQ_ASSIGN_OR_RETURN(expanded_, Densify(*weights.tensor));
  }

  spec_.multipliers =
      Multipliers(input.affine().scale, quant.scale, context.output().affine().scale,
                  spec_.shape.out_c, rules_.rounds_scale_product);
  const int bias = rules_.inputs.bias;
  const bool short_bias = context.has_input(bias) && context.input(bias).type == DType::kInt32;
  if (input.type == DType::kInt16 && !short_bias) spec_.rescaling = Rescaling::kWide;
  if (rules_.rescales_exactly) spec_.rescaling = Rescaling::kExact;
  return absl::OkStatus();
}

absl::Status PreparedLayer::CheckBias(const PrepareContext& context) const {
  if (!context.has_input(rules_.inputs.bias)) return absl::OkStatus();
  const TensorView& bias = context.input(rules_.inputs.bias);
  TFLQ_ENSURE(bias.size() == spec_.shape.out_c && !bias.tensor->sparsity, "bias '",
              bias.tensor->name, "' must hold ", spec_.shape.out_c, " values, not ",
              ShapeText(bias.shape));
  const bool long_bias = spec_.input.type == Element::kInt16 && bias.type == DType::kInt64;
  TFLQ_ENSURE(long_bias || bias.type == (spec_.is_float() ? DType::kFloat32 : DType::kInt32),
              "bias '", bias.tensor->name, "' cannot be ", TypeName(bias.type), " beside ",
              TypeName(context.input(rules_.inputs.data).type), " data");
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const PreparedLayer>> PreparedLayer::Prepare(
    const PrepareContext& context, const Attributes& options, LayerRules rules) {
  const LayerInputs inputs = rules.inputs;
  const TensorView& input = context.input(inputs.data);
  TFLQ_ENSURE(input.size() > 0 && context.input(inputs.weights).size() > 0,
              "an operand is empty but the output is not");
  TFLQ_ENSURE(!input.tensor->sparsity, "'", input.tensor->name, "' cannot be sparse");
  auto layer = std::make_shared<PreparedLayer>();
  ConvolutionSpec& spec = layer->spec_;
  spec.shape = rules.shape;
  layer->rules_ = std::move(rules);
  TFLQ_ASSIGN_OR_RETURN(spec.input, ActivationFormat(input));
  TFLQ_ASSIGN_OR_RETURN(spec.output, ActivationFormat(context.output()));
  const bool widens = !spec.is_float() && spec.output.type == Element::kInt16;
  TFLQ_ENSURE(widens || spec.output.type == spec.input.type, "the output cannot be ",
              TypeName(context.output().type), " for ", TypeName(input.type), " data");
  TFLQ_ASSIGN_OR_RETURN(spec.clamp, OutputClamp(options, context.output()));
  TFLQ_RETURN_IF_ERROR(layer->CheckBias(context));
  TFLQ_RETURN_IF_ERROR(spec.is_float() ? layer->CheckFloatForm(context)
                                       : layer->CheckIntegerForm(context));
  layer->is_constant_ = context.is_constant(inputs.weights) &&
                        (!context.has_input(inputs.bias) || context.is_constant(inputs.bias));
  return layer;
}

Bytes PreparedLayer::LoadWeights(const TensorView& weights) const {
  if (spec_.is_float() && !expanded_.empty()) return expanded_;
  if (is_dynamic_) {
    std::vector<float> values(weights.size());
    DequantizeWeights(weights, block_scales_.As<uint16_t>(), 0, values);
    return Bytes::Of(std::move(values));
  }
  Bytes stored = expanded_.empty() ? weights.tensor->data : expanded_;
  if (stored.empty()) {
    stored = Bytes(nullptr, {weights.As<const uint8_t>(), static_cast<size_t>(weights.bytes())});
  }
  if (TypeBits(weights.type) >= 8) return stored;
  return Bytes::Of(UnpackSubByte(weights.type, stored.span(), weights.size()));
}

PreparedLayer::Instance PreparedLayer::Instantiate(const RunContext& context) const {
  ConvolutionSpec spec = spec_;
  LoadBias(context, rules_.inputs.bias, spec);
  Bytes weights = LoadWeights(context.input(rules_.inputs.weights));
  if (rules_.rewrite) weights = rules_.rewrite(spec, weights);
  return {context.runtime().reference_kernels ? reference::MakeConvolution(std::move(spec))
                                              : simd::MakeConvolution(std::move(spec)),
          std::move(weights)};
}

PreparedLayer::Instance PreparedLayer::InstantiateWithWeights(const RunContext& context) const {
  Instance instance = Instantiate(context);
  instance.convolution->SetWeights(instance.weights.data());
  if (instance.convolution->CopiesWeights()) instance.weights = {};
  return instance;
}

void PreparedLayer::Apply(const RunContext& context, const Convolution& convolution,
                          const void* input, void* output) const {
  const WindowGeometry& w = spec_.shape.window;
  if (is_dynamic_) {
    // Runtimes sum these values in integers, which differs only by the rounding of floats.
    const int64_t count = int64_t{w.batch} * w.in_h * w.in_w * w.in_c;
    const size_t together = rules_.dynamic.values;
    float* rounded = context.Scratch<float>(count, 1);
    for (int64_t i = 0; i < count; i += together) {
      RoundToOwnGrid({static_cast<const float*>(input) + i, together}, rules_.dynamic.asymmetric,
                     rounded + i);
    }
    input = rounded;
  }
  void* scratch = context.Scratch<uint8_t>(convolution.ScratchBytes());
  const int64_t values =
      rules_.may_skip_rows
          ? context.host().ValuesBeforePadding(context.node().inputs[rules_.inputs.data])
          : INT64_MAX;
  const int64_t rows = (values - 1) / w.in_c + 1;
  if (rows >= w.out_h) return convolution.Run(input, output, scratch);
  convolution.RunFirstRows(rows, input, output, scratch);
  // Later operators still read the padding, and a real row keeps their results finite.
  const int64_t row_bytes = int64_t{spec_.shape.out_c} * ElementBytes(spec_.output.type);
  auto* first = static_cast<uint8_t*>(output);
  for (int64_t row = rows; row < w.out_h; ++row)
    std::copy_n(first, row_bytes, first + row * row_bytes);
}

void PreparedLayer::Run(const RunContext& context, const void* input, void* output) const {
  // A smaller layer's packed copy costs little, and is faster.
  constexpr int64_t kLeastStreamedWeights = 1 << 15;
  const TensorView& weights = context.input(rules_.inputs.weights);
  if (context.runtime().streams_weights && !context.runtime().reference_kernels &&
      rules_.may_skip_rows && spec_.is_float() && expanded_.empty() &&
      weights.size() >= kLeastStreamedWeights) {
    ConvolutionSpec spec = spec_;
    LoadBias(context, rules_.inputs.bias, spec);
    return Apply(context,
                 *MakeStreamedDense(std::move(spec), weights, block_scales_.As<uint16_t>()), input,
                 output);
  }
  if (!is_constant_) {
    return Apply(context, *InstantiateWithWeights(context).convolution, input, output);
  }
  std::call_once(packed_, [&] { shared_ = InstantiateWithWeights(context); });
  Apply(context, *shared_.convolution, input, output);
}

absl::StatusOr<Kernel> PrepareLayer(PrepareContext& context, const Shape& output,
                                    LayerRules rules) {
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, output));
  if (NumElements(output) == 0) return NothingToCompute();
  const int data = rules.inputs.data;
  TFLQ_ASSIGN_OR_RETURN(auto layer,
                        PreparedLayer::Prepare(context, context.options(), std::move(rules)));
  return [layer, data](const RunContext& run) {
    layer->Run(run, run.input(data).data, run.output().data);
    return absl::OkStatus();
  };
}

}  // namespace tflq
