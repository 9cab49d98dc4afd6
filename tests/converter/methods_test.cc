#include <algorithm>
#include <numeric>
#include <random>

#include "calibration/calibrate.h"
#include "converter/fitting/bias_correction.h"
#include "converter/fitting/candidate_scales.h"
#include "converter/fitting/gptq.h"
#include "converter/fitting/noise_regression.h"
#include "converter/search/input_grid.h"
#include "converter/transforms/equalize.h"
#include "runtime/registry.h"
#include "tests/converter/support.h"
#include "tests/support/expect.h"
#include "tests/support/model_builder.h"

namespace tflq::testing {
namespace {

// These call each method directly, so no fallback can hide a broken one.

// A dense layer with few inputs that are all alike, and the same inputs with noise added.
class NoisyLayer : public ::testing::Test {
 protected:
  static constexpr int32_t kRows = 512;
  static constexpr int32_t kInputs = 32;
  static constexpr int32_t kOutputs = 16;

  void Draw(float mean, float noise, float offset) {
    std::mt19937 random(1);
    std::normal_distribution<float> normal;
    float shared = 0;
    for (int i = 0; i < kRows * kInputs; ++i) {
      if (i % 8 == 0) shared = normal(random);
      exact_.push_back(mean + shared + normal(random) / 16);
      actual_.push_back(exact_.back() + offset + noise * normal(random));
    }
    for (int half = 0; half < 2; ++half) {
      const auto view = [&](std::vector<float>& values) {
        return TensorView{&graph_.tensors[0],
                          DType::kFloat32,
                          {kRows / 2, kInputs},
                          &values[half * kRows / 2 * kInputs]};
      };
      views_[2 * half] = view(exact_);
      views_[2 * half + 1] = view(actual_);
    }
    reader_ = {&graph_, &graph_.nodes[0], {{&views_[0], &views_[1]}, {&views_[2], &views_[3]}}};
    patches_.emplace(layer_, std::span(&reader_, 1), kRows);
  }

  LayerHessian Hessian(const LayerHessian::BlockObserver& observer = {},
                       const Job& job = {}) const {
    return *Must(LayerHessian::Measure(layer_, *patches_, {.most_columns = 256}, observer, job));
  }

  // Of the layer with these weights on the noisy inputs, against the float layer.
  double Error(std::span<const float> weights, std::span<const float> bias_change = {}) const {
    double sum = 0;
    for (int row = 0; row < kRows; ++row) {
      for (int o = 0; o < kOutputs; ++o) {
        double error = bias_change.empty() ? 0 : bias_change[o];
        for (int i = 0; i < kInputs; ++i) {
          error += weights[o * kInputs + i] * actual_[row * kInputs + i] -
                   weights_[o * kInputs + i] * exact_[row * kInputs + i];
        }
        sum += error * error;
      }
    }
    return sum;
  }

  double Error(const QuantizedWeights& weights) const {
    std::vector<float> real;
    for (size_t i = 0; i < weights.values.size(); ++i)
      real.push_back(weights.values[i] * weights.scales[i / kInputs]);
    return Error(real);
  }

  static Subgraph Dense() {
    ModelBuilder b;
    b.Output(b.Dense(b.Input("x", {kRows / 2, kInputs}), kOutputs));
    return b.graph();
  }

