#include "runtime/ops/math/unary.h"

#include "kernels/interpolated_table.h"

namespace tflq::math {
namespace {

template <typename In, typename Out>
Kernel TunedRescale(ScaleChange rescaling) {
  return [rescaling](const RunContext& run) {
    Rescale(run.input(0).As<In>(), rescaling, run.output().Span<Out>());
    return absl::OkStatus();
  };
}

}  // namespace

Kernel FloatKernel(FloatRun compute) {
  return [compute = std::move(compute)](const RunContext& run) {
    const TensorView& in = run.input(0);
    const TensorView& out = run.output();
    if (in.type == DType::kFloat32) {
      compute(in.As<float>(), out.Span<float>());
      return absl::OkStatus();
    }
    const int64_t count = in.size();
    float* values = run.Scratch<float>(2 * count);
    Convert(in.type, in.data, DType::kFloat32, values, count);
    compute(values, std::span(values + count, count));
    Convert(DType::kFloat32, values + count, out.type, out.data, count);
    return absl::OkStatus();
  };
}

Kernel FloatKernel(const PrepareContext& context, UnaryFunction function) {
  return FloatKernel(std::bind_front(Choose(context, Unary, reference::Unary), function));
}

Kernel ByteTableKernel(const PrepareContext& context, const ByteTable& table) {
  return [table, lookup = Choose(context, Lookup, reference::Lookup)](const RunContext& run) {
    lookup(table, run.input(0).As<uint8_t>(), run.output().Span<uint8_t>());
    return absl::OkStatus();
  };
}

Kernel RescaleKernel(const PrepareContext& context, EndParams params, Multiplier scale,
                     IntegerBounds bounds) {
  const ScaleChange rescaling = {params.in.zero_point, scale, params.out.zero_point,
                                 static_cast<int32_t>(bounds.lo), static_cast<int32_t>(bounds.hi)};
  const auto tuned = [&](DType from, DType to) {
    return !context.runtime().reference_kernels && context.input(0).type == from &&
           context.output().type == to;
  };
  if (tuned(DType::kInt8, DType::kInt16)) return TunedRescale<int8_t, int16_t>(rescaling);
  if (tuned(DType::kInt16, DType::kInt8)) return TunedRescale<int16_t, int8_t>(rescaling);
  if (tuned(DType::kInt16, DType::kInt16)) return TunedRescale<int16_t, int16_t>(rescaling);
  return StoredValueKernel(context, rescaling);
}

Kernel TabulatedKernel(const PrepareContext& context, EndParams params,
                       const std::function<float(float)>& function) {
  const Affine in = params.in;
  const Affine out = params.out;
  if (context.input(0).type == DType::kInt16) {
    const auto table = InterpolatedTable::Of(function, in.scale, in.zero_point, out.scale);
    return WidenedUnary<int64_t>([table](int64_t q) { return table(static_cast<int16_t>(q)); });
  }
  return StoredValueKernel(context, [=, gain = 1 / out.scale](int32_t q) {
    const float real = function(in.scale * static_cast<float>(q - in.zero_point));
    return int64_t{RoundAndSaturate<int32_t>(real * gain)} + out.zero_point;
  });
}

std::function<Kernel(const PrepareContext&)> RealForm(UnaryFunction function) {
  return [function](const PrepareContext& context) { return FloatKernel(context, function); };
}

std::function<Kernel(const PrepareContext&)> RealForm(double (*function)(double)) {
  return [function](const PrepareContext&) { return WidenedUnary<double>(function); };
}

std::function<absl::StatusOr<Kernel>(PrepareContext&)> Elementwise(UnaryForms forms) {
  return [forms = std::move(forms)](PrepareContext& context) -> absl::StatusOr<Kernel> {
    TFLQ_RETURN_IF_ERROR(ShapeLikeInput(context));
    const TensorView& input = context.input(0);
    if (FitsDouble(input.type) && forms.real) return forms.real(context);
    if (IsQuantized(input) && forms.quantized) {
      TFLQ_ASSIGN_OR_RETURN(const EndParams params, ParamsOfEnds(context));
      return forms.quantized(context, params);
    }
    if (FitsInt64(input.type) && forms.integer) return WidenedUnary<int64_t>(forms.integer);
    return UnsupportedType(input);
  };
}

ScaleFloors RescaleFloors(const Node& node, std::span<const float> inputs, DType) {
  const float gain = std::max(std::abs(node.options.Float("alpha")), 1.0f);
  return {.output = LargestScale(inputs) * gain * 0x1p-14f};
}

}  // namespace tflq::math
