#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "converter/normalize/common.h"
#include "converter/normalize/passes.h"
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
  Lowerer(Model& model, int32_t subgraph, const RewriteContext& context)
      : editor_(model.subgraphs[subgraph]), subgraph_(subgraph), context_(context) {}

  RewriteCount Run() {
    int64_t count = 0;
    for (const int32_t id : editor_.Nodes()) {
      if (editor_.node(id).inputs.empty() || editor_.node(id).outputs.size() != 1) continue;
      Replacement with(editor_, id);
      const absl::StatusOr<bool> lowered = Lower(editor_.node(id), with);
      if (!lowered.ok())
        return Annotate(lowered.status(), Describe(editor_.graph(), editor_.node(id)));
      count += *lowered ? 1 : 0;
    }
    return count;
  }

 private:
  const Tensor& tensor(int32_t index) const { return editor_.tensor(index); }

  // Each function returns whether it put other nodes in the place of this one.
  absl::StatusOr<bool> Lower(const Node& node, Replacement& with) {
    const auto plain = [&](int32_t t) {
      return t != kNoTensor && tensor(t).type == DType::kFloat32 &&
             tensor(t).shape.size() <= kHighestRank;
    };
    const int32_t input = node.inputs[0];
    if (node.code == OpCode::kCast) return LowerCastOfBool(input, with);
    if (!plain(with.output()) || !std::ranges::all_of(node.inputs, plain)) return false;
    switch (node.code) {
      case OpCode::kSquare:
        with.Finish(MakeNode(OpCode::kMul, {input, input}));
        return true;
      case OpCode::kNeg:
        with.Finish(MakeNode(OpCode::kMul, {input, with.Scalar("minus_one", -1)}));
        return true;
      case OpCode::kZerosLike:
        return LowerZeros(input, with);
      case OpCode::kAddN:
        return LowerSum(node, with);
      case OpCode::kDiv:
        return LowerDivision(node, with);
      case OpCode::kPow:
        return context_.integer_only && LowerPower(node, with);
      case OpCode::kCustom:
        if (node.custom_name == kTransposeConvBiasName) return LowerTransposeConv(node, with);
        return false;
      default:
        return false;
    }
  }

  bool LowerCastOfBool(int32_t input, Replacement& with) {
    const Tensor& output = tensor(with.output());
    if (tensor(input).type != DType::kBool || output.type != DType::kFloat32 ||
        output.shape.size() > kHighestSelectRank) {
      return false;
    }
    with.Finish(
        MakeNode(OpCode::kSelectV2, {input, with.Scalar("one", 1), with.Scalar("zero", 0)}));
    return true;
  }

  // Those that were too large to fold, or whose shape can change.
  bool LowerZeros(int32_t input, Replacement& with) {
    const Shape extents = tensor(with.output()).shape;
    if (extents.empty()) return false;
    const bool fixed = context_.static_shapes || context_.HasFixedShape({subgraph_, with.output()});
    editor_.graph().assumes_input_shapes |= fixed;
    const int32_t shape =
        fixed ? with.Ints("shape", extents) : with.Add("shape", MakeNode(OpCode::kShape, {input}));
    with.Finish(MakeNode(OpCode::kFill, {shape, with.Scalar("zero", 0)}));
    return true;
  }

  static bool LowerSum(const Node& node, Replacement& with) {
    int32_t sum = node.inputs[0];
    for (size_t i = 1; i + 1 < node.inputs.size(); ++i) {
      sum = with.Add(Cat("sum", i), MakeNode(OpCode::kAdd, {sum, node.inputs[i]}));
    }
    with.Finish(node.inputs.size() == 1 ? Identity(sum)
                                        : MakeNode(OpCode::kAdd, {sum, node.inputs.back()}));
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
    return place->second = AddTensor(
               editor_.graph(), ConstantTensor(Cat(tensor(divisor).name, "/reciprocal"),
                                               DType::kFloat32, tensor(divisor).shape, values));
  }

  bool LowerDivision(const Node& node, Replacement& with) {
    const int32_t factor = Reciprocal(node.inputs[1]);
    if (factor == kNoTensor) return false;
    with.Finish(MakeNode(OpCode::kMul, {node.inputs[0], factor}, FusedActivation(node)));
    return true;
  }

  bool LowerPower(const Node& node, Replacement& with) {
    const int32_t base = node.inputs[0];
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
      with.Finish(MakeNode(OpCode::kSqrt, {base}));
    } else if (exponent == 2) {
      with.Finish(MakeNode(OpCode::kMul, {base, base}));
    } else if (exponent == 3 || exponent == 4) {
      const int32_t square = with.Add("square", MakeNode(OpCode::kMul, {base, base}));
      with.Finish(MakeNode(OpCode::kMul, {square, exponent == 3 ? base : square}));
    } else {
      return false;
    }
    return true;
  }

  // The custom operator works out its output's shape; the builtin one is told it.
  absl::StatusOr<bool> LowerTransposeConv(const Node& node, Replacement& with) {
    TFLQ_ASSIGN_OR_RETURN(Attributes options, TransposeConvBiasOptions(node));
    const int32_t data = node.inputs[0];
    const Shape in = tensor(data).shape;
    const Shape signature = tensor(data).shape_signature;
    const Shape filter = tensor(node.inputs[1]).shape;
    TFLQ_ENSURE(in.size() == 4 && filter.size() == 4, "its data and weights must have rank 4");
    // With SAME padding the output's size is no linear function of the input's.
    if (!signature.empty() && (signature[1] < 0 || signature[2] < 0)) return false;
    TFLQ_ASSIGN_OR_RETURN(const Shape out,
                          TransposeConvBiasShape(editor_.graph(), node, options, in, filter));
    Tensor& output = editor_.tensor(with.output());
    if (output.shape != out) output.shape_signature.clear();
    output.shape = out;
    editor_.graph().assumes_input_shapes = true;

    const int32_t shape =
        signature.empty() ? with.Ints("shape", out) : WithBatchOf(data, out, with);
    with.Finish({.code = OpCode::kTransposeConv,
                 .version = 3,
                 .inputs = {shape, node.inputs[1], data, node.inputs[2]},
                 .options = std::move(options)});
    return true;
  }

  // Computes `extents`, with the batch that `data` has in each run.
  static int32_t WithBatchOf(int32_t data, Shape extents, Replacement& with) {
    extents[0] = 0;
    const int32_t shape = with.Add("shape", MakeNode(OpCode::kShape, {data}));
    const int32_t batch = with.Add(
        "shape/batch", MakeNode(OpCode::kMul, {shape, with.Ints("shape/mask", {1, 0, 0, 0})}));
    return with.Add("shape/whole",
                    MakeNode(OpCode::kAdd, {batch, with.Ints("shape/rest", extents)}));
  }

  GraphEditor editor_;
  int32_t subgraph_;
  const RewriteContext& context_;
  std::map<int32_t, int32_t> reciprocals_;
};

}  // namespace

RewriteCount LowerOperators(Model& model, RewriteContext& context) {
  int64_t lowered = 0;
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    TFLQ_ASSIGN_OR_RETURN(const int64_t count, Lowerer(model, s, context).Run());
    lowered += count;
  }
  return lowered;
}

}  // namespace tflq