  const Subgraph graph_ = Dense();
  const WeightedLayer layer_ = *LayerOf(graph_, graph_.nodes[0], *FindOp(graph_.nodes[0], {}));
  const std::span<const float> weights_ = layer_.weights->data.As<float>();
  const WeightGrouping grouping_ = {.bits = 4, .axis = 0, .run = kInputs, .scales = kOutputs};
  std::vector<float> exact_;
  std::vector<float> actual_;
  std::array<TensorView, 4> views_;
  ReaderInputs reader_;
  std::optional<Patches> patches_;
};

TEST_F(NoisyLayer, TheFactorMultipliesOutToTheHessian) {
  Draw(0, 0.5f, 0);
  Hessian().ForEachBlock([&](const HessianBlock& block) {
    const auto moment = [&](int i, int j) {
      double sum = 0;
      for (int row = 0; row < kRows; ++row)
        sum +=
            actual_[row * kInputs + block.offsets[i]] * actual_[row * kInputs + block.offsets[j]];
      return sum;
    };
    double product = 0;
    for (int k = 0; k <= 3; ++k) product += block.factor(k, 3) * block.factor(k, 20);
    EXPECT_NEAR(product, moment(3, 20), 0.01);
    for (int j = 1; j < kInputs; ++j) EXPECT_LE(moment(j - 1, j - 1), moment(j, j));
  });
}

TEST_F(NoisyLayer, MomentsAreTheSameInBatches) {
  Draw(3, 0.5f, 0.1f);
  const std::array twice = {reader_, reader_};
  const Patches patches(layer_, twice, 2 * kRows);
  const auto measure = [&](int64_t budget) {
    return Must(patches.Measure({0, kInputs}, Patches::Order::kCentered, true,
                                {.memory_budget = budget}))[0];
  };
  const Moments whole = measure(1 << 30), batched = measure(1);
  EXPECT_EQ(whole.rows, 2 * kRows);
  for (size_t i = 0; i < whole.products[1].values().size(); ++i)
    ASSERT_NEAR(batched.products[1].values()[i], whole.products[1].values()[i], 0.01) << i;
}

TEST_F(NoisyLayer, PositionsThatAreNotPresentDoNotCount) {
  Draw(0, 0, 0);
  std::vector<bool> present(kRows / 2);
  present[5] = true;
  for (InputPair& pair : reader_.pairs) pair.present = &present;
  const Patches patches(layer_, {&reader_, 1}, kRows);
  const Moments moments = Must(patches.Measure({0, kInputs}, Patches::Order::kMeans, false, {}))[0];
  EXPECT_EQ(moments.rows, 2);
  EXPECT_FLOAT_EQ(moments.mean[0], (actual_[5 * kInputs] + actual_[(kRows / 2 + 5) * kInputs]) / 2);
}

TEST_F(NoisyLayer, GptqBeatsRoundingToNearestAtTheSameScales) {
  Draw(0, 0, 0);
  const std::vector<float> scales = MinMaxScales(weights_, grouping_);
  EXPECT_LT(Error(Must(RoundWithGptq(layer_, Hessian(), weights_, grouping_, {scales}, {}))),
            Error(QuantizedWeights{RoundWeights(weights_, grouping_, scales), scales}) / 4);
}

TEST_F(NoisyLayer, TheBestOfTheCandidateScalesBeatsTheFirst) {
  Draw(0, 0, 0);
  const auto scales = CandidateScales({layer_, {}, grouping_, std::vector<float>(kOutputs)},
                                      Hessian(), weights_, 1);
  EXPECT_LT(
      Error(Must(RoundWithGptq(layer_, Hessian(), weights_, grouping_, scales, {}))),
      Error(Must(RoundWithGptq(layer_, Hessian(), weights_, grouping_, {scales[0]}, {}))) * 0.7);
}

TEST_F(NoisyLayer, RegressionFiltersNoiseOutOfRedundantInputs) {
  Draw(0, 0.5f, 0);
  std::vector<float> refitted(weights_.begin(), weights_.end());
  Hessian([&](const HessianBlock& block, const auto& products) {
    return RegressNoise(layer_, block, products, {}, refitted);
  });
  EXPECT_LT(Error(refitted), Error(weights_) / 4);
}

TEST_F(NoisyLayer, BiasCorrectionCancelsTheMeanErrorOfInputsAndWeights) {
  Draw(/*mean=*/50, 0, /*offset=*/0.5f);
  std::vector<float> stored(weights_.begin(), weights_.end());
  for (float& weight : stored) weight += 0.001f;
  std::vector<float> change(kOutputs);
  Must(CorrectBias(layer_, Hessian(), stored, {}, change));
  EXPECT_LT(Error(stored, change), Error(stored) / 1000);
}

Workbench BenchOf(const Model& model, std::vector<Sample> samples) {
  Workbench bench = {
      .model = model, .fit_options = {false, false}, .feeds = FeedOf(std::move(samples))};
  bench.statistics = Must(Calibrate(model, bench.feeds, {true, true}, {}));
  bench.UpdateRanges();
  return bench;
}

Choices AllInt8(const Model& model) {
  return {std::vector<Choice>(model.subgraphs[0].nodes.size())};
}

double SqnrOf(Workbench& bench, const Model& original) {
  bench.UpdateRanges();
  return Sqnr(original, Must(bench.Build(AllInt8(bench.model))).model,
              RandomSamples(original, 32, 2));
}

TEST(Methods, EqualizationGivesSmallChannelsMoreSteps) {
  const Model model =
      UnevenModel([](ModelBuilder& b, int32_t x) { return UnevenConv(b, x, Activation::kRelu); });
  Workbench bench = BenchOf(model, RandomSamples(model, 64));
  const double plain = SqnrOf(bench, model);
  EXPECT_FALSE(Equalize(bench.model, bench.statistics, {}, AllInt8(model), {}).empty());
  EXPECT_GT(Sqnr(model, bench.model, RandomSamples(model, 8, 3)), 95);
  EXPECT_GT(SqnrOf(bench, model), plain + 6);
}

TEST(Methods, AnInputOnAGridGetsThatGridsStep) {
  const auto level = [](float value, size_t) {
    return std::min(std::floor(40 * std::abs(value)), 100.0f) / 8;
  };
  const Workbench bench = BenchOf(OneLayer(), Mapped(RandomSamples(OneLayer(), 16), level));
  EXPECT_EQ(Must(FitInputGrids(bench)).at({0, 0}), (Range{0, 255.0f / 8}));
}

TEST(Methods, PixelsThatAModelCentresMissTheRoundingTies) {
  ModelBuilder b;
  const int32_t x = b.Input("x", {1, 256});
  const int32_t scaled = b.Op(OpCode::kMul, {x, b.Floats({}, {1 / 127.5f})}, {1, 256});
  const int32_t centred = b.Op(OpCode::kSub, {scaled, b.Floats({}, {1})}, {1, 256});
  b.Output(b.Dense(centred, 4), "y");
  const Model model = b.Build();
  std::vector<float> pixels(256);
  std::iota(pixels.begin(), pixels.end(), 0.0f);
  const std::vector<Sample> samples(8, {FloatArray({1, 256}, pixels)});
  const std::map<TensorId, Range> ranges = Must(FitInputGrids(BenchOf(model, samples)));
  EXPECT_NEAR(ranges.at({0, scaled}).width(), 2, 1e-5);
  const float step = ranges.at({0, centred}).width() / 255;
  const auto is_tie = [&](float pixel) {
    return std::abs(std::remainder((pixel / 127.5f - 1) / step, 1)) > 0.49;
  };
  EXPECT_LT(std::ranges::count_if(pixels, is_tie), 16);
}

// A layer with a swish, whose inputs reach far to both sides.
Model SwishModel(int32_t& x) {
  ModelBuilder b;
  x = b.Input("x", {1, 4096});
  const int32_t gate = b.Op(OpCode::kLogistic, {x}, {1, 4096});
  b.Output(b.Op(OpCode::kMul, {x, gate}, {1, 4096}), "y");
  return b.Build();
}

TEST(Methods, ASwishsInputIsClippedWhereTheSwishIsFlat) {
  int32_t x = 0;
  const Model model = SwishModel(x);
  Workbench bench =
      BenchOf(model, Mapped(RandomSamples(model, 16), [](float v, size_t) { return 1.5f * v; }));
  bench.range_options = {.method = RangeMethod::kMse, .use_saturation = true};
  bench.UpdateRanges();
  const Range range = bench.ranges.int8[0].tensors[x];
  // The values themselves are symmetric.
  EXPECT_LT(-range.lo, 0.8 * range.hi);
  EXPECT_GT(-range.lo, 3);
}

TEST(Methods, RangesClipLessWhereFewValuesAreHeeded) {
  ModelBuilder b;
  const int32_t x = b.Input("x", {1, 4096});
  b.Output(b.Dense(x, 4), "y");
  const Model model = b.Build();
  Workbench bench =
      BenchOf(model, Mapped(RandomSamples(model, 16), [](float v, size_t) { return v * v * v; }));
  bench.range_options = {.method = RangeMethod::kMse};
  bench.UpdateRanges();
  const float usual = bench.ranges.int8[0].tensors[x].width();
  bench.range_options.heeded_share = 1.0 / 16;
  bench.UpdateRanges();
  EXPECT_GT(bench.ranges.int8[0].tensors[x].width(), 1.05 * usual);
}

}  // namespace
}  // namespace tflq::testing
