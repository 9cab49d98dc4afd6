#include <complex>

#include "graph/query.h"
#include "runtime/ops/math/binary.h"
#include "runtime/ops/math/math_ops.h"
#include "runtime/ops/math/operands.h"
#include "runtime/ops/math/widened.h"

// The operators of two inputs that have quantized forms.

namespace tflq::math {
namespace {

using enum BinaryFunction;

PlainFunction PlainForm(BinaryFunction function) {
  const auto both = [](auto f) { return PlainFunction{f, f}; };
  switch (function) {
    case kAdd:
      return {Plus, Plus};
    case kSub:
      return {Minus, Minus};
    case kMul:
      return {Times, Times};
    case kDiv:
      return {[](double a, double b) { return a / b; },
              [](int64_t a, int64_t b) { return b == -1 ? Times(a, b) : a / b; }, ObjectToZero};
    case kSquaredDifference:
      return both([](auto a, auto b) { return Times(Minus(a, b), Minus(a, b)); });
    case kPrelu:
      return {[](double a, double b) { return a < 0 ? a * b : a; }};
    case kMaximum:
      return both([](auto a, auto b) { return std::max(a, b); });
    case kMinimum:
      return both([](auto a, auto b) { return std::min(a, b); });
  }
  return {};
}

// The kernel that calls compute(a, b, out) on each run.
template <typename T, typename Compute>
Kernel OverRuns(BroadcastPlan plan, Compute compute) {
  return [plan = std::move(plan), compute](const RunContext& run) {
    TensorView converted;
    const TensorView* second = &run.input(1);
    if (second->type != run.input(0).type) {
      converted = {second->tensor, run.input(0).type, {}, run.Scratch<T>(second->size())};
      Convert(second->type, second->data, converted.type, converted.data, second->size());
      second = &converted;
    }
    plan.ForEachRun(run.input(0), *second, run.output(),
                    [&](const void* a, const void* b, void* out, size_t count) {
                      compute(static_cast<const T*>(a), static_cast<const T*>(b),
                              std::span(static_cast<T*>(out), count));
                    });
    return absl::OkStatus();
  };
}

absl::StatusOr<Kernel> PrepareArithmetic(PrepareContext& context, BinaryFunction function) {
  const TensorView& first = context.input(0);
  TFLQ_RETURN_IF_ERROR(CheckSameType(first, context.output()));
  const bool narrow_slope =
      function == kPrelu && first.type == DType::kInt16 && context.input(1).type == DType::kInt8;
  if (!narrow_slope) TFLQ_RETURN_IF_ERROR(CheckSameType(first, context.input(1)));
  TFLQ_ASSIGN_OR_RETURN(BroadcastPlan plan, PlanBinary(context));

  if (first.type == DType::kFloat32) {
    const Range bounds = ActivationBounds(FusedActivation(context.node()));
    const auto binary = Choose(context, Binary, reference::Binary);
    return OverRuns<float>(
        std::move(plan), [=](auto* a, auto* b, auto out) { binary(function, a, b, bounds, out); });
  }
  if (IsQuantized(first) || IsQuantized(context.output())) {
    TFLQ_ASSIGN_OR_RETURN(const BinaryQuantization q, QuantizeBinary(context, function));
    return WithActivationInteger(first.type, [&]<typename T>(T) {
      const auto binary = Choose(context, QuantizedBinary<T>, reference::QuantizedBinary<T>);
      return OverRuns<T>(std::move(plan),
                         [=](auto* a, auto* b, auto out) { binary(function, a, b, q, out); });
    });
  }
  if (first.type == DType::kComplex64 && function == kMul) {
    return OverRuns<std::complex<float>>(std::move(plan), [](auto* a, auto* b, auto out) {
      for (auto& product : out) product = *a++ * *b++;
    });
  }
  return PlainBinaryKernel(context, std::move(plan), PlainForm(function));
}

auto Arithmetic(BinaryFunction function) {
  return [function](PrepareContext& context) { return PrepareArithmetic(context, function); };
}

// The runtimes abort once the last multiplier of these two reaches 1.
ScaleFloors SumFloors(const Node&, std::span<const float> inputs, DType type) {
  return {.output = LargestScale(inputs) * (type == DType::kInt16 ? 0x1p-13f : 0x1p-18f)};
}
ScaleFloors SquareFloors(const Node&, std::span<const float> inputs, DType type) {
  return {.output =
              LargestScale(inputs) * LargestScale(inputs) * (type == DType::kInt16 ? 8 : 0x1p-11f)};
}

// Past this a large product wraps in its shift to the left, where it should saturate.
ScaleFloors ProductFloors(const Node& node, std::span<const float> inputs, DType type) {
  if (inputs.size() < 2) return {};
  const float wide = node.code == OpCode::kPrelu ? 0x1p-7f : 1.01f;
  const float product = inputs[0] * inputs[1] * (type == DType::kInt16 ? wide : 0x1p-14f);
  return {.output = std::max(product, node.code == OpCode::kPrelu ? inputs[0] * 0x1p-14f : 0)};
}

const Tensor& OutputOf(const Subgraph& graph, const Node& node) {
  return graph.tensors[node.outputs[0]];
}

// Otherwise three scales that happen to be powers of two select a kernel that rejects most of them.
void AvoidShiftOnlyKernel(const Subgraph& graph, Node& node) {
  if (OutputOf(graph, node).type == DType::kInt16 && !node.options.table().empty()) {
    node.options.Set("pot_scale_int16", int64_t{0});
  }
}

// Broadcasts above rank 4 came with a version of their own.
template <int kInt8Version, int kInt16Version, int kHighRankVersion>
int VersionByRank(const Subgraph& graph, const Node& node) {
  const Tensor& output = OutputOf(graph, node);
  const bool high_rank = output.shape.size() > 4 &&
                         graph.tensors[node.inputs[0]].shape != graph.tensors[node.inputs[1]].shape;
  return std::max(output.type == DType::kInt16 ? kInt16Version : kInt8Version,
                  high_rank ? kHighRankVersion : 1);
}

int MulVersion(const Subgraph& graph, const Node& node) {
  const Tensor& output = OutputOf(graph, node);
  if (output.type == DType::kInt16) return 4;
  const auto scale = [&](int input) {
    return graph.tensors[node.inputs[input]].quant.affine().scale;
  };
  return scale(0) * scale(1) >= output.quant.affine().scale ? 3 : 2;
}

}  // namespace

void AddArithmetic(OpList& ops) {
  ops.push_back(BinaryOp({.code = OpCode::kAdd,
                          .prepare = Arithmetic(kAdd),
                          .scale_floors = SumFloors,
                          .adjust_options = AvoidShiftOnlyKernel,
                          .flow = Flow::kSum,
                          .versions = {2, 3}}));
  ops.push_back(BinaryOp({.code = OpCode::kSub,
                          .prepare = Arithmetic(kSub),
                          .scale_floors = SumFloors,
                          .adjust_options = AvoidShiftOnlyKernel,
                          .flow = Flow::kDifference,
                          .version = VersionByRank<2, 5, 3>}));
  ops.push_back(BinaryOp({.code = OpCode::kMul,
                          .prepare = Arithmetic(kMul),
                          .scale_floors = ProductFloors,
                          .flow = Flow::kProduct,
                          .version = MulVersion}));
  // The runtimes' integer DIV loads, but gives nonsense where the dividend is near zero.
  ops.push_back(BinaryOp({.code = OpCode::kDiv,
                          .prepare = Arithmetic(kDiv),
                          .divisor_input = 1,
                          .version = VersionByRank<1, 1, 2>}));
  ops.push_back(BinaryOp({.code = OpCode::kSquaredDifference,
                          .prepare = Arithmetic(kSquaredDifference),
                          .scale_floors = SquareFloors,
                          .versions = {2, 2}}));
  ops.push_back(BinaryOp({.code = OpCode::kPrelu,
                          .prepare = Arithmetic(kPrelu),
                          .scale_floors = ProductFloors,
                          .flow = Flow::kRectifier}));
  // The slope may not stretch the data.
  ops.back().broadcast_inputs = Inputs(1);

  for (const auto& [code, function] :
       {std::pair(OpCode::kMaximum, kMaximum), {OpCode::kMinimum, kMinimum}}) {
    ops.push_back(BinaryOp({.code = code,
                            .prepare = Arithmetic(function),
                            .scale_rule = ScaleRule::kSame,
                            .flow = Flow::kExtremum,
                            .version = VersionByRank<2, 4, 3>}));
  }

  // StableHLO's operators do not broadcast, and have no quantized form.
  const auto add_stablehlo = [&](OpCode code, BinaryFunction function) {
    ops.push_back(BinaryOp({.code = code, .prepare = Arithmetic(function)}, 0));
  };
  add_stablehlo(OpCode::kStablehloAdd, kAdd);
  add_stablehlo(OpCode::kStablehloMultiply, kMul);
  add_stablehlo(OpCode::kStablehloMaximum, kMaximum);
  add_stablehlo(OpCode::kStablehloMinimum, kMinimum);
}

}  // namespace tflq::math
