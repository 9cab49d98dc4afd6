#include <algorithm>

#include "converter/converter.h"
#include "converter/targets/target.h"
#include "tests/converter/support.h"
#include "tests/support/expect.h"
#include "tests/support/model_builder.h"

namespace tflq::testing {
namespace {

Model WithPreluAndSwish() {
  ModelBuilder b;
  const Shape shape = {1, 24, 24, 16};
  int32_t x = b.Conv(b.Input("x", shape), 16, 1);
  x = b.Conv(b.Op(OpCode::kPrelu, {x, b.Random({16})}, shape), 16, 1);
  b.Output(b.Conv(b.Op(OpCode::kHardSwish, {x}, shape), 16, 1));
  return b.Build();
}

Conversion Quickly(const Model& model, ConverterOptions options) {
  options.effort = Effort::kFast;
  options.rescue = false;
  return Must(Convert(model, FeedOf(RandomSamples(model, 8)), {}, options));
}

TEST(Speed, CheapOperatorsStayInFloatWhereAllowedAndTheRecipeRepeatsIt) {
  const Model model = WithPreluAndSwish();
  const auto count = [](const Conversion& conversion, OpCode code) {
    return std::ranges::count(conversion.quantized.subgraphs[0].nodes, code, &Node::code);
  };
  const Conversion integer = Quickly(model, {});
  const Conversion mixed = Quickly(model, {.float_where_faster = true});
  const Conversion repeated = Quickly(model, {.recipe = mixed.recipe});
  for (const OpCode code : {OpCode::kPrelu, OpCode::kHardSwish}) {
    EXPECT_EQ(count(integer, code), 0);
    EXPECT_EQ(count(mixed, code), 1);
    EXPECT_EQ(count(repeated, code), 1);
  }
  EXPECT_LT(Nanoseconds(LiteRtCosts(), mixed.quantized, {}),
            Nanoseconds(LiteRtCosts(), integer.quantized, {}));
}

TEST(Speed, Int8LayersPayOnlyWithDotProducts) {
  ModelBuilder b;
  b.Output(b.Conv(b.Input("x", {1, 16, 16, 64}), 64, 3));
  const Model model = b.Build();
  const auto ratio = [&](const ConverterOptions& options) {
    return Nanoseconds(CostsOf(options), Quickly(model, options).quantized, {}) /
           Nanoseconds(CostsOf(options), model, {});
  };
  EXPECT_LT(ratio({}), 0.5);
  EXPECT_GT(ratio({.dot_products = false}), 0.9);
}

}  // namespace
}  // namespace tflq::testing
