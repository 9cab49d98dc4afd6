// SVDF: each filter maps the input to one feature, remembers its last values, and weighs those over
// time. A unit is the sum of `rank` filters.

#include <algorithm>
#include <cmath>

#include "graph/query.h"
#include "kernels/fixed_point.h"
#include "kernels/matrix_vector.h"
#include "runtime/ops/special/checks.h"
#include "runtime/ops/special/recurrent.h"
#include "runtime/ops/special/special_ops.h"

namespace tflq::special {
namespace {

enum SvdfInput { kData, kFeatureWeights, kTimeWeights, kBias, kState };
constexpr int kFeatureProbe = 0;

struct SvdfSizes {
  int32_t batch, depth, filters, memory, units;

  // The state values that one unit weighs.
  int64_t window() const { return int64_t{filters} / units * memory; }
};

// Drops each filter's oldest feature and appends its newest.
template <typename T, typename Feature>
void Remember(T* state, const SvdfSizes& sizes, const Feature& feature) {
  for (int64_t filter = 0; filter < sizes.filters; ++filter, state += sizes.memory) {
    std::copy(state + 1, state + sizes.memory, state);
    state[sizes.memory - 1] = feature(filter);
  }
}

Kernel RealKernel(const SvdfSizes& sizes, Activation activation, bool asymmetric) {
  return [=](const RunContext& context) {
    const TensorView& time = context.input(kTimeWeights);
    float* weights = time.As<float>();
    if (time.type != DType::kFloat32) {
      weights = context.Scratch<float>(time.size(), 1);
      std::ranges::transform(time.Span<int8_t>(), weights, [&](int8_t weight) {
        return static_cast<float>(weight) * time.affine().scale;
      });
    }
    const std::span features(context.Scratch<float>(sizes.filters), sizes.filters);
    const TensorView* bias = OptionalInput(context, kBias);
    for (int64_t sample = 0; sample < sizes.batch; ++sample) {
      std::ranges::fill(features, 0.0f);
      RealProducts(context, asymmetric)
          .Add(context.input(kFeatureWeights),
               context.input(kData).As<float>() + sample * sizes.depth, features.data());
      context.host().Probe(context.node(), kFeatureProbe, features);
      float* state = context.input(kState).As<float>() + sample * time.size();
      Remember(state, sizes, [&](int64_t filter) { return features[filter]; });
      float* output = context.output().As<float>() + sample * sizes.units;
      for (int64_t unit = 0, at = 0; unit < sizes.units; ++unit, at += sizes.window()) {
        output[unit] = DotFloats(weights + at, state + at, sizes.window()) +
                       (bias ? bias->As<float>()[unit] : 0);
      }
    }
    Activate(activation, context.output().Span<float>());
    return absl::OkStatus();
  };
}

// T is the type of the state and the time weights. The runtimes apply no activation here.
template <typename T>
Kernel IntegerKernel(const SvdfSizes& sizes, Multiplier to_state, Multiplier to_output) {
  return [=](const RunContext& context) {
    auto* input = context.Scratch<int16_t>(sizes.depth);
    const TensorView& time = context.input(kTimeWeights);
    const TensorView* bias = OptionalInput(context, kBias);
    const int64_t state_zero = sizeof(T) == 1 ? context.input(kState).affine().zero_point : 0;
    for (int64_t sample = 0; sample < sizes.batch; ++sample) {
      CenterRow(context.input(kData), sample, sizes.depth, input);
      T* state = context.input(kState).As<T>() + sample * time.size();
      Remember(state, sizes, [&](int64_t filter) {
        const int64_t sum = DotIntegers(
            context.input(kFeatureWeights).As<int8_t>() + filter * sizes.depth, input, sizes.depth);
        return static_cast<T>(
            Saturate<T>(MultiplyDoubleRounding(static_cast<int32_t>(sum), to_state)) + state_zero);
      });
      for (int64_t unit = 0; unit < sizes.units; ++unit) {
        int64_t sum = bias ? bias->As<int32_t>()[unit] : 0;
        for (int64_t i = unit * sizes.window(), end = i + sizes.window(); i < end; ++i) {
          sum += time.As<T>()[i] * (state[i] - state_zero);
        }
        context.output().As<int8_t>()[sample * sizes.units + unit] =
            Saturate<int8_t>(int64_t{MultiplyDoubleRounding(static_cast<int32_t>(sum), to_output)} +
                             context.output().affine().zero_point);
      }
    }
    return absl::OkStatus();
  };
}

absl::StatusOr<Kernel> PrepareInteger(const PrepareContext& context, const SvdfSizes& sizes) {
  const TensorView &data = context.input(kData), &state = context.input(kState);
  const TensorView &feature = context.input(kFeatureWeights), &time = context.input(kTimeWeights);
  TFLQ_RETURN_IF_ERROR(CheckType(data, "the input", DType::kInt8));
  TFLQ_RETURN_IF_ERROR(CheckIntegerWeights(feature, "the feature weights", DType::kInt8,
                                           {sizes.filters, sizes.depth}));
  TFLQ_RETURN_IF_ERROR(
      CheckIntegerWeights(time, "the time weights", state.type, {sizes.filters, sizes.memory}));
  for (const TensorView* view : {&data, &state, &context.output()}) {
    TFLQ_RETURN_IF_ERROR(CheckAffine(*view->tensor, "the operand"));
  }
  const Multiplier to_state =
      ToMultiplier(data.affine().scale * feature.affine().scale / state.affine().scale);
  const Multiplier to_output =
      ToMultiplier(state.affine().scale * time.affine().scale / context.output().affine().scale);
  return state.type == DType::kInt8 ? IntegerKernel<int8_t>(sizes, to_state, to_output)
                                    : IntegerKernel<int16_t>(sizes, to_state, to_output);
}

absl::StatusOr<Kernel> PrepareSvdf(PrepareContext& context) {
  const TensorView &data = context.input(kData), &time = context.input(kTimeWeights);
  TFLQ_RETURN_IF_ERROR(SequenceOf(data, 2, false).status());
  TFLQ_RETURN_IF_ERROR(CheckRank(time, "the time weights", time.type, 2));
  const int64_t rank = context.options().Int("rank");
  TFLQ_ENSURE(rank > 0 && time.size() > 0 && time.dim(0) % rank == 0, "its rank ", rank,
              " does not divide its ", time.dim(0), " filters");
  const SvdfSizes sizes{data.dim(0), data.dim(1), time.dim(0), time.dim(1),
                        static_cast<int32_t>(time.dim(0) / rank)};
  const bool real = data.type == DType::kFloat32;
  if (context.has_input(kBias)) {
    TFLQ_RETURN_IF_ERROR(CheckOperand(context.input(kBias), "the bias",
                                      real ? DType::kFloat32 : DType::kInt32, {sizes.units}));
  }
  // Micro also has an int8 state, beside int8 time weights.
  const DType integer_state = time.type == DType::kInt8 ? DType::kInt8 : DType::kInt16;
  TFLQ_RETURN_IF_ERROR(CheckState(context.input(kState), "the state",
                                  real ? DType::kFloat32 : integer_state,
                                  NumElements(Shape{sizes.batch, sizes.filters, sizes.memory})));
  TFLQ_RETURN_IF_ERROR(SetOutput(context, 0, data.type, {sizes.batch, sizes.units}));
  if (!real) return PrepareInteger(context, sizes);

  TFLQ_RETURN_IF_ERROR(CheckRealWeights(context.input(kFeatureWeights), "the feature weights",
                                        {sizes.filters, sizes.depth}));
  TFLQ_RETURN_IF_ERROR(CheckRealWeights(time, "the time weights", time.shape));
  TFLQ_ASSIGN_OR_RETURN(const Activation activation, CheckedActivation(context.node()));
  return RealKernel(sizes, activation, context.options().Bool("asymmetric_quantize_inputs"));
}

constexpr int kWeightInputs[] = {kFeatureWeights, kTimeWeights};

std::string SvdfObstacle(const Subgraph& graph, const Node& node, Support form, Runtime runtime) {
  if (form == kFloat) return "";
  if (form == kDynamic) return ConstantsObstacle(graph, node, kWeightInputs);
  const Activation activation = FusedActivation(node);
  if (activation != Activation::kRelu &&
      (runtime == Runtime::kLiteRt || activation != Activation::kNone)) {
    return "the integer SVDF needs the activation RELU";
  }
  constexpr int kConstants[] = {kFeatureWeights, kTimeWeights, kBias};
  return ConstantsObstacle(graph, node, kConstants);
}

// The largest sum of one unit's time weights, by magnitude.
float LargestUnitSum(const Tensor& time, int64_t rank) {
  const std::span<const float> weights = time.data.As<float>();
  const size_t window = std::max<int64_t>(time.shape.empty() ? 1 : rank * time.shape.back(), 1);
  float largest = 0, sum = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    sum = (i % window == 0 ? 0 : sum) + std::abs(weights[i]);
    largest = std::max(largest, sum);
  }
  return largest;
}

absl::StatusOr<OperandPlans> PlanSvdf(const Subgraph& graph, const Node& node,
                                      const OperandFacts& facts) {
  if (facts.activation == DType::kFloat32) return PlanDynamicWeights(graph, node, kWeightInputs);
  if (FusedActivation(node) == Activation::kRelu && facts.output.zero_point != -128) {
    return Unsupported("its integer form applies RELU only by saturating, but the range of its ",
                       "output reaches below zero; keep it in float with " TFLQ_OPTION(keep_float));
  }
  const Affine feature =
      SymmetricAffine(ConstantMagnitude(graph, node, kFeatureWeights), DType::kInt8);
  const Affine state = SymmetricAffine(1.5f * ProbeMagnitude(facts, kFeatureProbe), DType::kInt16);
  // In the 32-bit sum of a unit, the products get up to 2^30 and the bias up to 2^29.
  const float unit_sum =
      LargestUnitSum(graph.tensors[node.input(kTimeWeights)], node.options.Int("rank"));
  const float time = std::max(SymmetricAffine(unit_sum, DType::kInt16).scale,
                              ConstantMagnitude(graph, node, kBias) / 0x1p29f / state.scale);
  OperandPlans plans{.inputs = {{kFeatureWeights, DType::kInt8, feature},
                                {kTimeWeights, DType::kInt16, {time, 0}},
                                {kState, DType::kInt16, state}}};
  if (node.input(kBias) != kNoTensor) {
    plans.inputs.push_back({kBias, DType::kInt32, {state.scale * time, 0}});
  }
  return plans;
}

}  // namespace

void AddSvdf(OpList& ops) {
  ops.push_back({.code = OpCode::kSvdf,
                 .min_inputs = 5,
                 .max_inputs = 5,
                 .optional_inputs = Inputs(kBias),
                 .prepare = PrepareSvdf,
                 .stateful = true,
                 .obstacle = SvdfObstacle,
                 .plan_operands = PlanSvdf,
                 .adjust_options = PreferAsymmetricInputs<kFeatureWeights>,
                 .version = DynamicRangeVersion<kFeatureWeights, 2, 4, 3>});
}

}  // namespace tflq::special
