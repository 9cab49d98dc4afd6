#include "runtime/ops/special/recurrent.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "graph/query.h"
#include "kernels/matrix_vector.h"
#include "runtime/ops/special/checks.h"

namespace tflq::special {

Shape Sequence::ShapeWith(int32_t depth) const {
  if (!has_time_axis) return {batch, depth};
  return time_major ? Shape{steps, batch, depth} : Shape{batch, steps, depth};
}

absl::StatusOr<Sequence> SequenceOf(const TensorView& input, int rank, bool time_major) {
  TFLQ_RETURN_IF_ERROR(CheckRank(input, "the input", input.type, rank));
  TFLQ_ENSURE(input.dim(-1) > 0, "the input '", input.tensor->name, "' has no features");
  if (rank == 2) return Sequence{.batch = input.dim(0)};
  return Sequence{.batch = input.dim(time_major ? 1 : 0),
                  .steps = input.dim(time_major ? 0 : 1),
                  .time_major = time_major,
                  .has_time_axis = true};
}

absl::StatusOr<Pass> SetBidirectionalOutputs(PrepareContext& context, const Sequence& sequence,
                                             int32_t forward_depth, int32_t backward_depth) {
  const bool merged = context.options().Bool("merge_outputs");
  TFLQ_ENSURE(context.num_outputs() == (merged ? 1 : 2),
              "it must have one output with merge_outputs, and two without");
  if (merged) {
    TFLQ_ENSURE(forward_depth <= std::numeric_limits<int32_t>::max() - backward_depth,
                "its output is too deep");
    TFLQ_RETURN_IF_ERROR(
        SetOutput(context, 0, DType::kFloat32, sequence.ShapeWith(forward_depth + backward_depth)));
    return Pass{.backward = true, .first_column = forward_depth};
  }
  TFLQ_RETURN_IF_ERROR(SetOutput(context, 0, DType::kFloat32, sequence.ShapeWith(forward_depth)));
  TFLQ_RETURN_IF_ERROR(SetOutput(context, 1, DType::kFloat32, sequence.ShapeWith(backward_depth)));
  return Pass{.backward = true, .output = 1};
}

Kernel RunBoth(Kernel first, Kernel second) {
  return [first = std::move(first), second = std::move(second)](const RunContext& context) {
    TFLQ_RETURN_IF_ERROR(first(context));
    return second(context);
  };
}

const TensorView* OptionalInput(const Operands& operands, int input) {
  return input >= 0 && operands.has_input(input) ? &operands.input(input) : nullptr;
}

absl::Status CheckState(const TensorView& state, std::string_view role, DType type, int64_t count) {
  TFLQ_ENSURE(state.tensor->is_variable && !state.tensor->is_constant(), role, " '",
              state.tensor->name, "' must be a variable without stored data");
  TFLQ_ENSURE(state.size() == count, role, " '", state.tensor->name, "' has ", state.size(),
              " values, but this batch needs ", count);
  return CheckType(state, role, type);
}

absl::Status CheckRealWeights(const TensorView& weights, std::string_view role,
                              const Shape& shape) {
  // Early converters labelled their signed weights uint8.
  const bool bytes = weights.type == DType::kInt8 || weights.type == DType::kUint8;
  if (bytes) return CheckIntegerWeights(weights, role, weights.type, shape);
  return CheckOperand(weights, role, DType::kFloat32, shape);
}

absl::Status CheckIntegerWeights(const TensorView& weights, std::string_view role, DType type,
                                 const Shape& shape) {
  TFLQ_RETURN_IF_ERROR(CheckOperand(weights, role, type, shape));
  return CheckAffine(*weights.tensor, role);
}

void RealProducts::Add(const TensorView& weights, const float* x, float* y) const {
  const int64_t rows = weights.dim(0), columns = weights.dim(-1);
  const bool diagonal = weights.rank() == 1;
  if (weights.type == DType::kFloat32) {
    const float* values = weights.As<float>();
    if (!diagonal) return AddMatrixVector(values, rows, columns, x, y);
    for (int64_t i = 0; i < rows; ++i) y[i] += values[i] * x[i];
    return;
  }
  const int8_t* values = weights.As<int8_t>();
  float scale = weights.affine().scale;
  if (diagonal) {
    for (int64_t i = 0; i < rows; ++i) y[i] += static_cast<float>(values[i]) * scale * x[i];
    return;
  }
  auto* steps = context_.Scratch<int16_t>(columns, 3);
  scale *= QuantizeVector(x, columns, asymmetric_, steps);
  for (int64_t i = 0; i < rows; ++i) {
    y[i] += static_cast<float>(DotIntegers(values + i * columns, steps, columns)) * scale;
  }
}

void Activate(Activation activation, std::span<float> values) {
  if (activation == Activation::kTanh) {
    for (float& value : values) value = std::tanh(value);
  } else if (activation == Activation::kSignBit) {
    for (float& value : values) value = std::signbit(value) ? 1 : 0;
  } else if (activation != Activation::kNone) {
    const Range bounds = ActivationBounds(activation);
    for (float& value : values) value = bounds.Clamp(value);
  }
}

void CenterRow(const TensorView& view, int64_t row, int64_t depth, int16_t* centered) {
  if (view.type == DType::kInt16) {
    std::copy_n(view.As<int16_t>() + row * depth, depth, centered);
    return;
  }
  const int8_t* values = view.As<int8_t>() + row * depth;
  const int32_t zero_point = view.affine().zero_point;
  for (int64_t i = 0; i < depth; ++i) centered[i] = static_cast<int16_t>(values[i] - zero_point);
}

float ProbeMagnitude(const OperandFacts& facts, size_t probe) {
  return probe < facts.probes.size() ? facts.probes[probe].magnitude() : 0;
}

float ConstantMagnitude(const Subgraph& graph, const Node& node, int input) {
  if (node.input(input) == kNoTensor) return 0;
  float magnitude = 0;
  for (const float value : graph.tensors[node.input(input)].data.As<float>()) {
    magnitude = std::max(magnitude, std::abs(value));
  }
  return magnitude;
}

Affine SymmetricAffine(float magnitude, DType type) {
  // The floor keeps products of two scales normal numbers.
  return {std::clamp(magnitude, 1e-9f, 1e30f) / static_cast<float>(BoundsOf(type).hi), 0};
}

std::string ConstantsObstacle(const Subgraph& graph, const Node& node,
                              std::span<const int> inputs) {
  for (const int input : inputs) {
    if (node.input(input) == kNoTensor) continue;
    const Tensor& tensor = graph.tensors[node.input(input)];
    if (!tensor.is_constant() || tensor.type != DType::kFloat32) {
      return Cat("its operand '", tensor.name, "' is not a float constant");
    }
  }
  return "";
}

OperandPlans PlanDynamicWeights(const Subgraph& graph, const Node& node,
                                std::span<const int> inputs) {
  OperandPlans plans;
  for (const int input : inputs) {
    if (node.input(input) == kNoTensor) continue;
    plans.inputs.push_back({input, DType::kInt8,
                            SymmetricAffine(ConstantMagnitude(graph, node, input), DType::kInt8)});
  }
  return plans;
}

bool IsDynamicRange(const Subgraph& graph, const Node& node, int weights) {
  return node.input(weights) != kNoTensor && graph.tensors[node.input(0)].type == DType::kFloat32 &&
         graph.tensors[node.input(weights)].type != DType::kFloat32;
}

}  // namespace tflq::special
