#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <numeric>

#include "calibration/calibrate.h"
#include "calibration/statistics_file.h"
#include "calibration/statistics_v1.h"
#include "converter/converter.h"
#include "converter/ends/joined_outputs.h"
#include "converter/ends/leading_normalization.h"
#include "converter/normalize/admit.h"
#include "converter/ranges/ranges.h"
#include "converter/recipe/recipe.h"
#include "converter/targets/target.h"
#include "data/byte_source.h"
#include "data/packed_files.h"
#include "schema/model_file.h"
#include "schema/tflite_metadata.h"
#include "tests/fuzz/targets.h"
#include "tests/support/model_builder.h"
#include "tests/support/run_model.h"

namespace tflq::fuzz {
namespace {

void Require(const absl::Status& status, const char* promise) {
  if (status.ok()) return;
  std::fprintf(stderr, "broken promise: %s: %s\n", promise, status.ToString().c_str());
  std::abort();
}

absl::StatusOr<Model> Parse(Input input) {
  return ReadModel(Bytes::Of(std::vector(input.begin(), input.end())), kLimits);
}

void WriteAndReadBack(const Model& model) {
  const auto pieces = WriteModel(model);
  if (pieces.ok()) Require(ReadModel(Join(*pieces)).status(), "a written model can be read");
}

std::mt19937 RandomOf(const Model& model) {
  std::seed_seq seed(model.description.begin(), model.description.end());
  return std::mt19937(seed);
}

// Tame values get through an operator's checks of indices and sizes; wild ones test them.
void Fill(Array& array, bool wild, std::mt19937& random) {
  constexpr float kReals[] = {0, 1e-40F, 3e38F, -3e38F, 3e9F, -kInfinity};
  constexpr int64_t kIntegers[] = {-1, -2, 3, 100, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN};
  const size_t width = std::clamp(TypeBits(array.type) / 8, 1, 8);
  for (size_t at = 0; at + width <= array.bytes.size(); at += width) {
    const uint32_t draw = random();
    const bool edge = wild && draw % 3 == 0;
    if (array.type == DType::kFloat32) {
      const float real =
          edge ? kReals[draw / 3 % std::size(kReals)] : static_cast<float>(draw % 401) / 100 - 2;
      std::memcpy(&array.bytes[at], &real, width);
    } else {
      int64_t integer = edge ? kIntegers[draw / 3 % std::size(kIntegers)] : draw / 3 % 2;
      if (width <= 2)
        integer = array.type == DType::kBool ? draw % 2 : edge ? 0x8080 - draw % 2 * 0x101 : draw;
      std::memcpy(&array.bytes[at], &integer, width);
    }
  }
}

// Nothing where an input is too large.
std::optional<Sample> MakeSample(const Model& model, const Entry& entry, bool wild,
                                 std::mt19937& random) {
  Sample sample;
  const auto free_extent = static_cast<int32_t>(random() % 4);
  for (const NamedTensor& input : entry.inputs) {
    const Tensor& tensor = model.subgraphs[entry.subgraph].tensors[input.tensor];
    Shape shape = tensor.shape;
    for (size_t axis = 0; axis < std::min(shape.size(), tensor.shape_signature.size()); ++axis) {
      if (wild && tensor.shape_signature[axis] < 0) shape[axis] = free_extent;
    }
    if (ByteSize(tensor.type, NumElements(shape)) > kLimits.tensor_bytes) return std::nullopt;
    sample.emplace_back().Reset(tensor.type, shape);
    Fill(sample.back(), wild, random);
  }
  return sample;
}

void Run(const Model& model, std::mt19937& random) {
  const auto program =
      Program::Create(model, {.rounding = random() % 3 == 0 ? Runtime::kMicro : Runtime::kLiteRt,
                              .reference_kernels = random() % 3 == 0,
                              .limits = kLimits});
  if (!program.ok()) return;
  Session session(*program);
  for (const Entry& entry : Entries(model)) {
    for (const bool wild : {false, true}) {
      const std::optional<Sample> sample = MakeSample(model, entry, wild, random);
      if (!sample || !session.Run(entry, *sample).ok()) continue;
      for (size_t i = 0; i < entry.outputs.size(); ++i) ToArray(session.Output(entry, i));
    }
  }
}

ConverterOptions DrawOptions(std::mt19937& random) {
  const auto one_in = [&](unsigned count) { return random() % count == 0; };
  ConverterOptions options;
  if (one_in(2)) options.mode = static_cast<Mode>(random() % 6);
  options.effort = one_in(2) ? Effort::kFast : one_in(8) ? Effort::kBest : Effort::kNormal;
  if (one_in(2)) options.target = static_cast<tflq::Target>(random() % AllTargets().size());
  options.integer_only = options.mode == Mode::kInt8 && one_in(3);
  if (options.target == tflq::Target::kMicro && one_in(2)) options.max_arena = 0;
  if (one_in(4)) options.io_type = one_in(2) ? DType::kInt8 : DType::kUint8;
  if (one_in(8)) options.weight_bits = 4;
  options.run.runtime = {.rounding = DescriptionOf(options.target).runtime, .limits = kLimits};
  return options;
}

// Nothing where an input is too large.
std::optional<std::vector<Feed>> MakeFeeds(const Model& model, std::mt19937& random) {
  std::vector<Feed> feeds;
  for (const Entry& entry : Entries(model)) {
    // From eight samples on, some are held out.
    std::vector<Sample> samples(random() % 8 == 0 ? 8 : 2);
    for (Sample& sample : samples) {
      const bool wild = &sample == &samples.back() && random() % 4 == 0;
      std::optional<Sample> made = MakeSample(model, entry, wild, random);
      if (!made) return std::nullopt;
      sample = *std::move(made);
    }
    feeds.push_back({entry.key, InMemorySource(std::move(samples))});
  }
  return feeds;
}

void ConvertAndRun(const Model& model, const std::vector<Feed>& feeds,
                   const ConverterOptions& options, std::mt19937& random) {
  const absl::StatusOr<Conversion> conversion = Convert(model, feeds, {}, options);
  if (!conversion.ok()) return;
  WriteAndReadBack(conversion->quantized);
  Run(conversion->quantized, random);
}

// The first entry's only input as an image, whatever its number of channels.
std::optional<PixelInput> PixelsOf(const Model& model) {
  const Entry entry = Entries(model)[0];
  if (entry.inputs.size() != 1) return std::nullopt;
  const Tensor& input = model.subgraphs[entry.subgraph].tensors[entry.inputs[0].tensor];
  const Shape& shape = input.shape;
  if (input.type != DType::kFloat32 || shape.size() != 4 || NumElements(shape) == 0 ||
      ByteSize(input.type, NumElements(shape)) > kLimits.tensor_bytes)
    return std::nullopt;
  return PixelInput{.shape = shape,
                    .height = shape[1],
                    .width = shape[2],
                    .black = std::vector(shape[3], -1.0F),
                    .level = std::vector(shape[3], 2.0F / 255)};
}

void ChangeEnds(Model& model, const std::optional<PixelInput>& pixels,
                const RuntimeOptions& runtime, std::mt19937& random) {
  const Entry entry = Entries(model)[0];
  if (pixels && random() % 4 == 0) {
    std::vector<float> mean(pixels->shape[3]);
    std::iota(mean.begin(), mean.end(), 100.0F);
    MakeInputTakeBytes({entry.key, 0, {1, 1, 1, pixels->shape[3]}, mean, mean}, DType::kUint8,
                       entry, model);
  } else if (!entry.inputs.empty() && random() % 2 == 0) {
    if (const auto found = FindLeadingNormalization(model, entry, 0))
      RemoveNormalization(*found, model.subgraphs[entry.subgraph]);
  } else if (!entry.outputs.empty()) {
    SplitJoinedOutput(entry, entry.outputs[0], runtime, model);
  }
}

const Model& SmallNetwork() {
  static const Model* const kModel = [] {
    testing::ModelBuilder builder;
    const int32_t features =
        builder.Conv(builder.Input("image", {1, 3, 3, 2}), 2, 1, Activation::kRelu);
    builder.Output(builder.Depthwise(features, 3), "map");
    builder.Output(builder.Dense(builder.Input("vector", {1, 4}), 3), "scores");
    auto* model = new Model(builder.Build());
    MarkOrigins(*model);
    return model;
  }();
  return *kModel;
}

}  // namespace

void ReadAndWriteModel(Input input) {
  const absl::StatusOr<Model> model = Parse(input);
  if (!model.ok()) return;
  ReadInputNormalization(*model).IgnoreError();
  ReadModelCard(*model, Entries(*model)[0]).IgnoreError();
  for (const Subgraph& graph : model->subgraphs) {
    for (const Node& node : graph.nodes) ReadFlexOptions(node.custom_options).IgnoreError();
  }
  WriteAndReadBack(*model);
}

void RunModel(Input input) {
  const absl::StatusOr<Model> model = Parse(input);
  if (!model.ok()) return;
  std::mt19937 random = RandomOf(*model);
  Run(*model, random);
}

void ConvertModel(Input input) {
  const absl::StatusOr<Model> model = Parse(input);
  if (!model.ok()) return;
  std::mt19937 random = RandomOf(*model);
  const std::optional<std::vector<Feed>> feeds = MakeFeeds(*model, random);
  if (feeds) ConvertAndRun(*model, *feeds, DrawOptions(random), random);
}

void ConvertWithExtras(Input input) {
  absl::StatusOr<Model> model = Parse(input);
  const RunSettings settings = {.runtime = {.limits = kLimits}};
  if (!model.ok() || !RunnableModel(*model, {}, settings.runtime).ok()) return;
  std::mt19937 random = RandomOf(*model);
  const std::optional<PixelInput> pixels = PixelsOf(*model);
  ChangeEnds(*model, pixels, settings.runtime, random);
  std::optional<std::vector<Feed>> feeds = MakeFeeds(*model, random);
  if (!feeds) return;
  if (pixels && PixelsOf(*model) && random() % 2 == 0) {
    const auto made = GenerateImages(
        *model, {.signature = feeds->front().signature, .input = *pixels, .most_images = 2},
        settings);
    if (made.ok()) feeds->front().samples = made->samples;
  }
  ConverterOptions options = DrawOptions(random);
  if (random() % 2 == 0) options.auto_precision = {.min_sqnr_db = 20 + random() % 40};
  if (random() % 4 == 0) options.max_size = static_cast<int64_t>(input.size() / (1 + random() % 4));
  if (random() % 4 == 0) options.max_float_ops = random() % 4;
  ConvertAndRun(*model, *feeds, options, random);
}

void ReadRecipe(Input input) {
  const auto request = ResolveRequest(SmallNetwork(), SmallNetwork(),
                                      {.recipe = std::string(input.begin(), input.end())});
  if (!request.ok()) return;
  Require(ResolveRequest(SmallNetwork(), SmallNetwork(),
                         {.recipe = SaveRecipe(SmallNetwork(), *request)})
              .status(),
          "a saved recipe can be read");
}

std::vector<uint8_t> StatisticsSeed() {
  const Feed feed = {"", InMemorySource(testing::RandomSamples(SmallNetwork(), 2))};
  const auto statistics = Calibrate(SmallNetwork(), {&feed, 1}, {true, true}, {});
  Require(statistics.status(), "the network can be calibrated");
  StoredStatistics stored;
  stored.Complete(*statistics, SmallNetwork());
  const std::string file = WriteStatistics(stored, SmallNetwork());
  return {file.begin() + SealStatistics(2, {}).size() - sizeof(uint64_t),
          file.end() - sizeof(uint64_t)};
}

// The input is a file's body, since no mutation would get the checksum right. Version 1 begins with
// the fingerprint, which is put before it.
void ReadStatisticsFile(Input input) {
  std::vector<uint8_t> first(sizeof(uint64_t));
  const uint64_t fingerprint = Version1Fingerprint(SmallNetwork());
  std::memcpy(first.data(), &fingerprint, sizeof(fingerprint));
  first.insert(first.end(), input.begin(), input.end());
  const auto read = [](const std::string& file) {
    return ReadStatistics({reinterpret_cast<const uint8_t*>(file.data()), file.size()},
                          SmallNetwork(), SmallNetwork);
  };
  const std::string sealed = SealStatistics(2, input);
  if (const auto provenance = ReadProvenance(data_io::AsBytes(sealed)); provenance.ok())
    CheckPartsBelongTogether(std::vector(2, StatisticsPart{"a", *provenance})).IgnoreError();
  absl::StatusOr<StoredStatistics> statistics = read(sealed);
  if (!statistics.ok()) statistics = read(SealStatistics(1, first));
  if (!statistics.ok()) return;
  statistics->Merge(StoredStatistics(*statistics));
  WriteStatistics(*statistics, SmallNetwork());
  for (const auto& [origin, tensor] : statistics->tensors) {
    if (tensor.finite.empty()) continue;
    for (const RangeMethod method : {RangeMethod::kPercentile, RangeMethod::kMse, RangeMethod::kKl})
      EstimateRange({.method = method}, tensor.histogram, tensor.finite);
  }
}

}  // namespace tflq::fuzz
