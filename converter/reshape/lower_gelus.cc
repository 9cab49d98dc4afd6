#include "converter/core/roles.h"
#include "converter/reshape/passes.h"

// TFLite Micro and the oldest releases have no GELU. That is x times the normal distribution
// function of x, whose logit is close to a line with a knee on either side of zero. So it becomes x
// * LOGISTIC(that line).

namespace tflq {
namespace {

// Fitted for the least largest error, which is 0.004: a fifth of a usual int8 step.
constexpr float kKnee = 1.175f;
constexpr float kInnerSlope = 1.67f;
constexpr float kOuterSlope = 2.2f;

bool LowerGelu(GraphEditor& editor, int32_t id, const RewriteContext& context) {
  const Node& gelu = editor.node(id);
  if (gelu.code != OpCode::kGelu || !IsInteger(context.request->Of(gelu).precision)) return false;
  const int32_t x = gelu.inputs[0];
  Replacement with(editor, id);
  const auto times = [&](std::string_view step, int32_t input, float factor,
                         Activation activation) {
    return with.Add(step, MakeNode(OpCode::kMul, {input, with.Scalar(Cat(step, "_factor"), factor)},
                                   activation));
  };
  const int32_t inner = times("inner", x, 1 / kKnee, Activation::kReluN1To1);
  const int32_t bend =
      times("bend", inner, kKnee * (1 - kInnerSlope / kOuterSlope), Activation::kNone);
  const int32_t bent = with.Add("bent", MakeNode(OpCode::kSub, {x, bend}));
  const int32_t logit = times("logit", bent, kOuterSlope, Activation::kNone);
  with.Finish(MakeNode(OpCode::kMul, {x, with.Add("gate", MakeNode(OpCode::kLogistic, {logit}))}),
              "product");
  return true;
}

}  // namespace

absl::StatusOr<int64_t> LowerGelus(Model& model, RewriteContext& context) {
  return ApplyRule(model,
                   [&](GraphEditor& editor, int32_t id) { return LowerGelu(editor, id, context); });
}

absl::StatusOr<int64_t> LowerMissingGelus(Model& model, RewriteContext& context) {
  return context.has_operator(OpCode::kGelu, Precision::kInt8) ? 0 : LowerGelus(model, context);
}

}  // namespace tflq
