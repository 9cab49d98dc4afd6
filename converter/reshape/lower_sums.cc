#include "converter/core/request.h"
#include "converter/core/roles.h"
#include "converter/reshape/passes.h"

// LiteRT's reference kernel reads the values of an integer SUM as uint8. A MEAN times the number of
// terms is right in every kernel, and the product adds no error, since its scales are proportional.

namespace tflq {
namespace {

bool LowerSum(GraphEditor& editor, int32_t id, const RewriteContext& context) {
  Node sum = editor.node(id);
  if (sum.code != OpCode::kSum || !IsInteger(context.request->Of(sum).precision) ||
      editor.tensor(sum.inputs[0]).type != DType::kFloat32)
    return false;
  const Tensor& input = editor.tensor(sum.inputs[0]);
  const std::optional<Shape> before = AssumedShape(input);
  const std::optional<Shape> after = AssumedShape(editor.tensor(sum.outputs[0]));
  // An integer input may be a mask. The sum then stays in float, and can take texts of any length.
  const auto is_integer = [&](int32_t t) { return editor.tensor(t).type != DType::kFloat32; };
  if (input.is_resizable() && !context.integer_only &&
      std::ranges::any_of(editor.graph().inputs, is_integer))
    return false;
  // The number of terms must be fixed.
  if (!before || !after || std::ranges::count(*before, -1) != std::ranges::count(*after, -1) ||
      editor.tensor(sum.inputs[1]).type != DType::kInt32) {
    return false;
  }
  const int64_t terms = editor.tensor(sum.inputs[0]).size() / editor.tensor(sum.outputs[0]).size();
  sum.code = OpCode::kMean;
  sum.version = 1;
  sum.assumed_axes = ReducedAxes(editor.graph(), sum);
  Replacement with(editor, id);
  const int32_t mean = with.Add("mean", std::move(sum), *after);
  with.Finish(MakeNode(OpCode::kMul, {mean, with.Scalar("terms", static_cast<float>(terms))}),
              "total");
  return true;
}

}  // namespace

absl::StatusOr<int64_t> LowerSums(Model& model, RewriteContext& context) {
  return ApplyRule(model,
                   [&](GraphEditor& editor, int32_t id) { return LowerSum(editor, id, context); });
}

}  // namespace tflq
