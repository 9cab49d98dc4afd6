#include "schema/model_file.h"

#include <flatbuffers/flatbuffers.h>
#include <flatbuffers/flexbuffers.h>

#include <algorithm>
#include <cstring>

#include "graph/edit.h"
#include "schema/tflite_metadata.h"
#include "tests/support/expect.h"

namespace tflq::testing {
namespace {

using Buffer = std::vector<uint8_t>;
using flatbuffers::Offset;

Buffer Copy(const Bytes& bytes) { return {bytes.span().begin(), bytes.span().end()}; }
Bytes Text(std::string_view text) { return Bytes::Of(Buffer(text.begin(), text.end())); }
Bytes Written(const Model& model, const WriteOptions& options = {}) {
  return Join(Must(WriteModel(model, options)));
}

template <typename T>
void Put(Buffer& bytes, size_t at, T value) {
  std::memcpy(&bytes[at], &value, sizeof(value));
}
uint32_t Word(const Bytes& bytes, size_t at) {
  uint32_t value = 0;
  std::memcpy(&value, bytes.data() + at, sizeof(value));
  return value;
}

// One empty member: its header at 0, the directory at 30 and the end record at 76.
Bytes Zip(uint32_t origin) {
  Buffer zip(98);
  Put<uint32_t>(zip, 0, 0x04034b50);
  Put<uint32_t>(zip, 30, 0x02014b50);
  Put<uint32_t>(zip, 30 + 42, origin);
  Put<uint32_t>(zip, 76, 0x06054b50);
  Put<uint32_t>(zip, 76 + 12, 46);
  Put<uint32_t>(zip, 76 + 16, origin + 30);
  return Bytes::Of(zip);
}

// Uses every part of the format.
Model Everything() {
  Subgraph graph{.name = "main", .inputs = {0}, .outputs = {3}, .debug_metadata_index = 4};
  graph.tensors = {
      {.name = "x", .shape = {1, 2}, .shape_signature = {-1, 2}, .has_rank = true},
      ConstantTensor<int8_t>("w", DType::kInt8, {2, 2}, {1, 2, 3, 4}),
      {.name = "h", .type = DType::kVariant, .variant_elements = {{{3}, DType::kInt16, true}}},
      {.name = "y", .shape = {1, 2}},
      ConstantTensor<float>("sparse", DType::kFloat32, {400}, {5}),
      ConstantTensor<uint8_t>("blocks", DType::kInt4, {1, 2}, {0x21}),
      ConstantTensor<uint16_t>("scales", DType::kFloat16, {1, 1}, {0x3c00}),
      {.name = "elsewhere", .shape = {2}, .external_buffer = 7},
      {.name = "state", .shape = {2}, .is_variable = true}};
  graph.tensors[1].quant = {
      .scale = {1, 2}, .zero_point = {0, 3}, .axis = 1, .min = {-1}, .max = {1}};
  graph.tensors[4].sparsity = {{0}, {}, {{true, 0, {0, 1}, {300}}}};
  graph.tensors[5].quant.blocks = {6, kNoTensor, 2};
  graph.tensors[7].quant.blocks = {6, kNoTensor, 0, {{0}}};
  graph.tensors[8].quant.custom = Text("own");
  graph.nodes = {{.code = OpCode::kCustom,
                  .custom_name = "Warp",
                  .version = 2,
                  .inputs = {0, kNoTensor, 8},
                  .outputs = {2},
                  .intermediates = {4},
                  .custom_options = Bytes::Of(Buffer(70'000, 9)),
                  .mutating_variable_inputs = {false, false, true},
                  .debug_metadata_index = 0},
                 {.code = OpCode::kStablehloCustomCall,
                  .inputs = {2, 1},
                  .outputs = {3},
                  .options = Attributes("StablehloCustomCallOptions")
                                 .Set("call_target_name", "f")
                                 .Set("has_side_effect", 1)
                                 .Set("api_version", -5)
                                 .Set("custom_attributes", std::vector<int64_t>{255, 0})}};
  return {.description = "all",
          .subgraphs = {graph},
          .signatures = {{"serve", 0, {{"in", 0}}, {{"out", 3}}}},
          .metadata = {{"note", Text("text")}},
          .unnamed_metadata = {Text("old")},
          .external_groups = {"weights.bin"},
          .external_buffers = {{7, 0, 64, 8, "plain"}},
          .archive = {Zip(1000), 1000}};
}

TEST(ModelFile, LosesNothingInEitherLayout) {
  const Model model = Everything();
  const Bytes first = Written(model);
  for (const Bytes& file : {first, Written(model, {.inline_limit = 0})}) {
    const Model read = Must(ReadModel(file));
    EXPECT_EQ(Copy(Written(read)), Copy(first));
    const Subgraph& graph = read.subgraphs[0];
    EXPECT_EQ(read.description, "all");
    EXPECT_EQ(read.signatures[0].outputs[0].name, "out");
    EXPECT_EQ(Copy(read.metadata.at(0).data), Copy(Text("text")));
    EXPECT_EQ(Copy(read.unnamed_metadata.at(0)), Copy(Text("old")));
    EXPECT_EQ(read.external_groups, model.external_groups);
    EXPECT_EQ(read.external_buffers.at(0).offset, 64);
    EXPECT_EQ(graph.tensors[0].shape_signature, (Shape{-1, 2}));
    EXPECT_EQ(graph.tensors[1].quant.zero_point, (std::vector<int64_t>{0, 3}));
    EXPECT_EQ(graph.tensors[1].quant.max, std::vector<float>{1});
    EXPECT_EQ(graph.tensors[2].variant_elements.at(0).type, DType::kInt16);
    EXPECT_EQ(graph.tensors[4].sparsity.value().dimensions[0].indices, Shape{300});
    EXPECT_EQ(graph.tensors[5].quant.blocks.value().zero_points, kNoTensor);
    EXPECT_EQ(graph.tensors[7].quant.blocks.value().axes, Shape{0});
    EXPECT_EQ(Copy(graph.tensors[8].quant.custom.value()), Copy(Text("own")));
    EXPECT_EQ(graph.nodes[0].custom_options.size(), 70'000);
    EXPECT_EQ(graph.nodes[0].intermediates, Shape{4});
    EXPECT_TRUE(graph.nodes[0].mutating_variable_inputs.at(2));
    EXPECT_EQ(graph.nodes[1].code, OpCode::kStablehloCustomCall);
    EXPECT_EQ(graph.nodes[1].options, model.subgraphs[0].nodes[1].options);
    for (const Tensor& tensor : graph.tensors) {
      if (tensor.is_constant()) {
        EXPECT_EQ((tensor.data.data() - file.data()) % 16, 0);
      }
    }
  }
}

TEST(ModelFile, ArchiveOffsetsCountFromTheStartOfTheNewFile) {
  Model bare = Everything();
  bare.archive = {};
  // Joining the two files gives offsets from the archive's own start.
  const Bytes file = Written(Must(ReadModel(Join({Written(bare), Zip(0)}))));
  const size_t directory = Word(file, file.size() - 6);
  EXPECT_EQ(Word(file, directory), 0x02014b50);
  EXPECT_EQ(Word(file, Word(file, directory + 42)), 0x04034b50);

  bare.unnamed_metadata = {Zip(0)};
  bare.metadata.clear();
  EXPECT_TRUE(Must(ReadModel(Written(bare))).archive.data.empty());
}

Model Chain(std::vector<Tensor> constants, std::vector<Node> nodes) {
  return {.subgraphs = {{.tensors = std::move(constants), .nodes = std::move(nodes)}}};
}

TEST(ModelFile, StoresEqualConstantsOnceAndCopiesNone) {
  const auto make = [] {
    return ConstantTensor("c", DType::kFloat32, {5000}, std::vector(5000, 1.f));
  };
  const Model model = Chain({make(), make()}, {});
  const std::vector<Bytes> pieces = Must(WriteModel(model));
  EXPECT_LT(Join(pieces).size(), 20'400);
  EXPECT_EQ(std::ranges::count(pieces, model.subgraphs[0].tensors[0].data.data(), &Bytes::data), 1);
}

TEST(ModelFile, KeepsEachOperatorsVersionAndFillsInDefaults) {
  const Node node{.code = OpCode::kConv2D, .options = Attributes("Conv2DOptions")};
  Model model = Chain({}, {node, node});
  model.subgraphs[0].nodes[1].version = 3;
  const std::vector<Node> read = Must(ReadModel(Written(model))).subgraphs[0].nodes;
  EXPECT_EQ(read[0].version, 1);
  EXPECT_EQ(read[1].version, 3);
  EXPECT_EQ(read[0].options.Int("dilation_w_factor"), 1);
}

TEST(ModelFile, RefusesToWriteOptionsThatTheFormatLacks) {
  const auto write = [](Attributes options) {
    return WriteModel(Chain({}, {{.options = std::move(options)}}));
  };
  EXPECT_TRUE(FailsWith(write(Attributes("Other")), "no option table 'Other'"));
  EXPECT_TRUE(FailsWith(write(Attributes("AddOptions").Set("axis", 1)), "no field 'axis'"));
  EXPECT_TRUE(FailsWith(write(Attributes("Pool2DOptions").Set("padding", 300)), "cannot hold"));
}

// Writes tables by field id, without the schema.
class RawBuilder {
 public:
  using Pointers = std::vector<std::pair<int, Offset<void>>>;
  using Numbers = std::vector<std::pair<int, uint32_t>>;

  // A field narrower than 32 bits reads the low bytes.
  Offset<void> Table(const Pointers& pointers, const Numbers& numbers = {}) {
    const auto start = builder_.StartTable();
    for (const auto& [id, pointer] : pointers) builder_.AddOffset(4 + 2 * id, pointer);
    for (const auto& [id, number] : numbers) builder_.AddElement<uint32_t>(4 + 2 * id, number, 0);
    return builder_.EndTable(start);
  }
  template <typename T = Offset<void>>
  Offset<void> List(const std::vector<T>& items) {
    return builder_.CreateVector(items).Union();
  }
  Bytes Finish(Offset<void> root, const char* identifier) {
    builder_.Finish(root, identifier);
    return Bytes::Of(
        Buffer(builder_.GetBufferPointer(), builder_.GetBufferPointer() + builder_.GetSize()));
  }
  Bytes FinishModel(Offset<void> graph) {
    return Finish(Table({{1, List({Table({})})}, {2, List({graph})}}, {{0, 3}}), "TFL3");
  }

 private:
  flatbuffers::FlatBufferBuilder builder_;
};

absl::StatusOr<Model> ReadAddWithOptions(uint32_t tag, int field) {
  RawBuilder raw;
  const auto node = raw.Table({{4, raw.Table({}, {{field, 1}})}}, {{3, tag}});
  return ReadModel(raw.FinishModel(raw.Table({{3, raw.List({node})}})));
}

TEST(ModelFile, RefusesUnknownOptionsByName) {
  EXPECT_EQ(Must(ReadAddWithOptions(11, 0)).subgraphs[0].nodes[0].options.table(), "AddOptions");
  EXPECT_TRUE(FailsWith(ReadAddWithOptions(11, 2), "ADD: it sets field 2 of AddOptions"));
  EXPECT_TRUE(FailsWith(ReadAddWithOptions(200, 0), "table 200 of BuiltinOptions"));
}

TEST(ModelFile, BoundsWhatSharedTablesMayExpandTo) {
  RawBuilder raw;
  const auto tensor = raw.Table({{0, raw.List(std::vector<int32_t>(20'000, 1))}});
  const auto graph = raw.Table({{0, raw.List(std::vector(20'000, tensor))}});
  EXPECT_TRUE(FailsWith(ReadModel(raw.FinishModel(graph)), "repeat the same lists"));
}

TEST(ModelFile, AlignsAFileThatIsNot) {
  const Bytes file = Written(Everything());
  const Model read = Must(ReadModel(Join({Text("x"), file}).Slice(1, file.size())));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(read.subgraphs[0].tensors[4].data.data()) % 4, 0);
}

TEST(ModelFile, ADamagedFileIsRefusedOrStillWhole) {
  Model model = Everything();
  model.subgraphs[0].nodes[0].custom_options = {};
  const Bytes file = Written(model);
  EXPECT_TRUE(FailsWith(ReadModel(file.Slice(0, file.size() / 2)), "cut off"));
  EXPECT_TRUE(FailsWith(ReadModel(Text("some other file")), "not a .tflite"));
  for (size_t at = 0; at < file.size(); ++at) {
    for (const uint8_t flip : {0x01, 0x04, 0xff}) {
      Buffer damaged = Copy(file);
      damaged[at] ^= flip;
      const absl::StatusOr<Model> read = ReadModel(Bytes::Of(std::move(damaged)));
      if (read.ok()) Must(ReadModel(Written(*read)));
    }
  }
}

TEST(FlexOptions, ReadsScalarsAndSurvivesEveryCut) {
  flexbuffers::Builder flex;
  flex.Map([&] {
    flex.Int("count", -3);
    flex.Float("scale", 0.25f);
    flex.Bool("fast", true);
    flex.String("name", "skipped");
  });
  flex.Finish();
  const Bytes bytes = Bytes::Of(flex.GetBuffer());
  EXPECT_EQ(Must(ReadFlexOptions(bytes)),
            Attributes().Set("count", -3).Set("fast", 1).Set("scale", 0.25));
  for (size_t cut = 1; cut <= bytes.size(); ++cut) {
    EXPECT_FALSE(ReadFlexOptions(bytes.Slice(cut, bytes.size() - cut)).ok()) << cut;
  }
}

Model WithNormalization(float deviation) {
  RawBuilder raw;
  const auto options =
      raw.Table({{0, raw.List<float>({1, 2, 3})}, {1, raw.List<float>({deviation})}});
  const auto other_step = raw.Table({{1, raw.Table({})}}, {{0, 3}});
  const auto input = raw.Table({{4, raw.List({other_step, raw.Table({{1, options}}, {{0, 1}})})}});
  const auto graph = raw.Table({{2, raw.List({input})}});
  Model model = Everything();
  model.metadata = {{"TFLITE_METADATA", raw.Finish(raw.Table({{3, raw.List({graph})}}), "M001")}};
  return model;
}

TEST(InputMetadata, GivesMeanAndDeviation) {
  const InputNormalization found = Must(ReadInputNormalization(WithNormalization(64))).at(0);
  EXPECT_EQ(found.mean, (std::vector<float>{1, 2, 3}));
  EXPECT_EQ(found.std, std::vector<float>{64});
  EXPECT_TRUE(Must(ReadInputNormalization(Everything())).at(0).mean.empty());
  EXPECT_TRUE(FailsWith(ReadInputNormalization(WithNormalization(0)), "cannot be used"));
  Model damaged = WithNormalization(1);
  damaged.metadata[0].data = damaged.metadata[0].data.Slice(0, 24);
  EXPECT_TRUE(FailsWith(ReadInputNormalization(damaged), "damaged"));
}

}  // namespace
}  // namespace tflq::testing
