#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "converter/normalize/passes.h"
#include "converter/normalize/rewrite.h"
#include "graph/edit.h"
#include "graph/query.h"
#include "runtime/ops/special/transpose_conv_bias.h"

namespace tflq {
namespace {

// MUL broadcasts no further.
constexpr size_t kHighestRank = 6;
constexpr size_t kHighestSelectRank = 4;

class Lowerer {
 public:
  Lowerer(Subgraph& graph, const std::vector<bool>& fixed, const NormalizeOptions& options)
      : graph_(graph), fixed_(fixed), options_(options) {}

  absl::Status Run() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      const absl::StatusOr<bool> lowered = Lower(node);
      if (!lowered.ok()) return Annotate(lowered.status(), Describe(graph_, node));
      if (!*lowered) graph_.nodes.push_back(std::move(node));
    }
    return absl::OkStatus();
  }

 private:
  const Tensor& tensor(int32_t index) const { return graph_.tensors[index]; }

  int32_t Emit(OpCode code, int32_t left, int32_t right, int32_t output) {
    graph_.nodes.push_back(BinaryNode(code, left, right, output));
    return output;
  }

  // Each function returns whether it put other nodes in the place of this one.
  absl::StatusOr<bool> Lower(const Node& node) {
    const auto plain = [&](int32_t t) {
      return t != kNoTensor && tensor(t).type == DType::kFloat32 &&
             tensor(t).shape.size() <= kHighestRank;
    };
    if (node.code == OpCode::kCast) return LowerCastOfBool(node);
    if (node.inputs.empty() || node.outputs.size() != 1 || !plain(node.outputs[0]) ||
        !std::ranges::all_of(node.inputs, plain)) {
      return false;
    }
    const int32_t input = node.inputs[0];
    const int32_t output = node.outputs[0];
    switch (node.code) {
      case OpCode::kSquare:
        Emit(OpCode::kMul, input, input, output);
        return true;
      case OpCode::kNeg:
        Emit(OpCode::kMul, input, AddScalar(graph_, output, "minus_one", -1), output);
        return true;
      case OpCode::kZerosLike:
        return LowerZeros(input, output);
      case OpCode::kAddN:
        return LowerSum(node);
      case OpCode::kDiv:
        return LowerDivision(node);
      case OpCode::kPow:
        return options_.integer_only && LowerPower(node);
      case OpCode::kCustom:
        if (node.custom_name == kTransposeConvBiasName) return LowerTransposeConv(node);
        return false;
      default:
        return false;
    }
  }

  bool LowerCastOfBool(const Node& node) {
    const int32_t output = node.outputs[0];
    if (tensor(node.inputs[0]).type != DType::kBool || tensor(output).type != DType::kFloat32 ||
        tensor(output).shape.size() > kHighestSelectRank) {
      return false;
    }
    graph_.nodes.push_back({.code = OpCode::kSelectV2,
                            .inputs = {node.inputs[0], AddScalar(graph_, output, "one", 1),
                                       AddScalar(graph_, output, "zero", 0)},
                            .outputs = {output}});
    return true;
  }

  // Those that were too large to fold, or whose shape can change.
  bool LowerZeros(int32_t input, int32_t output) {
    const Shape extents = tensor(output).shape;
    const bool constant = options_.static_shapes || (output < fixed_.size() && fixed_[output]);
    if (extents.empty()) return false;
    const int32_t shape = constant ? AddInts(graph_, output, "shape", extents)
                                   : AddShapeOf(graph_, input, output, graph_.nodes);
    graph_.nodes.push_back({.code = OpCode::kFill,
                            .inputs = {shape, AddScalar(graph_, output, "zero", 0)},
                            .outputs = {output}});
    return true;
  }

  bool LowerSum(const Node& node) {
    const int32_t output = node.outputs[0];
    int32_t sum = node.inputs[0];
    if (node.inputs.size() == 1) graph_.nodes.push_back(Identity(sum, output));
    for (size_t i = 1; i < node.inputs.size(); ++i) {
      const bool last = i + 1 == node.inputs.size();
      sum = Emit(OpCode::kAdd, sum, node.inputs[i],
                 last ? output : AddStep(graph_, output, Cat("sum", i)));
    }
    return true;
  }

