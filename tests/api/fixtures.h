#ifndef TFLQ_TESTS_API_FIXTURES_H_
#define TFLQ_TESTS_API_FIXTURES_H_

#include <cmath>

#include "schema/model_file.h"
#include "tests/support/expect.h"
#include "tests/support/model_builder.h"

namespace tflq::testing {

// From "x" [1, 8] to "y" [1, 4], with the custom operator "Twice" in the middle if asked for.
inline Bytes SmallModelFile(bool with_custom_op = false) {
  ModelBuilder builder;
  int32_t values = builder.Dense(builder.Input("x", {1, 8}), 16, Activation::kRelu);
  if (with_custom_op) {
    values = builder.Op(OpCode::kCustom, {values}, {1, 16});
    builder.graph().nodes.back().custom_name = "Twice";
    builder.graph().nodes.back().custom_options = Bytes::Of<uint8_t>({7});
  }
  builder.Output(builder.Dense(values, 4), "y");
  return Join(Must(WriteModel(builder.Build())));
}

inline std::vector<float> SampleValues(int64_t index) {
  std::vector<float> values;
  for (int i = 0; i < 8; ++i) values.push_back(std::sin(1.7f * index + 0.9f * i * (index % 5 + 1)));
  return values;
}

}  // namespace tflq::testing

#endif  // TFLQ_TESTS_API_FIXTURES_H_
