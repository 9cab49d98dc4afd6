#include "kernels/softmax.h"

#include <cmath>

#include "runtime/ops/math/math_ops.h"
#include "runtime/ops/math/operands.h"

namespace tflq::math {
namespace {

constexpr Affine kInt8Probability = {1.0f / 256, -128};
constexpr Affine kInt16Probability = {0x1p-15f, 0};
constexpr Affine kInt8LogProbability = {1.0f / 16, 127};

// The kernel that calls compute(input, depth, output).
template <typename In, typename Out, typename Compute>
Kernel OverRows(Compute compute) {
  return [compute](const RunContext& run) {
    const TensorView& input = run.input(0);
    compute(input.Span<const In>(), input.dim(-1), run.output().As<Out>());
    return absl::OkStatus();
  };
}

template <typename In, typename Out>
using TableKernel = void(std::span<const In>, int64_t, const SoftmaxTable&, Out*);

template <typename In, typename Out>
Kernel WithTable(TableKernel<In, Out>* kernel, double step) {
  return OverRows<In, Out>([kernel, table = SoftmaxTable(step)](auto x, int64_t depth, Out* out) {
    kernel(x, depth, table, out);
  });
}

absl::Status PrepareRows(PrepareContext& context) {
  const TensorView& input = context.input(0);
  TFLQ_ENSURE(input.rank() >= 1, "the input must have at least one axis");
  if (input.type != DType::kFloat32 && !IsQuantized(input)) return UnsupportedType(input);
  return context.SetOutputShape(0, input.shape);
}

absl::StatusOr<Kernel> QuantizedSoftmax(const PrepareContext& context, float beta) {
  const DType from = context.input(0).type;
  const TensorView& output = context.output();
  TFLQ_ENSURE(beta > 0 && std::isfinite(beta), "beta must be positive, not ", beta);
  TFLQ_ASSIGN_OR_RETURN(const Affine input, ActivationParams(context.input(0)));
  const double step = double{input.scale} * beta;
  if (from != DType::kInt16 && output.type == DType::kInt16) {
    TFLQ_RETURN_IF_ERROR(CheckFixedOutput(output, {0x1p-16f, -32768}));
    return from == DType::kInt8 ? WithTable<int8_t, int16_t>(reference::Softmax, step)
                                : WithTable<uint8_t, int16_t>(reference::Softmax, step);
  }
  TFLQ_RETURN_IF_ERROR(CheckSameType(context.input(0), output));
  if (from == DType::kUint8) return WithTable<uint8_t, uint8_t>(reference::Softmax, step);
  if (from == DType::kInt8) {
    TFLQ_RETURN_IF_ERROR(CheckFixedOutput(output, kInt8Probability));
    return WithTable<int8_t, int8_t>(
        Choose<TableKernel<int8_t, int8_t>>(context, Softmax, reference::Softmax), step);
  }
  TFLQ_RETURN_IF_ERROR(CheckFixedOutput(output, kInt16Probability));
  const double int16_step = ForMicro(context) ? step : input.scale * beta;
  const Int16SoftmaxTables* tables =
      ForMicro(context) ? &Int16SoftmaxTables::Get<float>() : &Int16SoftmaxTables::Get<double>();
  return OverRows<int16_t, int16_t>([=](auto x, int64_t depth, int16_t* out) {
    reference::Softmax(x, depth, *tables, int16_step, out);
  });
}

absl::StatusOr<Kernel> PrepareSoftmax(PrepareContext& context) {
  TFLQ_RETURN_IF_ERROR(PrepareRows(context));
  const float beta = context.options().Float("beta");
  if (context.input(0).type != DType::kFloat32) return QuantizedSoftmax(context, beta);
  TFLQ_RETURN_IF_ERROR(CheckSameType(context.input(0), context.output()));
  const auto softmax = Choose<void(std::span<const float>, int64_t, float, float*)>(
      context, Softmax, reference::Softmax);
  return OverRows<float, float>(
      [=](auto x, int64_t depth, float* out) { softmax(x, depth, beta, out); });
}

absl::StatusOr<Kernel> PrepareLogSoftmax(PrepareContext& context) {
  const TensorView& input = context.input(0);
  TFLQ_RETURN_IF_ERROR(PrepareRows(context));
  TFLQ_RETURN_IF_ERROR(CheckSameType(input, context.output()));
  if (input.type == DType::kFloat32) {
    return OverRows<float, float>(Choose<void(std::span<const float>, int64_t, float*)>(
        context, LogSoftmax, reference::LogSoftmax));
  }
  if (input.type == DType::kInt16) return UnsupportedType(input);
  TFLQ_ASSIGN_OR_RETURN(const Affine params, TensorParams(input));
  const auto top = static_cast<int32_t>(BoundsOf(input.type).hi);
  TFLQ_RETURN_IF_ERROR(CheckFixedOutput(context.output(), {kInt8LogProbability.scale, top}));
  return input.type == DType::kInt8
             ? WithTable<int8_t, int8_t>(
                   Choose<TableKernel<int8_t, int8_t>>(context, LogSoftmax, reference::LogSoftmax),
                   params.scale)
             : WithTable<uint8_t, uint8_t>(reference::LogSoftmax, params.scale);
}

// The runtimes abort if beta times the input's scale is 2^-26 or less, and overflow in int16 if it
// is 5 or more.
ScaleFloors SoftmaxFloors(const Node& node, std::span<const float> inputs, DType type) {
  const float beta = node.options.Float("beta", 1);
  if (type == DType::kInt16 && LargestScale(inputs) * beta > 4) return kNoUsableScale;
  return {.input = beta > 0 ? 0x1p-24f / beta : 0};
}

std::string SoftmaxObstacle(const Subgraph&, const Node& node, Support form, Runtime) {
  const bool usable = form == kFloat || node.options.Float("beta") > 0;
  return usable ? "" : "the integer kernel needs a positive beta";
}

}  // namespace

void AddSoftmax(OpList& ops) {
  ops.push_back({.code = OpCode::kSoftmax,
                 .prepare = PrepareSoftmax,
                 .obstacle = SoftmaxObstacle,
                 .scale_rule = ScaleRule::kFixed,
                 .fixed_int8 = kInt8Probability,
                 .fixed_int16 = kInt16Probability,
                 .scale_floors = SoftmaxFloors,
                 .flow = Flow::kSoftmax,
                 .versions = {2, 3}});
  ops.push_back({.code = OpCode::kLogSoftmax,
                 .prepare = PrepareLogSoftmax,
                 .scale_rule = ScaleRule::kFixed,
                 .fixed_int8 = kInt8LogProbability,
                 .scale_floors = SoftmaxFloors,
                 .flow = Flow::kSoftmax,
                 .logarithmic = true,
                 .versions = {2, 2}});
}

}  // namespace tflq::math