  // kNoTensor where the divisor is not a constant, or a reciprocal would lose precision.
  int32_t Reciprocal(int32_t divisor) {
    const auto [place, added] = reciprocals_.try_emplace(divisor, kNoTensor);
    if (!added || !tensor(divisor).is_constant()) return place->second;
    std::vector<float> values;
    for (const float value : tensor(divisor).data.As<float>()) {
      if (!std::isnormal(value) || !std::isnormal(1 / value)) return kNoTensor;
      values.push_back(1 / value);
    }
    return place->second =
               AddTensor(graph_, ConstantTensor(Cat(tensor(divisor).name, "/reciprocal"),
                                                DType::kFloat32, tensor(divisor).shape, values));
  }

  bool LowerDivision(const Node& node) {
    const int32_t factor = Reciprocal(node.inputs[1]);
    if (factor == kNoTensor) return false;
    graph_.nodes.push_back(
        BinaryNode(OpCode::kMul, node.inputs[0], factor, node.outputs[0], FusedActivation(node)));
    return true;
  }

  bool LowerPower(const Node& node) {
    const int32_t base = node.inputs[0];
    const int32_t output = node.outputs[0];
    const Tensor& exponents = tensor(node.inputs[1]);
    const std::span<const float> values = exponents.data.As<float>();
    // The exponent must not broadcast the base.
    const bool fits = values.size() == 1 ? exponents.shape.size() <= tensor(base).shape.size()
                                         : exponents.shape == tensor(base).shape &&
                                               tensor(base).shape_signature.empty();
    if (values.empty() || !fits || std::ranges::count(values, values[0]) != values.size()) {
      return false;
    }
    const float exponent = values[0];
    if (exponent == 0.5f) {
      graph_.nodes.push_back({.code = OpCode::kSqrt, .inputs = {base}, .outputs = {output}});
    } else if (exponent == 2) {
      Emit(OpCode::kMul, base, base, output);
    } else if (exponent == 3 || exponent == 4) {
      const int32_t square = Emit(OpCode::kMul, base, base, AddStep(graph_, output, "square"));
      Emit(OpCode::kMul, square, exponent == 3 ? base : square, output);
    } else {
      return false;
    }
    return true;
  }

  // The custom operator works out its output's shape; the builtin one is told it.
  absl::StatusOr<bool> LowerTransposeConv(const Node& node) {
    TFLQ_ASSIGN_OR_RETURN(Attributes options, TransposeConvBiasOptions(node));
    const int32_t data = node.inputs[0];
    const int32_t output = node.outputs[0];
    const Shape in = tensor(data).shape;
    const Shape signature = tensor(data).shape_signature;
    const Shape filter = tensor(node.inputs[1]).shape;
    TFLQ_ENSURE(in.size() == 4 && filter.size() == 4, "its data and weights must have rank 4");
    // With SAME padding the output's size is no linear function of the input's.
    if (!signature.empty() && (signature[1] < 0 || signature[2] < 0)) return false;
    TFLQ_ASSIGN_OR_RETURN(const Shape out,
                          TransposeConvBiasShape(graph_, node, options, in, filter));
    if (tensor(output).shape != out) graph_.tensors[output].shape_signature.clear();
    graph_.tensors[output].shape = out;
    const int32_t shape =
        signature.empty() ? AddInts(graph_, output, "shape", out) : WithBatchOf(data, output);
    graph_.nodes.push_back({.code = OpCode::kTransposeConv,
                            .version = 3,
                            .inputs = {shape, node.inputs[1], data, node.inputs[2]},
                            .outputs = {output},
                            .options = std::move(options)});
    return true;
  }

  // The shape of `output`, with the batch that `data` has in each run.
  int32_t WithBatchOf(int32_t data, int32_t output) {
    Shape rest = tensor(output).shape;
    rest[0] = 0;
    const int32_t shape = AddShapeOf(graph_, data, output, graph_.nodes);
    const int32_t mask = AddInts(graph_, shape, "mask", {1, 0, 0, 0});
    const int32_t batch = Emit(OpCode::kMul, shape, mask, AddStep(graph_, shape, "batch"));
    const int32_t others = AddInts(graph_, shape, "rest", std::move(rest));
    return Emit(OpCode::kAdd, batch, others, AddStep(graph_, shape, "whole"));
  }

  Subgraph& graph_;
  const std::vector<bool>& fixed_;
  const NormalizeOptions& options_;
  std::map<int32_t, int32_t> reciprocals_;
};

}  // namespace

absl::Status LowerOperators(Subgraph& graph, const std::vector<bool>& fixed,
                            const NormalizeOptions& options) {
  return Lowerer(graph, fixed, options).Run();
}

}  // namespace tflq
