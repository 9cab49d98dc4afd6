// The float and dynamic-range forms of the LSTM.

#include <algorithm>
#include <cmath>

#include "kernels/elementwise.h"
#include "kernels/matrix_vector.h"
#include "runtime/ops/special/checks.h"
#include "runtime/ops/special/lstm.h"

namespace tflq::special {
namespace {

struct RealLstmOptions {
  Activation activation = Activation::kTanh;
  float cell_clip = 0;
  float projection_clip = 0;
  bool asymmetric = false;
};

float Logistic(float x) { return 1 / (1 + std::exp(-x)); }

// A bound of zero means none.
void Clip(std::span<float> values, float bound) {
  if (!(bound > 0)) return;
  for (float& value : values) value = Range{-bound, bound}.Clamp(value);
}

void Normalize(std::span<float> values, const float* weights, const float* bias) {
  const auto count = static_cast<float>(values.size());
  float mean = 0, variance = 0;
  for (const float value : values) mean += value;
  mean /= count;
  for (const float value : values) variance += (value - mean) * (value - mean);
  const float inverse = 1 / std::sqrt(variance / count + 1e-8f);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = (values[i] - mean) * inverse * weights[i] + bias[i];
  }
}

class RealLstm {
 public:
  RealLstm(const RunContext& context, const LstmWiring& wiring, const RealLstmOptions& options)
      : context_(context),
        lstm_(context, wiring),
        options_(options),
        products_(context, options.asymmetric),
        cells_(lstm_.cells()),
        outputs_(lstm_.outputs()),
        sums_(context.Scratch<float>(cells_, 0), cells_),
        gates_(context.Scratch<float>(kNumGates * cells_, 1)),
        unary_(context.runtime().reference_kernels ? reference::Unary : Unary) {}

  // Advances one sample by one row of the input, and gives its new output.
  std::span<const float> Step(int64_t sample, int64_t row) {
    const std::span cell(lstm_.cell_state->As<float>() + sample * cells_, cells_);
    const std::span state(lstm_.output_state->As<float>() + sample * outputs_, outputs_);
    const auto gate = [&](int index) { return Gate(index, row, state.data(), cell.data()); };

    const float* admit = lstm_.coupled() ? nullptr : gate(kInputGate).data();
    const std::span<float> keep = gate(kForgetGate), update = gate(kCellGate);
    for (size_t i = 0; i < cells_; ++i) {
      cell[i] = keep[i] * cell[i] + (admit ? admit[i] : 1 - keep[i]) * update[i];
    }
    Clip(cell, options_.cell_clip);
    Probe(kCellProbe, cell);

    // The output gate's peephole sees the new cell.
    const std::span<float> show = gate(kOutputGate), hidden = update;
    Squash(cell.data(), hidden);
    for (size_t i = 0; i < cells_; ++i) hidden[i] *= show[i];
    Project(hidden, state);
    return state;
  }

 private:
  void Probe(int probe, std::span<const float> values) const {
    context_.host().Probe(context_.node(), probe, values);
  }

  void Squash(const float* values, std::span<float> results) const {
    if (options_.activation == Activation::kTanh)
      return unary_(UnaryFunction::kTanh, values, results);
    std::copy_n(values, results.size(), results.begin());
    Activate(options_.activation, results);
  }

  std::span<float> Gate(int index, int64_t row, const float* state, const float* cell) {
    const LstmOperands::Gate& gate = lstm_.gates[index];
    const std::span<float> sums = sums_, results(gates_ + index * cells_, cells_);
    const auto add = [&](const TensorView* weights, const float* values) {
      if (!weights) return;
      products_.Add(*weights, values, sums.data());
      // The integer form saturates after each term, so each must fit its range.
      if (gate.norm) Probe(index, sums);
    };
    const auto row_of = [&](const TensorView* input) {
      return input ? input->As<float>() + row * input->dim(-1) : nullptr;
    };
    if (gate.norm) {
      std::ranges::fill(sums, 0.0f);
    } else {
      std::copy_n(gate.bias->As<float>(), cells_, sums.begin());
    }
    add(gate.weights, row_of(lstm_.input));
    add(gate.aux_weights, row_of(lstm_.aux_input));
    add(gate.recurrent, state);
    add(gate.peephole, cell);
    if (gate.norm) Normalize(sums, gate.norm->As<float>(), gate.bias->As<float>());
    if (index == kCellGate) {
      Squash(sums.data(), results);
    } else {
      unary_(UnaryFunction::kLogistic, sums.data(), results);
    }
    return results;
  }

