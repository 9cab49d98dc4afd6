#include <cmath>
#include <cstring>

#include "graph/constants.h"
#include "kernels/quantize.h"
#include "runtime/ops/math/math_ops.h"
#include "runtime/ops/math/unary.h"

namespace tflq::math {
namespace {

bool IsSubByte(DType type) { return TypeBits(type) < 8 && BoundsOf(type).hi > 0; }

// A tensor as runs of values that share their parameters.
struct AffineRuns {
  AxisSplit split;

  static absl::StatusOr<AffineRuns> Of(const TensorView& view, const Shape& shape) {
    TFLQ_RETURN_IF_ERROR(CheckParams(view));
    const QuantParams& quant = view.quant();
    if (!quant.per_channel()) return AffineRuns{{1, 1, NumElements(shape)}};
    TFLQ_ENSURE(quant.axis >= 0 && quant.axis < std::ssize(shape) &&
                    shape[quant.axis] == std::ssize(quant.scale),
                "tensor '", view.tensor->name, "' has ", quant.scale.size(),
                " scales, which do not fit axis ", quant.axis, " of ", ShapeText(shape));
    return AffineRuns{SplitAt(shape, quant.axis)};
  }

  // Calls convert(from, scale, zero point, to) for each.
  template <typename From, typename To>
  void Apply(void (*convert)(std::span<const From>, float, int32_t, To*), const QuantParams& quant,
             const From* from, To* to) const {
    const std::vector<int64_t>& zeros = quant.zero_point;
    for (int64_t outer = 0; outer < split.outer; ++outer) {
      for (size_t i = 0; i < quant.scale.size(); ++i, from += split.inner, to += split.inner) {
        const int64_t zero_point = zeros.empty() ? 0 : zeros[std::min(i, zeros.size() - 1)];
        convert(std::span(from, split.inner), quant.scale[i], static_cast<int32_t>(zero_point), to);
      }
    }
  }
};

template <typename T>
using Quantizer = void(std::span<const float>, float, int32_t, T*);
template <typename T>
using Dequantizer = void(std::span<const T>, float, int32_t, float*);

template <typename T>
Kernel QuantizeKernel(AffineRuns runs, Quantizer<T>* quantize) {
  return [=](const RunContext& run) {
    runs.Apply(quantize, run.output().quant(), run.input(0).As<const float>(),
               run.output().As<T>());
    return absl::OkStatus();
  };
}

Kernel SubByteQuantizeKernel(AffineRuns runs) {
  return [runs](const RunContext& run) {
    const TensorView& output = run.output();
    const IntegerBounds bounds = BoundsOf(output.type);
    const std::span values(run.Scratch<int8_t>(output.size()), output.size());
    runs.Apply(reference::Quantize<int8_t>, output.quant(), run.input(0).As<const float>(),
               values.data());
    for (int8_t& q : values) q = static_cast<int8_t>(std::clamp<int64_t>(q, bounds.lo, bounds.hi));
    std::ranges::copy(PackSubByte(output.type, values), output.As<uint8_t>());
    return absl::OkStatus();
  };
}

absl::StatusOr<Kernel> PrepareRequantize(const PrepareContext& context) {
  for (const TensorView* view : {&context.input(0), &context.output()}) {
    if (!IsActivationInteger(view->type) && view->type != DType::kInt32) {
      return UnsupportedType(*view);
    }
  }
  TFLQ_ASSIGN_OR_RETURN(const Affine in, TensorParams(context.input(0)));
  TFLQ_ASSIGN_OR_RETURN(const Affine out, TensorParams(context.output()));
  return RescaleKernel(context, {in, out}, ToMultiplier(double{in.scale} / out.scale),
                       BoundsOf(context.output().type));
}

absl::StatusOr<Kernel> PrepareQuantize(PrepareContext& context) {
  const TensorView& input = context.input(0);
  const TensorView& output = context.output();
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, input.shape));
  if (input.type != DType::kFloat32) return PrepareRequantize(context);
  TFLQ_ASSIGN_OR_RETURN(const AffineRuns runs, AffineRuns::Of(output, input.shape));
  if (IsSubByte(output.type)) return SubByteQuantizeKernel(runs);
  if (output.type == DType::kUint16) return QuantizeKernel(runs, reference::Quantize<uint16_t>);
  if (!IsActivationInteger(output.type)) return UnsupportedType(output);
  return WithActivationInteger(output.type, [&]<typename T>(T) {
    return QuantizeKernel(runs, Choose<Quantizer<T>>(context, Quantize, reference::Quantize<T>));
  });
}

template <typename T>
Kernel DequantizeKernel(AffineRuns runs, Dequantizer<T>* dequantize) {
  return [=](const RunContext& run) {
    const TensorView& input = run.input(0);
    runs.Apply(dequantize, input.quant(), input.As<const T>(), run.output().As<float>());
    return absl::OkStatus();
  };
}

Kernel SubByteDequantizeKernel(AffineRuns runs) {
  return [runs](const RunContext& run) {
    const TensorView& input = run.input(0);
    const std::vector<int8_t> values = UnpackSubByte(
        input.type, std::span(input.As<const uint8_t>(), input.bytes()), input.size());
    runs.Apply(reference::Dequantize<int8_t>, input.quant(), values.data(),
               run.output().As<float>());
    return absl::OkStatus();
  };
}

