#include "runtime/ops/weighted/operands.h"

#include <algorithm>
#include <cmath>

#include "graph/query.h"
#include "runtime/ops/math/operands.h"

namespace tflq {
namespace {

template <typename Read>
void DequantizeWith(const TensorView& weights, int64_t first, std::span<float> values, Read read) {
  const QuantParams& quant = weights.quant();
  const int64_t run = quant.per_channel()
                          ? NumElements(std::span(weights.shape).subspan(quant.axis + 1))
                          : weights.size();
  for (int64_t done = 0; done < values.size();) {
    const int64_t channel = (first + done) / run % quant.scale.size();
    const int64_t end = std::min<int64_t>(done + run - (first + done) % run, values.size());
    const float scale = quant.scale[channel];
    const auto zero_point = static_cast<int32_t>(quant.zero_point[channel]);
    for (; done < end; ++done) {
      values[done] = scale * static_cast<float>(read(first + done) - zero_point);
    }
  }
}

}  // namespace

absl::StatusOr<ElementFormat> ActivationFormat(const TensorView& view) {
  if (view.type == DType::kFloat32) return ElementFormat{};
  if (!math::IsActivationInteger(view.type)) return math::UnsupportedType(view);
  TFLQ_ASSIGN_OR_RETURN(const Affine params, math::ActivationParams(view));
  const Element type = view.type == DType::kInt8    ? Element::kInt8
                       : view.type == DType::kUint8 ? Element::kUint8
                                                    : Element::kInt16;
  return ElementFormat{type, params.zero_point};
}

absl::StatusOr<Range> OutputClamp(const Attributes& options, const TensorView& output) {
  const int64_t code = options.Int("fused_activation_function");
  TFLQ_ENSURE(code >= 0 && code <= static_cast<int>(Activation::kSignBit), "fused activation ",
              code, " is unknown");
  const Range real = ActivationBounds(static_cast<Activation>(code));
  if (output.type == DType::kFloat32) return real;
  const IntegerBounds stored = math::StoredBounds(real, output.affine(), output.type);
  return Range{static_cast<float>(stored.lo), static_cast<float>(stored.hi)};
}

absl::Status CheckWeightScales(const TensorView& weights, int axis) {
  const QuantParams& quant = weights.quant();
  const std::string& name = weights.tensor->name;
  TFLQ_ENSURE(!quant.scale.empty() && quant.zero_point.size() == quant.scale.size(), "weights '",
              name, "' are ", TypeName(weights.type), " but have no scale and zero point");
  if (quant.per_channel()) {
    TFLQ_ENSURE(axis >= 0 && quant.axis == axis && quant.scale.size() == weights.dim(axis),
                "weights '", name, "' have ", quant.scale.size(), " scales along axis ", quant.axis,
                ", where one for ", axis < 0 ? "the tensor" : "each output channel", " is needed");
  }
  const IntegerBounds bounds = BoundsOf(weights.type);
  for (size_t i = 0; i < quant.scale.size(); ++i) {
    TFLQ_ENSURE(quant.scale[i] >= 0 && std::isfinite(quant.scale[i]), "weights '", name,
                "' have a scale of ", quant.scale[i]);
    TFLQ_ENSURE(quant.zero_point[i] >= bounds.lo && quant.zero_point[i] <= bounds.hi, "weights '",
                name, "' have a zero point of ", quant.zero_point[i]);
  }
  return absl::OkStatus();
}

void DequantizeWeights(const TensorView& weights, int64_t first, std::span<float> values) {
  const auto* bytes = weights.As<const uint8_t>();
  if (weights.type == DType::kInt4) {
    DequantizeWith(weights, first, values, [bytes](int64_t i) {
      return static_cast<int8_t>(bytes[i / 2] << (i % 2 == 0 ? 4 : 0)) >> 4;
    });
  } else if (weights.type == DType::kInt8) {
    DequantizeWith(weights, first, values,
                   [bytes](int64_t i) { return static_cast<int8_t>(bytes[i]); });
  } else {
    DequantizeWith(weights, first, values, [bytes](int64_t i) { return bytes[i]; });
  }
}

}  // namespace tflq
