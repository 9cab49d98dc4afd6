#include "runtime/ops/weighted/operands.h"

#include <algorithm>
#include <cmath>

#include "graph/constants.h"
#include "graph/query.h"
#include "kernels/quantize.h"
#include "runtime/ops/math/operands.h"

namespace tflq {
namespace {

template <typename Stored>
void DequantizeRuns(const TensorView& weights, std::span<const uint16_t> block_scales,
                    int64_t first, const Stored* stored, std::span<float> values) {
  const QuantParams& quant = weights.quant();
  const int64_t run = quant.blocks ? quant.blocks->block_size
                      : quant.per_channel()
                          ? NumElements(std::span(weights.shape).subspan(quant.axis + 1))
                          : weights.size();
  const int64_t scales = quant.blocks ? std::ssize(block_scales) : std::ssize(quant.scale);
  int64_t group = first / run % scales;
  for (int64_t done = 0, end = run - first % run; done < values.size(); done = end, end += run) {
    const float scale = quant.blocks ? HalfToFloat(block_scales[group]) : quant.scale[group];
    const auto zero_point = quant.blocks ? 0 : static_cast<int32_t>(quant.zero_point[group]);
    if (run == 1) {
      values[done] = scale * static_cast<float>(stored[done] - zero_point);
    } else {
      Dequantize(std::span(stored + done, stored + std::min<int64_t>(end, values.size())), scale,
                 zero_point, &values[done]);
    }
    if (++group == scales) group = 0;
  }
}

// A language model's usual form is widened anew for each batch of tokens, so it has a path of its
// own: in pieces of a fixed size, which compilers vectorize.
constexpr int64_t kNibblesAtOnce = 32;

void DequantizeNibbles(const uint8_t* __restrict packed, float scale, float* __restrict values) {
  for (int64_t i = 0; i < kNibblesAtOnce / 2; ++i) {
    values[2 * i] = scale * static_cast<float>(((packed[i] & 15) ^ 8) - 8);
    values[2 * i + 1] = scale * static_cast<float>(((packed[i] >> 4) ^ 8) - 8);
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

bool HasPlainBlocks(const Subgraph& graph, const Tensor& weights) {
  const std::optional<BlockScales>& blocks = weights.quant.blocks;
  if (!blocks || blocks->axes || blocks->zero_points != kNoTensor || weights.sparsity ||
      weights.quant.custom || !weights.is_constant() || blocks->block_size <= 0) {
    return false;
  }
  const Tensor& scales = graph.tensors[blocks->scales];
  return (weights.type == DType::kInt4 || weights.type == DType::kInt2) &&
         scales.type == DType::kFloat16 && !scales.sparsity &&
         std::ssize(scales.data.As<uint16_t>()) * blocks->block_size == weights.size();
}

void DequantizeWeights(const TensorView& weights, std::span<const uint16_t> block_scales,
                       int64_t first, std::span<float> values) {
  if (weights.type == DType::kUint8)
    return DequantizeRuns(weights, block_scales, first, weights.As<uint8_t>() + first, values);
  if (weights.type == DType::kInt8)
    return DequantizeRuns(weights, block_scales, first, weights.As<int8_t>() + first, values);
  const int64_t block = weights.quant().blocks ? weights.quant().blocks->block_size : 1;
  if (weights.type == DType::kInt4 && block % kNibblesAtOnce == 0 && first % block == 0 &&
      values.size() % block == 0) {
    const uint8_t* nibbles = weights.As<uint8_t>() + first / 2;
    for (int64_t at = 0, group = first / block; at < values.size(); ++group) {
      const float scale = HalfToFloat(block_scales[group]);
      for (const int64_t end = at + block; at < end; at += kNibblesAtOnce)
        DequantizeNibbles(nibbles + at / 2, scale, &values[at]);
    }
    return;
  }
  const int64_t per_byte = 8 / TypeBits(weights.type), skipped = first % per_byte;
  const std::span<const uint8_t> packed(weights.As<uint8_t>(), weights.bytes());
  const std::vector<int8_t> stored =
      UnpackSubByte(weights.type, packed.subspan(first / per_byte), skipped + std::ssize(values));
  DequantizeRuns(weights, block_scales, first, stored.data() + skipped, values);
}

}  // namespace tflq
