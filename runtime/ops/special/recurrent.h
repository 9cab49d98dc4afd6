#ifndef TFLQ_RUNTIME_OPS_SPECIAL_RECURRENT_H_
#define TFLQ_RUNTIME_OPS_SPECIAL_RECURRENT_H_

#include <span>
#include <string_view>

#include "runtime/op_def.h"

// What LSTM, RNN and SVDF have in common.

namespace tflq::special {

// How the rows of an input or output are ordered. A matrix is one step.
struct Sequence {
  int32_t batch = 0;
  int32_t steps = 1;
  bool time_major = true;
  bool has_time_axis = false;

  int64_t Row(int64_t sample, int64_t step) const {
    return time_major ? step * batch + sample : sample * steps + step;
  }
  Shape ShapeWith(int32_t depth) const;
};
absl::StatusOr<Sequence> SequenceOf(const TensorView& input, int rank, bool time_major);

// Which way one direction of an operator runs, and which columns of which output it fills.
struct Pass {
  bool backward = false;
  int output = 0;
  int32_t first_column = 0;
};

// Calls step(sample, row) for every row, each sample's in the order of the pass.
template <typename Step>
void ForEachStep(const Sequence& sequence, bool backward, const Step& step) {
  if (sequence.steps == 0) return;
  for (int64_t sample = 0; sample < sequence.batch; ++sample) {
    for (int64_t t = 0; t < sequence.steps; ++t) {
      step(sample, sequence.Row(sample, backward ? sequence.steps - 1 - t : t));
    }
  }
}

// Shapes the outputs of a bidirectional operator, and gives the pass of its backward direction.
absl::StatusOr<Pass> SetBidirectionalOutputs(PrepareContext& context, const Sequence& sequence,
                                             int32_t forward_depth, int32_t backward_depth);
Kernel RunBoth(Kernel first, Kernel second);

// Null for an index of -1 or an input that is left out.
const TensorView* OptionalInput(const Operands& operands, int input);

// A variable of `count` values in any shape.
absl::Status CheckState(const TensorView& state, std::string_view role, DType type, int64_t count);
// Float32, or 8 bits with one scale for the dynamic-range form.
absl::Status CheckRealWeights(const TensorView& weights, std::string_view role, const Shape& shape);
// Signed integers with one scale.
absl::Status CheckIntegerWeights(const TensorView& weights, std::string_view role, DType type,
                                 const Shape& shape);

// Products of float vectors with weights that passed CheckRealWeights.
class RealProducts {
 public:
  // It keeps scratch buffer 3 for itself.
  RealProducts(const RunContext& context, bool asymmetric)
      : context_(context), asymmetric_(asymmetric) {}

  // y += weights x, where a vector of weights stands for a diagonal matrix.
  void Add(const TensorView& weights, const float* x, float* y) const;

 private:
  const RunContext& context_;
  bool asymmetric_;
};

void Activate(Activation activation, std::span<float> values);

// x - zero_point, for int8 or int16 values whose differences fit 16 bits.
void CenterRow(const TensorView& view, int64_t row, int64_t depth, int16_t* centered);

// Zero for a probe that was never shown.
float ProbeMagnitude(const OperandFacts& facts, size_t probe);
// The largest magnitude in a float constant; zero where the input is left out.
float ConstantMagnitude(const Subgraph& graph, const Node& node, int input);
// Symmetric parameters that just hold the magnitude.
Affine SymmetricAffine(float magnitude, DType type);

// Why the inputs in this list, where present, cannot be quantized, or "".
std::string ConstantsObstacle(const Subgraph& graph, const Node& node, std::span<const int> inputs);
// The dynamic-range form: int8 for the inputs in this list that are present.
OperandPlans PlanDynamicWeights(const Subgraph& graph, const Node& node,
                                std::span<const int> inputs);

// Whether input 0 is float and input `weights` is not.
bool IsDynamicRange(const Subgraph& graph, const Node& node, int weights);
// An asymmetric range wastes no steps on inputs of one sign, and costs nothing in the file.
template <int kWeights>
void PreferAsymmetricInputs(const Subgraph& graph, Node& node) {
  if (IsDynamicRange(graph, node, kWeights) && !node.options.table().empty()) {
    node.options.Set("asymmetric_quantize_inputs", int64_t{1});
  }
}
template <int kWeights, int kSymmetric, int kAsymmetric, int kOther = 1>
int DynamicRangeVersion(const Subgraph& graph, const Node& node) {
  if (!IsDynamicRange(graph, node, kWeights)) return kOther;
  return node.options.Bool("asymmetric_quantize_inputs") ? kAsymmetric : kSymmetric;
}

}  // namespace tflq::special

#endif  // TFLQ_RUNTIME_OPS_SPECIAL_RECURRENT_H_
