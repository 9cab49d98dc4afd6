// The integer LSTM. LiteRT and Micro agree on its formats, but not on its functions or roundings.

#include <algorithm>
#include <cmath>

#include "kernels/fixed_point_functions.h"
#include "kernels/interpolated_table.h"
#include "kernels/matrix_vector.h"
#include "runtime/ops/special/checks.h"
#include "runtime/ops/special/lstm.h"

namespace tflq::special {
namespace {

constexpr int kGateExponent = -12;

// LiteRT's functions take dozens of products for each value, so each is tabulated when first
// needed.
template <int16_t (*kFunction)(int16_t, int), int kIntegerBits>
const int16_t* TableOf() {
  static const std::vector<int16_t> table = [] {
    std::vector<int16_t> values(1 << 16);
    for (int i = 0; i < 1 << 16; ++i) values[i] = kFunction(static_cast<int16_t>(i), kIntegerBits);
    return values;
  }();
  return table.data();
}

// For arguments with the scale 2^exponent.
const int16_t* TanhTable(int exponent) {
  constexpr const int16_t* (*kTables[])() = {
      TableOf<FixedTanh, 0>, TableOf<FixedTanh, 1>, TableOf<FixedTanh, 2>, TableOf<FixedTanh, 3>,
      TableOf<FixedTanh, 4>, TableOf<FixedTanh, 5>, TableOf<FixedTanh, 6>};
  return kTables[exponent - kMinCellExponent]();
}

struct GateMultipliers {
  Multiplier input, recurrent, peephole, norm;
  // Stands in for a variance that rounds to zero.
  int32_t least_variance = 1;
};

struct IntegerLstmParams {
  bool micro = false;
  std::array<GateMultipliers, kNumGates> gates;
  int cell_exponent = 0;
  int16_t cell_clip = 0;
  Multiplier hidden, projection;
  int32_t hidden_zero_point = 0;
  int8_t projection_clip = 0;
};

// The weights have a scale of their own, the bias 2^-10 of that; the result has the gates' scale.
void NormalizeIntegers(std::span<int16_t> values, const int16_t* weights, const int32_t* bias,
                       const GateMultipliers& multipliers) {
  const auto count = static_cast<int64_t>(values.size());
  int64_t sum = 0, squares = 0;
  for (const int64_t value : values) {
    sum += value;
    squares += value * value;
  }
  const int64_t mean = sum * 1024 / count;
  const int64_t variance = (squares * ((1 << 20) / count) - mean * mean) / (1 << 20);
  const Multiplier inverse =
      InverseSqrt(variance < 1 ? multipliers.least_variance : static_cast<int32_t>(variance));
  const Multiplier to_gate{multipliers.norm.mantissa, multipliers.norm.exponent - kGateExponent};
  for (int64_t i = 0; i < count; ++i) {
    const auto centered = static_cast<int32_t>(1024 * int64_t{values[i]} - mean);
    const int32_t scaled = WrappingMul(MultiplyDoubleRounding(centered, inverse), weights[i]);
    values[i] = Saturate<int16_t>(
        MultiplyDoubleRounding(RoundingShiftRight(WrappingAdd(scaled, bias[i]), 10), to_gate));
  }
}

class IntegerLstm {
 public:
  IntegerLstm(const RunContext& context, const IntegerLstmParams& params)
      : lstm_(context, {}),
        params_(params),
        wide_(lstm_.input->type == DType::kInt16),
        depth_(lstm_.input->dim(-1)),
        cells_(lstm_.cells()),
        outputs_(lstm_.outputs()),
        gates_(context.Scratch<int16_t>(kNumGates * cells_, 0)),
        input_(context.Scratch<int16_t>(depth_, 1)),
        state_(context.Scratch<int16_t>(outputs_, 2)) {}

  // Advances one sample by one row of the input, leaving its output in the output state.
  void Step(int64_t sample, int64_t row) {
    CenterRow(*lstm_.input, row, depth_, input_);
    CenterRow(*lstm_.output_state, sample, outputs_, state_);
    int16_t* cell = lstm_.cell_state->As<int16_t>() + sample * cells_;
    const int16_t* admit = lstm_.coupled() ? nullptr : Gate(kInputGate, cell);
    const int16_t *keep = Gate(kForgetGate, cell), *update = Gate(kCellGate, cell);
    for (int64_t i = 0; i < cells_; ++i) {
      const int32_t admitted = admit ? admit[i] : 32767 - keep[i];
      cell[i] = Saturate<int16_t>(Shift(keep[i] * cell[i], 15) +
                                  Shift(admitted * update[i], 30 + params_.cell_exponent));
      if (params_.cell_clip > 0) {
        cell[i] = std::clamp<int16_t>(cell[i], -params_.cell_clip, params_.cell_clip);
      }
    }
    int16_t* hidden = Gate(kOutputGate, cell);
    for (int64_t i = 0; i < cells_; ++i) {
      const int32_t product = hidden[i] * Tanh(cell[i], params_.cell_exponent);
      hidden[i] = Saturate<int16_t>(MultiplyDoubleRounding(product, params_.hidden));
    }
    Store(hidden, sample);
  }

