#include "converter/pipeline/driver.h"

#include "converter/converter.h"
#include "converter/normalize/normalize.h"
#include "converter/pipeline/methods.h"
#include "converter/pipeline/steps.h"
#include "graph/replacement.h"
#include "tests/converter/support.h"
#include "tests/support/expect.h"
#include "tests/support/model_builder.h"

namespace tflq::testing {
namespace {

class Driving : public ::testing::Test {
 protected:
  void SetUp() override {
    Must(driver_.Rewrite(NormalizationPasses()));
    Must(driver_.Run(std::array{Step{"request", ReadRequest}, Step{"calibrate", GatherStatistics},
                                Step{"draft", BuildPlainCandidate}}));
  }

  double CandidateDb() const {
    return Sqnr(model_, state_.candidate.model, RandomSamples(model_, 16, 2));
  }

  const Model model_ = OneLayer();
  const std::vector<Feed> feeds_ = FeedOf(RandomSamples(model_, 36));
  std::vector<std::string> shown_;
  const ConverterOptions options_ = {.after_pass =
                                         [this](std::string_view pass, const Model&) {
                                           shown_.emplace_back(pass);
                                           return absl::OkStatus();
                                         },
                                     .check_rewrites = true};
  PipelineState state_{model_, feeds_, options_};
  Driver driver_{state_};
};

Applied ClipTheInput(const PipelineState&, Workbench& bench) {
  bench.range_options.overrides[{0, bench.model.subgraphs[0].inputs[0]}] = {-0.5f, 0.5f};
  return true;
}

TEST_F(Driving, UndoesAMethodThatLosesOnHeldOutSamples) {
  const double plain = CandidateDb();
  Must(driver_.Try(
      {std::array{Method{"clipping", ClipTheInput}}, Gain::Prior::kUsuallyHelps, "undone"}));
  EXPECT_EQ(CandidateDb(), plain);
  EXPECT_TRUE(state_.bench.range_options.overrides.empty());
  EXPECT_TRUE(state_.record.methods.empty());
  EXPECT_EQ(state_.record.notes, std::vector<std::string>{"undone"});
}

Applied FreeTheOutput(const PipelineState&, Workbench& bench) {
  return bench.range_options.overrides.erase({0, bench.model.subgraphs[0].outputs[0]}) > 0;
}

TEST_F(Driving, KeepsTheGoodMethodOfAGroupThatLoses) {
  state_.bench.range_options.overrides[{0, model_.subgraphs[0].outputs[0]}] = {-100, 100};
  Must(driver_.Run(std::array{Step{"draft", BuildPlainCandidate}}));
  const double coarse = CandidateDb();
  Must(driver_.Try({std::array{Method{"clipping", ClipTheInput}, Method{"freeing", FreeTheOutput}},
                    Gain::Prior::kUsuallyHelps, "undone"}));
  EXPECT_GT(CandidateDb(), coarse + 6);
  EXPECT_EQ(state_.record.methods, std::vector<std::string>{"freeing"});
  EXPECT_TRUE(state_.record.notes.empty());
}

template <bool kSpoilsRefit>
Applied ClipOnceAllAreFitted(const PipelineState& state, Workbench& bench) {
  return kSpoilsRefit && !state.samples->holds_out() ? ClipTheInput(state, bench) : true;
}

TEST_F(Driving, FitsToAllSamplesAtTheEnd) {
  Must(driver_.Try(
      {std::array{Method{"harmless", ClipOnceAllAreFitted<false>}}, Gain::Prior::kUsuallyHelps}));
  Must(driver_.RefitOnAllSamples());
  EXPECT_EQ(state_.bench.statistics.samples, 36);
  EXPECT_TRUE(state_.held_out->stand_in);
}

TEST_F(Driving, KeepsTheEarlierFitIfThatToAllSamplesIsWorse) {
  Must(driver_.Try(
      {std::array{Method{"fickle", ClipOnceAllAreFitted<true>}}, Gain::Prior::kUsuallyHelps}));
  const double earlier = CandidateDb();
  Must(driver_.RefitOnAllSamples());
  EXPECT_EQ(CandidateDb(), earlier);
  EXPECT_FALSE(state_.held_out->stand_in);
}

TEST_F(Driving, KeepsAndNamesOnlyTheMethodsThatApplied) {
  const double plain = CandidateDb();
  Must(driver_.Try({std::array{Method{"scales", UseScaleSearch}, Method{"bias", UseBiasCorrection}},
                    Gain::Prior::kUsuallyHelps, "undone"}));
  EXPECT_NE(CandidateDb(), plain);
  EXPECT_EQ(state_.record.methods, std::vector<std::string>{"bias"});
  EXPECT_EQ(shown_.size(), NormalizationPasses().size() + 4);
  EXPECT_EQ(shown_.back(), "bias");
}

// Puts a multiplication before the first node.
template <int kFactor>
absl::StatusOr<int64_t> Multiply(Model& model, RewriteContext&) {
  GraphEditor editor(model.subgraphs[0]);
  Replacement with(editor, 0);
  editor.SetInput(0, 0,
                  with.Add("scaled", MakeNode(OpCode::kMul, {editor.node(0).inputs[0],
                                                             with.Scalar("factor", kFactor)})));
  return 1;
}

TEST_F(Driving, CatchesARewriteThatChangesTheOutputs) {
  Must(driver_.Rewrite(std::array{GraphRewrite{"times one", Multiply<1>}}));
  EXPECT_TRUE(FailsWith(driver_.Rewrite(std::array{GraphRewrite{"times two", Multiply<2>}}),
                        "times two: this pass changed the model: on a sample, output 'y'"));
}

TEST_F(Driving, LeavesOutARewriteThatStoredStatisticsDoNotCover) {
  state_.stored.emplace().Complete(state_.bench.statistics, state_.bench.model);
  Must(driver_.Rewrite(std::array{GraphRewrite{"times one", Multiply<1>}}));
  EXPECT_EQ(state_.bench.model.subgraphs[0].nodes.size(), 1);
  EXPECT_TRUE(Contains(state_.record.notes.at(0), "'times one' makes, so it was left out"));
}

TEST(Origins, LetOptionsAndRecordsNameTheOperatorsOfTheFile) {
  ModelBuilder b;
  const Shape shape = {4, 8};
  const int32_t root =
      b.Op(OpCode::kSqrt, {b.Op(OpCode::kExp, {b.Input("x", shape)}, shape)}, shape);
  b.Output(b.Op(OpCode::kDiv, {b.Op(OpCode::kSquare, {root}, shape), root}, shape), "y");
  const Model model = b.Build();
  const std::vector<Feed> feeds = FeedOf(RandomSamples(model, 8));
  const auto in_float = [&](const ConverterOptions& options, std::string* recipe = nullptr) {
    const Conversion conversion = Must(Convert(model, feeds, {}, options));
    if (recipe != nullptr) *recipe = conversion.recipe;
    std::string text;
    for (const OperatorRecord& op : conversion.record.operators) {
      if (op.precision == Precision::kFloat) text += Cat(op.type, "<", op.origins.at(0).type, " ");
    }
    return text;
  };
  EXPECT_EQ(in_float({.keep_float = {"SQUARE"}, .rescue = false}), "MUL<SQUARE ");
  EXPECT_EQ(in_float({.keep_float = {"DIV"}, .rescue = false}), "RSQRT<DIV MUL<DIV ");
  std::string recipe;
  EXPECT_EQ(in_float({.keep_float = {"RSQRT"}, .rescue = false}, &recipe), "RSQRT<DIV ");
  EXPECT_TRUE(Contains(recipe, R"("step": "reciprocal")"));
  EXPECT_EQ(in_float({.recipe = recipe, .rescue = false}), "RSQRT<DIV ");
}

}  // namespace
}  // namespace tflq::testing
