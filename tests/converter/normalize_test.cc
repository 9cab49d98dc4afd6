#include "converter/normalize/normalize.h"

#include <algorithm>

#include "converter/pipeline/driver.h"
#include "graph/constants.h"
#include "graph/query.h"
#include "schema/model_file.h"
#include "tests/support/expect.h"
#include "tests/support/model_builder.h"
#include "tests/support/run_model.h"

namespace tflq::testing {
namespace {

using enum OpCode;

std::string Ops(const Model& model, int subgraph = 0) {
  std::string names;
  for (const Node& node : model.subgraphs[subgraph].nodes) {
    names += Cat(names.empty() ? "" : " ", OpName(node));
  }
  return names;
}

std::vector<std::string> EndNames(const Model& model) {
  const Subgraph& graph = model.subgraphs[0];
  std::vector<std::string> names;
  for (const int32_t t : graph.inputs) names.push_back(graph.tensors[t].name);
  for (const int32_t t : graph.outputs) names.push_back(graph.tensors[t].name);
  return names;
}

const Tensor& Operand(const Model& model, int node, int input) {
  return model.subgraphs[0].tensors[model.subgraphs[0].nodes.at(node).inputs.at(input)];
}
const Tensor& Result(const Model& model, int node) {
  return model.subgraphs[0].tensors[model.subgraphs[0].nodes.at(node).outputs.at(0)];
}
Affine Trained(const Tensor& tensor) { return tensor.trained.value().quant.affine(); }

absl::StatusOr<Model> Normalize(const Model& model, const ConverterOptions& options = {}) {
  PipelineState state(model, {}, options);
  TFLQ_RETURN_IF_ERROR(Driver(state).Rewrite(NormalizationPasses()));
  return std::move(state.bench.model);
}

absl::Status Refusal(const Model& model) { return Normalize(model).status(); }

Model Normalized(const Model& model, const ConverterOptions& options = {}) {
  Model result = Must(Normalize(model, options));
  Must(WriteModel(result));
  return result;
}

void ExpectSameOutputs(const Model& a, const Model& b, const Sample& sample, float tolerance) {
  const std::vector<Array> want = Must(RunModel(a, sample));
  const std::vector<Array> got = Must(RunModel(b, sample));
  ASSERT_EQ(got.size(), want.size());
  for (size_t o = 0; o < want.size(); ++o) {
    ASSERT_EQ(got[o].shape, want[o].shape);
    for (size_t i = 0; i < want[o].As<float>().size(); ++i) {
      ASSERT_NEAR(got[o].As<float>()[i], want[o].As<float>()[i], tolerance);
    }
  }
}

// Normalizes, and checks that the ends and the function stay.
Model Checked(const ModelBuilder& builder, const ConverterOptions& options = {},
              float tolerance = 1e-5f) {
  const Model before = builder.Build();
  Model after = Normalized(before, options);
  EXPECT_EQ(EndNames(after), EndNames(before));
  for (const Sample& sample : RandomSamples(before, 4)) {
    ExpectSameOutputs(before, after, sample, tolerance);
  }
  return after;
}

int32_t Unary(ModelBuilder& b, OpCode code, int32_t x, Attributes options = {}) {
  return b.Op(code, {x}, b.tensor(x).shape, std::move(options));
}
int32_t Binary(ModelBuilder& b, OpCode code, int32_t x, int32_t y) {
  return b.Op(code, {x, y}, b.tensor(x).shape);
}
int32_t Pair(ModelBuilder& b, int32_t x, QuantParams quant, DType type = DType::kInt8) {
  return Unary(b, kDequantize, b.Op(kQuantize, {x}, b.tensor(x).shape, {}, type, std::move(quant)));
}
int32_t Pair(ModelBuilder& b, int32_t x, float scale, int32_t zero) {
  return Pair(b, x, QuantParams::Of({scale, zero}));
}
int32_t FakeQuant(ModelBuilder& b, int32_t x, double min, double max, int bits, bool narrow) {
  return Unary(b, kFakeQuant, x,
               Attributes("FakeQuantOptions")
                   .Set("min", min)
                   .Set("max", max)
                   .Set("num_bits", bits)
                   .Set("narrow_range", int64_t{narrow}));
}
int32_t Multiply(ModelBuilder& b, int32_t x, int32_t weights) {
  return b.Op(kFullyConnected, {x, weights, kNoTensor}, {1, b.tensor(weights).shape[0]},
              Attributes("FullyConnectedOptions"));
}
int32_t ShapeOf(ModelBuilder& b, int32_t x) {
  return b.Op(kShape, {x}, {static_cast<int32_t>(b.tensor(x).shape.size())},
              Attributes("ShapeOptions").Set("out_type", 2), DType::kInt32);
}
Attributes Composite(int subgraph) {
  return Attributes("StableHLOCompositeOptions").Set("decomposition_subgraph_index", subgraph);
}

TEST(Normalize, LeavesAPlainModelAndItsConstantsAlone) {
  ModelBuilder b;
  b.Output(b.Dense(b.Input("x", {1, 4}), 3));
  EXPECT_EQ(Operand(Checked(b), 0, 1).data.data(), Operand(b.Build(), 0, 1).data.data());
}

TEST(Normalize, RefusesWhatItCannotStartFrom) {
  ModelBuilder b;
  const QuantParams quant = QuantParams::Of({0.1f, 0});
  const int32_t q = b.Op(kQuantize, {b.Input("x", {4})}, {4}, {}, DType::kInt8, quant);
  b.Output(Unary(b, kDequantize, b.Op(kRelu, {q}, {4}, {}, DType::kInt8, quant)));
  Model model = b.Build();
  EXPECT_TRUE(FailsWith(Refusal(model), "already quantized: RELU"));
  model.subgraphs[0].tensors.push_back({.name = "far", .external_buffer = 1});
  EXPECT_TRUE(FailsWith(Refusal(model), "'far' are in another file"));
  model.metadata = {{"COMPRESSION_METADATA"}};
  EXPECT_TRUE(FailsWith(Refusal(model), "compressed"));
}

TEST(Widen, Float16WeightsThatShareBytesGoOnSharing) {
  ModelBuilder b;
  const int32_t x = b.Input("x", {1, 2});
  const int32_t half = b.Constant<uint16_t>(DType::kFloat16, {1, 2}, {0x3c00, 0xc000});
  for (const int32_t weights : {half, AddTensor(b.graph(), b.tensor(half))}) {
    b.Output(Multiply(b, x, Unary(b, kDequantize, weights)));
  }
  const Model model = Checked(b);
  EXPECT_EQ(Ops(model), "FULLY_CONNECTED FULLY_CONNECTED");
  EXPECT_EQ(Operand(model, 0, 1).data.data(), Operand(model, 1, 1).data.data());
}

TEST(Widen, SparseFloat16BehindDensify) {
  ModelBuilder b;
  const int32_t sparse = b.Constant<uint16_t>(DType::kFloat16, {1, 3}, {0x4000});
  b.tensor(sparse).sparsity = {{0, 1}, {}, {{false, 1}, {true, 0, {0, 1}, {2}}}};
  const int32_t dense = b.Op(kDensify, {sparse}, {1, 3}, {}, DType::kFloat16);
  b.Output(Multiply(b, b.Input("x", {1, 3}), Unary(b, kDequantize, dense)));
  EXPECT_EQ(Ops(Checked(b)), "FULLY_CONNECTED");
}

TEST(Widen, DynamicRangeWeightsKeepTheirGrid) {
  ModelBuilder b;
  const int32_t weights = b.Constant<int8_t>(DType::kInt8, {2, 1}, {4, -8}, {{0.5f, 2}, {0, 0}});
  b.Output(Multiply(b, b.Input("x", {1, 1}), weights));
  b.graph().nodes[0].version = 12;
  const Model model = Normalized(b.Build());
  EXPECT_EQ(Must(RealValues({}, Operand(model, 0, 1))), (std::vector<float>{2, -16}));
  EXPECT_EQ(Operand(model, 0, 1).trained.value().quant.scale, (std::vector<float>{0.5f, 2}));
  EXPECT_EQ(model.subgraphs[0].nodes[0].version, 1);
}

TEST(Widen, ALookupInAQuantizedTable) {
  ModelBuilder b;
  const QuantParams quant = QuantParams::Of({0.5f, 1});
  const int32_t table = b.Constant<int8_t>(DType::kInt8, {2, 2}, {5, 6, 7, 8}, quant);
  const int32_t rows = b.Op(kGather, {table, b.Input("id", {1}, DType::kInt32)}, {1, 2},
                            Attributes("GatherOptions"), DType::kInt8, quant);
  b.Output(Unary(b, kDequantize, rows), "y");
  EXPECT_EQ(Ops(Checked(b)), "GATHER");
}

TEST(Trained, PairsMoveOntoInputsWeightsAndOutputs) {
  ModelBuilder b;
  const int32_t x = Pair(b, b.Input("x", {1, 3}), QuantParams::Of({0.01f, 130}), DType::kUint8);
  const int32_t weights = Pair(b, b.Random({3, 2}), {{0.01f, 0.002f}, {0, 0}, 1});
  const int32_t turned = b.Op(kTranspose, {weights, b.Ints({2}, {1, 0})}, {2, 3});
  b.Output(Pair(b, Multiply(b, x, turned), 0.004f, -3), "y");
  const Model model = Checked(b);
  ASSERT_EQ(Ops(model), "FULLY_CONNECTED");
  EXPECT_EQ(Trained(Operand(model, 0, 0)), (Affine{0.01f, 2}));
  EXPECT_EQ(Operand(model, 0, 1).trained.value().quant.axis, 0);
  EXPECT_EQ(Trained(Result(model, 0)), (Affine{0.004f, -3}));
}

TEST(Trained, BackToBackPairsKeepBothClips) {
  ModelBuilder b;
  const int32_t x = Unary(b, kTanh, b.Input("x", {64}));
  // From -0.28 to 2.27, then from -2.27 to 0.28.
  b.Output(Pair(b, Pair(b, x, 0.01f, -100), 0.01f, 99), "y");
  const Model model = Checked(b, {}, 0.007f);
  ASSERT_EQ(Ops(model), "TANH");
  EXPECT_NEAR(Trained(Result(model, 0)).scale, 0.56 / 255, 1e-7);
}

TEST(Trained, AnUnroundedReaderKeepsItsValues) {
  ModelBuilder b;
  const int32_t x = Unary(b, kTanh, b.Input("x", {8}));
  b.Output(x, "fine");
  b.Output(Binary(b, kAdd, Pair(b, x, 0.25f, 0), Pair(b, x, 0.25f, 0)), "coarse");
  const Model model = Checked(b);
  ASSERT_EQ(Ops(model), "TANH RESHAPE ADD");
  EXPECT_FALSE(Result(model, 0).trained);
  EXPECT_EQ(Trained(Result(model, 1)), (Affine{0.25f, 0}));
}

TEST(Trained, APairBetweenTheEndsKeepsAnyBatch) {
  ModelBuilder b;
  b.Output(Pair(b, b.Input("x", {1, 2}), 0.25f, 0), "y");
  for (Tensor& tensor : b.graph().tensors) tensor.shape_signature = {-1, 2};
  ExpectSameOutputs(b.Build(), Checked(b), {FloatArray({2, 2}, {0.1f, 0.2f, 50, -1})}, 0);
}

TEST(Trained, FakeQuantKeepsItsStepsAndItsClip) {
  for (const int bits : {2, 4, 8, 12}) {
    for (const double min : {-0.7, -0.2, 0.0}) {
      ModelBuilder b;
      b.Output(FakeQuant(b, Unary(b, kTanh, b.Input("x", {64})), min, 0.7, bits, false), "y");
      const std::string ops = Ops(Checked(b, {}, bits > 8 ? 2e-4f : 1e-6f));
      EXPECT_EQ(ops == "TANH", bits == 8) << ops;
    }
  }
}

TEST(Trained, NarrowWeightsAreSymmetric) {
  ModelBuilder b;
  const int32_t weights = FakeQuant(b, b.Floats({1, 3}, {-500, 2.2f, 500}), -127, 127, 8, true);
  b.Output(Multiply(b, b.Input("x", {1, 3}), weights));
  const Model model = Normalized(b.Build());
  ASSERT_EQ(Ops(model), "FULLY_CONNECTED");
  EXPECT_EQ(Must(RealValues({}, Operand(model, 0, 1))), (std::vector<float>{-127, 2, 127}));
  EXPECT_EQ(Trained(Operand(model, 0, 1)), (Affine{1, 0}));
}

TEST(Trained, BadParametersAreRefused) {
  ModelBuilder empty;
  empty.Output(FakeQuant(empty, empty.Input("x", {2}), 1, 1, 8, false));
  EXPECT_TRUE(FailsWith(Refusal(empty.Build()), "is empty"));
  ModelBuilder channels;
  channels.Output(Pair(channels, channels.Input("x", {2}), {{1, 2}, {0, 0}}));
  EXPECT_TRUE(FailsWith(Refusal(channels.Build()), "a scale for each channel"));
}

TEST(Composites, NestAndPassOperandsThrough) {
  ModelBuilder b;
  const int32_t x = b.Input("x", {4});
  const std::vector<int32_t> results = {b.Computed({4}), b.Computed({4})};
  b.AddNode(kStablehloComposite, {x}, results, Composite(1));
  for (const int32_t result : results) b.Output(result);
  b.NewSubgraph();
  const int32_t argument = b.Input("a", {4});
  const int32_t once = Unary(b, kStablehloComposite, argument, Composite(2));
  b.Output(Unary(b, kStablehloComposite, once, Composite(2)));
  b.Output(argument);
  b.NewSubgraph();
  b.Output(Binary(b, kAdd, b.Input("a", {4}), b.Random({4})));
  const Model model = Checked(b);
  EXPECT_EQ(Ops(model), "ADD ADD RESHAPE");
  EXPECT_EQ(model.subgraphs.size(), 1);
}

TEST(Composites, CannotMultiplyWithoutBound) {
  ModelBuilder b;
  for (int level = 1; level <= 30; ++level) {
    const int32_t x = b.Input("x", {1});
    const int32_t once = Unary(b, kStablehloComposite, x, Composite(level));
    b.tensor(once).name = std::string(10'000, 'n');
    b.Output(Unary(b, kStablehloComposite, once, Composite(level)));
    b.NewSubgraph();
  }
  b.Output(Unary(b, kTanh, b.Input("x", {1})));
  EXPECT_TRUE(FailsWith(Refusal(b.Build()), "composites expand"));
}

TEST(Fold, ConstantsButNotThoseThatGrow) {
  ModelBuilder b;
  const int32_t small = Unary(b, kTanh, b.Random({1}));
  const int32_t large = b.Op(kTile, {small, b.Ints({1}, {10'000})}, {10'000});
  b.Output(b.Op(kMul, {large, b.Input("x", {1})}, {10'000}));
  EXPECT_EQ(Ops(Checked(b)), "TILE MUL");
}

TEST(Fold, ShapesOnlyWhereTheyCannotChange) {
  ModelBuilder b;
  const int32_t x = b.Input("x", {1, 6});
  const int32_t flat = b.Op(kReshape, {x, b.Ints({1}, {-1})}, {6});
  b.Output(b.Op(kReshape, {flat, ShapeOf(b, x)}, {1, 6}));
  EXPECT_EQ(Ops(Checked(b)), "RESHAPE RESHAPE");

  b.tensor(x).shape_signature = {-1, 6};
  b.tensor(flat).shape = {1};
  b.tensor(flat).shape_signature = {-1};
  EXPECT_EQ(Ops(Checked(b)), "RESHAPE SHAPE RESHAPE");
  const Model fixed = Checked(b, {.target = Target::kMicro});
  EXPECT_EQ(Ops(fixed), "RESHAPE RESHAPE");
  EXPECT_EQ(Result(fixed, 0).shape, Shape{6});
}

TEST(Fold, NotAShapeThatDependsOnValues) {
  ModelBuilder b;
  const int32_t places = b.Op(kWhere, {b.Input("x", {4}, DType::kBool)}, {1, 1}, {}, DType::kInt64);
  b.Output(b.Op(kCast, {ShapeOf(b, places)}, {2}));
  EXPECT_EQ(Ops(Checked(b)), "WHERE SHAPE CAST");
}

TEST(Fold, BroadcastsWhileTheOutputKeepsItsShape) {
  ModelBuilder b;
  const auto wide = [&](const char* name) {
    return b.Op(kBroadcastTo, {b.Input(name, {1, 3}), b.Ints({2}, {2, 3})}, {2, 3});
  };
  const int32_t left = wide("left");
  const int32_t sum = Binary(b, kAdd, left, wide("right"));
  const int32_t repeated = b.Op(kTile, {b.Input("z", {2, 1}), b.Ints({2}, {1, 3})}, {2, 3});
  b.Output(Binary(b, kMul, sum, repeated));
  EXPECT_EQ(Ops(Checked(b)), "BROADCAST_TO ADD MUL");
}

TEST(Lower, Arithmetic) {
  ModelBuilder b;
  const int32_t x = b.Input("x", {3});
  const int32_t sum = b.Op(kAddN, {Unary(b, kSquare, x), Unary(b, kNeg, x), x}, {3});
  b.Output(b.Op(kDiv, {sum, b.Floats({3}, {2, -3, 5})}, {3},
                Attributes("DivOptions").Set("fused_activation_function", 1)));
  b.Output(Binary(b, kDiv, x, b.Floats({}, {3e38f})));
  EXPECT_EQ(Ops(Checked(b)), "MUL MUL ADD ADD MUL DIV");
}

TEST(Lower, PowersOnlyForIntegerOnly) {
  const std::pair<float, std::string_view> cases[] = {
      {0.5f, "SQRT"}, {2, "MUL"}, {3, "MUL MUL"}, {4, "MUL MUL"}, {1.5f, "POW"}};
  for (const auto& [exponent, ops] : cases) {
    ModelBuilder b;
    b.Output(Binary(b, kPow, Unary(b, kLogistic, b.Input("x", {3})), b.Floats({}, {exponent})));
    EXPECT_EQ(Ops(Checked(b)), "LOGISTIC POW");
    EXPECT_EQ(Ops(Checked(b, {.integer_only = true})), Cat("LOGISTIC ", ops));
  }
}

TEST(Lower, MediaPipeTransposedConvolution) {
  for (const auto& [padding, extent] : {std::pair{1, 7}, std::pair{1, 8}, std::pair{2, 9}}) {
    ModelBuilder b;
    const int32_t x = b.Input("x", {1, 4, 4, 1});
    const int32_t y = b.Computed({1, extent, extent, 2});
    Node& node = b.AddNode(kCustom, {x, b.Random({2, 3, 3, 1}), b.Random({2})}, {y});
    node.custom_name = "Convolution2DTransposeBias";
    node.custom_options = Bytes::Of<int32_t>({padding, 2, 2});
    b.Output(y);
    const Model lowered = Checked(b);
    EXPECT_EQ(Ops(lowered), "TRANSPOSE_CONV");
    const Subgraph& graph = lowered.subgraphs[0];
    EXPECT_EQ(graph.tensors[graph.outputs[0]].shape, (Shape{1, extent, extent, 2}));
    b.tensor(x).shape_signature = {-1, 4, 4, 1};
    ExpectSameOutputs(b.Build(), Checked(b), {FloatArray({2, 4, 4, 1}, std::vector(32, 1.f))},
                      1e-5f);
  }
}

TEST(DeadCode, OnlyVariablesThatReachAnOutputStay) {
  ModelBuilder b;
  const auto handle = [&](const char* name) {
    return b.Op(kVarHandle, {}, {}, Attributes("VarHandleOptions").Set("shared_name", name),
                DType::kResource);
  };
  b.AddNode(kCallOnce, {}, {}, Attributes("CallOnceOptions").Set("init_subgraph_index", 2));
  const int32_t x = b.Input("x", {2});
  for (const char* name : {"counter", "memory"}) {
    const int32_t variable = handle(name);
    const int32_t sum = Binary(b, kAdd, x, b.Op(kReadVariable, {variable}, {2}));
    b.AddNode(kAssignVariable, {variable, sum}, {});
    b.graph().outputs = {sum};
  }
  b.NewSubgraph();
  b.NewSubgraph();
  for (const char* name : {"counter", "memory"}) {
    b.AddNode(kAssignVariable, {handle(name), b.Random({2})}, {});
  }
  const Model model = Checked(b);
  EXPECT_EQ(Ops(model), "CALL_ONCE VAR_HANDLE READ_VARIABLE ADD ASSIGN_VARIABLE");
  ASSERT_EQ(model.subgraphs.size(), 2);
  EXPECT_EQ(Ops(model, 1), "VAR_HANDLE ASSIGN_VARIABLE");
}

TEST(Finish, SetsVersionsAndDropsStaleMetadata) {
  ModelBuilder b;
  const QuantParams quant = QuantParams::Of({0.1f, 0});
  for (const DType type : {DType::kFloat32, DType::kInt8, DType::kInt16}) {
    b.Output(b.Op(kRelu, {b.Input("x", {1}, type, quant)}, {1}, {}, type, quant));
  }
  b.Output(Unary(b, kDequantize, b.Constant<uint16_t>(DType::kFloat16, {1}, {0})));
  Model model = b.Build();
  model.metadata = {{"min_runtime_version"}, {"TFLITE_METADATA"}, {"OfflineMemoryAllocation"}};
  FinishModel(model, {});
  std::vector<int> versions;
  for (const Node& node : model.subgraphs[0].nodes) versions.push_back(node.version);
  EXPECT_EQ(versions, (std::vector{1, 2, 3, 3}));
  ASSERT_EQ(model.metadata.size(), 1);
  EXPECT_EQ(model.metadata[0].name, "TFLITE_METADATA");
}

}  // namespace
}  // namespace tflq::testing
