// Which forms an LSTM can take, and the types and parameters of its operands in them.

#include <algorithm>
#include <cmath>

#include "graph/query.h"
#include "runtime/ops/special/lstm.h"

namespace tflq::special {
namespace {

// Sixteen bits have precision to spare, and other samples may reach further than calibration's.
constexpr float kHeadroom = 1.5f;
// Half of an accumulator is left to the products.
constexpr float kLargestBias = 0x1p30f;

bool Has(const Node& node, int input) { return input >= 0 && node.input(input) != kNoTensor; }

bool IsDiagonal(const Subgraph& graph, const Node& node, int input) {
  return Has(node, input) && graph.tensors[node.input(input)].shape.size() == 1;
}

// The operands that the dynamic-range form stores in int8.
std::vector<int> DynamicWeights(const Subgraph& graph, const Node& node) {
  std::vector<LstmWiring> wirings(1);
  if (node.code == OpCode::kBidirectionalSequenceLstm) {
    const std::array both = BidirectionalWirings(node);
    wirings.assign(both.begin(), both.end());
  }
  std::vector<int> inputs;
  for (const LstmWiring& wiring : wirings) {
    for (int gate = 0; gate < kNumGates; ++gate) {
      inputs.insert(inputs.end(),
                    {wiring.weights(gate), wiring.peephole(gate), wiring.aux_weights(gate)});
      if (!IsDiagonal(graph, node, wiring.recurrent(gate)))
        inputs.push_back(wiring.recurrent(gate));
    }
    inputs.push_back(wiring.projection());
  }
  std::erase(inputs, -1);
  return inputs;
}

std::string MicroObstacle(const Subgraph& graph, const Node& node) {
  const LstmWiring wiring;
  if (node.inputs.size() != 24) return "Micro needs all 24 inputs listed";
  if (!Has(node, wiring.weights(kInputGate))) return "Micro has no coupled input and forget gate";
  if (Has(node, wiring.peephole(kOutputGate))) return "Micro has no peephole connections";
  if (Has(node, wiring.projection())) return "Micro has no projection";
  if (Has(node, wiring.norm(kForgetGate))) return "Micro has no layer normalization";
  if (IsDiagonal(graph, node, wiring.recurrent(kOutputGate))) {
    return "Micro has no diagonal recurrent weights";
  }
  return FusedActivation(node) == Activation::kTanh ? "" : "Micro has no activation but TANH";
}

std::string IntegerObstacle(const Subgraph& graph, const Node& node) {
  const LstmWiring wiring;
  if (FusedActivation(node) != Activation::kTanh) {
    return "the integer LSTM has no activation but TANH";
  }
  std::vector<int> constants = {wiring.projection(), wiring.projection_bias()};
  for (int gate = 0; gate < kNumGates; ++gate) {
    if (IsDiagonal(graph, node, wiring.recurrent(gate))) {
      return "the integer LSTM has no diagonal recurrent weights";
    }
    constants.insert(constants.end(),
                     {wiring.weights(gate), wiring.recurrent(gate), wiring.peephole(gate),
                      wiring.bias(gate), wiring.norm(gate)});
  }
  if (Has(node, wiring.peephole(kOutputGate)) && Has(node, wiring.projection())) {
    const Shape& shape = graph.tensors[node.input(wiring.projection())].shape;
    if (shape.size() != 2 || shape[0] != shape[1]) {
      return "LiteRT's integer peepholes are wrong where a projection changes the depth";
    }
  }
  std::erase(constants, -1);
  return ConstantsObstacle(graph, node, constants);
}

class IntegerPlanner {
 public:
  IntegerPlanner(const Subgraph& graph, const Node& node, const OperandFacts& facts)
      : graph_(graph), node_(node), facts_(facts) {}

  OperandPlans Plan() && {
    for (int gate = 0; gate < kNumGates; ++gate) PlanGate(gate);
    Affine hidden = facts_.output;
    if (Has(node_, wiring_.projection())) {
      // Symmetric, because runtimes disagree on the sign of this zero point.
      hidden = SymmetricAffine(ProbeMagnitude(facts_, kHiddenProbe), DType::kInt8);
      AddWithBias(wiring_.projection(), DType::kInt8, wiring_.projection_bias(), hidden.scale);
    }
    AddIntermediate("hidden", facts_.activation, hidden);
    plans_.inputs.push_back({wiring_.output_state, facts_.activation, facts_.output});
    plans_.inputs.push_back({wiring_.cell_state(), DType::kInt16, {CellScale(), 0}});
    return std::move(plans_);
  }