// The kernel whose output is always these bytes.
absl::StatusOr<Kernel> ConstantKernel(const PrepareContext& context, Bytes bytes) {
  TFLQ_ENSURE(
      std::cmp_equal(bytes.size(), ByteSize(context.output().type, context.input(0).size())),
      "the constant does not fill the output");
  return [bytes = std::move(bytes)](const RunContext& run) {
    std::ranges::copy(bytes.span(), run.output().As<uint8_t>());
    return absl::OkStatus();
  };
}

absl::StatusOr<Kernel> PrepareDequantize(PrepareContext& context) {
  const TensorView& input = context.input(0);
  if (context.output().type != DType::kFloat32) return UnsupportedType(context.output());
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, input.shape));
  // Forms that are slow to unpack are unpacked once.
  const bool plain_bytes = IsActivationInteger(input.type) && !input.quant().blocks.has_value() &&
                           !input.tensor->sparsity.has_value();
  if (input.tensor->is_constant() && !plain_bytes) {
    TFLQ_ASSIGN_OR_RETURN(std::vector<float> values, RealValues(context.graph(), *input.tensor));
    return ConstantKernel(context, Bytes::Of(std::move(values)));
  }
  if (FitsDouble(input.type)) return WidenedUnary<double>(std::identity());
  TFLQ_ASSIGN_OR_RETURN(const AffineRuns runs, AffineRuns::Of(input, input.shape));
  if (IsSubByte(input.type)) return SubByteDequantizeKernel(runs);
  if (input.type == DType::kUint16) return DequantizeKernel(runs, reference::Dequantize<uint16_t>);
  if (!IsActivationInteger(input.type)) return UnsupportedType(input);
  return WithActivationInteger(input.type, [&]<typename T>(T) {
    // Padding a single value to a vector costs more than it gains.
    if (runs.split.inner == 1) return DequantizeKernel(runs, reference::Dequantize<T>);
    return DequantizeKernel(runs,
                            Choose<Dequantizer<T>>(context, Dequantize, reference::Dequantize<T>));
  });
}

absl::StatusOr<Kernel> PrepareDensify(PrepareContext& context) {
  const Tensor& input = *context.input(0).tensor;
  TFLQ_ENSURE(input.is_constant() && input.sparsity, "the input must be a sparse constant");
  TFLQ_RETURN_IF_ERROR(ShapeLikeInput(context));
  TFLQ_ASSIGN_OR_RETURN(Bytes dense, Densify(input));
  return ConstantKernel(context, std::move(dense));
}

// The range is moved until zero lies on its grid.
absl::StatusOr<Kernel> PrepareFakeQuant(PrepareContext& context) {
  if (context.input(0).type != DType::kFloat32) return UnsupportedType(context.input(0));
  TFLQ_RETURN_IF_ERROR(ShapeLikeInput(context));
  const Attributes& options = context.options();
  const int64_t bits = options.Int("num_bits");
  TFLQ_ENSURE(bits >= 2 && bits <= 16, "num_bits must be from 2 to 16, not ", bits);
  const Range asked = {options.Float("min"), options.Float("max")};
  const Range levels = {options.Bool("narrow_range") ? 1.0f : 0.0f,
                        static_cast<float>((1 << bits) - 1)};
  const float scale = asked.width() / levels.width();
  TFLQ_ENSURE(std::isnormal(scale), "[", asked.lo, ", ", asked.hi, "] is not a usable range");
  const float zero_point = std::round(levels.Clamp(levels.lo - asked.lo / scale));
  const Range range = {(levels.lo - zero_point) * scale, (levels.hi - zero_point) * scale};
  return FloatKernel([=, gain = 1 / scale](const float* x, std::span<float> out) {
    for (float& y : out) y = std::round((range.Clamp(*x++) - range.lo) * gain) * scale + range.lo;
  });
}

int QuantizeVersion(const Subgraph& graph, const Node& node) {
  const Tensor& output = graph.tensors[node.outputs[0]];
  if (output.type == DType::kInt4) return 4;
  if (output.quant.per_channel()) return 3;
  return output.type == DType::kInt16 ? 2 : 1;
}

int DequantizeVersion(const Subgraph& graph, const Node& node) {
  const Tensor& input = graph.tensors[node.inputs[0]];
  if (input.type == DType::kInt2) return 7;
  if (input.type == DType::kInt4) return 6;
  if (input.quant.per_channel()) return 5;
  if (input.type == DType::kInt16 || input.type == DType::kFloat16) return 3;
  return input.type == DType::kInt8 ? 2 : 1;
}

}  // namespace

void AddQuantization(OpList& ops) {
  ops.push_back({.code = OpCode::kQuantize,
                 .prepare = PrepareQuantize,
                 .scale_floors = RescaleFloors,
                 .flow = Flow::kConversion,
                 .version = QuantizeVersion});
  ops.push_back({.code = OpCode::kDequantize,
                 .prepare = PrepareDequantize,
                 .flow = Flow::kConversion,
                 .version = DequantizeVersion});
  ops.push_back({.code = OpCode::kDensify, .prepare = PrepareDensify, .data_inputs = 0});
  ops.push_back(
      {.code = OpCode::kFakeQuant, .prepare = PrepareFakeQuant, .flow = Flow::kElementwise});
}

}  // namespace tflq::math
