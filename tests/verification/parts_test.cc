#include "verification/parts.h"

#include "tests/support/expect.h"
#include "tests/support/model_builder.h"

namespace tflq::testing {
namespace {

using Names = std::vector<std::string>;
using Labels = std::vector<int32_t>;

int32_t Join(ModelBuilder& b) {
  return b.Op(OpCode::kConcatenation, {b.Input("boxes", {2, 2}), b.Input("scores", {2, 1})}, {2, 3},
              Attributes("ConcatenationOptions").Set("axis", int64_t{1}));
}

OutputParts PartsOf(const ModelBuilder& b, int32_t output) {
  return FindParts(b.Build(), 0, output, {});
}

TEST(FindParts, FollowsCopiesAndElementwiseOperators) {
  ModelBuilder b;
  const int32_t gated = b.Op(OpCode::kMul, {b.Input("gate", {2, 1}), Join(b)}, {2, 3});
  const int32_t turned = b.Op(OpCode::kTranspose, {gated, b.Ints({2}, {1, 0})}, {3, 2});
  const OutputParts parts = PartsOf(b, b.Op(OpCode::kTanh, {turned}, {3, 2}));
  EXPECT_EQ(parts.names, (Names{"boxes", "scores"}));
  EXPECT_EQ(parts.part_of, (Labels{0, 0, 0, 0, 1, 1}));
}

TEST(FindParts, GivesPaddingToNoPart) {
  ModelBuilder b;
  const int32_t padded = b.Op(OpCode::kPad, {Join(b), b.Ints({2, 2}, {0, 0, 1, 0})}, {2, 4});
  EXPECT_EQ(PartsOf(b, padded).part_of, (Labels{-1, 0, 0, 1, -1, 0, 0, 1}));
}

TEST(FindParts, EndsAtOperatorsThatMix) {
  ModelBuilder b;
  EXPECT_TRUE(PartsOf(b, b.Dense(Join(b), 3)).names.empty());
}

TEST(FindParts, SetsScaledChannelsApartFromUnscaledOnes) {
  ModelBuilder b;
  const int32_t x = b.Input("x", {2, 3});
  const int32_t pixels = b.Op(OpCode::kMul, {x, b.Floats({3}, {640, 480, 1})}, {2, 3});
  EXPECT_EQ(PartsOf(b, pixels).part_of, (Labels{0, 0, 1, 0, 0, 1}));
  const int32_t gains = b.Op(OpCode::kMul, {x, b.Floats({3}, {2, 0.01f, 1})}, {2, 3});
  EXPECT_TRUE(PartsOf(b, gains).names.empty());
}

}  // namespace
}  // namespace tflq::testing
