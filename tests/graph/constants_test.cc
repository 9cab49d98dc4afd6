#include "graph/constants.h"

#include <cmath>

#include "graph/edit.h"
#include "tests/support/expect.h"

namespace tflq::testing {
namespace {

TEST(Half, KnownValues) {
  EXPECT_EQ(HalfToFloat(0x3c00), 1);
  EXPECT_EQ(HalfToFloat(0xfbff), -65504);
  EXPECT_EQ(HalfToFloat(0x0001), 0x1p-24f);
  EXPECT_EQ(FloatToHalf(65519.9f), 0x7bff);
  EXPECT_EQ(FloatToHalf(65520), 0x7c00);
  EXPECT_TRUE(std::isnan(HalfToFloat(FloatToHalf(NAN))));
}

TEST(Half, EveryValueSurvivesAndEveryTieGoesToEven) {
  for (uint16_t bits = 0; bits < 0x7bff; ++bits) {
    const float value = HalfToFloat(bits);
    const float tie = (value + HalfToFloat(bits + 1)) / 2;
    ASSERT_EQ(FloatToHalf(-value), bits | 0x8000);
    ASSERT_EQ(FloatToHalf(tie), bits + bits % 2);
    ASSERT_EQ(FloatToHalf(std::nextafter(tie, 0.f)), bits);
    ASSERT_EQ(FloatToHalf(std::nextafter(tie, INFINITY)), bits + 1);
  }
}

TEST(SubByte, EarlierValuesTakeTheLowBits) {
  const std::vector<int8_t> values = {-8, 7, -1};
  const std::vector<uint8_t> packed = {0x78, 0x0f};
  EXPECT_EQ(PackSubByte(DType::kInt4, values), packed);
  EXPECT_EQ(UnpackSubByte(DType::kInt4, packed, 3), values);
  EXPECT_EQ(UnpackSubByte(DType::kUint4, packed, 3), (std::vector<int8_t>{8, 7, 15}));
  EXPECT_EQ(UnpackSubByte(DType::kInt2, packed, 4), (std::vector<int8_t>{0, -2, -1, 1}));
}

TEST(RealValues, ScalesAlongAMiddleAxis) {
  Tensor tensor = ConstantTensor<int8_t>("w", DType::kInt8, {2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
  tensor.quant = {{1, 10}, {0, 3}, 1};
  EXPECT_EQ(Must(RealValues({}, tensor)), (std::vector<float>{1, 2, 0, 10, 5, 6, 40, 50}));
}

TEST(RealValues, Blocks) {
  Subgraph graph;
  graph.tensors = {ConstantTensor<uint16_t>("s", DType::kFloat16, {1, 2}, {0x3c00, 0x4000})};
  Tensor tensor = ConstantTensor<uint8_t>("w", DType::kInt4, {1, 4}, {0x21, 0xf3});
  tensor.quant.blocks = {0, kNoTensor, 2};
  EXPECT_EQ(Must(RealValues(graph, tensor)), (std::vector<float>{1, 2, 6, -2}));
}

TEST(RealValues, SparseBlocks) {
  Tensor tensor = ConstantTensor<float>("w", DType::kFloat32, {2, 4}, {1, 2, 3, 4});
  tensor.sparsity = {{0, 1, 2}, {1}, {{false, 2}, {true, 0, {0, 1, 2}, {1, 0}}, {false, 2}}};
  EXPECT_EQ(Must(RealValues({}, tensor)), (std::vector<float>{0, 0, 1, 2, 3, 4, 0, 0}));
  tensor.sparsity->dimensions[1].indices[0] = 2;
  EXPECT_TRUE(FailsWith(Densify(tensor), "does not fit"));
}

TEST(RealValues, SparseByColumns) {
  Tensor tensor = ConstantTensor<float>("w", DType::kFloat32, {2, 3}, {1, 2});
  tensor.sparsity = {{1, 0}, {}, {{false, 3}, {true, 0, {0, 1, 1, 2}, {1, 0}}}};
  EXPECT_EQ(Must(RealValues({}, tensor)), (std::vector<float>{0, 0, 2, 1, 0, 0}));
}

}  // namespace
}  // namespace tflq::testing
