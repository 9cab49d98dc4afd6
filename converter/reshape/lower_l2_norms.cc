#include <cmath>

#include "converter/core/request.h"
#include "converter/reshape/passes.h"

// LiteRT's GPU and an Ethos-U lack L2_NORMALIZATION, and Rockchip's toolkit refuses a file that has
// one. It is an RMS norm with a constant gain, which the rewrites for transformers then make
// accurate in integers.

namespace tflq {
namespace {

// The kernel divides by no smaller length than this.
constexpr float kLeastL2Length = 1e-6f;

bool LowerL2Norm(GraphEditor& editor, int32_t id, const RewriteContext& context) {
  const Node& norm = editor.node(id);
  if (norm.code != OpCode::kL2Normalization || FusedActivation(norm) != Activation::kNone ||
      context.has_operator(norm.code, context.request->Of(norm).precision))
    return false;
  const int32_t x = norm.inputs[0];
  const Shape shape = editor.tensor(x).open_shape();
  if (shape.empty() || shape.back() <= 0 || editor.tensor(x).type != DType::kFloat32 ||
      editor.tensor(x).trained || editor.tensor(norm.outputs[0]).trained)
    return false;
  const auto width = static_cast<float>(shape.back());
  Replacement with(editor, id);
  const int32_t squares = with.Add("squares", MakeNode(OpCode::kMul, {x, x}));
  const int32_t mean = AddRowMean(editor, with, "mean_square", squares);
  const int32_t floor = with.Scalar("floor", kLeastL2Length * kLeastL2Length / width);
  const int32_t raised = with.Add("raised", MakeNode(OpCode::kAdd, {mean, floor}));
  const int32_t root = with.Add("root", MakeNode(OpCode::kRsqrt, {raised}));
  const int32_t unit = with.Add("unit_rms", MakeNode(OpCode::kMul, {x, root}));
  with.Finish(MakeNode(OpCode::kMul, {unit, with.Scalar("gain", 1 / std::sqrt(width))}), "scaled");
  return true;
}

}  // namespace

absl::StatusOr<int64_t> LowerL2Norms(Model& model, RewriteContext& context) {
  return ApplyRule(
      model, [&](GraphEditor& editor, int32_t id) { return LowerL2Norm(editor, id, context); });
}

}  // namespace tflq
