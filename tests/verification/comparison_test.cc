#include <cmath>

#include "tests/support/expect.h"
#include "tests/support/model_builder.h"
#include "tests/support/run_model.h"
#include "verification/classifier.h"
#include "verification/evaluator.h"
#include "verification/layers.h"

namespace tflq::testing {
namespace {

std::vector<Feed> Rows(const std::vector<std::vector<float>>& rows) {
  std::vector<Sample> samples;
  for (const auto& row : rows) samples.push_back({FloatArray({1, int32_t(row.size())}, row)});
  return {{"", InMemorySource(std::move(samples))}};
}

std::vector<Feed> Noise(const Model& model, int count) {
  return {{"", InMemorySource(RandomSamples(model, count))}};
}

// y = x * factors
Model Scaling(const std::vector<float>& factors) {
  ModelBuilder b;
  const Shape row = {1, int32_t(factors.size())};
  b.Output(b.Op(OpCode::kMul, {b.Input("x", row), b.Floats(row, factors)}, row), "y");
  return b.Build();
}

TEST(Compare, MeasuresOverAllSamples) {
  const Comparison comparison =
      Must(Compare(Scaling({1, 1}), Scaling({1, 1.125}), Rows({{3, 0}, {0, -4}}), {}));
  EXPECT_EQ(comparison.samples, 2);
  EXPECT_EQ(comparison.inputs.at(0).range, (Range{-4, 3}));
  EXPECT_NEAR(comparison.outputs.at(0).error.SqnrDb(), 20, 1e-6);
  EXPECT_FALSE(comparison.outputs[0].agreement);
  EXPECT_TRUE(comparison.warnings.empty());
}

TEST(Compare, AddsUpFeedsForTheSameEntry) {
  const std::vector<Feed> feeds = {Rows({{3, 0}})[0], Rows({{0, -4}})[0]};
  const Comparison comparison = Must(Compare(Scaling({1, 1}), Scaling({1, 1.125}), feeds, {}));
  ASSERT_EQ(comparison.outputs.size(), 1);
  EXPECT_NEAR(comparison.outputs[0].error.SqnrDb(), 20, 1e-6);
}

TEST(Compare, QuantizesForIntegerEndsAndWarnsOfClipping) {
  ModelBuilder b;
  const int32_t x = b.Input("other", {1, 2}, DType::kUint8, QuantParams::Of({0.5f, 128}));
  b.Output(b.Op(OpCode::kQuantize, {x}, {1, 2}, {}, DType::kInt8, QuantParams::Of({0.5f, 0})));
  b.AddSignature("renamed");
  const Comparison exact = Must(Compare(Scaling({1, 1}), b.Build(), Rows({{-3.5, 20}}), {}));
  EXPECT_EQ(exact.outputs.at(0).error.SqnrDb(), 99);
  const Comparison raw = Must(Compare(Scaling({1, 1}), b.Build(), Rows({{255, 20}}), {}));
  ASSERT_EQ(raw.warnings.size(), 2);
  EXPECT_TRUE(Contains(raw.warnings[0], "cannot hold 50.0%"));
  EXPECT_TRUE(Contains(raw.warnings[1], "output 'y' has an SQNR of only"));
  EXPECT_TRUE(Contains(raw.warnings[1], TFLQ_OPTION(auto_precision)));
}

TEST(Compare, RoundsTiesOfIntegerInputsWithoutBias) {
  ModelBuilder b;
  const int32_t x = b.Input("x", {1, 4}, DType::kInt8, QuantParams::Of({1, 0}));
  b.Output(b.Op(OpCode::kDequantize, {x}, {1, 4}));
  const auto feeds = Rows({{0.5, 1.5, 2.5, 3.5}});
  EXPECT_EQ(Must(Compare(Scaling({1, 1, 1, 1}), b.Build(), feeds, {})).outputs[0].error.error, 0);
}

Model Difference(bool swapped) {
  ModelBuilder b;
  const int32_t first = b.Input("a", {1, 2});
  const int32_t second = b.Input("b", {1, 2});
  b.Output(b.Op(OpCode::kSub, {first, second}, {1, 2}), "difference");
  b.Output(b.Op(OpCode::kAdd, {first, second}, {1, 2}), "sum");
  if (swapped) {
    std::ranges::reverse(b.graph().inputs);
    std::ranges::reverse(b.graph().outputs);
  }
  return b.Build();
}

TEST(Compare, MatchesEndsByName) {
  const Model model = Difference(false);
  EXPECT_EQ(WorstSqnr(Must(Compare(model, Difference(true), Noise(model, 3), {})))->db, 99);
}

TEST(Compare, RefusesModelsThatDoNotMatch) {
  EXPECT_TRUE(FailsWith(Compare(Scaling({1, 1}), Difference(false), Rows({{1, 2}}), {}),
                        "the reference has 1 input and the candidate has 2"));
  EXPECT_TRUE(FailsWith(Compare(Scaling({1, 1}), Scaling({1, 1, 1}), Rows({{1, 2}}), {}),
                        "input 'x' (float32 [1, 2]) of the reference is 'x' (float32 [1, 3])"));
  EXPECT_TRUE(FailsWith(Compare(Scaling({1}), Scaling({1}), Rows({}), {}), "no samples"));
}

TEST(Compare, ScoresBothModelsAgainstLabels) {
  const Model reference = Scaling({1, 1, 1, 1, 1, 1});
  const Model blind_to_first = Scaling({0, 1, 1, 1, 1, 1});
  const auto feeds =
      Rows({{9, 1, 2, 3, 4, 5}, {1, 9, 2, 3, 4, 5}, {9, 8, 2, 3, 4, 5}, {9, 1, 2, 3, 4, 5}});
  const auto top1 = [&](std::vector<int64_t> labels) {
    return kTop1Metric.make({reference,
                             Entries(reference)[0],
                             feeds[0].samples,
                             {LabelKind::kClasses, "a test", std::move(labels)}});
  };
  const Comparison comparison =
      Must(Compare(reference, blind_to_first, feeds, {{}, Must(top1({0, 1, 1, 0}))}));
  EXPECT_EQ(comparison.metric->main().reference, 75);
  EXPECT_EQ(comparison.metric->main().candidate, 50);
  EXPECT_EQ(comparison.metric->figures.at(1).drop, 50);
  EXPECT_EQ(comparison.outputs[0].agreement->Percent(), 25);

  EXPECT_TRUE(FailsWith(top1({0, 1, 6, 0}), TFLQ_OPTION(label_offset)));
  EXPECT_TRUE(FailsWith(top1({0, 1, 1}), "3 labels for 4 samples"));
}

Model ArgMaxOf(const std::vector<float>& factors) {
  ModelBuilder b;
  const int32_t y = b.Op(OpCode::kMul, {b.Input("x", {1, 2}), b.Floats({1, 2}, factors)}, {1, 2});
  b.Output(b.Op(OpCode::kArgMax, {y, b.Ints({}, {1})}, {1},
                Attributes("ArgMaxOptions").Set("output_type", int64_t(DType::kInt64)),
                DType::kInt64));
  return b.Build();
}

TEST(Compare, CountsAgreementOfIndices) {
  const Comparison comparison =
      Must(Compare(ArgMaxOf({1, 1}), ArgMaxOf({1, 2}), Rows({{3, 2}, {5, 2}}), {}));
  EXPECT_EQ(comparison.outputs.at(0).agreement->Percent(), 50);
  EXPECT_FALSE(WorstSqnr(comparison));
}

Model BoxesAndScores(float score_factor) {
  ModelBuilder b;
  const int32_t x = b.Input("x", {1, 2});
  const int32_t boxes = b.Op(OpCode::kMul, {x, b.Floats({}, {500})}, {1, 2});
  const int32_t scores = b.Op(OpCode::kMul, {x, b.Floats({}, {score_factor})}, {1, 2});
  b.tensor(scores).name = "scores";
  b.Output(b.Op(OpCode::kConcatenation, {boxes, scores}, {1, 4},
                Attributes("ConcatenationOptions").Set("axis", int64_t{1})));
  return b.Build();
}

TEST(Compare, FindsARuinedPartOfAHealthyOutput) {
  const Comparison comparison =
      Must(Compare(BoxesAndScores(1), BoxesAndScores(0), Rows({{1, 2}}), {}));
  EXPECT_GT(comparison.outputs.at(0).error.SqnrDb(), 50);
  EXPECT_EQ(WorstSqnr(comparison)->db, 0);
  EXPECT_TRUE(Contains(comparison.warnings.at(0), "little is left of 'scores' (0.0 dB)"));
}

TEST(Classifier, IsKnownByItsGraph) {
  const auto classifies = [](int32_t units, Activation activation, std::optional<OpCode> last) {
    ModelBuilder b;
    const int32_t y = b.Dense(b.Input("x", {1, 8}), units, activation);
    b.Output(last ? b.Op(*last, {y}, {1, units}) : y);
    return IsClassifier(b.graph(), b.graph().outputs[0]);
  };
  EXPECT_TRUE(classifies(4, Activation::kNone, {}));
  EXPECT_TRUE(classifies(8, Activation::kNone, OpCode::kSoftmax));
  EXPECT_TRUE(classifies(1, Activation::kNone, OpCode::kLogistic));
  EXPECT_FALSE(classifies(8, Activation::kNone, {}));  // an autoencoder
  EXPECT_FALSE(classifies(1, Activation::kNone, {}));  // a regression
  EXPECT_FALSE(classifies(4, Activation::kRelu, {}));  // features
  EXPECT_FALSE(classifies(4, Activation::kNone, OpCode::kL2Normalization));
}

const Shape kImage = {1, 64, 4};
const std::vector<float> kOnes = {1, 1, 1, 1};

struct Chain {
  // y = (x * spread + offset) * gather, through the tensors "spread", "moved" and "y".
  std::vector<float> spread = kOnes;
  std::vector<float> offset = {0, 0, 0, 0};
  std::vector<float> gather = kOnes;

