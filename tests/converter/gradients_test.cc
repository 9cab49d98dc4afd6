#include <cmath>
#include <random>

#include "converter/gradients/rules.h"
#include "runtime/registry.h"
#include "tests/converter/support.h"

namespace tflq::testing {
namespace {

using enum OpCode;

Attributes Options(std::string table, std::initializer_list<std::pair<const char*, int>> values) {
  Attributes options(std::move(table));
  for (const auto& [name, value] : values) options.Set(name, value);
  return options;
}

Attributes Window(std::string table, int stride, bool same, int dilation = 1) {
  Attributes options =
      Options(table, {{"stride_h", stride}, {"stride_w", stride}, {"padding", same ? 0 : 1}});
  if (table == "Pool2DOptions") {
    options.Set("filter_height", 3);
    options.Set("filter_width", 2);
  } else if (table != "TransposeConvOptions") {
    options.Set("dilation_h_factor", dilation);
    options.Set("dilation_w_factor", dilation);
  }
  return options;
}

// Each builds on an input of the shape [1, 6, 5, 4].
struct Case {
  const char* name;
  int32_t (*build)(ModelBuilder& b, int32_t x);
};

const Shape kImage = {1, 6, 5, 4};

int32_t ChannelMeans(ModelBuilder& b, int32_t x) {
  return b.Op(kMean, {x, b.Ints({2}, {1, 2})}, {1, 1, 1, 4},
              Options("ReducerOptions", {{"keep_dims", 1}}));
}

template <OpCode code>
int32_t Unary(ModelBuilder& b, int32_t x) {
  return b.Op(code, {x}, kImage);
}

template <OpCode code>
int32_t Binary(ModelBuilder& b, int32_t x) {
  return b.Op(code, {x, b.Op(kExp, {ChannelMeans(b, x)}, {1, 1, 1, 4})}, kImage);
}

template <OpCode code>
int32_t Reduction(ModelBuilder& b, int32_t x) {
  return b.Op(code, {x, b.Ints({2}, {1, 3})}, {1, 5}, Attributes("ReducerOptions"));
}

template <bool adj_x, bool adj_y>
int32_t Product(ModelBuilder& b, int32_t x) {
  const int32_t left = b.Op(kReshape, {x, b.Ints({3}, {2, adj_x ? 12 : 5, adj_x ? 5 : 12})},
                            {2, adj_x ? 12 : 5, adj_x ? 5 : 12});
  const int32_t right = b.Op(kReshape, {x, b.Ints({2}, {adj_y ? 10 : 12, adj_y ? 12 : 10})},
                             {adj_y ? 10 : 12, adj_y ? 12 : 10});
  return b.Op(kBatchMatmul, {left, right}, {2, 5, 10},
              Options("BatchMatMulOptions", {{"adj_x", adj_x}, {"adj_y", adj_y}}));
}

const Case kCases[] = {
    {"Convolution", [](ModelBuilder& b, int32_t x) { return b.Conv(x, 3, 3, Activation::kRelu); }},
    {"Pointwise", [](ModelBuilder& b, int32_t x) { return b.Conv(x, 3, 1); }},
    {"StridedGroups",
     [](ModelBuilder& b, int32_t x) {
       return b.Op(kConv2D, {x, b.Random({6, 3, 3, 2}), b.Random({6})}, {1, 3, 3, 6},
                   Window("Conv2DOptions", 2, true));
     }},
    {"Dilated",
     [](ModelBuilder& b, int32_t x) {
       return b.Op(kConv2D, {x, b.Random({2, 2, 2, 4}), b.Random({2})}, {1, 4, 3, 2},
                   Window("Conv2DOptions", 1, false, 2));
     }},
    {"Depthwise",
     [](ModelBuilder& b, int32_t x) {
       return b.Op(kDepthwiseConv2D, {x, b.Random({1, 3, 3, 4}), b.Random({4})}, {1, 3, 3, 4},
                   Window("DepthwiseConv2DOptions", 2, true));
     }},
    {"DepthMultiplier",
     [](ModelBuilder& b, int32_t x) {
       return b.Op(kDepthwiseConv2D, {x, b.Random({1, 3, 3, 8}), b.Random({8})}, {1, 6, 5, 8},
                   Window("DepthwiseConv2DOptions", 1, true));
     }},
    {"Transposed",
     [](ModelBuilder& b, int32_t x) {
       return b.Op(kTransposeConv, {b.Ints({4}, {1, 12, 10, 2}), b.Random({2, 3, 3, 4}), x},
                   {1, 12, 10, 2}, Window("TransposeConvOptions", 2, true));
     }},
    {"Dense",
     [](ModelBuilder& b, int32_t x) {
       return b.Op(kFullyConnected, {x, b.Random({3, 4}), b.Random({3})}, {30, 3},
                   Attributes("FullyConnectedOptions"));
     }},
    {"Product", Product<false, false>},
    {"ProductOfTransposedLeft", Product<true, false>},
    {"ProductOfTransposedRight", Product<false, true>},
    {"AveragePool",
     [](ModelBuilder& b, int32_t x) {
       return b.Op(kAveragePool2D, {x}, {1, 3, 3, 4}, Window("Pool2DOptions", 2, true));
     }},
    {"GlobalAveragePool",
     [](ModelBuilder& b, int32_t x) {
       Attributes options = Window("Pool2DOptions", 1, false);
       options.Set("filter_height", 6);
       options.Set("filter_width", 5);
       return b.Op(kAveragePool2D, {x}, {1, 1, 1, 4}, options);
     }},
    {"MaxPool",
     [](ModelBuilder& b, int32_t x) {
       return b.Op(kMaxPool2D, {x}, {1, 4, 4, 4}, Window("Pool2DOptions", 1, false));
     }},
    {"Bilinear",
     [](ModelBuilder& b, int32_t x) {
       return b.Op(kResizeBilinear, {x, b.Ints({2}, {9, 4})}, {1, 9, 4, 4},
                   Options("ResizeBilinearOptions", {{"half_pixel_centers", 1}}));
     }},
    {"AlignedBilinear",
     [](ModelBuilder& b, int32_t x) {
       return b.Op(kResizeBilinear, {x, b.Ints({2}, {9, 8})}, {1, 9, 8, 4},
                   Options("ResizeBilinearOptions", {{"align_corners", 1}}));
     }},
    {"Transpose",
     [](ModelBuilder& b, int32_t x) {
       return b.Op(kTranspose, {x, b.Ints({4}, {0, 3, 1, 2})}, {1, 4, 6, 5});
     }},
    {"Pad",
     [](ModelBuilder& b, int32_t x) {
       return b.Op(kPad, {x, b.Ints({4, 2}, {0, 0, 1, 0, 0, 2, 0, 0})}, {1, 7, 7, 4});
     }},
    {"Gather",
     [](ModelBuilder& b, int32_t x) {
       return b.Op(kGather, {x, b.Ints({3}, {2, 2, 0})}, {1, 3, 5, 4},
                   Options("GatherOptions", {{"axis", 1}}));
     }},
    {"Concatenation",
     [](ModelBuilder& b, int32_t x) {
       return b.Op(kConcatenation, {x, Unary<kTanh>(b, x)}, {1, 6, 5, 8},
                   Options("ConcatenationOptions", {{"axis", 3}}));
     }},
    {"Softmax",
     [](ModelBuilder& b, int32_t x) {
       Attributes options("SoftmaxOptions");
       options.Set("beta", 2.0f);
       return b.Op(kSoftmax, {x}, kImage, options);
     }},
    {"LogSoftmax", Unary<kLogSoftmax>},
    {"L2Normalization", Unary<kL2Normalization>},
    {"Logistic", Unary<kLogistic>},
    {"HardSwish", Unary<kHardSwish>},
    {"Gelu", Unary<kGelu>},
    {"Relu", Unary<kRelu>},
    {"Relu6", Unary<kRelu6>},
    {"ReluN1To1", Unary<kReluN1To1>},
    // 23 channels take whole vectors, narrower ones and single values.
    {"ManyChannels",
     [](ModelBuilder& b, int32_t x) {
       const Shape wide = {1, 6, 5, 23};
       x = b.Op(kDepthwiseConv2D,
                {b.Conv(x, 23, 3, Activation::kRelu), b.Random({1, 5, 5, 23}), b.Random({23})},
                wide, Window("DepthwiseConv2DOptions", 1, true, 2));
       const int32_t sums = b.Op(kSum, {x, b.Ints({1}, {3})}, {1, 6, 5, 1},
                                 Options("ReducerOptions", {{"keep_dims", 1}}));
       x = b.Op(kMul, {b.Op(kTanh, {x}, wide), sums}, wide);
       return b.Op(kMaxPool2D, {x}, {1, 3, 3, 23}, Window("Pool2DOptions", 2, true));
     }},
    {"Add", Binary<kAdd>},
    {"Sub", Binary<kSub>},
    {"Mul", Binary<kMul>},
    {"Div", Binary<kDiv>},
    {"Maximum", Binary<kMaximum>},
    {"SquaredDifference", Binary<kSquaredDifference>},
    {"Sum", Reduction<kSum>},
    {"ReduceMax", Reduction<kReduceMax>},
};

class Backward : public ::testing::TestWithParam<Case> {
 protected:
  void SetUp() override {
    ModelBuilder b;
    b.Output(GetParam().build(b, b.Input("x", kImage)), "y");
    model_ = b.Build();
    sample_ = RandomSamples(model_, 1)[0];
    direction_.resize(graph().tensors[graph().outputs[0]].size());
    std::mt19937 random(3);
    for (float& sign : direction_) sign = random() % 2 == 0 ? 1 : -1;
  }

