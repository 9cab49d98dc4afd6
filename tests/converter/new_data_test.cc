#include "calibration/calibrate.h"
#include "calibration/tensor_bytes.h"
#include "converter/ranges/cross_validation.h"
#include "converter/search/layer_trials.h"
#include "tests/converter/support.h"
#include "tests/support/expect.h"
#include "tests/support/model_builder.h"

namespace tflq::testing {
namespace {

Workbench CalibratedBench(const Model& model, std::vector<Sample> samples) {
  Workbench bench = {.model = model, .feeds = FeedOf(std::move(samples))};
  bench.statistics = Must(Calibrate(model, bench.feeds, {.histograms = true}, {}));
  bench.UpdateRanges();
  return bench;
}

TEST(LayerTrials, FindTheLayerWhoseFitLosesAndLeaveItUnfitted) {
  ModelBuilder b;
  b.Output(b.Dense(b.Dense(b.Input("x", {1, 64}), 64), 64), "y");
  const Model model = b.Build();
  Workbench bench = CalibratedBench(model, RandomSamples(model, 200));
  const Choices choices = {std::vector<Choice>(2)};
  const std::vector<Feed> fresh = FeedOf(RandomSamples(model, 8, 2));
  Candidate candidate = Must(bench.Build(choices));
  const auto bias = [](Candidate& of, int32_t layer) -> Bytes& {
    Subgraph& graph = of.model.subgraphs[0];
    return graph.tensors[std::ranges::find(graph.nodes, layer, &Node::float_node)->inputs[2]].data;
  };
  EXPECT_TRUE(Must(FindLosingFits(bench, candidate, fresh)).empty());
  const Bytes fitted = std::exchange(bias(candidate, 1), Bytes::Of(std::vector<int32_t>(64, 3000)));
  bench.fit_options.unfitted = Must(FindLosingFits(bench, candidate, fresh));
  EXPECT_EQ(bench.fit_options.unfitted, (std::set<NodeId>{{0, 1}}));

  Candidate partly = Must(bench.Build(choices));
  bench.fit_options = {.bias_correction = false, .weight_rounding = false};
  Candidate plain = Must(bench.Build(choices));
  EXPECT_FALSE(std::ranges::equal(fitted.span(), bias(plain, 1).span()));
  EXPECT_TRUE(std::ranges::equal(bias(partly, 1).span(), bias(plain, 1).span()));
  EXPECT_FALSE(std::ranges::equal(bias(partly, 0).span(), bias(plain, 0).span()));
}

TEST(LayerTrials, RunNothingForFloatOrNarrowLayers) {
  ModelBuilder b;
  b.Output(b.Dense(b.Input("x", {1, 64}), 64), "y");
  const Model model = b.Build();
  Workbench bench = CalibratedBench(model, RandomSamples(model, 16));
  const auto runs_samples = [&](const Choice& choice) {
    const Candidate candidate = Must(bench.Build({{choice}}));
    Workbench watched = bench;
    bool ran = false;
    watched.run.job.progress = [&](std::string_view, int64_t, int64_t) { return ran = true; };
    Must(FindLosingFits(watched, candidate, bench.feeds));
    return ran;
  };
  EXPECT_TRUE(runs_samples({.precision = Precision::kDynamic}));
  EXPECT_FALSE(runs_samples({.precision = Precision::kDynamic, .weight_bits = 4}));
  EXPECT_FALSE(runs_samples({.precision = Precision::kFloat}));
}

TEST(RangeCrossValidation, UndoesClippingOnlyWhereItLoses) {
  ModelBuilder b;
  b.Output(b.Dense(b.Input("x", {256, 64}), 4), "y");
  const Model model = b.Build();
  const auto losing = [&](RangeMethod method) {
    const auto heavy_tail = [](float value, size_t) { return value * value * value; };
    std::vector<Statistics> halves;
    for (const uint32_t seed : {1, 2})
      halves.push_back(
          CalibratedBench(model, Mapped(RandomSamples(model, 8, seed), heavy_tail)).statistics);
    Statistics all = halves[0];
    all.Merge(halves[1]);
    return FindLosingRanges({.method = method}, ChooseRanges(model, all, {}, {}), halves)
        .contains({0, 0});
  };
  // The divergence does not weigh how far a clipped value lies out.
  EXPECT_TRUE(losing(RangeMethod::kKl));
  EXPECT_FALSE(losing(RangeMethod::kMse));
}

TEST(Headroom, OfAMeanEndsWhereThatOfItsTermsDoes) {
  ModelBuilder b;
  const int32_t x = b.Input("x", {1, 256});
  const int32_t mean = b.Op(OpCode::kMean, {x, b.Ints({1}, {1})}, {1});
  const int32_t total = b.Op(OpCode::kMul, {mean, b.Floats({}, {256})}, {1});
  b.Output(total, "y");
  const Model model = b.Build();
  // The mean of one sample stands out, and none of its terms does.
  std::vector<Sample> samples;
  for (int s = 0; s < 24; ++s) {
    std::vector<float> terms(256, s == 0 ? 0.8f : 0.2f);
    terms[0] = 1;
    samples.push_back({FloatArray({1, 256}, terms)});
  }
  Workbench bench = CalibratedBench(model, samples);
  bench.range_options.method = RangeMethod::kMse;
  bench.UpdateRanges();
  const std::vector<Range>& ranges = bench.ranges.int8[0].tensors;
  EXPECT_NEAR(ranges[mean].hi, 1, 0.1);
  EXPECT_NEAR(ranges[total].hi, 256 * ranges[mean].hi, 0.01);
}

TEST(Ranges, OfASumPassTheBoundsOfItsTerms) {
  ModelBuilder b;
  const int32_t shares = b.Op(OpCode::kLogistic, {b.Input("x", {1, 64})}, {1, 64});
  const int32_t sum = b.Op(OpCode::kSum, {shares, b.Ints({1}, {1})}, {1});
  b.Output(b.Op(OpCode::kMul, {sum, b.Floats({}, {3})}, {1}), "y");
  const Model model = b.Build();
  EXPECT_GT(CalibratedBench(model, RandomSamples(model, 24)).ranges.int8[0].tensors[sum].hi, 32);
}

TEST(Trials, ShareTheWeightsThatStayTheSame) {
  ModelBuilder b;
  b.Output(b.Dense(b.Dense(b.Input("x", {1, 64}), 64), 64), "y");
  const Model model = b.Build();
  const Workbench bench = CalibratedBench(model, RandomSamples(model, 8)).ForTrials();
  const auto weights_of = [](const Candidate& candidate) {
    std::vector<Bytes> all;
    const Subgraph& graph = candidate.model.subgraphs[0];
    for (const Node& node : graph.nodes) {
      if (node.code == OpCode::kFullyConnected) all.push_back(graph.tensors[node.inputs[1]].data);
    }
    return all;
  };
  Choices choices = {std::vector<Choice>(2)};
  const std::vector<Bytes> first = weights_of(Must(bench.Build(choices)));
  choices[0][1].per_channel = false;
  const std::vector<Bytes> second = weights_of(Must(bench.Build(choices)));
  EXPECT_EQ(first[0].data(), second[0].data());
  EXPECT_FALSE(std::ranges::equal(first[1].span(), second[1].span()));
}

TEST(TensorBytes, AreThoseOfTheLargestSampleWhereExtentsAreFree) {
  ModelBuilder b;
  const int32_t image = b.Input("x", {1, 1, 1, 2});
  const int32_t features = b.Conv(image, 8, 1);
  b.tensor(image).shape_signature = {1, -1, -1, 2};
  b.tensor(features).shape_signature = {1, -1, -1, 8};
  b.Output(features, "y");
  std::vector<Sample> samples(100, {FloatArray({1, 2, 2, 2}, std::vector<float>(8))});
  samples[37] = {FloatArray({1, 5, 6, 2}, std::vector<float>(60))};
  EXPECT_EQ(Must(TensorBytesOn(b.Build(), FeedOf(samples), {}))[0][features], 5 * 6 * 8 * 4);
}

}  // namespace
}  // namespace tflq::testing
