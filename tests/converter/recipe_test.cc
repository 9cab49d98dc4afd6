#include "converter/recipe/recipe.h"

#include "tests/support/expect.h"
#include "tests/support/model_builder.h"

namespace tflq::testing {
namespace {

// CONV_2D 'stem', DEPTHWISE_CONV_2D 'body', TANH 'body_tanh', FULLY_CONNECTED 'head'
Model Network() {
  ModelBuilder b;
  int32_t last = b.Input("image", {1, 4, 4, 2});
  const auto add = [&](int32_t tensor, const char* name) { b.tensor(last = tensor).name = name; };
  add(b.Conv(last, 2, 1), "stem");
  add(b.Depthwise(last, 3), "body");
  add(b.Op(OpCode::kTanh, {last}, {1, 4, 4, 2}), "body_tanh");
  add(b.Dense(last, 3), "head");
  b.Output(last);
  Model model = b.Build();
  MarkOrigins(model);
  return model;
}

absl::StatusOr<Request> Resolve(const ConverterOptions& options) {
  return ResolveRequest(Network(), Network(), options);
}

std::string Precisions(const ConverterOptions& options) {
  const Request request = Must(Resolve(options));
  std::string text;
  const Choices choices = request.For(Network());
  for (const Choice& choice : choices[0]) {
    text += Cat(text.empty() ? "" : " ", PrecisionName(choice.precision));
  }
  return text;
}

std::string Rule(std::string_view regex, std::string_view operation, std::string_view config = "",
                 std::string_view algorithm = "min_max_uniform_quantize") {
  const std::string head = Cat(R"({"regex": ")", regex, R"(", "operation": ")", operation, "\", ");
  if (config.empty()) return head + R"("algorithm_key": "no_quantize"})";
  return Cat(head, R"("algorithm_key": ")", algorithm, R"(", "op_config": {)", config, "}}");
}
std::string Dynamic(int bits = 8, std::string_view granularity = "CHANNELWISE") {
  return Cat(R"("compute_precision": "INTEGER", "weight_tensor_config": {"num_bits": )", bits,
             R"(, "granularity": ")", granularity, "\"}");
}
std::string Static(std::string_view activations = R"("num_bits": 8, "symmetric": false)") {
  return Cat(Dynamic(), R"(, "activation_tensor_config": {)", activations, "}");
}
ConverterOptions Recipe(const std::vector<std::string>& rules) {
  std::string list;
  for (const std::string& rule : rules) list += Cat(list.empty() ? "" : ",", rule);
  return {.recipe = Cat("[", list, "]")};
}

TEST(Request, ModesSetEveryNode) {
  EXPECT_EQ(Precisions({.mode = Mode::kInt16x8}), "int16 int16 int16 int16");
  EXPECT_EQ(Must(Resolve({.mode = Mode::kWeightOnly, .weight_bits = 4, .block_size = 32}))
                .For(Network())[0][3],
            (Choice{Precision::kWeightOnly, 4, true, 32, 1024}));
  EXPECT_FALSE(Must(Resolve({})).input_type);
  EXPECT_EQ(Must(Resolve({.io_type = DType::kUint8})).output_type, DType::kUint8);
}

TEST(Request, FlagsChooseByTypeOrName) {
  const ConverterOptions options{
      .keep_float = {"TANH"}, .int16 = {"^body"}, .per_tensor = {"CONV_2D"}};
  EXPECT_EQ(Precisions(options), "int8 int16 float int8");
  const std::vector<Choice> choices = Must(Resolve(options)).For(Network())[0];
  EXPECT_FALSE(choices[0].per_channel);
  EXPECT_TRUE(choices[1].per_channel);
  EXPECT_EQ(choices[2].reason, TFLQ_OPTION(keep_float) " 'TANH'");
}

TEST(Rules, TheLastMatchWinsInTheOrderOfFirstRegexes) {
  EXPECT_EQ(Precisions(Recipe({Rule(".*", "*", Static()), Rule("body;", "*")})),
            "int8 float int8 int8");
  EXPECT_EQ(Precisions(Recipe({Rule(".*", "TANH"), Rule("head", "*"), Rule(".*", "*", Static())})),
            "int8 int8 int8 float");
  EXPECT_EQ(Precisions(Recipe({Rule("e", "CONV_2D", Dynamic())})), "dynamic float float float");
}

TEST(Rules, AWildcardSkipsOperatorsThatLackItsForm) {
  const ConverterOptions options =
      Recipe({Rule(".*", "*", Static()), Rule(".+", "*", Dynamic(4, "BLOCKWISE_64"))});
  EXPECT_EQ(Precisions(options), "int8 int8 int8 dynamic");
  EXPECT_EQ(Must(Resolve(options)).For(Network())[0][3],
            (Choice{Precision::kDynamic, 4, true, 64, 0, false, 0, "recipe rule 2"}));
}