  const Subgraph& graph() const { return model_.subgraphs[0]; }

  double Projected(const Model& model, const Sample& sample) const {
    const std::vector<float> output = Values<float>(Must(RunModel(model, sample))[0]);
    return std::inner_product(output.begin(), output.end(), direction_.begin(), 0.0);
  }

  Tape Record() const {
    Tape tape(graph());
    Session session(Must(Program::Create(model_)));
    session.SetObserver(&tape);
    EXPECT_TRUE(session.Run(Entries(model_)[0], sample_).ok());
    return tape;
  }

  Model model_;
  Sample sample_;
  Gradient direction_;
};

TEST_P(Backward, AgreesWithFiniteDifferences) {
  const BackwardPass pass = Must(BackwardPass::Create(model_, 0, graph().outputs, {}));
  const Tape tape = Record();
  std::vector<Gradient> gradients;
  // The second pass works with what the first has left in the tape.
  for (int turn = 0; turn < 2; ++turn) {
    gradients.assign(graph().tensors.size(), {});
    gradients[graph().outputs[0]] = direction_;
    ASSERT_TRUE(pass.Run(tape, gradients).ok());
  }
  ErrorSums error;
  for (size_t i = 0; i < sample_[0].As<float>().size(); ++i) {
    constexpr float kStep = 1e-3f;
    Sample above = sample_, below = sample_;
    above[0].As<float>()[i] += kStep;
    below[0].As<float>()[i] -= kStep;
    error.Add((Projected(model_, above) - Projected(model_, below)) / (2 * kStep),
              gradients[graph().inputs[0]].at(i));
  }
  EXPECT_GT(error.signal, 0);
  EXPECT_GT(error.SqnrDb(), 30);
}

using BackwardOfLayers = Backward;

// The output is linear in the weights, so a whole step of 1 gives the exact slope.
TEST_P(BackwardOfLayers, GivesTheEnergyOfTheWeightsGradient) {
  const Node& node = graph().nodes.back();
  const WeightedLayer layer = *LayerOf(graph(), node, *FindOp(node, {}));
  const std::vector<double> energy =
      WeightGradientEnergy(node, layer, Record(), sample_[0].As<float>(), direction_);
  std::vector<double> wanted(layer.outputs);
  for (int64_t i = 0; i < layer.weights->size(); ++i) {
    Model changed = model_;
    std::vector<float> weights(layer.weights->data.As<float>().begin(),
                               layer.weights->data.As<float>().end());
    weights[i] += 1;
    changed.subgraphs[0].tensors[node.inputs[1]].data = Bytes::Of(std::move(weights));
    wanted[i / layer.output_stride % layer.outputs] +=
        std::pow(Projected(changed, sample_) - Projected(model_, sample_), 2);
  }
  for (size_t o = 0; o < wanted.size(); ++o) EXPECT_NEAR(energy[o], wanted[o], wanted[o] / 100);
}

const auto kName = [](const auto& info) { return std::string(info.param.name); };
INSTANTIATE_TEST_SUITE_P(Operators, Backward, ::testing::ValuesIn(kCases), kName);
INSTANTIATE_TEST_SUITE_P(Layers, BackwardOfLayers, ::testing::ValuesIn(kCases + 1, kCases + 8),
                         kName);

TEST(RoundingEffects, SumsTheErrorOfEachValueTimesItsGradient) {
  std::mt19937 random(1);
  for (const size_t size : {1, 7, 37, 2500}) {
    std::vector<float> values(size), gradient(size);
    double sum = 0, squares = 0;
    for (size_t i = 0; i < size; ++i) {
      values[i] = static_cast<float>(random() % 4001) / 1000 - 2;
      gradient[i] = static_cast<float>(random() % 7) - 3;
      const double effect =
          (std::rint(std::clamp(values[i], -1.0f, 1.5f) * 4) / 4 - values[i]) * gradient[i];
      sum += effect;
      squares += effect * effect;
    }
    const EffectSums got = RoundingEffects(values.data(), {-1, 1.5f}, 0.25f, gradient);
    EXPECT_NEAR(got.sum, sum, 1e-3);
    EXPECT_NEAR(got.squares, squares, 1e-2);
  }
}

TEST(BackwardPass, RefusesAPathThroughRounding) {
  ModelBuilder b;
  b.Output(Unary<kTanh>(b, Unary<kFloor>(b, b.Input("x", kImage))), "y");
  const Model model = b.Build();
  const absl::StatusOr<BackwardPass> pass =
      BackwardPass::Create(model, 0, model.subgraphs[0].outputs, {});
  EXPECT_TRUE(Contains(std::string(pass.status().message()), "FLOOR"));
}

}  // namespace
}  // namespace tflq::testing
