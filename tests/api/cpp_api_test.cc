#include <atomic>
#include <future>
#include <thread>

#include "tests/api/fixtures.h"
#include "tflq/tflq.h"

namespace tflq::api {
namespace {

using testing::Contains;
using testing::SampleValues;

using Reader = std::function<Result<Sample>(int64_t)>;

Sample GoodSample(int64_t index) { return {FloatTensor({1, 8}, SampleValues(index))}; }

class TestData : public Dataset {
 public:
  explicit TestData(Reader read) : read_(std::move(read)) {}
  int64_t size() const override { return 40; }
  Result<Sample> Read(int64_t index) const override { return read_(index); }

 private:
  Reader read_;
};

Options WithData(Reader read = GoodSample) {
  Options options;
  options.calibration = {{.dataset = std::make_shared<TestData>(std::move(read))}};
  options.threads = 2;
  return options;
}

Blob SmallModel(bool with_custom_op = false) {
  const auto file = std::make_shared<Bytes>(testing::SmallModelFile(with_custom_op));
  return {file->span(), "small.tflite", file};
}

Report Done(Result<Report> result) {
  if (!result.ok()) throw std::runtime_error(result.status().message);
  return *result;
}

std::vector<uint8_t> BytesOf(const Options& options) {
  const Report report = Done(Quantize(SmallModel(), options));
  return {report.output.bytes.begin(), report.output.bytes.end()};
}

::testing::AssertionResult Fails(const Result<Report>& result, Code code, std::string_view words) {
  if (result.status().code == code) return Contains(result.status().message, words);
  return ::testing::AssertionFailure()
         << "code " << static_cast<int>(result.status().code) << ": " << result.status().message;
}

TEST(CppApi, AMetricThatFailsEndsTheSearch) {
  Options options = WithData();
  options.auto_precision = true;
  options.max_drop = 0.5;
  int calls = 0;
  options.custom_metric = [&](std::span<const uint8_t>) -> Result<std::vector<double>> {
    if (++calls == 3) return Status{Code::kUnsupported, "no board attached"};
    return std::vector<double>{1.0 / calls / calls};
  };
  EXPECT_TRUE(Fails(Quantize(SmallModel(), options), Code::kUnsupported, "no board attached"));
  EXPECT_EQ(calls, 3);
}

TEST(CppApi, QuantizesBytesAndVerifiesThem) {
  Options options = WithData();
  options.min_sqnr = 25;
  options.max_float_ops = 0;
  options.documents = {Document::kHtml};
  const Report report = Done(Quantize(SmallModel(), options));
  EXPECT_TRUE(report.passed) << report.summary;
  EXPECT_TRUE(Contains(report.documents.at(Document::kHtml), "small.tflite"));

  options.evaluation = options.calibration;
  options.min_sqnr = 90;
  const Report strict = Done(Verify(SmallModel(), report.output, options));
  EXPECT_FALSE(strict.passed);
  ASSERT_EQ(strict.failed_gates.size(), 1);
  EXPECT_TRUE(Contains(strict.failed_gates[0], "--min-sqnr"));
}

TEST(CppApi, ConcurrentCallsAndThreadCountsGiveTheSameBytes) {
  const Options shared = WithData();
  auto first = std::async(std::launch::async, BytesOf, std::cref(shared));
  auto second = std::async(std::launch::async, BytesOf, std::cref(shared));
  Options single = WithData();
  single.threads = 1;
  const std::vector<uint8_t> want = BytesOf(single);
  EXPECT_EQ(first.get(), want);
  EXPECT_EQ(second.get(), want);
}

TEST(CppApi, ReadsOneSampleAtATimeUnlessToldOtherwise) {
  std::atomic<int> inside = 0;
  std::atomic<bool> overlapped = false;
  Options options = WithData([&](int64_t index) {
    if (++inside > 1) overlapped = true;
    std::this_thread::yield();
    --inside;
    return GoodSample(index);
  });
  options.threads = 8;
  BytesOf(options);
  EXPECT_FALSE(overlapped);
}

TEST(CppApi, TakesNamedDoublesWithoutABatchAxis) {
  const Options doubles = WithData([](int64_t index) {
    Tensor tensor{"x", Type::kFloat64, {8}, std::vector<uint8_t>(64)};
    std::ranges::copy(SampleValues(index), tensor.As<double>().begin());
    return Sample{tensor};
  });
  EXPECT_EQ(BytesOf(doubles), BytesOf(WithData()));
}

TEST(CppApi, NamesABadSampleOrSkipsIt) {
  const std::pair<std::function<void(Sample&)>, const char*> faults[] = {
      {[](Sample& sample) { sample[0].As<float>()[2] = NAN; }, "NaN"},
      {[](Sample& sample) {
         sample[0].shape = {2, 4};
       },
       "takes [1, 8]"},
      {[](Sample& sample) { sample[0].bytes.pop_back(); }, "there are 31"},
      {[](Sample& sample) { sample[0].name = "z"; }, "no tensor 'x'"},
      {[](Sample& sample) { sample[0].type = static_cast<Type>(256); }, "unknown type"},
      {[](Sample& sample) { sample.clear(); }, "has 0 tensors"},
  };
  for (const auto& fault : faults) {
    Options options = WithData([&](int64_t index) {
      Sample sample = GoodSample(index);
      if (index == 17) fault.first(sample);
      return sample;
    });
    const Result<Report> result = Quantize(SmallModel(), options);
    EXPECT_TRUE(Fails(result, Code::kBadInput, fault.second));
    EXPECT_TRUE(Contains(result.status().message, "sample 17"));
    options.skip_bad_samples = true;
    EXPECT_TRUE(Contains(Done(Quantize(SmallModel(), options)).summary, "39 of 40"));
  }
}

TEST(CppApi, NoExceptionEscapes) {
  const auto throwing = [](auto thrown) {
    return Quantize(SmallModel(), WithData([=](int64_t) -> Sample { throw thrown; }));
  };
  EXPECT_TRUE(Fails(throwing(std::runtime_error("disk gone")), Code::kInternal, "disk gone"));
  EXPECT_TRUE(Fails(throwing(std::bad_alloc()), Code::kOverLimit, "out of memory"));
  EXPECT_TRUE(Fails(throwing(7), Code::kInternal, "unknown exception"));
  Options options = WithData();
  options.progress = [](std::string_view, int64_t, int64_t) -> bool { throw 7; };
  EXPECT_TRUE(Fails(Quantize(SmallModel(), options), Code::kCancelled, "cancelled"));
}

TEST(CppApi, CanBeCancelledAtEveryReportOfProgress) {
  Options options = WithData();
  options.threads = 1;
  options.layers = true;
  int calls = 0;
  int allowed = 1 << 30;
  options.progress = [&](std::string_view, int64_t, int64_t) { return ++calls <= allowed; };
  Done(Quantize(SmallModel(), options));
  const int total = calls;
  ASSERT_GT(total, 40);
  for (allowed = 0; allowed < total; allowed += 1 + total / 40) {
    calls = 0;
    EXPECT_EQ(Quantize(SmallModel(), options).status().code, Code::kCancelled) << allowed;
  }
}

TEST(CppApi, RunsACustomKernelInFloat) {
  Options options = WithData();
  EXPECT_TRUE(Fails(Quantize(SmallModel(true), options), Code::kUnsupported, "Twice"));

  options.custom_ops["Twice"] = [](auto inputs, auto bytes, std::span<Tensor> outputs) {
    EXPECT_EQ(bytes[0], 7);
    outputs[0].bytes = inputs[0].bytes;
    for (float& value : outputs[0].As<float>()) value *= 2;
    return Status{};
  };
  options.min_sqnr = 25;
  options.max_float_ops = 1;
  const Report report = Done(Quantize(SmallModel(true), options));
  EXPECT_TRUE(report.passed) << report.summary;
  EXPECT_TRUE(Contains(report.summary, "Twice"));

  options.custom_ops["Twice"] = [](auto, auto, std::span<Tensor> outputs) {
    outputs[0].bytes.resize(1000);
    return Status{};
  };
  EXPECT_TRUE(Fails(Quantize(SmallModel(true), options), Code::kBadInput, "there are 1000"));
}

TEST(CppApi, ShardsOfADataSetMergeToTheSameBytes) {
  Options whole = WithData();
  whole.effort = Effort::kFast;
  Options merged;
  merged.effort = Effort::kFast;
  for (const char* shard : {"2/3", "1/3", "3/3"}) {
    Options part = WithData();
    ASSERT_TRUE(SetOption(part, "shard", shard).ok());
    merged.statistics.push_back(Done(Calibrate(SmallModel(), part)).output);
  }
  EXPECT_EQ(BytesOf(merged), BytesOf(whole));
}

TEST(SetOption, ParsesValues) {
  Options options;
  const std::pair<const char*, const char*> settings[] = {
      {"pin", "a=b,c=0.5,-3"}, {"max-size", "1.5K"},  {"memory-budget", "2MB"},
      {"mean", "1,-2.5,3"},    {"no-rescue", "true"}, {"limit", "rank=5"}};
  for (const auto& [name, value] : settings) ASSERT_TRUE(SetOption(options, name, value).ok());
  EXPECT_EQ(options.pins[0].name, "a=b,c");
  EXPECT_EQ(options.pins[0].scale, 0.5f);
  EXPECT_EQ(options.pins[0].zero_point, -3);
  EXPECT_EQ(options.max_size, 1536);
  EXPECT_EQ(options.memory_budget, 2'000'000);
  EXPECT_EQ(options.mean, (std::vector<float>{1, -2.5, 3}));
  EXPECT_FALSE(options.rescue);
  EXPECT_EQ(options.limits.at("rank"), 5);
}

}  // namespace
}  // namespace tflq::api