TEST(Rules, DecideTheEnds) {
  const std::string all = Rule(".*", "*", Static(R"("num_bits": 16)"));
  EXPECT_EQ(Must(Resolve(Recipe({all}))).input_type, DType::kInt16);
  const Request mixed = Must(Resolve(Recipe(
      {Rule(".*", "*", Static()), Rule("head;", "OUTPUT"),
       Rule("image;", "INPUT", Static(R"("num_bits": 8, "symmetric": false, "dtype": "UINT")"))})));
  EXPECT_EQ(mixed.input_type, DType::kUint8);
  EXPECT_EQ(mixed.output_type, DType::kFloat32);
  EXPECT_FALSE(Must(Resolve(Recipe({Rule(".*", "*", Dynamic())}))).input_type);
}

TEST(Request, EachMistakeIsMisuseByName) {
  const std::pair<ConverterOptions, std::string_view> mistakes[] = {
      {{.weight_bits = 3}, "not 3"},
      {{.weight_bits = 4, .block_size = 32}, TFLQ_OPTION(block_size) " needs"},
      {{.keep_float = {"tail"}}, TFLQ_OPTION(keep_float) " 'tail' matches nothing"},
      {{.int16 = {"ADD"}}, "the model has CONV_2D, DEPTHWISE_CONV_2D"},
      {{.int16 = {"("}}, "'(' is not a regex"},
      {{.per_tensor = {"head"}}, "no operator type"},
      {{.mode = Mode::kDynamic, .recipe = "[]"}, "takes the place of " TFLQ_OPTION(mode)},
      {{.recipe = "[1e999"}, "not JSON"},
      {{.recipe = "[[]]"}, "rule 1: expected a JSON object"},
      {{.recipe = R"({"format": "tflq-recipe", "version": 3})"}, "format version 3"},
      {Recipe({}), "no rules"},
      {Recipe({Rule(".*", "*", Dynamic(), "dequantized_weight_recovery")}),
       "'dequantized_weight_recovery'"},
      {Recipe({Rule(".*", "*", Dynamic() + R"(, "speed": 1)")}), "unknown key 'speed'"},
      {Recipe({Rule(".*", "*", Dynamic(5))}), "not 5"},
      {Recipe({Rule(".*", "CONV")}), "unknown operation 'CONV'"},
      {Recipe({Rule(".*", "*"), Rule("tail", "*")}), "rule 2 (operation *, regex 'tail') matches"},
  };
  for (const auto& [options, words] : mistakes) {
    const absl::Status status = Resolve(options).status();
    EXPECT_TRUE(FailsWith(status, words));
    EXPECT_TRUE(absl::IsFailedPrecondition(status)) << words;
  }
}

TEST(SavedRecipe, ComesBackExactlyWhateverTheNames) {
  Model model = Network();
  model.subgraphs.push_back(model.subgraphs[0]);
  for (Node& node : model.subgraphs[1].nodes) node.code = OpCode::kAdd;
  MarkOrigins(model);
  for (const char* name : {"", "same", "\"\\\n.*(", "\xff\xc3"}) {
    for (Tensor& tensor : model.subgraphs[1].tensors) tensor.name = name;
    Request request = Must(ResolveRequest(model, model, {}));
    request.output_type = DType::kInt16;
    request.Set({0, 1}, {Precision::kDynamic, 4, false, 32, 7, true, 0, "the recipe"});
    request.Set({0, 1, "gate"}, {.reason = "the recipe"});
    request.Set({1, 0, "gate"}, {.precision = Precision::kInt16, .reason = "the recipe"});
    request.Set({1, 2}, {.precision = Precision::kFloat, .reason = "the recipe"});
    const std::string saved = SaveRecipe(model, request);
    const Request read = Must(ResolveRequest(model, model, {.recipe = saved}));
    EXPECT_EQ(read.All(), request.All());
    EXPECT_EQ(read.input_type, std::nullopt);
    EXPECT_EQ(read.output_type, DType::kInt16);
    EXPECT_EQ(saved.find("stem"), std::string::npos);
    EXPECT_TRUE(FailsWith(Resolve({.recipe = saved}), "matches nothing"));
  }
}

TEST(SavedRecipe, GivesAStepsChoiceToAnOperatorThatWasLeftWhole) {
  EXPECT_EQ(Precisions({.recipe = R"({"format": "tflq-recipe", "version": 2,
      "default": {"precision": "int8"},
      "exceptions": [{"precision": "float",
                      "operators": [{"type": "TANH", "output": "body_tanh", "step": "half"}]}]})"}),
            "int8 int8 float int8");
}

TEST(SavedRecipe, VersionOneStaysReadable) {
  EXPECT_EQ(Precisions({.recipe = R"({"format": "tflq-recipe", "version": 1,
      "default": {"precision": "int16"},
      "exceptions": [{"precision": "float", "operators": [{"type": "CONV_2D", "output": "stem"}]}]})"}),
            "float int16 int16 int16");
}

}  // namespace
}  // namespace tflq::testing
