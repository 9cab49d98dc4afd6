#include <algorithm>

#include "converter/converter.h"
#include "converter/fitting/live_bytes.h"
#include "converter/fitting/patches.h"
#include "converter/fitting/wavefront.h"
#include "runtime/registry.h"
#include "tests/converter/support.h"

namespace tflq::testing {
namespace {

// Node 0 widens its input sixteen times for little work, and node 2 narrows it again.
Model InvertedBlock(int32_t channels) {
  ModelBuilder b;
  const int32_t wide = b.Conv(b.Input("x", {1, 32, 32, channels}), 16 * channels, 1);
  b.Output(b.Conv(b.Depthwise(wide, 3), channels, 1), "y");
  return b.Build();
}

std::vector<int32_t> Previewed(const Model& model, int64_t samples) {
  std::vector<int64_t> sizes;
  for (const Tensor& tensor : model.subgraphs[0].tensors)
    sizes.push_back(ByteSize(tensor.type, tensor.size()));
  std::vector<int32_t> nodes;
  for (const auto& [node, bytes] : LayersToRecompute(model.subgraphs[0], {}, sizes, samples))
    nodes.push_back(node);
  return nodes;
}

TEST(Previews, AreForInputsThatAreLargeAndCheap) {
  EXPECT_EQ(Previewed(InvertedBlock(8), 64), (std::vector{1, 2}));
  EXPECT_EQ(Previewed(InvertedBlock(8), 8), std::vector<int32_t>());
  EXPECT_EQ(Previewed(InvertedBlock(256), 64), std::vector{0});
}

TEST(Previews, ShowWhatAdvancingGivesAndHoldNothing) {
  const Model model = InvertedBlock(2);
  const Subgraph& graph = model.subgraphs[0];
  const SourcePtr samples = InMemorySource(RandomSamples(model, 5));
  Wavefront plain(model, Entries(model)[0], {}), previewing(plain);
  Must(plain.Load(samples));
  Must(previewing.Load(samples));
  const auto expect_plain = [&](int32_t tensor, int64_t sample, const TensorView& view) {
    EXPECT_EQ(ToArray(view).bytes, ToArray(*plain.Values(tensor).at(sample)).bytes);
  };
  for (const int32_t node : {0, 1, 2}) {
    const int32_t input = graph.nodes[node].inputs[0];
    Must(plain.AdvanceTo(node));
    int64_t shown = 0;
    Must(previewing.RunAhead(node, input, [&](int64_t sample, const TensorView& view) {
      expect_plain(input, sample, view);
      ++shown;
    }));
    EXPECT_EQ(shown, 5);
    EXPECT_TRUE(previewing.LiveTensors().empty());
  }
  Must(plain.AdvanceTo(3));
  Must(previewing.AdvanceTo(3));
  for (int64_t i = 0; i < 5; ++i)
    expect_plain(graph.outputs[0], i, *previewing.Values(graph.outputs[0]).at(i));
}

TEST(Previews, CutPatchesHaveTheMomentsOfTheWholeInputs) {
  constexpr int64_t kSamples = 6;
  constexpr int64_t kWanted = 100;
  ModelBuilder b;
  b.Output(b.Conv(b.Input("x", {2, 7, 5, 3}), 4, 3));
  const Tensor& integers = b.tensor(b.Computed({2, 7, 5, 3}, DType::kInt8, {{0.05f}, {-20}}));
  const Subgraph& graph = b.graph();
  const WeightedLayer layer = *LayerOf(graph, graph.nodes[0], *FindOp(graph.nodes[0], {}));
  ReaderInputs whole = {&graph, graph.nodes.data()}, cut = whole;
  std::deque<Array> arrays;
  std::deque<TensorView> views;
  const auto view_of = [&](const Tensor& tensor, Array values) {
    Array& kept = arrays.emplace_back(std::move(values));
    return &views.emplace_back(TensorView{&tensor, kept.type, kept.shape, kept.bytes.data()});
  };
  for (const Sample& sample : RandomSamples(b.Build(), kSamples)) {
    std::vector<int8_t> rounded;
    for (const float value : sample[0].As<float>())
      rounded.push_back(static_cast<int8_t>(std::clamp(20 * value - 20, -128.0f, 127.0f)));
    const InputPair pair = {view_of(graph.tensors[0], sample[0]),
                            view_of(integers, MakeArray(DType::kInt8, sample[0].shape, rounded))};
    const auto cut_of = [&](const TensorView* input) {
      return view_of(*input->tensor,
                     CutPatches(layer, whole, *input, std::ssize(whole.pairs), kSamples, kWanted));
    };
    cut.pairs.push_back({cut_of(pair.exact), cut_of(pair.actual), nullptr, /*is_cut=*/true});
    whole.pairs.push_back(pair);
  }
  const auto moments_of = [&](const ReaderInputs& reader) {
    return Must(
        Patches(layer, {&reader, 1}, kWanted).Measure({0, 3}, Patches::Order::kRaw, true, {}))[0];
  };
  const Moments want = moments_of(whole), got = moments_of(cut);
  EXPECT_EQ(got.rows, 102);
  EXPECT_EQ(got.mean_error, want.mean_error);
  for (const int half : {0, 1})
    EXPECT_TRUE(std::ranges::equal(got.products[half].values(), want.products[half].values()));
}

TEST(Previews, LayersThatAreFittedOnThemGain) {
  const Model model = InvertedBlock(8);
  const auto convert = [&](bool fits) {
    const ConverterOptions options = {.bias_correction = fits, .weight_rounding = fits};
    return Must(Convert(model, FeedOf(RandomSamples(model, 72)), {}, options));
  };
  const Conversion fitted = convert(true);
  EXPECT_EQ(fitted.record.method_layers.at("weight rounding"), 3);
  EXPECT_EQ(fitted.record.method_layers.at("bias correction"), 3);
  const std::vector<Sample> unseen = RandomSamples(model, 8, 2);
  EXPECT_GT(Sqnr(model, fitted.quantized, unseen), Sqnr(model, convert(false).quantized, unseen));
}

}  // namespace
}  // namespace tflq::testing
