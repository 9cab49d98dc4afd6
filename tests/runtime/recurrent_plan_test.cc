#include <cmath>

#include "runtime/registry.h"
#include "tests/support/expect.h"
#include "tests/support/model_builder.h"

namespace tflq::testing {
namespace {

constexpr int kForgetWeights = 2, kForgetBias = 13, kProjection = 16, kCellState = 19;

class LstmPlan : public ::testing::Test {
 protected:
  LstmPlan() {
    std::vector<int32_t> inputs(24, kNoTensor);
    inputs[0] = builder_.Input("x", {1, 3, 4});
    for (int i = 1; i <= 8; ++i) inputs[i] = builder_.Random({4, 4});
    for (int i = 12; i <= 15; ++i) inputs[i] = builder_.Random({4});
    for (const int i : {18, 19}) inputs[i] = builder_.Computed({1, 4});
    builder_.Op(OpCode::kUnidirectionalSequenceLstm, inputs, {1, 3, 4});
    node().options.Set("fused_activation_function", static_cast<int64_t>(Activation::kTanh));
  }

  Node& node() { return builder_.graph().nodes[0]; }
  const OpDef& def() { return *FindOp(node(), {}); }
  std::string Obstacle(Support form, Runtime runtime = Runtime::kLiteRt) {
    return def().obstacle(builder_.graph(), node(), form, runtime);
  }
  absl::StatusOr<OperandPlans> Plan() {
    return def().plan_operands(builder_.graph(), node(), facts_);
  }
  float ScaleOf(int input) {
    const OperandPlans plans = Must(Plan());
    for (const OperandPlan& plan : plans.inputs) {
      if (plan.input == input) return plan.params.scale;
    }
    return 0;
  }

  ModelBuilder builder_;
  OperandFacts facts_{.input = {0.02f, 3}, .output = {0.007f, -5}, .probes = std::vector<Range>(6)};
};

TEST_F(LstmPlan, TheCellScaleIsAPowerOfTwoThatRuntimesTake) {
  for (const auto& [reach, exponent] :
       {std::pair{0.0f, -15}, {2.0f, -13}, {3.0f, -12}, {1e6f, -9}, {kInfinity, -9}}) {
    facts_.probes.back() = {-reach, 0};
    EXPECT_EQ(ScaleOf(kCellState), std::ldexp(1.0f, exponent)) << reach;
  }
  node().options.Set("cell_clip", 2.0);
  EXPECT_EQ(ScaleOf(kCellState), 0x1p-14f);
}

TEST_F(LstmPlan, WeightsGiveWayToABiasThatWouldOverflow) {
  node().inputs[kForgetWeights] = builder_.Floats({4, 4}, std::vector(16, 1e-8f));
  node().inputs[kForgetBias] = builder_.Floats({4}, {1, -6, 0, 2});
  EXPECT_LT(6 / ScaleOf(kForgetBias), 1.01 * 0x1p30);
  EXPECT_EQ(ScaleOf(kForgetBias), ScaleOf(kForgetWeights) * facts_.input.scale);
}

TEST_F(LstmPlan, WithoutAProjectionTheHiddenValueIsTheOutput) {
  const OperandPlans plans = Must(Plan());
  ASSERT_EQ(plans.intermediates.size(), 5);
  EXPECT_EQ(plans.intermediates[4].quant.affine(), facts_.output);
}

TEST_F(LstmPlan, AProjectionClipThatTheZeroPointWouldMoveIsRefused) {
  node().inputs[kProjection] = builder_.Random({4, 4});
  node().options.Set("proj_clip", 1.0);
  EXPECT_TRUE(Plan().ok());
  node().options.Set("proj_clip", 0.3);
  EXPECT_TRUE(FailsWith(Plan(), "projection clip"));
}

TEST_F(LstmPlan, VariantsThatARuntimeLacksHaveAnObstacle) {
  EXPECT_EQ(Obstacle(kInt8, Runtime::kMicro), "");
  node().inputs[kProjection] = builder_.Random({2, 4});
  EXPECT_TRUE(Contains(Obstacle(kFloat, Runtime::kMicro), "projection"));
  EXPECT_EQ(Obstacle(kInt8), "");
  for (const int peephole : {9, 10, 11}) node().inputs[peephole] = builder_.Random({4});
  EXPECT_TRUE(Contains(Obstacle(kInt8), "peepholes"));
  node().options.Set("fused_activation_function", static_cast<int64_t>(Activation::kRelu));
  EXPECT_TRUE(Contains(Obstacle(kInt8), "TANH"));
  EXPECT_EQ(Obstacle(kDynamic), "");
  node().inputs[kForgetWeights] = builder_.Computed({4, 4});
  EXPECT_TRUE(Contains(Obstacle(kDynamic), "not a float constant"));
}

}  // namespace
}  // namespace tflq::testing
