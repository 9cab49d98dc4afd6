#include <algorithm>

#include "runtime/ops/special/checks.h"
#include "runtime/ops/special/recurrent.h"
#include "runtime/ops/special/special_ops.h"

namespace tflq::special {
namespace {

// Where one direction's operands are among a node's inputs.
struct RnnWiring {
  int input = 0;
  int weights = 1;
  int aux_input = -1;
  int aux_weights = -1;

  int recurrent() const { return weights + 1; }
  int bias() const { return weights + 2; }
  int state() const { return weights + 3; }
};

constexpr int kAuxInput = 9;
// Of both directions; an operator with one has no more than five inputs.
constexpr int kRnnWeightInputs[] = {1, 2, 5, 6, 10, 11};

// Gives the number of units.
absl::StatusOr<int32_t> CheckRnn(const PrepareContext& context, const RnnWiring& wiring,
                                 const Sequence& sequence) {
  const TensorView& bias = context.input(wiring.bias());
  TFLQ_RETURN_IF_ERROR(CheckRank(bias, "the bias", DType::kFloat32, 1));
  const int32_t units = bias.dim(0);
  TFLQ_ENSURE(units > 0, "it has no units");
  for (const auto& [input, weights] :
       {std::pair{wiring.input, wiring.weights}, std::pair{wiring.aux_input, wiring.aux_weights}}) {
    if (input < 0) continue;
    TFLQ_ENSURE(context.has_input(input) && context.has_input(weights),
                "an auxiliary input and its weights for both directions go together");
    const TensorView& data = context.input(input);
    const int32_t depth = data.rank() > 0 ? std::max(data.dim(-1), 1) : 1;
    TFLQ_RETURN_IF_ERROR(
        CheckOperand(data, "the input", DType::kFloat32, sequence.ShapeWith(depth)));
    TFLQ_RETURN_IF_ERROR(CheckRealWeights(context.input(weights), "the weights", {units, depth}));
  }
  TFLQ_RETURN_IF_ERROR(
      CheckRealWeights(context.input(wiring.recurrent()), "the recurrent weights", {units, units}));
  TFLQ_RETURN_IF_ERROR(CheckState(context.input(wiring.state()), "the state", DType::kFloat32,
                                  int64_t{sequence.batch} * units));
  return units;
}

absl::StatusOr<Kernel> RnnKernel(const PrepareContext& context, const RnnWiring& wiring,
                                 const Sequence& sequence, const Pass& pass) {
  TFLQ_ASSIGN_OR_RETURN(const Activation activation, CheckedActivation(context.node()));
  const bool asymmetric = context.options().Bool("asymmetric_quantize_inputs");
  return Kernel([=](const RunContext& run) {
    const RealProducts products(run, asymmetric);
    const std::span<const float> bias = run.input(wiring.bias()).Span<float>();
    const TensorView& output = run.output(pass.output);
    ForEachStep(sequence, pass.backward, [&](int64_t sample, int64_t row) {
      const std::span sums(output.As<float>() + row * output.dim(-1) + pass.first_column,
                           bias.size());
      const auto add_input = [&](int input, int weights) {
        const TensorView& data = run.input(input);
        products.Add(run.input(weights), data.As<float>() + row * data.dim(-1), sums.data());
      };
      float* state = run.input(wiring.state()).As<float>() + sample * bias.size();
      std::ranges::copy(bias, sums.begin());
      add_input(wiring.input, wiring.weights);
      if (wiring.aux_input >= 0) add_input(wiring.aux_input, wiring.aux_weights);
      products.Add(run.input(wiring.recurrent()), state, sums.data());
      Activate(activation, sums);
      std::ranges::copy(sums, state);
    });
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareRnn(PrepareContext& context, int rank) {
  TFLQ_ASSIGN_OR_RETURN(const Sequence sequence,
                        SequenceOf(context.input(0), rank, context.options().Bool("time_major")));
  TFLQ_ASSIGN_OR_RETURN(const int32_t units, CheckRnn(context, {}, sequence));
  TFLQ_RETURN_IF_ERROR(SetOutput(context, 0, DType::kFloat32, sequence.ShapeWith(units)));
  return RnnKernel(context, {}, sequence, {});
}

absl::StatusOr<Kernel> PrepareBidirectionalRnn(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(const Sequence sequence,
                        SequenceOf(context.input(0), 3, context.options().Bool("time_major")));
  RnnWiring forward{.aux_weights = 10}, backward{.weights = 5, .aux_weights = 11};
  if (context.has_input(forward.aux_weights) || context.has_input(backward.aux_weights)) {
    forward.aux_input = backward.aux_input = kAuxInput;
  } else if (context.has_input(kAuxInput)) {
    // Without weights of its own, it is the backward output of the layer below.
    backward.input = kAuxInput;
  }
  TFLQ_ASSIGN_OR_RETURN(const int32_t forward_units, CheckRnn(context, forward, sequence));
  TFLQ_ASSIGN_OR_RETURN(const int32_t backward_units, CheckRnn(context, backward, sequence));
  TFLQ_ASSIGN_OR_RETURN(const Pass pass,
                        SetBidirectionalOutputs(context, sequence, forward_units, backward_units));
  TFLQ_ASSIGN_OR_RETURN(Kernel first, RnnKernel(context, forward, sequence, {}));
  TFLQ_ASSIGN_OR_RETURN(Kernel second, RnnKernel(context, backward, sequence, pass));
  return RunBoth(std::move(first), std::move(second));
}

std::string RnnObstacle(const Subgraph& graph, const Node& node, Support form, Runtime) {
  if (form == kFloat) return "";
  if (node.code == OpCode::kBidirectionalSequenceRnn && node.options.Bool("time_major")) {
    return "LiteRT's dynamic-range kernel is wrong for a time-major input";
  }
  if (node.input(kAuxInput) != kNoTensor && node.input(kAuxInput + 1) == kNoTensor) {
    return "LiteRT's dynamic-range kernel ignores a separate backward input";
  }
  return ConstantsObstacle(graph, node, kRnnWeightInputs);
}

absl::StatusOr<OperandPlans> PlanRnn(const Subgraph& graph, const Node& node, const OperandFacts&) {
  return PlanDynamicWeights(graph, node, kRnnWeightInputs);
}

}  // namespace

void AddRnnOps(OpList& ops) {
  OpDef def{.min_inputs = 5,
            .max_inputs = 5,
            .stateful = true,
            .obstacle = RnnObstacle,
            .plan_operands = PlanRnn,
            .adjust_options = PreferAsymmetricInputs<1>,
            .version = DynamicRangeVersion<1, 2, 3>};
  def.code = OpCode::kRnn;
  def.prepare = [](PrepareContext& context) { return PrepareRnn(context, 2); };
  ops.push_back(def);

  def.code = OpCode::kUnidirectionalSequenceRnn;
  def.prepare = [](PrepareContext& context) { return PrepareRnn(context, 3); };
  ops.push_back(def);

  def.code = OpCode::kBidirectionalSequenceRnn;
  def.min_inputs = 9;
  def.max_inputs = 12;
  def.max_outputs = 2;
  def.prepare = PrepareBidirectionalRnn;
  ops.push_back(def);
}

}  // namespace tflq::special
