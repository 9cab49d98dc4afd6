#include <cmath>
#include <numeric>

#include "runtime/ops/broadcast.h"
#include "runtime/registry.h"
#include "tests/support/expect.h"
#include "tests/support/model_builder.h"
#include "tests/support/run_model.h"

namespace tflq::testing {
namespace {

// The index into an operand of each element of the broadcast shape, the slow way.
std::vector<int64_t> SourceIndices(const Shape& operand, const Shape& shape) {
  std::vector<int64_t> indices(NumElements(shape));
  for (int64_t i = 0; i < indices.size(); ++i) {
    int64_t rest = i;
    int64_t stride = 1;
    for (size_t back = 1; back <= operand.size(); ++back) {
      const int32_t extent = operand[operand.size() - back];
      indices[i] += rest % shape[shape.size() - back] % extent * stride;
      rest /= shape[shape.size() - back];
      stride *= extent;
    }
  }
  return indices;
}

template <typename T>
void ExpectRunsLineUp(DType type, const Shape& a, const Shape& b) {
  const BroadcastPlan plan = Must(BroadcastPlan::Of(a, b));
  std::vector<T> values(std::max(NumElements(a), NumElements(b)));
  std::iota(values.begin(), values.end(), 0);
  const std::vector<int64_t> from_a = SourceIndices(a, plan.shape());
  const std::vector<int64_t> from_b = SourceIndices(b, plan.shape());
  std::vector<uint8_t> matches(from_a.size());
  const TensorView input = {.type = type, .data = values.data()};
  plan.ForEachRun(input, input, {.type = DType::kUint8, .data = matches.data()},
                  [&](const void* left, const void* right, void* out, size_t count) {
                    const size_t first = static_cast<uint8_t*>(out) - matches.data();
                    for (size_t i = 0; i < count; ++i) {
                      matches[first + i] +=
                          static_cast<const T*>(left)[i] == values[from_a[first + i]] &&
                          static_cast<const T*>(right)[i] == values[from_b[first + i]];
                    }
                  });
  EXPECT_EQ(matches, std::vector<uint8_t>(matches.size(), 1)) << ShapeText(a) << ShapeText(b);
}

TEST(Broadcast, RunsCoverEachElementOnce) {
  const std::vector<Shape> shapes = {{},       {1},        {37},        {3, 1, 1},    {3, 130, 37},
                                     {130, 1}, {3, 1, 37}, {3, 130, 1}, {1, 130, 37}, {0, 1, 1, 1}};
  for (const Shape& a : shapes) {
    for (const Shape& b : shapes) {
      ExpectRunsLineUp<uint8_t>(DType::kUint8, a, b);
      ExpectRunsLineUp<uint32_t>(DType::kUint32, a, b);
    }
  }
  ExpectRunsLineUp<uint16_t>(DType::kUint16, {3, 2500}, {3, 1});
  ExpectRunsLineUp<int64_t>(DType::kInt64, {2, 1}, {1, 700});
}

TEST(Broadcast, RefusesShapesThatDoNotFit) {
  EXPECT_TRUE(FailsWith(BroadcastShapes({2, 3}, {2}), "[2, 3] and [2] do not broadcast"));
  EXPECT_TRUE(FailsWith(BroadcastPlan::Of({INT32_MAX, 1}, {INT32_MAX}), "too large"));
}

template <typename T>
absl::StatusOr<std::vector<T>> RunBinary(OpCode code, DType type, std::vector<T> a,
                                         std::vector<T> b) {
  const Shape shape = {static_cast<int32_t>(a.size())};
  ModelBuilder builder;
  const int32_t x = builder.Input("x", shape, type);
  builder.Output(builder.Op(code, {x, builder.Constant(type, shape, b)}, shape, {}, type));
  TFLQ_ASSIGN_OR_RETURN(const auto outputs, RunModel(builder.Build(), {MakeArray(type, shape, a)}));
  return Values<T>(outputs[0]);
}

TEST(MathOps, IntegerOverflowWraps) {
  using Longs = std::vector<int64_t>;
  const auto run = [](OpCode code) {
    return Must(RunBinary<int64_t>(code, DType::kInt64, {INT64_MIN, -7}, {-1, 2}));
  };
  EXPECT_EQ(run(OpCode::kAdd), (Longs{INT64_MAX, -5}));
  EXPECT_EQ(run(OpCode::kDiv), (Longs{INT64_MIN, -3}));
  EXPECT_EQ(run(OpCode::kFloorDiv), (Longs{INT64_MIN, -4}));
  EXPECT_EQ(run(OpCode::kFloorMod), (Longs{0, 1}));
  EXPECT_EQ(Must(RunBinary<int64_t>(OpCode::kPow, DType::kInt64, {2, -1}, {INT64_MAX, INT64_MAX})),
            (Longs{0, -1}));
}

TEST(MathOps, MasksKeepTheirInfinities) {
  EXPECT_EQ(Must(RunBinary<float>(OpCode::kAdd, DType::kFloat32, {1, 2}, {0, -kInfinity})),
            (std::vector<float>{1, -kInfinity}));
}

TEST(MathOps, EmptyReductionsGiveTheirIdentity) {
  const auto reduce = [](OpCode code) {
    ModelBuilder builder;
    builder.Output(builder.Op(code, {builder.Input("x", {2, 0}), builder.Ints({1}, {1})}, {2}));
    return Values<float>(Must(RunModel(builder.Build(), {FloatArray({2, 0}, {})}))[0]);
  };
  EXPECT_EQ(reduce(OpCode::kSum), (std::vector<float>{0, 0}));
  EXPECT_EQ(reduce(OpCode::kReduceProd), (std::vector<float>{1, 1}));
  EXPECT_TRUE(std::isnan(reduce(OpCode::kMean).at(1)));
}

TEST(MathOps, DensifyFillsInZeros) {
  ModelBuilder builder;
  const int32_t sparse = builder.Floats({2}, {5, 7});
  builder.tensor(sparse).shape = {2, 2};
  builder.tensor(sparse).sparsity =
      Sparsity{{0, 1}, {}, {{false, 2}, {true, 0, {0, 1, 2}, {1, 0}}}};
  const int32_t dense = builder.Op(OpCode::kDensify, {sparse}, {2, 2});
  builder.Output(builder.Op(OpCode::kAdd, {builder.Input("x", {1}), dense}, {2, 2}));
  EXPECT_EQ(Values<float>(Must(RunModel(builder.Build(), {FloatArray({1}, {1})}))[0]),
            (std::vector<float>{1, 6, 8, 1}));
}

TEST(MathOps, Int16SumsAvoidTheShiftOnlyKernel) {
  ModelBuilder builder;
  const int32_t x = builder.Input("x", {1}, DType::kInt16);
  builder.Op(OpCode::kAdd, {x, x}, {1}, Attributes("AddOptions"), DType::kInt16);
  Node& node = builder.graph().nodes[0];
  FindOp(node, {})->adjust_options(builder.graph(), node);
  EXPECT_FALSE(node.options.Bool("pot_scale_int16", true));
}

}  // namespace
}  // namespace tflq::testing
