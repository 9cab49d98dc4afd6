#include <cmath>

#include "runtime/ops/math/math_ops.h"
#include "runtime/ops/math/unary.h"

// Activations that are straight lines in pieces, and HARD_SWISH.

namespace tflq::math {
namespace {

// LiteRT forms the multiplier in float, and Micro in double.
Multiplier ScaleRatio(const PrepareContext& context, EndParams params, float gain = 1) {
  return ToMultiplier(ForMicro(context) ? double{params.in.scale} * gain / params.out.scale
                                        : params.in.scale * gain / params.out.scale);
}

bool OnlyClamps(OpCode code, Runtime runtime) {
  return code == OpCode::kRelu6 && runtime == Runtime::kMicro;
}

Kernel QuantizedClamp(const PrepareContext& context, EndParams params, Range bounds) {
  if (OnlyClamps(context.node().code, context.runtime().rounding)) params.out = params.in;
  return RescaleKernel(context, params, ScaleRatio(context, params),
                       StoredBounds(bounds, params.out, context.output().type));
}

OpDef ClampOp(OpCode code, Range bounds, Versions versions) {
  const auto real = [bounds](const PrepareContext& context) {
    return FloatKernel([bounds, clamp = Choose(context, Clamp, reference::Clamp)](
                           const float* x, std::span<float> out) { clamp(x, bounds, out); });
  };
  const auto quantized = [bounds](const PrepareContext& context, EndParams params) {
    return QuantizedClamp(context, params, bounds);
  };
  return {.code = code,
          .prepare = Elementwise({real, quantized}),
          .scale_floors = RescaleFloors,
          .flow = code == OpCode::kRelu ? Flow::kRectifier : Flow::kClamp,
          .responsive = bounds,
          .versions = versions};
}

Kernel RealLeakyRelu(const PrepareContext& context) {
  const float slope = context.options().Float("alpha");
  return FloatKernel([slope, rectify = Choose(context, LeakyRelu, reference::LeakyRelu)](
                         const float* x, std::span<float> out) { rectify(x, slope, out); });
}

Kernel QuantizedLeakyRelu(const PrepareContext& context, EndParams params) {
  const float slope = context.options().Float("alpha");
  const Multiplier above = ScaleRatio(context, params);
  const Multiplier below = ScaleRatio(context, params, std::abs(slope));
  // The runtimes round as if the slope's sign came last, which shows at ties.
  const int64_t sign = slope < 0 ? -1 : 1;
  return StoredValueKernel(context, [=](int32_t q) {
    const int32_t x = q - params.in.zero_point;
    return (x < 0 ? sign : 1) * MultiplyDoubleRounding(x, x < 0 ? below : above) +
           params.out.zero_point;
  });
}

Kernel QuantizedAbs(const PrepareContext& context, EndParams params) {
  const Multiplier scale = ScaleRatio(context, params);
  return StoredValueKernel(context, [=](int32_t q) {
    return int64_t{MultiplyDoubleRounding(std::abs(q - params.in.zero_point), scale)} +
           params.out.zero_point;
  });
}

// x / 3, clamped to [-1, 1), with 15 fraction bits.
int16_t Gate(int16_t x, Multiplier to_gate) {
  const int16_t mantissa = ShortMantissa(to_gate);
  if (to_gate.exponent <= 0) {
    return static_cast<int16_t>(RoundingShiftRight(HighMul16(x, mantissa), -to_gate.exponent));
  }
  return SaturatingShiftLeft(HighMul16(SaturatingShiftLeft(x, to_gate.exponent - 1), mantissa), 1);
}

absl::StatusOr<Kernel> QuantizedHardSwish(const PrepareContext& context, EndParams params) {
  if (context.input(0).type == DType::kInt16) return UnsupportedType(context.input(0));
  const float fine_scale = params.in.scale / 128;
  const Multiplier to_output = ToMultiplier(fine_scale / params.out.scale);
  const Multiplier to_gate = ToMultiplier(fine_scale / (3.0f / 32768));
  TFLQ_ENSURE(to_output.exponent <= 0, "the input's scale must be under 128 times the output's");
  return StoredValueKernel(context, [=](int32_t q) {
    const auto x = static_cast<int16_t>((q - params.in.zero_point) * 128);
    const int32_t share = (Gate(x, to_gate) + 32768) / 2;
    const int32_t product = share * HighMul16(x, ShortMantissa(to_output)) / 32768;
    return RoundingShiftRight(product, -to_output.exponent) + params.out.zero_point;
  });
}

ScaleFloors HardSwishFloors(const Node&, std::span<const float> inputs, DType) {
  return {.output = LargestScale(inputs) / 64};
}

}  // namespace

void AddRectifiers(OpList& ops) {
  ops.push_back(ClampOp(OpCode::kRelu, {0, kInfinity}, {2, 3}));
  ops.push_back(ClampOp(OpCode::kRelu6, {0, 6}, {2, 3}));
  ops.back().scale_rule_for = [](DType, Runtime runtime) {
    return OnlyClamps(OpCode::kRelu6, runtime) ? ScaleRule::kSame : ScaleRule::kFree;
  };
  ops.push_back(ClampOp(OpCode::kReluN1To1, {-1, 1}, {}));
  ops.push_back(ClampOp(OpCode::kRelu0To1, {0, 1}, {}));
  ops.push_back({.code = OpCode::kLeakyRelu,
                 .prepare = Elementwise({RealLeakyRelu, QuantizedLeakyRelu}),
                 .scale_floors = RescaleFloors,
                 .flow = Flow::kRectifier,
                 .versions = {1, 2}});
  ops.push_back(
      {.code = OpCode::kAbs,
       .prepare = Elementwise({RealForm(UnaryFunction::kAbs), QuantizedAbs,
                               [](int64_t x) { return x < 0 ? Minus(int64_t{0}, x) : x; }}),
       .scale_floors = RescaleFloors,
       .flow = Flow::kRectifier,
       .versions = {2, 3}});
  ops.push_back({.code = OpCode::kHardSwish,
                 .prepare = Elementwise({RealForm(UnaryFunction::kHardSwish), QuantizedHardSwish}),
                 .scale_floors = HardSwishFloors,
                 .flow = Flow::kElementwise,
                 .responsive = {-3, kInfinity}});
}

}  // namespace tflq::math
