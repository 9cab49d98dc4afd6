#include <cmath>
#include <numeric>

#include "calibration/calibrate.h"
#include "calibration/statistics_file.h"
#include "tests/support/expect.h"
#include "tests/support/model_builder.h"
#include "tests/support/run_model.h"

namespace tflq::testing {
namespace {

constexpr Detail kEverything = {.channels = true, .histograms = true};
constexpr int32_t kInput = 0;
constexpr int32_t kRectified = 1;

// Two rows of two channels, through RELU and SOFTMAX.
Model TinyModel() {
  ModelBuilder builder;
  const int32_t rectified = builder.Op(OpCode::kRelu, {builder.Input("x", {2, 2})}, {2, 2});
  builder.Output(builder.Op(OpCode::kSoftmax, {rectified}, {2, 2},
                            Attributes("SoftmaxOptions").Set("beta", 1.0)));
  Model model = builder.Build();
  MarkOrigins(model);
  return model;
}

Model Network() {
  ModelBuilder builder;
  const int32_t features = builder.Conv(builder.Input("x", {1, 4, 4, 3}), 5, 3, Activation::kRelu);
  builder.Output(builder.Op(OpCode::kSoftmax, {builder.Depthwise(features, 3)}, {1, 4, 4, 5},
                            Attributes("SoftmaxOptions").Set("beta", 1.0)));
  return builder.Build();
}

SourcePtr TinySamples(const std::vector<std::vector<float>>& rows) {
  std::vector<Sample> samples;
  for (const auto& row : rows) samples.push_back({FloatArray({2, 2}, row)});
  return InMemorySource(std::move(samples));
}

Statistics Gather(const Model& model, const SourcePtr& samples, Detail detail = kEverything,
                  int threads = 1) {
  const Feed feed = {"", samples};
  return Must(Calibrate(model, {&feed, 1}, detail, {.job = {.threads = threads}}));
}

void ExpectEqual(const TensorStatistics& a, const TensorStatistics& b) {
  const auto fields = [](const TensorStatistics& s) {
    return std::tie(s.seen, s.finite, s.has_nan, s.has_positive_infinity, s.has_negative_infinity,
                    s.peaks[0].magnitude, s.peaks[0].sample, s.peaks[1].magnitude,
                    s.peaks[1].sample, s.row_floor, s.channel_lo, s.channel_hi, s.probes);
  };
  EXPECT_EQ(fields(a), fields(b));
  EXPECT_TRUE(a.histogram.counts() == b.histogram.counts());
}

void ExpectEqual(const Statistics& a, const Statistics& b) {
  EXPECT_EQ(a.samples, b.samples);
  EXPECT_EQ(a.entered, b.entered);
  ASSERT_EQ(a.tensors[0].size(), b.tensors[0].size());
  for (size_t t = 0; t < a.tensors[0].size(); ++t) ExpectEqual(a.tensors[0][t], b.tensors[0][t]);
}

TEST(Calibrate, RecordsWhatEachTensorHeld) {
  const Statistics statistics =
      Gather(TinyModel(), TinySamples({{1, -2, 3, 4}, {-9, 2, 5, 0.5f}, {6, 1, -1, 7}}));
  EXPECT_EQ(statistics.samples, 3);
  const TensorStatistics& input = statistics.tensors[0][kInput];
  EXPECT_EQ(input.finite, (Range{-9, 7}));
  EXPECT_EQ(input.channel_lo, (std::vector<float>{-9, -2}));
  EXPECT_EQ(input.channel_hi, (std::vector<float>{6, 7}));
  EXPECT_EQ(input.peaks[0].magnitude, 9);
  EXPECT_EQ(input.peaks[0].sample, "sample 1");
  EXPECT_EQ(input.peaks[1].sample, "sample 2");
  const std::vector<uint64_t> counts = input.histogram.counts();
  EXPECT_EQ(std::accumulate(counts.begin(), counts.end(), uint64_t{0}), 12);
  EXPECT_EQ(statistics.tensors[0][kRectified].finite, (Range{0, 7}));
  EXPECT_EQ(statistics.tensors[0][kRectified].row_floor, 1);
}

TEST(Calibrate, GathersOnlyRangesUnlessAsked) {
  const Statistics statistics = Gather(TinyModel(), TinySamples({{1, -2, 3, 4}}), {});
  EXPECT_EQ(statistics.tensors[0][kInput].finite, (Range{-2, 4}));
  EXPECT_TRUE(statistics.tensors[0][kInput].channel_lo.empty());
  EXPECT_TRUE(statistics.tensors[0][kInput].histogram.empty());
}

TEST(Calibrate, KeepsInfinityAndNanOutOfTheFiniteRange) {
  const Statistics statistics = Gather(TinyModel(), TinySamples({{-kInfinity, 2, NAN, -1}}));
  const TensorStatistics& input = statistics.tensors[0][kInput];
  EXPECT_EQ(input.finite, (Range{-1, 2}));
  EXPECT_EQ(input.range(), (Range{-kInfinity, 2}));
  EXPECT_TRUE(input.has_nan);
}

TEST(Calibrate, SeesOnlyTheSubgraphsThatRun) {
  ModelBuilder builder;
  builder.Output(builder.Op(OpCode::kRelu, {builder.Input("x", {2, 2})}, {2, 2}));
  builder.NewSubgraph();
  builder.Output(builder.Op(OpCode::kRelu, {builder.Input("y", {2, 2})}, {2, 2}));
  const Statistics statistics = Gather(builder.Build(), TinySamples({{1, 2, 3, 4}}));
  EXPECT_EQ(statistics.entered, (std::vector{true, false}));
  EXPECT_FALSE(statistics.tensors[1][kInput].seen);
}

TEST(Calibrate, NamesTheSampleThatDoesNotFit) {
  const Feed feed = {
      "", InMemorySource({{FloatArray({2, 2}, {1, 2, 3, 4})}, {FloatArray({3}, {1, 2, 3})}})};
  EXPECT_TRUE(FailsWith(Calibrate(TinyModel(), {&feed, 1}, {}, {}), "sample 1"));
}

TEST(Calibrate, DoesNotDependOnThreads) {
  const Model model = Network();
  const SourcePtr samples = InMemorySource(RandomSamples(model, 200));
  ExpectEqual(Gather(model, samples, kEverything, 4), Gather(model, samples));
}

TEST(Statistics, PartsMergeToTheWholeInAnyOrder) {
  const Model model = Network();
  const SourcePtr samples = InMemorySource(RandomSamples(model, 7));
  std::vector<std::vector<int64_t>> parts = {{}, {0, 3, 4, 6}, {1}, {2, 5}};
  const Statistics whole = Gather(model, samples);
  do {
    Statistics merged(model);
    for (const auto& part : parts) merged.Merge(Gather(model, SubsetSource(samples, part)));
    ExpectEqual(merged, whole);
  } while (std::ranges::next_permutation(parts).found);
}

// Saturating operators give many samples the same peak.
TEST(Statistics, EqualPeaksNameTheSameSamplesHoweverTheWorkIsSplit) {
  const Model model = TinyModel();
  const SourcePtr samples = TinySamples(std::vector<std::vector<float>>(12, {1, 2, 3, 4}));
  Statistics merged = Gather(model, SubsetSource(samples, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}));
  merged.Merge(Gather(model, SubsetSource(samples, {10, 11})));
  ExpectEqual(merged, Gather(model, SubsetSource(samples, {11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0})));
}

class StatisticsFileTest : public ::testing::Test {
 protected:
  absl::StatusOr<StoredStatistics> ReadStored(const std::string& content) const {
    return ReadStatistics({reinterpret_cast<const uint8_t*>(content.data()), content.size()},
                          model_, [&] { return model_; });
  }
  absl::StatusOr<Statistics> Read(const std::string& content) const {
    TFLQ_ASSIGN_OR_RETURN(const StoredStatistics stored, ReadStored(content));
    return stored.For(model_);
  }
  std::string Write() const {
    StoredStatistics stored;
    stored.Complete(statistics_, model_);
    return WriteStatistics(stored, model_);
  }

