#include "converter/plan/plan.h"

#include "converter/quantize/apply_plan.h"
#include "graph/query.h"
#include "tests/support/expect.h"
#include "tests/support/model_builder.h"

namespace tflq::testing {
namespace {

// A graph of vectors whose observed ranges are given by hand.
class Planner : public ::testing::Test, public ModelBuilder {
 protected:
  int32_t In(std::string name, Range range) { return Saw(Input(std::move(name), {1, 4}), range); }
  int32_t Step(OpCode code, std::vector<int32_t> inputs, Range range) {
    return Saw(Op(code, std::move(inputs), {1, 4}), range);
  }
  int32_t Copy(int32_t input) {
    return Step(OpCode::kReshape, {input, Ints({2}, {1, 4})}, seen_[input]);
  }
  int32_t Join(int32_t a, int32_t b) {
    return Saw(Op(OpCode::kConcatenation, {a, b}, {2, 4}), Hull(seen_[a], seen_[b]));
  }
  int32_t Saw(int32_t tensor, Range range) {
    seen_[tensor] = range;
    return tensor;
  }

  absl::StatusOr<Plan> TryPlan(const PlanOptions& options = {}) {
    const Model model = Build();
    Statistics statistics(model);
    statistics.samples = 1;
    statistics.entered[0] = true;
    for (const auto& [t, range] : seen_) statistics.tensors[0][t] = {.seen = true, .finite = range};
    return MakePlan({model, statistics, ChooseRanges(model, statistics, {}, {})},
                    {std::vector<Choice>(graph().nodes.size())}, options);
  }
  GraphPlan Planned(const PlanOptions& options = {}) { return Must(TryPlan(options))[0]; }

  std::string Rewritten(const PlanOptions& options = {}) {
    const Model result = ApplyPlan(Build(), Must(TryPlan(options)), {});
    std::string text;
    for (const Node& node : result.subgraphs[0].nodes)
      text += Cat(text.empty() ? "" : " ", OpName(node));
    return text;
  }

 private:
  std::map<int32_t, Range> seen_;
};

PlanOptions IntegerEnds(std::vector<Pin> pins = {}) {
  return {.input_type = DType::kInt8, .output_type = DType::kInt8, .pins = std::move(pins)};
}

TEST_F(Planner, GivesLikeRangesOneScaleThroughAJoin) {
  const int32_t x = In("x", {-1, 1});
  Output(Join(Copy(Step(OpCode::kAdd, {x, x}, {-2, 2})), Step(OpCode::kMul, {x, x}, {0, 3})));
  const GraphPlan plan = Planned();
  EXPECT_FLOAT_EQ(plan.nodes.back().outputs[0].params.scale, 5.0f / 255);
  for (const NodePlan& node : plan.nodes) EXPECT_EQ(node.outputs[0], plan.nodes.back().outputs[0]);
  EXPECT_EQ(Rewritten().find("QUANTIZE", 1), Rewritten().size() - 8);
}

TEST_F(Planner, RequantizesRatherThanCoarsenATensorThatOthersRead) {
  const int32_t fine = In("fine", {-1, 1});
  Output(Step(OpCode::kTanh, {fine}, {-1, 1}));
  Output(Join(fine, In("coarse", {-100, 100})));
  EXPECT_FLOAT_EQ(Planned(IntegerEnds()).inputs[0].params.scale, 2.0f / 255);
  EXPECT_EQ(Rewritten(IntegerEnds()), "TANH QUANTIZE CONCATENATION");
}

TEST_F(Planner, SpreadsAPinThroughCopies) {
  Output(Copy(Copy(In("x", {-1, 1}))));
  const PlanOptions options = IntegerEnds({{"x", {0.25f, 3}}});
  EXPECT_EQ(Planned(options).outputs[0].params, (Affine{0.25f, 3}));
  EXPECT_EQ(Rewritten(options), "RESHAPE RESHAPE");
}

TEST_F(Planner, PutsAStepBetweenAPinAndAFixedScale) {
  Output(Step(OpCode::kLogistic, {In("x", {-4, 4})}, {0, 1}), "y");
  EXPECT_EQ(Rewritten(IntegerEnds({{"y", {1.0f / 256, -128}}})), "LOGISTIC");
  EXPECT_EQ(Rewritten(IntegerEnds({{"y", {0.01f, 0}}})), "LOGISTIC QUANTIZE");
  EXPECT_TRUE(FailsWith(TryPlan(IntegerEnds({{"z", {1, 0}}})), "there are 'x', 'y'"));
  EXPECT_TRUE(FailsWith(TryPlan(IntegerEnds({{"y", {1, 200}}})), "zero point from -128 to 127"));
}

TEST_F(Planner, RaisesAScaleAtWhichTheRuntimeWouldAbort) {
  Output(Step(OpCode::kAdd, {In("a", {-1e3, 1e3}), In("b", {-1e3, 1e3})}, {0, 1e-6f}));
  const NodePlan sum = Planned().nodes[0];
  EXPECT_EQ(sum.choice.precision, Precision::kInt8);
  EXPECT_LT(sum.inputs[0].params.scale / sum.outputs[0].params.scale, 0x1p19f);
}

TEST_F(Planner, KeepsAnOperatorInFloatRatherThanAlterATrainedScale) {
  const int32_t sum = Step(OpCode::kAdd, {In("a", {-1e3, 1e3}), In("b", {-1e3, 1e3})}, {0, 1e-6f});
  tensor(sum).trained = {DType::kInt8, QuantParams::Of({1e-8f, 0})};
  for (const int32_t input : graph().inputs)
    tensor(input).trained = {DType::kInt8, QuantParams::Of({8, 0})};
  Output(sum);
  EXPECT_TRUE(Contains(Planned().nodes[0].choice.reason, "trained or pinned scales"));
  EXPECT_TRUE(FailsWith(TryPlan({.integer_only = true}), "1 operator would stay in float"));
}

TEST_F(Planner, ConvertsOnceOnEachSideOfAFloatIsland) {
  const int32_t h = Step(OpCode::kTanh, {In("x", {-2, 2})}, {-1, 1});
  const int32_t sine = Copy(Step(OpCode::kSin, {h}, {-1, 1}));
  const int32_t power = Step(OpCode::kAtan2, {sine, h}, {-3, 3});
  Output(Step(OpCode::kMul, {power, power}, {0, 9}));
  EXPECT_EQ(Rewritten(), "QUANTIZE TANH DEQUANTIZE SIN RESHAPE ATAN2 QUANTIZE MUL DEQUANTIZE");
}

TEST_F(Planner, KeepsATrainedPairBetweenFloatOperators) {
  const int32_t sine = Step(OpCode::kSin, {In("x", {-2, 2})}, {-1, 1});
  Output(Step(OpCode::kCos, {sine}, {0, 1}));
  EXPECT_EQ(Rewritten(), "SIN COS");
  tensor(sine).trained = {DType::kInt8, QuantParams::Of({0.004f, 0})};
  EXPECT_EQ(Rewritten(), "SIN QUANTIZE DEQUANTIZE COS");
}

}  // namespace
}  // namespace tflq::testing
