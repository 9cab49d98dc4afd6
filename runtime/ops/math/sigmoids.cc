#include <cmath>

#include "kernels/fixed_point_functions.h"
#include "kernels/interpolated_table.h"
#include "runtime/ops/math/math_ops.h"
#include "runtime/ops/math/unary.h"

namespace tflq::math {
namespace {

constexpr Affine kInt16Output = {0x1p-15f, 0};

struct Sigmoid {
  OpCode code;
  UnaryFunction function;
  float (*real)(float);
  int32_t (*fixed)(int32_t, int);
  int16_t (*tabulated)(int64_t);
  int int8_fraction_bits;
  int32_t int8_zero_point;
  // An int16 input's scale is taken for a power of two if it is near 2^-12 and up to this many
  // doublings of it.
  int doublings;
  // Beyond this the int8 result no longer changes.
  float reach;
};

constexpr Sigmoid kLogisticSigmoid = {.code = OpCode::kLogistic,
                                      .function = UnaryFunction::kLogistic,
                                      .real = [](float x) { return 1 / (1 + std::exp(-x)); },
                                      .fixed = FixedLogistic<int32_t>,
                                      .tabulated = TabulatedLogistic,
                                      .int8_fraction_bits = 8,
                                      .int8_zero_point = -128,
                                      .doublings = 0,
                                      .reach = 6.5f};
constexpr Sigmoid kTanhSigmoid = {.code = OpCode::kTanh,
                                  .function = UnaryFunction::kTanh,
                                  .real = [](float x) { return std::tanh(x); },
                                  .fixed = FixedTanh<int32_t>,
                                  .tabulated = TabulatedTanh,
                                  .int8_fraction_bits = 7,
                                  .int8_zero_point = 0,
                                  .doublings = 1,
                                  .reach = 3.25f};

Affine Int8Output(const Sigmoid& sigmoid) {
  return {std::ldexp(1.0f, -sigmoid.int8_fraction_bits), sigmoid.int8_zero_point};
}

Kernel Int16Kernel(const Sigmoid& sigmoid, float input_scale) {
  SigmoidScale scale = SigmoidScale::Of(input_scale);
  for (int doubling = 0; doubling <= sigmoid.doublings; ++doubling) {
    if (std::abs(std::log2(input_scale) + 12 - doubling) < 1e-3f) scale = {3 << doubling, 0};
  }
  return WidenedUnary<int64_t>([scale, function = sigmoid.tabulated](int64_t q) {
    return function(scale(static_cast<int16_t>(q)));
  });
}

// Micro computes in fixed point, with 4 integer bits.
Kernel MicroInt8Kernel(const PrepareContext& context, const Sigmoid& sigmoid, Affine input) {
  const Multiplier scale = ToMultiplier(input.scale * 0x1p27);
  const double radius = std::floor(std::ldexp(15.0, 27 - scale.exponent));
  return StoredValueKernel(context, [=](int32_t q) {
    const int32_t x = q - input.zero_point;
    if (x <= -radius) return -128;
    if (x >= radius) return 127;
    const int32_t y = sigmoid.fixed(MultiplyDoubleRounding(x, scale), 4);
    return RoundingShiftRight(y, 31 - sigmoid.int8_fraction_bits) + sigmoid.int8_zero_point;
  });
}

absl::StatusOr<Kernel> QuantizedSigmoid(const Sigmoid& sigmoid, const PrepareContext& context,
                                        EndParams params) {
  const TensorView& output = context.output();
  if (output.type == DType::kInt16) {
    TFLQ_RETURN_IF_ERROR(CheckFixedOutput(output, kInt16Output));
    return Int16Kernel(sigmoid, params.in.scale);
  }
  if (output.type == DType::kInt8 && ForMicro(context)) {
    TFLQ_RETURN_IF_ERROR(CheckFixedOutput(output, Int8Output(sigmoid)));
    return MicroInt8Kernel(context, sigmoid, params.in);
  }
  return TabulatedKernel(context, params, sigmoid.real);
}

// The runtimes' arithmetic overflows under much finer inputs, and under very coarse int16 ones.
ScaleFloors SigmoidFloors(const Node&, std::span<const float> inputs, DType type) {
  if (type == DType::kInt16 && LargestScale(inputs) > 4) return kNoUsableScale;
  return {.input = 0x1p-24f};
}

}  // namespace

void AddSigmoids(OpList& ops) {
  for (const Sigmoid& sigmoid : {kLogisticSigmoid, kTanhSigmoid}) {
    ops.push_back({.code = sigmoid.code,
                   .prepare = Elementwise(
                       {RealForm(sigmoid.function), std::bind_front(QuantizedSigmoid, sigmoid)}),
                   .scale_rule = ScaleRule::kFixed,
                   .fixed_int8 = Int8Output(sigmoid),
                   .fixed_int16 = kInt16Output,
                   .scale_floors = SigmoidFloors,
                   .flow = Flow::kElementwise,
                   .responsive = {-sigmoid.reach, sigmoid.reach},
                   .versions = {2, 3}});
  }
}

}  // namespace tflq::math
