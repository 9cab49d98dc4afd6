#include "runtime/ops/special/lstm.h"

#include "runtime/ops/special/checks.h"
#include "runtime/ops/special/special_ops.h"

namespace tflq::special {
namespace {

// What the type of the input implies for the other operands.
class LstmForm {
 public:
  explicit LstmForm(DType input) : input_(input) {}

  bool real() const { return input_ == DType::kFloat32; }
  DType cell_type() const { return real() ? DType::kFloat32 : DType::kInt16; }
  DType bias_type() const {
    return real() ? DType::kFloat32 : input_ == DType::kInt8 ? DType::kInt32 : DType::kInt64;
  }
  absl::Status CheckWeights(const TensorView& weights, std::string_view role,
                            const Shape& shape) const {
    if (real()) return CheckRealWeights(weights, role, shape);
    return CheckIntegerWeights(weights, role, shape.size() == 2 ? DType::kInt8 : DType::kInt16,
                               shape);
  }

 private:
  DType input_;
};

absl::Status CheckGate(const LstmOperands& lstm, int index, const LstmForm& form) {
  const LstmOperands::Gate& gate = lstm.gates[index];
  const int32_t cells = lstm.cells();
  TFLQ_ENSURE(gate.weights && gate.recurrent && gate.bias, "gate ", index,
              " lacks weights, recurrent weights or a bias");
  TFLQ_RETURN_IF_ERROR(
      form.CheckWeights(*gate.weights, "the weights", {cells, lstm.input->dim(-1)}));
  const bool diagonal = form.real() && gate.recurrent->rank() == 1 && cells == lstm.outputs();
  TFLQ_RETURN_IF_ERROR(form.CheckWeights(*gate.recurrent, "the recurrent weights",
                                         diagonal ? Shape{cells} : Shape{cells, lstm.outputs()}));
  TFLQ_RETURN_IF_ERROR(CheckOperand(*gate.bias, "the bias", form.bias_type(), {cells}));

  const bool peepholes = lstm.gates[kOutputGate].peephole != nullptr;
  TFLQ_ENSURE(index == kCellGate || (gate.peephole != nullptr) == peepholes,
              "only some gates have peephole weights");
  if (gate.peephole) {
    TFLQ_RETURN_IF_ERROR(form.CheckWeights(*gate.peephole, "the peephole weights", {cells}));
  }
  TFLQ_ENSURE((gate.norm != nullptr) == lstm.normalized(),
              "only some gates have layer normalization weights");
  if (gate.norm) {
    TFLQ_RETURN_IF_ERROR(CheckType(*gate.norm, "the normalization weights", form.cell_type()));
    TFLQ_RETURN_IF_ERROR(form.CheckWeights(*gate.norm, "the normalization weights", {cells}));
  }
  TFLQ_ENSURE((gate.aux_weights != nullptr) == (lstm.aux_input != nullptr),
              "an auxiliary input needs weights for every gate");
  if (!gate.aux_weights) return absl::OkStatus();
  return form.CheckWeights(*gate.aux_weights, "the auxiliary weights",
                           {cells, lstm.aux_input->dim(-1)});
}

absl::Status CheckProjection(const LstmOperands& lstm, const LstmForm& form) {
  if (!lstm.projection) {
    TFLQ_ENSURE(lstm.cells() == lstm.outputs() && !lstm.projection_bias,
                "it lacks projection weights");
    return absl::OkStatus();
  }
  TFLQ_RETURN_IF_ERROR(form.CheckWeights(*lstm.projection, "the projection weights",
                                         {lstm.outputs(), lstm.cells()}));
  if (!lstm.projection_bias) return absl::OkStatus();
  return CheckOperand(*lstm.projection_bias, "the projection bias", form.bias_type(),
                      {lstm.outputs()});
}

absl::StatusOr<Kernel> PrepareOneDirection(PrepareContext& context, int rank) {
  TFLQ_ENSURE(context.num_inputs() == 20 || context.num_inputs() == 24,
              "it must have 20 or 24 inputs, not ", context.num_inputs());
  TFLQ_ENSURE(context.num_outputs() == 1, "it must have one output");
  const TensorView& input = context.input(0);
  TFLQ_ASSIGN_OR_RETURN(const Sequence sequence,
                        SequenceOf(input, rank, context.options().Bool("time_major")));
  const LstmOperands lstm(context, {});
  TFLQ_RETURN_IF_ERROR(CheckLstm(lstm, sequence));
  TFLQ_RETURN_IF_ERROR(SetOutput(context, 0, input.type, sequence.ShapeWith(lstm.outputs())));
  if (input.type == DType::kFloat32) return PrepareRealLstm(context, {}, sequence, {});
  return PrepareIntegerLstm(context, sequence);
}

absl::StatusOr<Kernel> PrepareBidirectional(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(
      const Sequence sequence,
      SequenceOf(context.input(0), 3, context.options().Bool("time_major", true)));
  TFLQ_RETURN_IF_ERROR(CheckType(context.input(0), "the input", DType::kFloat32));
  const auto [forward, backward] = BidirectionalWirings(context.node());
  const LstmOperands first(context, forward), second(context, backward);
  TFLQ_RETURN_IF_ERROR(CheckType(*second.input, "the backward input", DType::kFloat32));
  TFLQ_RETURN_IF_ERROR(CheckLstm(first, sequence));
  TFLQ_RETURN_IF_ERROR(CheckLstm(second, sequence));
  TFLQ_ASSIGN_OR_RETURN(const Pass pass, SetBidirectionalOutputs(context, sequence, first.outputs(),
                                                                 second.outputs()));
  TFLQ_ASSIGN_OR_RETURN(Kernel run_first, PrepareRealLstm(context, forward, sequence, {}));
  TFLQ_ASSIGN_OR_RETURN(Kernel run_second, PrepareRealLstm(context, backward, sequence, pass));
  return RunBoth(std::move(run_first), std::move(run_second));
}

int SequenceLstmVersion(const Subgraph& graph, const Node& node) {
  if (graph.tensors[node.input(0)].type == DType::kInt16) return 5;
  if (node.options.Bool("diagonal_recurrent_tensors")) return 4;
  return DynamicRangeVersion<2, 2, 3>(graph, node);
}

}  // namespace

LstmOperands::LstmOperands(const Operands& operands, const LstmWiring& wiring) {
  const auto at = [&](int index) { return OptionalInput(operands, index); };
  input = at(wiring.input);
  aux_input = at(wiring.aux_input);
  projection = at(wiring.projection());
  projection_bias = at(wiring.projection_bias());
  output_state = at(wiring.output_state);
  cell_state = at(wiring.cell_state());
  for (int i = 0; i < kNumGates; ++i) {
    gates[i] = {at(wiring.weights(i)), at(wiring.recurrent(i)), at(wiring.peephole(i)),
                at(wiring.bias(i)),    at(wiring.norm(i)),      at(wiring.aux_weights(i))};
  }
}

absl::Status CheckLstm(const LstmOperands& lstm, const Sequence& sequence) {
  const DType type = lstm.input->type;
  if (type != DType::kFloat32 && type != DType::kInt8 && type != DType::kInt16) {
    return Unsupported("its input must be float32, int8 or int16, not ", TypeName(type));
  }
  for (const TensorView* input : {lstm.input, lstm.aux_input}) {
    if (!input) continue;
    const int32_t depth = input->rank() > 0 ? std::max(input->dim(-1), 1) : 1;
    TFLQ_RETURN_IF_ERROR(CheckOperand(*input, "the input", type, sequence.ShapeWith(depth)));
  }
  const LstmOperands::Gate& last = lstm.gates[kOutputGate];
  TFLQ_ENSURE(last.weights && last.weights->rank() == 2 && last.recurrent &&
                  last.recurrent->rank() > 0 && lstm.cells() > 0 && lstm.outputs() > 0,
              "the weights of its output gate are missing or empty");
  TFLQ_ENSURE(!lstm.coupled() || !lstm.gates[kInputGate].recurrent,
              "its input gate has recurrent weights but none for the input");
  const LstmForm form(type);
  for (int gate = lstm.first_gate(); gate < kNumGates; ++gate) {
    TFLQ_RETURN_IF_ERROR(CheckGate(lstm, gate, form));
  }
  TFLQ_RETURN_IF_ERROR(CheckProjection(lstm, form));
  TFLQ_ENSURE(lstm.output_state && lstm.cell_state, "it lacks a state tensor");
  const int64_t batch = sequence.batch;
  TFLQ_RETURN_IF_ERROR(
      CheckState(*lstm.output_state, "the output state", type, batch * lstm.outputs()));
  return CheckState(*lstm.cell_state, "the cell state", form.cell_type(), batch * lstm.cells());
}

std::array<LstmWiring, 2> BidirectionalWirings(const Node& node) {
  constexpr int kAuxInput = 39;
  LstmWiring forward{.output_state = 35, .first_norm = -1, .first_aux_weights = 40};
  LstmWiring backward{
      .first_weights = 18, .output_state = 37, .first_norm = -1, .first_aux_weights = 44};
  if (node.input(forward.aux_weights(kForgetGate)) != kNoTensor) {
    forward.aux_input = backward.aux_input = kAuxInput;
  } else if (node.input(kAuxInput) != kNoTensor) {
    // Without weights of its own, it is the backward output of the layer below.
    backward.input = kAuxInput;
  }
  return {forward, backward};
}

void AddLstmOps(OpList& ops) {
  OpDef def{.optional_inputs = kAllInputs & ~Inputs(0),
            .stateful = true,
            .obstacle = LstmObstacle,
            .plan_operands = PlanLstm,
            .adjust_options = PreferAsymmetricInputs<2>};

  OpDef& sequence = ops.emplace_back(def);
  sequence.code = OpCode::kUnidirectionalSequenceLstm;
  sequence.min_inputs = 20;
  sequence.max_inputs = 24;
  sequence.prepare = [](PrepareContext& context) { return PrepareOneDirection(context, 3); };
  sequence.version = SequenceLstmVersion;

  OpDef& step = ops.emplace_back(def);
  step.code = OpCode::kLstm;
  step.min_inputs = 5;
  step.max_inputs = 24;
  step.max_outputs = 4;
  step.prepare = [](PrepareContext& context) {
    if (context.options().Int("kernel_type") != 0) return PrepareBasicLstm(context);
    return PrepareOneDirection(context, 2);
  };
  step.version = DynamicRangeVersion<2, 3, 4>;

  OpDef& both = ops.emplace_back(def);
  both.code = OpCode::kBidirectionalSequenceLstm;
  both.min_inputs = both.max_inputs = 48;
  both.max_outputs = 2;
  both.prepare = PrepareBidirectional;
  both.version = DynamicRangeVersion<2, 2, 3>;
}

}  // namespace tflq::special