  Model model_ = TinyModel();
  Statistics statistics_ = Gather(model_, TinySamples({{1, -2, 3, 4}, {-9, 2, 5, 0.5f}}));
};

TEST_F(StatisticsFileTest, KeepsEveryField) {
  TensorStatistics& input = statistics_.tensors[0][kInput];
  input.has_nan = input.has_negative_infinity = true;
  input.probes = {{-1, 1}, {}};
  input.histogram.AddToBin(Histogram::kBins - 1, uint64_t{1} << 35);
  statistics_.tensors[0][kRectified].has_positive_infinity = true;
  ExpectEqual(Must(Read(Write())), statistics_);
}

TEST_F(StatisticsFileTest, KeepsTensorsOfOneNameApart) {
  for (Tensor& tensor : model_.subgraphs[0].tensors) tensor.name = "same";
  ExpectEqual(Must(Read(Write())), statistics_);
}

TEST_F(StatisticsFileTest, FindsTensorsByOriginWhenTheyMove) {
  const std::string content = Write();
  Model moved = model_;
  std::swap(moved.subgraphs[0].tensors[kInput], moved.subgraphs[0].tensors[kRectified]);
  const Statistics read = Must(ReadStored(content)).For(moved);
  ExpectEqual(read.tensors[0][kRectified], statistics_.tensors[0][kInput]);
}

TEST_F(StatisticsFileTest, RefusesEveryCutAndEveryChangedByte) {
  const std::string content = Write();
  for (size_t at = 0; at < content.size(); ++at) {
    std::string changed = content;
    changed[at] ^= 1;
    const char* reason = at < 8 ? "not a statistics file" : "damaged";
    EXPECT_TRUE(FailsWith(Read(content.substr(0, at)), reason)) << at;
    EXPECT_TRUE(FailsWith(Read(changed), at >= 8 && at < 12 ? "format version" : reason)) << at;
  }
  EXPECT_TRUE(FailsWith(Read(content + '\0'), "damaged"));
}

TEST_F(StatisticsFileTest, RefusesAnotherModel) {
  const std::string content = Write();
  model_.subgraphs[0].nodes[0].code = OpCode::kRelu6;
  EXPECT_TRUE(FailsWith(Read(content), "another model"));
}

TEST_F(StatisticsFileTest, DropsATensorThatOnlySomeShardsKnow) {
  StoredStatistics merged = Must(ReadStored(Write()));
  StoredStatistics older = merged;
  older.tensors.erase({0, kRectified});
  EXPECT_EQ(merged.CountMissing(model_), 0);
  merged.Merge(older);
  EXPECT_EQ(merged.CountMissing(model_), 1);
  EXPECT_EQ(merged.samples, 4);
}

TEST(Fingerprint, FollowsWhatTheModelComputes) {
  const Model model = Network();
  const auto changes = [&](const auto& edit) {
    Model edited = model;
    edit(edited.subgraphs[0]);
    return WriteStatistics({}, edited) != WriteStatistics({}, model);
  };
  EXPECT_FALSE(changes([](Subgraph& graph) { graph.name = "renamed"; }));
  EXPECT_FALSE(changes([](Subgraph& graph) { graph.nodes[0].options.Set("new", int64_t{0}); }));
  EXPECT_TRUE(changes([](Subgraph& graph) { graph.tensors[kInput].shape[1] = 8; }));
  EXPECT_TRUE(changes([](Subgraph& graph) {
    graph.tensors[graph.nodes[0].inputs[2]].data = Bytes::Of(std::vector<float>(5));
  }));
  EXPECT_TRUE(changes([](Subgraph& graph) { graph.nodes[2].options.Set("beta", 2.0); }));
  EXPECT_TRUE(changes(
      [](Subgraph& graph) { graph.nodes[2].custom_options = Bytes::Of(std::vector<uint8_t>{1}); }));
}

}  // namespace
}  // namespace tflq::testing