 private:
  // Micro multiplies by the power of two, which rounds twice.
  int32_t Shift(int32_t product, int bits) const {
    if (!params_.micro) return static_cast<int16_t>(RoundingShiftRight(product, bits));
    return Saturate<int16_t>(MultiplyDoubleRounding(product, {1 << 30, 1 - bits}));
  }

  int16_t Logistic(int16_t value) const {
    return params_.micro ? TabulatedLogistic(3 * value)
                         : TableOf<FixedLogistic, 3>()[static_cast<uint16_t>(value)];
  }

  int16_t Tanh(int16_t value, int exponent) const {
    if (!params_.micro) return TanhTable(exponent)[static_cast<uint16_t>(value)];
    const int left = exponent - kGateExponent;
    return TabulatedTanh(left >= 0 ? value * (3 << left)
                                   : (3 * value + (1 << (-left - 1))) >> -left);
  }

  int64_t Rescale(int64_t sum, Multiplier multiplier) const {
    const int32_t value = wide_ ? MultiplyWide(sum, multiplier)
                                : MultiplyDoubleRounding(static_cast<int32_t>(sum), multiplier);
    return params_.micro ? Saturate<int16_t>(value) : value;
  }

  int64_t Bias(const TensorView* bias, int64_t i) const {
    if (!bias) return 0;
    constexpr int64_t kLimit = int64_t{1} << 60;
    return wide_ ? std::clamp(bias->As<int64_t>()[i], -kLimit, kLimit) : bias->As<int32_t>()[i];
  }

  int16_t* Gate(int index, const int16_t* cell) const {
    const LstmOperands::Gate& gate = lstm_.gates[index];
    const GateMultipliers& multipliers = params_.gates[index];
    int16_t* sums = gates_ + index * cells_;
    for (int64_t i = 0; i < cells_; ++i) {
      const int64_t fed = DotIntegers(gate.weights->As<int8_t>() + i * depth_, input_, depth_) +
                          Bias(gate.norm ? nullptr : gate.bias, i);
      const int64_t recurred =
          DotIntegers(gate.recurrent->As<int8_t>() + i * outputs_, state_, outputs_);
      sums[i] = Saturate<int16_t>(Saturate<int16_t>(Rescale(fed, multipliers.input)) +
                                  Rescale(recurred, multipliers.recurrent));
    }
    if (gate.peephole) {
      for (int64_t i = 0; i < cells_; ++i) {
        const int32_t product = gate.peephole->As<int16_t>()[i] * cell[i];
        sums[i] = Saturate<int16_t>(sums[i] + Rescale(product, multipliers.peephole));
      }
    }
    if (gate.norm) {
      NormalizeIntegers({sums, static_cast<size_t>(cells_)}, gate.norm->As<int16_t>(),
                        gate.bias->As<int32_t>(), multipliers);
    }
    for (int64_t i = 0; i < cells_; ++i) {
      sums[i] = index == kCellGate ? Tanh(sums[i], kGateExponent) : Logistic(sums[i]);
    }
    return sums;
  }

  // `hidden` counts steps from the hidden value's zero point.
  void Store(int16_t* hidden, int64_t sample) const {
    if (wide_) {
      std::copy_n(hidden, cells_, lstm_.output_state->As<int16_t>() + sample * cells_);
      return;
    }
    int8_t* state = lstm_.output_state->As<int8_t>() + sample * outputs_;
    const int32_t zero_point = params_.hidden_zero_point;
    if (!lstm_.projection) {
      for (int64_t i = 0; i < cells_; ++i) state[i] = Saturate<int8_t>(hidden[i] + zero_point);
      return;
    }
    // Before a projection LiteRT applies the zero point with the opposite sign.
    for (int64_t i = 0; i < cells_; ++i) {
      hidden[i] = static_cast<int16_t>(Saturate<int8_t>(hidden[i] - zero_point) + zero_point);
    }
    const int8_t clip = params_.projection_clip;
    for (int64_t i = 0; i < outputs_; ++i) {
      const int64_t sum = DotIntegers(lstm_.projection->As<int8_t>() + i * cells_, hidden, cells_) +
                          Bias(lstm_.projection_bias, i);
      state[i] = Saturate<int8_t>(Rescale(sum, params_.projection) +
                                  lstm_.output_state->affine().zero_point);
      if (clip > 0) state[i] = std::clamp<int8_t>(state[i], -clip, clip);
    }
  }

