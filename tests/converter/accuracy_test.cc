#include <cmath>
#include <set>

#include "converter/converter.h"
#include "converter/core/sample_sets.h"
#include "schema/model_file.h"
#include "tests/converter/support.h"
#include "tests/support/expect.h"
#include "tests/support/model_builder.h"
#include "tests/support/run_model.h"

namespace tflq::testing {
namespace {

Conversion Converted(const Model& model, std::vector<Sample> samples, ConverterOptions options) {
  options.check_rewrites = true;
  return Must(Convert(model, FeedOf(std::move(samples)), {}, options));
}

// Calibrated and judged on different samples.
double SqnrWith(
    const Model& model, const ConverterOptions& options,
    const std::function<float(float, size_t)>& map = [](float value, size_t) { return value; }) {
  return Sqnr(model, Converted(model, Mapped(RandomSamples(model, 64), map), options).quantized,
              Mapped(RandomSamples(model, 32, 2), map));
}

ConverterOptions NoMethods() {
  return {.ranges = RangeMethod::kMinMax,
          .equalization = false,
          .bias_correction = false,
          .weight_rounding = false,
          .rescue = false};
}

int CountOps(const Conversion& conversion, Precision precision) {
  return static_cast<int>(
      std::ranges::count(conversion.record.operators, precision, &OperatorRecord::precision));
}

std::vector<uint8_t> FileOf(const Model& model) {
  const Bytes file = Join(Must(WriteModel(model)));
  return {file.span().begin(), file.span().end()};
}

struct Passage {
  std::string name;
  std::function<int32_t(ModelBuilder&, int32_t)> build;
};

std::vector<Passage> Passages() {
  const auto plain = [](ModelBuilder& b, int32_t x) { return UnevenConv(b, x, Activation::kNone); };
  return {
      {"fused relu",
       [](ModelBuilder& b, int32_t x) { return UnevenConv(b, x, Activation::kRelu); }},
      {"fused relu6",
       [](ModelBuilder& b, int32_t x) { return UnevenConv(b, x, Activation::kRelu6); }},
      {"prelu",
       [=](ModelBuilder& b, int32_t x) {
         return b.Op(OpCode::kPrelu, {plain(b, x), b.Random({1, 1, 8})}, {1, 8, 8, 8});
       }},
      {"residual",
       [=](ModelBuilder& b, int32_t x) {
         const int32_t sum = b.Op(OpCode::kAdd, {plain(b, x), plain(b, x)}, {1, 8, 8, 8});
         return b.Op(OpCode::kRelu, {sum}, {1, 8, 8, 8});
       }},
      {"pad",
       [=](ModelBuilder& b, int32_t x) {
         return b.Op(OpCode::kPad, {plain(b, x), b.Ints({4, 2}, {0, 0, 1, 1, 1, 1, 8, 0})},
                     {1, 10, 10, 16});
       }},
      {"concatenation",
       [=](ModelBuilder& b, int32_t x) {
         return b.Op(OpCode::kConcatenation, {plain(b, x), plain(b, x)}, {1, 8, 8, 16},
                     Attributes("ConcatenationOptions").Set("axis", 3));
       }},
      {"pool",
       [=](ModelBuilder& b, int32_t x) {
         Attributes options("Pool2DOptions");
         for (const char* field : {"stride_w", "stride_h", "filter_width", "filter_height"})
           options.Set(field, 2);
         return b.Op(OpCode::kMaxPool2D, {plain(b, x)}, {1, 4, 4, 8}, options);
       }},
      {"gate",
       [=](ModelBuilder& b, int32_t x) {
         const int32_t gate = b.Op(OpCode::kLogistic, {b.Conv(x, 1, 1)}, {1, 8, 8, 1});
         return b.Op(OpCode::kMul, {plain(b, x), gate}, {1, 8, 8, 8});
       }},
  };
}

TEST(Equalization, GainsThroughEveryKindOfPassageAndKeepsTheFunction) {
  for (const Passage& passage : Passages()) {
    SCOPED_TRACE(passage.name);
    const Model model = UnevenModel(passage.build);
    ConverterOptions options = NoMethods();
    options.graph_rewrites = false;
    const double plain = SqnrWith(model, options);
    options.equalization = true;
    EXPECT_GT(SqnrWith(model, options), plain + 3);
    const Conversion conversion = Converted(model, RandomSamples(model, 64), options);
    EXPECT_GT(Sqnr(model, conversion.prepared, RandomSamples(model, 64)), 95);
    EXPECT_EQ(conversion.prepared.subgraphs[0].nodes.size(), model.subgraphs[0].nodes.size());
  }
}

TEST(Equalization, StopsAtFunctionsThatDoNotCommuteWithScaling) {
  for (const OpCode code : {OpCode::kHardSwish, OpCode::kTanh, OpCode::kReluN1To1}) {
    const Model model = UnevenModel([&](ModelBuilder& b, int32_t x) {
      return b.Op(code, {UnevenConv(b, x, Activation::kNone)}, {1, 8, 8, 8});
    });
    EXPECT_GT(Sqnr(model, Converted(model, RandomSamples(model, 32), {}).prepared,
                   RandomSamples(model, 32, 2)),
              95);
  }
}

TEST(Equalization, LeavesRoomWhenFewValuesWereSeen) {
  ModelBuilder b;
  b.Output(b.Dense(b.Dense(b.Input("x", {1, 24}), 48, Activation::kRelu), 8));
  const Model model = b.Build();
  const auto sqnr = [&](bool equalization) {
    ConverterOptions options = NoMethods();
    options.equalization = equalization;
    return Sqnr(
        model, Converted(model, RandomSamples(model, 32), options).quantized,
        Mapped(RandomSamples(model, 200, 2), [](float value, size_t) { return 0.7f * value; }));
  };
  EXPECT_GT(sqnr(true), sqnr(false) - 1);
}

TEST(Fitting, BiasCorrectionRemovesTheErrorThatAnInputsMeanMakes) {
  ConverterOptions options = NoMethods();
  options.weight_bits = 4;
  const auto offset = [](float value, size_t) { return 3 + value / 4; };
  const double plain = SqnrWith(OneLayer(), options, offset);
  options.bias_correction = true;
  EXPECT_GT(SqnrWith(OneLayer(), options, offset), plain + 10);
}

TEST(Fitting, CompensatedRoundingUsesCorrelatedInputsInEveryMode) {
  for (const Mode mode : {Mode::kInt8, Mode::kInt16x8, Mode::kDynamic, Mode::kWeightOnly}) {
    ConverterOptions options = NoMethods();
    options.mode = mode;
    options.weight_bits = 4;
    float shared = 0;
    const auto correlated = [&](float value, size_t i) {
      return (i % 8 == 0 ? shared = value : shared) + value / 16;
    };
    const double plain = SqnrWith(OneLayer(), options, correlated);
    options.weight_rounding = true;
    EXPECT_GT(SqnrWith(OneLayer(), options, correlated), plain + 4) << static_cast<int>(mode);
  }
}

TEST(Fitting, SearchesFourBitScalesWithoutData) {
  const Model model = OneLayer();
  const auto sqnr = [&](Effort effort) {
    return Sqnr(model,
                Must(Convert(model, {}, {},
                             {.mode = Mode::kWeightOnly, .effort = effort, .weight_bits = 4}))
                    .quantized,
                RandomSamples(model, 16));
  };
  EXPECT_GT(sqnr(Effort::kNormal), sqnr(Effort::kFast) + 0.3);
}

TEST(Fitting, WorksWithinATinyMemoryBudget) {
  const Model model = UnevenModel(Passages()[0].build);
  ConverterOptions options;
  options.run.job.memory_budget = 1;
  EXPECT_GT(SqnrWith(model, options), SqnrWith(model, NoMethods()) + 6);
}

Affine InputParams(const Conversion& conversion) {
  const Subgraph& graph = conversion.quantized.subgraphs[0];
  return graph.tensors[graph.nodes[0].outputs[0]].quant.affine();
}

TEST(RangeSelection, GivesNoRangeToWhereTheConsumerIsFlat) {
  ModelBuilder b;
  b.Output(b.Op(OpCode::kTanh, {b.Input("x", {1, 256})}, {1, 256}));
  const Model model = b.Build();
  const auto wide = [](float value, size_t) { return 6 * value; };
  EXPECT_GT(SqnrWith(model, {}, wide), SqnrWith(model, {.effort = Effort::kFast}, wide) + 6);
}

TEST(RangeSelection, EveryMethodClipsAHeavyTail) {
  const Model model = OneLayer();
  const std::vector<Sample> samples =
      Mapped(RandomSamples(model, 256), [](float value, size_t) { return value * value * value; });
  const float whole = InputParams(Converted(model, samples, {.effort = Effort::kFast})).scale;
  for (const RangeMethod method : {RangeMethod::kPercentile, RangeMethod::kMse, RangeMethod::kKl}) {
    EXPECT_LT(
        InputParams(Converted(model, samples, {.effort = Effort::kFast, .ranges = method})).scale,
        whole);
  }
}

TEST(RangeSelection, KeepsPixelsExactOrOffRoundingTies) {
  const Model model = OneLayer();
  const auto pixel = [](float value) {
    return std::clamp(std::round(128 + 60 * value), 0.0f, 255.0f);
  };
  const auto scale_for = [&](float mean, float deviation) {
    const auto map = [&](float value, size_t) { return (pixel(value) - mean) / deviation; };
    ConverterOptions options = {.ranges = RangeMethod::kMse};
    return InputParams(Converted(model, Mapped(RandomSamples(model, 32), map), options)).scale;
  };
  EXPECT_NEAR(scale_for(0, 255), 1 / 255.0, 1e-8);
  EXPECT_GT(std::abs(scale_for(127.5, 127.5) * 127.5 - 1), 0.003);
}

TEST(Reshaping, GivesAGlobalPoolItsOwnScaleOnLiteRtOnly) {
  ModelBuilder b;
  Attributes pool("Pool2DOptions");
  for (const char* field : {"stride_w", "stride_h", "filter_width", "filter_height"})
    pool.Set(field, 16);
  b.Output(b.Op(OpCode::kAveragePool2D, {b.Input("x", {1, 16, 16, 8})}, {1, 1, 1, 8}, pool));
  const Model model = b.Build();
  EXPECT_GT(SqnrWith(model, {}), SqnrWith(model, {.rescue = false, .graph_rewrites = false}) + 8);
  const Model micro =
      Converted(model, RandomSamples(model, 16), {.target = Target::kMicro}).quantized;
  EXPECT_EQ(std::ranges::count(micro.subgraphs[0].nodes, OpCode::kAveragePool2D, &Node::code), 1);
}

TEST(Outliers, AreNamedAndLeftOutUnlessRangesAreMinMax) {
  const Model model = OneLayer();
  std::vector<Sample> samples = RandomSamples(model, 32);
  samples[7][0].As<float>()[3] = 900;
  const Conversion fast = Converted(model, samples, {.effort = Effort::kFast, .rescue = false});
  const Conversion normal = Converted(model, samples, {});
  for (const Conversion* conversion : {&fast, &normal}) {
    ASSERT_EQ(conversion->record.warnings.size(), 1);
    EXPECT_TRUE(
        Contains(conversion->record.warnings[0], "sample 7 alone stretches the range of 'x'"));
  }
  EXPECT_GT(InputParams(fast).scale, 3);
  EXPECT_LT(InputParams(normal).scale, 0.05);
}

TEST(SampleSets, HoldOutWhatIsNotFitted) {
  const Model model = OneLayer();
  const SampleSets sets(model, FeedOf(RandomSamples(model, 60)), {});
  std::set<std::string> names;
  for (const std::vector<Feed>& feeds : {sets.Some(100), sets.HeldOut()}) {
    for (int64_t i = 0; i < feeds[0].samples->size(); ++i)
      EXPECT_TRUE(names.insert(feeds[0].samples->Name(i)).second);
  }
  EXPECT_EQ(names.size(), 60);
  EXPECT_EQ(sets.HeldOut()[0].samples->size(), 10);
}

TEST(Swishes, AreOpenedToEqualizationWhereNothingMayBeWidened) {
  ModelBuilder b;
  const int32_t uneven = UnevenConv(b, b.Input("x", {1, 8, 8, 4}), Activation::kNone);
  ScaleOperand(b, 1, [](size_t i) { return i < 4 ? 4 : 1; });
  const int32_t gate = b.Op(OpCode::kLogistic, {uneven}, {1, 8, 8, 8});
  b.Output(b.Depthwise(b.Op(OpCode::kMul, {uneven, gate}, {1, 8, 8, 8}), 1), "y");
  // One channel sets the range, and the last layer all but ignores it.
  ScaleOperand(b, 1, [](size_t i) { return i == 0 ? 1e-4f : 1; });
  ScaleOperand(b, 2, [](size_t) { return 0; });
  const double closed = SqnrWith(b.Build(), {.integer_only = true, .graph_rewrites = false});
  EXPECT_LT(closed, 14);
  EXPECT_GT(SqnrWith(b.Build(), {.integer_only = true}), closed + 6);
}

TEST(BestEffort, CopesWithAFloatInputThatHoldsIndices) {
  ModelBuilder b;
  const int32_t ids = b.Op(OpCode::kCast, {b.Input("ids", {1, 64})}, {1, 64}, {}, DType::kInt32);
  b.Output(b.Dense(b.Op(OpCode::kGather, {b.Random({1000, 8}), ids}, {1, 64, 8}), 4));
  const auto id = [](float value, size_t i) {
    return i == 0 ? 999 : std::min(std::floor(400 * std::abs(value)), 999.0f);
  };
  EXPECT_GT(SqnrWith(b.Build(), {.effort = Effort::kBest}, id), 30);
}

// Between healthy layers, a logarithm of values that span many orders of magnitude.
Model Ruinous(int32_t rows = 4) {
  ModelBuilder b;
  const Shape shape = {rows, 32};
  int32_t x = b.Dense(b.Dense(b.Input("x", shape), 32, Activation::kRelu), 32);
  x = b.Op(OpCode::kLog, {b.Op(OpCode::kExp, {x}, shape)}, shape);
  b.Output(b.Dense(b.Dense(x, 32, Activation::kRelu), 8), "y");
  return b.Build();
}

TEST(Rescue, PutsOnlyTheCulpritsInFloatAtEveryEffort) {
  const Model model = Ruinous();
  for (const Effort effort : {Effort::kFast, Effort::kNormal}) {
    const Conversion conversion = Converted(model, RandomSamples(model, 64), {.effort = effort});
    EXPECT_EQ(CountOps(conversion, Precision::kFloat), 2);
    EXPECT_GE(CountOps(conversion, Precision::kInt8), 2);
    EXPECT_GT(Sqnr(model, conversion.quantized, RandomSamples(model, 32, 2)), 20);
    EXPECT_TRUE(Contains(conversion.record.notes.back(), "(2 to float)"));
  }
}

TEST(Rescue, IsOffWhenAskedAndWithIntegerOnly) {
  const Model model = Ruinous();
  EXPECT_EQ(
      CountOps(Converted(model, RandomSamples(model, 32), {.rescue = false}), Precision::kInt8), 6);
  EXPECT_EQ(CountOps(Converted(model, RandomSamples(model, 32),
                               {.integer_only = true, .graph_rewrites = false}),
                     Precision::kInt8),
            6);
}

Model Chain() {
  ModelBuilder b;
  int32_t x = b.Input("x", {4, 32});
  for (int i = 0; i < 6; ++i) x = b.Dense(x, 32, Activation::kRelu);
  b.Output(x, "y");
  return b.Build();
}

TEST(AutoPrecision, MeetsItsGoalAndSavesARecipeThatGivesTheSameFile) {
  const Model model = Chain();
  const std::vector<Sample> samples = RandomSamples(model, 64);
  const double goal = Sqnr(model, Converted(model, samples, {}).quantized, samples) + 3;
  const Conversion widened = Converted(model, samples, {.auto_precision = PrecisionGoal{goal}});
  EXPECT_GE(Sqnr(model, widened.quantized, samples), goal);
  EXPECT_LT(CountOps(widened, Precision::kFloat), 6);
  EXPECT_EQ(FileOf(Converted(model, samples, {.recipe = widened.recipe}).quantized),
            FileOf(widened.quantized));
}

TEST(Evaluator, GivesTheSameFiguresWhetherOrNotItKeepsTheReferencesOutputs) {
  const Model model = Chain();
  const Model quantized = Converted(model, RandomSamples(model, 16), {}).quantized;
  Evaluator keeping = Must(Evaluator::Create(model, FeedOf(RandomSamples(model, 16)), {}));
  ASSERT_TRUE(keeping.KeepOutputs(INT64_MAX).ok());
  EXPECT_EQ(WorstSqnr(Must(keeping.Evaluate(quantized, "")))->db,
            Sqnr(model, quantized, RandomSamples(model, 16)));
}

TEST(AutoPrecision, SaysHowNearItCameToAGoalOutOfReach) {
  const Conversion conversion =
      Converted(Chain(), RandomSamples(Chain(), 32), {.auto_precision = PrecisionGoal{90}});
  ASSERT_EQ(conversion.record.warnings.size(), 1);
  EXPECT_TRUE(
      Contains(conversion.record.warnings[0], "cannot meet its goal. It came nearest, at "));
}

TEST(AutoPrecision, MeetsALimitOnTheDropInAccuracy) {
  const Model model = Ruinous(/*rows=*/1);
  const std::vector<Sample> samples = RandomSamples(model, 100);
  Labels labels = {LabelKind::kClasses};
  for (const Sample& sample : samples)
    labels.classes.push_back(TopClass(Must(RunModel(model, sample))[0].As<float>()));
  const MetricPtr top1 =
      Must(kTop1Metric.make({model, Entries(model)[0], FeedOf(samples)[0].samples, labels}));

  const auto drop = [&](const ConverterOptions& options) {
    return Must(Compare(model, Converted(model, samples, options).quantized, FeedOf(samples),
                        {.metric = top1}))
        .metric->main()
        .drop;
  };
  EXPECT_GT(drop({.rescue = false}), 10);
  EXPECT_LE(drop({.auto_precision =
                      PrecisionGoal{.max_drop = 10, .data = FeedOf(samples), .metric = top1}}),
            10);
}

TEST(Threads, DoNotChangeTheResultAtAnyEffort) {
  const Model model = UnevenModel(Passages()[3].build);
  for (const Effort effort : {Effort::kFast, Effort::kNormal, Effort::kBest}) {
    ConverterOptions options = {.effort = effort};
    const std::vector<uint8_t> alone =
        FileOf(Converted(model, RandomSamples(model, 40), options).quantized);
    options.run.job.threads = 3;
    EXPECT_EQ(FileOf(Converted(model, RandomSamples(model, 40), options).quantized), alone);
  }
}

}  // namespace
}  // namespace tflq::testing