  Model Float() const {
    return Build([](ModelBuilder&, int32_t t, float) { return t; });
  }
  // Each tensor goes through int8, "moved" with the given scale.
  Model Quantized(float moved_scale = 0.04f) const {
    return Build([=](ModelBuilder& b, int32_t t, float scale) {
      const QuantParams quant = QuantParams::Of({scale > 0 ? scale : moved_scale, 0});
      const int32_t narrow = b.Op(OpCode::kQuantize, {t}, kImage, {}, DType::kInt8, quant);
      return b.Op(OpCode::kDequantize, {narrow}, kImage);
    });
  }

  template <typename Round>
  Model Build(const Round& round) const {
    ModelBuilder b;
    int32_t t = b.Input("x", kImage);
    const auto step = [&](OpCode code, const std::vector<float>& by, const char* name,
                          float scale) {
      t = b.Op(code, {t, b.Floats({4}, by)}, kImage);
      b.tensor(t).name = name;
      t = round(b, t, scale);
    };
    step(OpCode::kMul, spread, "spread", 0.04f);
    step(OpCode::kAdd, offset, "moved", 0);
    step(OpCode::kMul, gather, "y", 0.04f);
    b.Output(t);
    return b.Build();
  }
};

LayerAnalysis Analyze(const Model& candidate, const LayerOptions& options = {}) {
  const Model reference = Chain().Float();
  return Must(AnalyzeLayers(reference, candidate, Noise(reference, 40), options));
}

TEST(Layers, IsolationFindsTheLayerThatClips) {
  const LayerAnalysis analysis = Analyze(Chain().Quantized(1.0f / 128));
  EXPECT_EQ(analysis.samples, 32);
  EXPECT_EQ(analysis.unmatched, 0);
  ASSERT_EQ(analysis.layers.size(), 6);
  const Layer& worst = *WorstLayers(analysis, 1).at(0);
  EXPECT_EQ(worst.name, "moved");
  EXPECT_NEAR(worst.clipped.Percent(), 31.5, 2);  // of normal values, beyond one deviation
  EXPECT_FALSE(worst.rescaled);
  const Layer& last = analysis.layers.back();
  EXPECT_NEAR(last.isolated->SqnrDb(), 10 * std::log10(12 / (0.04 * 0.04)), 0.3);
  EXPECT_NEAR(last.accumulated.SqnrDb(), worst.isolated->SqnrDb(), 0.5);
}

TEST(Layers, LogitsMayBeClippedWhereSoftmaxCannotTell) {
  const auto softmax = [](bool clipped) {
    ModelBuilder b;
    int32_t t = b.Input("x", {1, 3});
    if (clipped) {
      t = b.Op(OpCode::kQuantize, {t}, {1, 3}, {}, DType::kInt8, QuantParams::Of({0.125f, 0}));
      t = b.Op(OpCode::kDequantize, {t}, {1, 3});
    }
    b.Output(b.Op(OpCode::kSoftmax, {t}, {1, 3}, Attributes("SoftmaxOptions").Set("beta", 1.0)),
             "y");
    return b.Build();
  };
  const auto logits = [&](const std::vector<float>& row) {
    return Must(AnalyzeLayers(softmax(false), softmax(true), Rows({row}), {})).layers.at(0);
  };
  EXPECT_EQ(logits({1, 2, -1000}).isolated->SqnrDb(), 99);
  EXPECT_EQ(logits({1, 2, -1000}).clipped.hits, 0);
  EXPECT_LT(logits({-40, -41, -42}).isolated->SqnrDb(), 10);
  EXPECT_EQ(logits({-40, -41, -42}).clipped.hits, 3);
}

TEST(Layers, EqualizedChannelsAreNoError) {
  const Model equalized =
      Chain{.spread = {1, 0.5, 0.8, 0.4}, .gather = {1, 2, 1.25, 2.5}}.Quantized();
  for (const Layer& layer : Analyze(equalized).layers) {
    EXPECT_GT(layer.accumulated.SqnrDb(), 30) << layer.name;
    EXPECT_EQ(layer.rescaled, layer.name != "y");
  }
  EXPECT_LT(Analyze(equalized, {.undo_equalization = false}).layers[0].accumulated.SqnrDb(), 10);
}

TEST(Layers, ASmallBudgetTakesMoreRunsAndGivesTheSameFigures) {
  const auto analyze = [](int64_t budget, int64_t& runs) {
    LayerOptions options = {.run = {.job = {.memory_budget = budget}}, .undo_equalization = false};
    options.run.job.progress = [&](std::string_view, int64_t, int64_t total) {
      runs = total;
      return true;
    };
    std::vector<std::tuple<std::string, double, double>> figures;
    for (const Layer& layer : Analyze(Chain().Quantized(1.0f / 128), options).layers)
      figures.emplace_back(layer.name, layer.accumulated.noise, layer.isolated.value().noise);
    return figures;
  };
  int64_t few = 0, many = 0;
  EXPECT_EQ(analyze(1 << 30, few), analyze(1, many));
  EXPECT_EQ(few, 32);
  EXPECT_EQ(many, 6 * 32);
}

TEST(Layers, ChannelMapsPassFromOneBatchOfLayersToTheNext) {
  const Model equalized =
      Chain{.spread = {1, 0.5, 0.8, 0.4}, .gather = {1, 2, 1.25, 2.5}}.Quantized();
  const LayerAnalysis analysis = Analyze(equalized, {.run = {.job = {.memory_budget = 1}}});
  ASSERT_EQ(analysis.layers.size(), 6);
  for (const Layer& layer : analysis.layers)
    EXPECT_GT(layer.accumulated.SqnrDb(), 30) << layer.name;
}

TEST(Layers, AWrongBiasIsNotExplainedAway) {
  const LayerAnalysis analysis = Analyze(Chain{.offset = {0.5, -0.5, 0.5, 0}}.Quantized());
  const Layer& worst = *WorstLayers(analysis, 1).at(0);
  EXPECT_EQ(worst.type, "ADD");
  EXPECT_LT(worst.isolated->SqnrDb(), 10);
}

TEST(Layers, TensorsWithoutNamesAreMatchedInOrder) {
  Model reference = Chain().Float();
  Model candidate = Chain().Quantized();
  for (Model* model : {&reference, &candidate}) {
    for (Tensor& tensor : model->subgraphs[0].tensors) tensor.name.clear();
  }
  EXPECT_EQ(Must(AnalyzeLayers(reference, candidate, Noise(reference, 2), {})).layers.size(), 6);
}

TEST(Layers, TensorsWithOtherNamesAreMatchedByTheirOperators) {
  Model candidate = Chain().Quantized(1.0f / 128);
  for (Tensor& tensor : candidate.subgraphs[0].tensors) tensor.name += "_renamed";
  const LayerAnalysis analysis = Analyze(candidate);
  EXPECT_EQ(analysis.unmatched, 0);
  EXPECT_EQ(WorstLayers(analysis, 1).at(0)->name, "moved");
}

TEST(Layers, AnOperatorIsNotBlamedForInputsThatHaveNoCounterpart) {
  ModelBuilder b;
  int32_t t = b.Op(OpCode::kSin, {b.Input("x", kImage)}, kImage);
  for (int i = 0; i < 6; ++i) t = b.Op(OpCode::kNeg, {t}, kImage);
  b.Output(t, "y");
  const LayerAnalysis analysis = Analyze(b.Build());
  ASSERT_EQ(analysis.layers.size(), 1);
  EXPECT_EQ(analysis.unmatched, 6);
  EXPECT_FALSE(analysis.layers[0].isolated);
}

TEST(Verification, DoesNotDependOnTheThreadCount) {
  const Model reference = Chain().Float();
  const Model candidate = Chain{.spread = {1, 0.5, 1, 1}, .gather = {1, 2, 1, 1}}.Quantized();
  const auto noise_sums = [&](int threads) {
    const RunSettings run{.job = {.threads = threads}};
    std::vector<double> sums = {
        Must(Compare(reference, candidate, Noise(reference, 200), {run})).outputs[0].error.noise};
    for (const Layer& layer : Analyze(candidate, {run}).layers)
      sums.push_back(layer.isolated->noise);
    return sums;
  };
  EXPECT_EQ(noise_sums(1), noise_sums(5));
}

}  // namespace
}  // namespace tflq::testing