  const LstmOperands lstm_;
  const IntegerLstmParams& params_;
  const bool wide_;
  const int64_t depth_, cells_, outputs_;
  int16_t *const gates_, *const input_, *const state_;
};

absl::StatusOr<Affine> Intermediate(const PrepareContext& context, int index) {
  const std::vector<int32_t>& intermediates = context.node().intermediates;
  if (intermediates.size() != kLstmIntermediates) {
    return Unsupported("its integer form must have 5 intermediates, not ", intermediates.size());
  }
  TFLQ_ENSURE(intermediates[index] != kNoTensor, "it lacks intermediate ", index);
  const Tensor& tensor = context.graph().tensors[intermediates[index]];
  const Affine affine = tensor.quant.affine();
  TFLQ_ENSURE(affine.scale > 0 && affine.zero_point >= -128 && affine.zero_point <= 127,
              "its intermediate '", tensor.name, "' lacks a valid scale and zero point");
  return affine;
}

absl::StatusOr<int> CellExponent(const TensorView& cell) {
  TFLQ_RETURN_IF_ERROR(CheckAffine(*cell.tensor, "the cell state"));
  const float exponent = std::log2(cell.affine().scale), whole = std::round(exponent);
  TFLQ_ENSURE(
      std::abs(exponent - whole) < 1e-3f && whole >= kMinCellExponent && whole <= kMaxCellExponent,
      "the scale of the cell state '", cell.tensor->name, "' is ", cell.affine().scale,
      ", but must be a power of two from 2^-15 to 2^-9");
  return static_cast<int>(whole);
}

GateMultipliers MultipliersOf(const LstmOperands& lstm, int index, float sum_scale,
                              int cell_exponent) {
  const LstmOperands::Gate& gate = lstm.gates[index];
  const auto scale = [](const TensorView* view) { return view ? view->affine().scale : 0; };
  const auto peephole =
      static_cast<float>(std::ldexp(1.0, cell_exponent) * scale(gate.peephole) / double{sum_scale});
  return {.input = ToMultiplier(scale(gate.weights) * scale(lstm.input) / sum_scale),
          .recurrent = ToMultiplier(scale(gate.recurrent) * scale(lstm.output_state) / sum_scale),
          .peephole = ToMultiplier(peephole),
          .norm = ToMultiplier(scale(gate.norm)),
          .least_variance = std::max(1, TruncateAndSaturate<int32_t>(10000 * scale(gate.norm)))};
}

absl::StatusOr<IntegerLstmParams> ParamsOf(const PrepareContext& context, const LstmOperands& lstm,
                                           bool micro) {
  IntegerLstmParams params{.micro = micro};
  TFLQ_ASSIGN_OR_RETURN(params.cell_exponent, CellExponent(*lstm.cell_state));
  for (int i = lstm.first_gate(); i < kNumGates; ++i) {
    Affine sums{kGateScale};
    if (lstm.normalized()) {
      TFLQ_ASSIGN_OR_RETURN(sums, Intermediate(context, i));
    }
    params.gates[i] = MultipliersOf(lstm, i, sums.scale, params.cell_exponent);
  }
  const Affine state = lstm.output_state->affine();
  Affine hidden = state;
  if (!micro) {
    TFLQ_ASSIGN_OR_RETURN(hidden, Intermediate(context, kHiddenProbe));
  }
  const double to_hidden = 0x1p-30 / hidden.scale;
  params.hidden = ToMultiplier(micro ? to_hidden : static_cast<float>(to_hidden));
  params.hidden_zero_point = hidden.zero_point;
  params.cell_clip = TruncateAndSaturate<int16_t>(context.options().Float("cell_clip") /
                                                  lstm.cell_state->affine().scale);
  if (lstm.projection) {
    params.projection = ToMultiplier(lstm.projection->affine().scale * hidden.scale / state.scale);
    params.projection_clip = TruncateAndSaturate<int8_t>(context.options().Float("proj_clip") /
                                                         context.output().affine().scale);
  }
  return params;
}

}  // namespace

absl::StatusOr<Kernel> PrepareIntegerLstm(const PrepareContext& context, const Sequence& sequence) {
  const LstmOperands lstm(context, {});
  for (const TensorView* view : {lstm.input, lstm.output_state, &context.output()}) {
    TFLQ_RETURN_IF_ERROR(CheckAffine(*view->tensor, "the operand"));
    TFLQ_ENSURE(view->type == DType::kInt8 || view->affine().zero_point == 0, "the int16 operand '",
                view->tensor->name, "' must have the zero point 0");
  }
  // Only Micro has int16 activations.
  const bool micro =
      context.runtime().rounding == Runtime::kMicro || lstm.input->type == DType::kInt16;
  if (micro && (lstm.coupled() || lstm.normalized() || lstm.projection ||
                lstm.gates[kOutputGate].peephole)) {
    return Unsupported("Micro's LSTM has no coupled gates, peepholes, projection or normalization");
  }
  if (lstm.gates[kOutputGate].peephole && lstm.cells() != lstm.outputs()) {
    return Unsupported("LiteRT's integer peepholes are wrong where a projection changes the depth");
  }
  TFLQ_ASSIGN_OR_RETURN(const IntegerLstmParams params, ParamsOf(context, lstm, micro));
  const int64_t row_bytes = ByteSize(lstm.input->type, lstm.outputs());
  return Kernel([=](const RunContext& run) {
    IntegerLstm cell(run, params);
    const uint8_t* state = run.input(LstmWiring{}.output_state).As<uint8_t>();
    ForEachStep(sequence, false, [&](int64_t sample, int64_t row) {
      cell.Step(sample, row);
      std::copy_n(state + sample * row_bytes, row_bytes,
                  run.output().As<uint8_t>() + row * row_bytes);
    });
    return absl::OkStatus();
  });
}

}  // namespace tflq::special