  void Project(std::span<const float> hidden, std::span<float> state) const {
    if (!lstm_.projection) {
      std::ranges::copy(hidden, state.begin());
      return;
    }
    Probe(kHiddenProbe, hidden);
    if (lstm_.projection_bias) {
      std::ranges::copy(lstm_.projection_bias->Span<float>(), state.begin());
    } else {
      std::ranges::fill(state, 0.0f);
    }
    products_.Add(*lstm_.projection, hidden.data(), state.data());
    Clip(state, options_.projection_clip);
  }

  const RunContext& context_;
  const LstmOperands lstm_;
  const RealLstmOptions& options_;
  const RealProducts products_;
  const size_t cells_, outputs_;
  const std::span<float> sums_;
  float* const gates_;
  decltype(&Unary) const unary_;
};

// Inputs: data, output state, weights, bias, cell state. Outputs: the two new states, the
// concatenated data and output state, and the gates' sums.
absl::Status RunBasicLstm(const RunContext& context) {
  const int64_t depth = context.input(0).dim(1), cells = context.input(1).dim(1);
  for (int64_t sample = 0; sample < context.input(0).dim(0); ++sample) {
    const auto row = [&](const TensorView& view) {
      return view.As<float>() + sample * view.dim(1);
    };
    float *joined = row(context.output(2)), *sums = row(context.output(3));
    std::copy_n(row(context.input(0)), depth, joined);
    std::copy_n(row(context.input(1)), cells, joined + depth);
    std::copy_n(context.input(3).As<float>(), kNumGates * cells, sums);
    AddMatrixVector(context.input(2).As<float>(), kNumGates * cells, depth + cells, joined, sums);
    float *hidden = row(context.output(0)), *cell = row(context.output(1));
    for (int64_t i = 0; i < cells; ++i) {
      cell[i] = Logistic(sums[i]) * std::tanh(sums[cells + i]) +
                Logistic(sums[2 * cells + i]) * row(context.input(4))[i];
      hidden[i] = Logistic(sums[3 * cells + i]) * std::tanh(cell[i]);
    }
  }
  for (const auto& [input, output] : {std::pair{1, 0}, std::pair{4, 1}}) {
    const TensorView& state = context.input(input);
    if (state.tensor->is_variable && !state.tensor->is_constant()) {
      std::ranges::copy(context.output(output).Span<float>(), state.As<float>());
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Kernel> PrepareRealLstm(const PrepareContext& context, const LstmWiring& wiring,
                                       const Sequence& sequence, const Pass& pass) {
  TFLQ_ASSIGN_OR_RETURN(const Activation activation, CheckedActivation(context.node()));
  const RealLstmOptions options{activation, context.options().Float("cell_clip"),
                                context.options().Float("proj_clip"),
                                context.options().Bool("asymmetric_quantize_inputs")};
  return Kernel([=](const RunContext& run) {
    RealLstm lstm(run, wiring, options);
    const TensorView& output = run.output(pass.output);
    ForEachStep(sequence, pass.backward, [&](int64_t sample, int64_t row) {
      std::ranges::copy(lstm.Step(sample, row),
                        output.As<float>() + row * output.dim(-1) + pass.first_column);
    });
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareBasicLstm(PrepareContext& context) {
  constexpr DType kReal = DType::kFloat32;
  TFLQ_ENSURE(context.num_inputs() == 5 && context.num_outputs() == 4,
              "its basic form has 5 inputs and 4 outputs");
  for (int i = 0; i < 5; ++i) TFLQ_ENSURE(context.has_input(i), "it lacks input ", i);
  TFLQ_RETURN_IF_ERROR(CheckRank(context.input(0), "the input", kReal, 2));
  TFLQ_RETURN_IF_ERROR(CheckRank(context.input(2), "the weights", kReal, 2));
  const int32_t batch = context.input(0).dim(0), sums = context.input(2).dim(0);
  const int32_t cells = sums / kNumGates, joined = context.input(2).dim(1);
  TFLQ_ENSURE(cells > 0 && sums % kNumGates == 0 && joined - cells == context.input(0).dim(1),
              "its weights ", ShapeText(context.input(2).shape), " do not fit its input");
  TFLQ_RETURN_IF_ERROR(CheckOperand(context.input(1), "the output state", kReal, {batch, cells}));
  TFLQ_RETURN_IF_ERROR(CheckOperand(context.input(3), "the bias", kReal, {sums}));
  TFLQ_RETURN_IF_ERROR(CheckOperand(context.input(4), "the cell state", kReal, {batch, cells}));
  const int32_t depths[] = {cells, cells, joined, sums};
  for (int i = 0; i < 4; ++i)
    TFLQ_RETURN_IF_ERROR(SetOutput(context, i, kReal, {batch, depths[i]}));
  return Kernel(RunBasicLstm);
}

}  // namespace tflq::special