 private:
  void PlanGate(int gate) {
    const bool normalized = Has(node_, wiring_.norm(gate));
    if (normalized) {
      Add(wiring_.weights(gate), DType::kInt8);
      AddWithBias(wiring_.norm(gate), DType::kInt16, wiring_.bias(gate), 0x1p-10f);
    } else {
      AddWithBias(wiring_.weights(gate), DType::kInt8, wiring_.bias(gate), facts_.input.scale);
    }
    Add(wiring_.recurrent(gate), DType::kInt8);
    Add(wiring_.peephole(gate), DType::kInt16);
    constexpr const char* kNames[] = {"input_gate", "forget_gate", "cell_gate", "output_gate"};
    AddIntermediate(kNames[gate], DType::kInt16,
                    normalized
                        ? SymmetricAffine(kHeadroom * ProbeMagnitude(facts_, gate), DType::kInt16)
                        : Affine{kGateScale});
  }

  // Gives the scale, which is at least `least`.
  float Add(int input, DType type, float least = 0) {
    if (!Has(node_, input)) return 0;
    const float scale =
        std::max(SymmetricAffine(ConstantMagnitude(graph_, node_, input), type).scale, least);
    plans_.inputs.push_back({input, type, {scale, 0}});
    return scale;
  }

  // Weights for values of `data_scale`, made coarser where the bias would overflow.
  void AddWithBias(int weights, DType type, int bias, float data_scale) {
    if (!Has(node_, weights)) return;
    const float scale =
        Add(weights, type, ConstantMagnitude(graph_, node_, bias) / kLargestBias / data_scale);
    if (!Has(node_, bias)) return;
    const DType bias_type = facts_.activation == DType::kInt16 ? DType::kInt64 : DType::kInt32;
    plans_.inputs.push_back({bias, bias_type, {scale * data_scale, 0}});
  }

  void AddIntermediate(std::string_view role, DType type, Affine affine) {
    plans_.intermediates.push_back({.name = Cat(graph_.tensors[node_.outputs[0]].name, "/", role),
                                    .type = type,
                                    .shape = {0},
                                    .quant = QuantParams::Of(affine)});
  }

  // Past 64 the cell saturates, far out where tanh is flat.
  float CellScale() const {
    float bound = kHeadroom * ProbeMagnitude(facts_, kCellProbe);
    if (const float clip = node_.options.Float("cell_clip"); clip > 0)
      bound = std::min(bound, clip);
    int exponent = kMinCellExponent;
    while (exponent < kMaxCellExponent && std::ldexp(32768.0f, exponent) < bound) ++exponent;
    return std::ldexp(1.0f, exponent);
  }

  const Subgraph& graph_;
  const Node& node_;
  const OperandFacts& facts_;
  const LstmWiring wiring_;
  OperandPlans plans_;
};

}  // namespace

std::string LstmObstacle(const Subgraph& graph, const Node& node, Support form, Runtime runtime) {
  if (runtime == Runtime::kMicro) {
    if (std::string reason = MicroObstacle(graph, node); !reason.empty()) return reason;
  }
  if (form == kFloat) return "";
  if (node.options.Int("kernel_type") != 0) return "the basic LSTM kernel has no such form";
  if (form == kDynamic) return ConstantsObstacle(graph, node, DynamicWeights(graph, node));
  return IntegerObstacle(graph, node);
}

absl::StatusOr<OperandPlans> PlanLstm(const Subgraph& graph, const Node& node,
                                      const OperandFacts& facts) {
  if (facts.activation == DType::kFloat32) {
    return PlanDynamicWeights(graph, node, DynamicWeights(graph, node));
  }
  // LiteRT clips the stored bytes and forgets their zero point. That is harmless while the clip is
  // out of their reach, as it is for any range that calibration of this output alone gives.
  const float clip = node.options.Float("proj_clip");
  if (Has(node, LstmWiring{}.projection()) && clip > 0 && facts.output.zero_point != 0 &&
      clip / facts.output.scale < 126) {
    return Unsupported("LiteRT would misplace its projection clip, because its output has a wider ",
                       "range with a zero point; keep it in float with " TFLQ_OPTION(keep_float));
  }
  return IntegerPlanner(graph, node, facts).Plan();
}

}  // namespace tflq::special
