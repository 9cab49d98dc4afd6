#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <vector>

#include "tests/support/expect.h"
#include "tests/support/model_builder.h"
#include "tests/support/run_model.h"

namespace tflq::testing {
namespace {

Attributes Strided(const char* table, int64_t stride) {
  return Attributes(table).Set("stride_h", stride).Set("stride_w", stride);
}

// One int8 layer that multiplies its single input by 1/4.
Model QuarterLayer(OpCode code, const Shape& shape, Attributes options) {
  ModelBuilder b;
  const int32_t x = b.Input("x", shape, DType::kInt8, QuantParams::Of({1, 0}));
  const int32_t w = b.Constant<int8_t>(DType::kInt8, shape, {1}, QuantParams::Of({1, 0}));
  b.Output(b.Op(code, {x, w}, shape, std::move(options), DType::kInt8, QuantParams::Of({4, 0})));
  return b.Build();
}

int QuarterOf(int8_t value, const Model& model, Runtime runtime) {
  const Array input = MakeArray<int8_t>(DType::kInt8, model.subgraphs[0].tensors[0].shape, {value});
  return Values<int8_t>(Must(RunModel(model, {input}, {.rounding = runtime}))[0])[0];
}

TEST(Weighted, RoundingDependsOnTheOperatorAndTheRuntime) {
  const Model conv = QuarterLayer(OpCode::kConv2D, {1, 1, 1, 1}, Strided("Conv2DOptions", 1));
  const Model dense = QuarterLayer(OpCode::kFullyConnected, {1, 1}, {});
  EXPECT_EQ(QuarterOf(5, conv, Runtime::kLiteRt), 2);
  EXPECT_EQ(QuarterOf(-5, conv, Runtime::kLiteRt), -1);
  EXPECT_EQ(QuarterOf(-6, conv, Runtime::kLiteRt), -2);
  EXPECT_EQ(QuarterOf(5, dense, Runtime::kLiteRt), 1);
  EXPECT_EQ(QuarterOf(-6, dense, Runtime::kLiteRt), -2);
  EXPECT_EQ(QuarterOf(5, dense, Runtime::kMicro), 2);
}

TEST(Weighted, DenseReadsSparseWeights) {
  ModelBuilder b;
  const int32_t x = b.Input("x", {1, 3});
  const int32_t w = b.Floats({2}, {2, 5});
  b.tensor(w).shape = {2, 3};
  b.tensor(w).sparsity = {
      .traversal_order = {0, 1},
      .dimensions = {{.dense_size = 2},
                     {.compressed = true, .segments = {0, 1, 2}, .indices = {2, 0}}}};
  b.Output(b.Op(OpCode::kFullyConnected, {x, w}, {1, 2}));
  EXPECT_EQ(Values<float>(Must(RunModel(b.Build(), {FloatArray({1, 3}, {1, 10, 100})}))[0]),
            (std::vector<float>{200, 5}));
}

TEST(Weighted, TransposedConvolutionWithAHugeStrideIsCheap) {
  ModelBuilder b;
  const int32_t x = b.Input("x", {1, 1, 1, 1});
  b.Output(b.Op(OpCode::kTransposeConv,
                {b.Ints({4}, {1, 1, 3, 1}), b.Floats({1, 1, 2, 1}, {2, 3}), x, b.Floats({1}, {1})},
                {1, 1, 3, 1}, Strided("TransposeConvOptions", 2'000'000'000)));
  EXPECT_EQ(Values<float>(Must(RunModel(b.Build(), {FloatArray({1, 1, 1, 1}, {10})}))[0]),
            (std::vector<float>{21, 31, 1}));
}

TEST(Weighted, ConvolutionFollowsTheInputsShape) {
  ModelBuilder b;
  const int32_t x = b.Input("x", {1, 1, 1, 1});
  b.tensor(x).shape_signature = {1, 1, -1, 1};
  b.Output(b.Op(OpCode::kConv2D, {x, b.Floats({1, 1, 3, 1}, {1, 10, 100})}, {1, 1, 1, 1},
                Strided("Conv2DOptions", 1)));
  EXPECT_EQ(Values<float>(Must(RunModel(b.Build(), {FloatArray({1, 1, 3, 1}, {1, 2, 3})}))[0]),
            (std::vector<float>{210, 321, 32}));
}

TEST(Weighted, MalformedLayersAreRefused) {
  using Change = std::function<void(std::vector<Tensor>&, Attributes&)>;
  const std::pair<Change, const char*> cases[] = {
      {[](auto&, auto& options) { options.Set("stride_w", int64_t{0}); }, "stride"},
      {[](auto&, auto& options) { options.Set("dilation_h_factor", int64_t{-1}); }, "dilation"},
      {[](auto&, auto& options) { options.Set("padding", int64_t{7}); }, "neither SAME"},
      {[](auto&, auto& options) { options.Set("fused_activation_function", int64_t{9}); }, "fused"},
      {[](auto& tensors, auto&) {
         tensors[1].shape = {1, 1};
       },
       "rank 4"},
      {[](auto& tensors, auto&) { tensors[1].quant = {}; }, "no scale"},
      {[](auto& tensors, auto&) { tensors[1].quant.zero_point = {3}; }, "zero points of 0"},
      {[](auto& tensors, auto&) { tensors[1].quant.scale = {NAN}; }, "scale"},
      {[](auto& tensors, auto&) { tensors[2].quant.scale = {0}; }, "scale"},
      {[](auto& tensors, auto&) { tensors[2].type = DType::kFloat32; }, "cannot be float32"},
  };
  for (const auto& [change, words] : cases) {
    Model model = QuarterLayer(OpCode::kConv2D, {1, 1, 1, 1}, Strided("Conv2DOptions", 1));
    change(model.subgraphs[0].tensors, model.subgraphs[0].nodes[0].options);
    EXPECT_TRUE(
        FailsWith(RunModel(model, {MakeArray<int8_t>(DType::kInt8, {1, 1, 1, 1}, {1})}), words));
  }
}

}  // namespace
}  // namespace tflq::testing
