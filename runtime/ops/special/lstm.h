#ifndef TFLQ_RUNTIME_OPS_SPECIAL_LSTM_H_
#define TFLQ_RUNTIME_OPS_SPECIAL_LSTM_H_

#include <array>

#include "runtime/ops/special/recurrent.h"

namespace tflq::special {

enum LstmGate { kInputGate, kForgetGate, kCellGate, kOutputGate, kNumGates };

// Probes 0 to 3 are the gates' sums before layer normalization.
inline constexpr int kHiddenProbe = 4;
inline constexpr int kCellProbe = 5;

// The intermediates are the four gates' sums, then the hidden value.
inline constexpr int kLstmIntermediates = 5;
inline constexpr float kGateScale = 0x1p-12f;
// The runtimes' tanh takes cell scales from 2^-15 to 2^-9.
inline constexpr int kMinCellExponent = -15;
inline constexpr int kMaxCellExponent = -9;

// Where one direction's operands are among a node's inputs; -1 for what an operator never has.
struct LstmWiring {
  int input = 0;
  int first_weights = 1;
  int output_state = 18;
  int first_norm = 20;
  int aux_input = -1;
  int first_aux_weights = -1;

  int weights(int gate) const { return first_weights + gate; }
  int recurrent(int gate) const { return first_weights + 4 + gate; }
  int peephole(int gate) const {
    return gate == kCellGate ? -1 : first_weights + 8 + std::min(gate, 2);
  }
  int bias(int gate) const { return first_weights + 11 + gate; }
  int projection() const { return first_weights + 15; }
  int projection_bias() const { return first_weights + 16; }
  int cell_state() const { return output_state + 1; }
  int norm(int gate) const { return first_norm < 0 ? -1 : first_norm + gate; }
  int aux_weights(int gate) const { return first_aux_weights < 0 ? -1 : first_aux_weights + gate; }
};

// The operands themselves; null for those that are left out.
struct LstmOperands {
  LstmOperands(const Operands& operands, const LstmWiring& wiring);

  struct Gate {
    const TensorView *weights, *recurrent, *peephole, *bias, *norm, *aux_weights;
  };

  // Without an input gate of its own, it takes what the forget gate leaves.
  bool coupled() const { return gates[kInputGate].weights == nullptr; }
  int first_gate() const { return coupled() ? kForgetGate : kInputGate; }
  bool normalized() const { return gates[kForgetGate].norm != nullptr; }
  int32_t cells() const { return gates[kOutputGate].weights->dim(0); }
  int32_t outputs() const { return gates[kOutputGate].recurrent->dim(-1); }

  const TensorView *input, *aux_input, *projection, *projection_bias, *output_state, *cell_state;
  std::array<Gate, kNumGates> gates;
};

// Checks that the operands fit each other, in the form that the input's type implies.
absl::Status CheckLstm(const LstmOperands& lstm, const Sequence& sequence);

// These take operands that passed CheckLstm, and leave the output's shape to the caller.
absl::StatusOr<Kernel> PrepareRealLstm(const PrepareContext& context, const LstmWiring& wiring,
                                       const Sequence& sequence, const Pass& pass);
absl::StatusOr<Kernel> PrepareIntegerLstm(const PrepareContext& context, const Sequence& sequence);

// LSTM's early form, with all weights in one matrix.
absl::StatusOr<Kernel> PrepareBasicLstm(PrepareContext& context);

// The two directions of BIDIRECTIONAL_SEQUENCE_LSTM.
std::array<LstmWiring, 2> BidirectionalWirings(const Node& node);

std::string LstmObstacle(const Subgraph& graph, const Node& node, Support form, Runtime runtime);
absl::StatusOr<OperandPlans> PlanLstm(const Subgraph& graph, const Node& node,
                                      const OperandFacts& facts);

}  // namespace tflq::special

#endif  // TFLQ_RUNTIME_OPS_SPECIAL_LSTM_H_
