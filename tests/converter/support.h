#ifndef TFLQ_TESTS_CONVERTER_SUPPORT_H_
#define TFLQ_TESTS_CONVERTER_SUPPORT_H_

#include <functional>
#include <vector>

#include "tests/support/expect.h"
#include "tests/support/model_builder.h"
#include "tests/support/run_model.h"
#include "verification/evaluator.h"

namespace tflq::testing {

inline std::vector<Feed> FeedOf(std::vector<Sample> samples) {
  return {{"", InMemorySource(std::move(samples))}};
}

inline std::vector<Sample> Mapped(std::vector<Sample> samples,
                                  const std::function<float(float, size_t)>& map) {
  for (Sample& sample : samples) {
    const std::span<float> values = sample[0].As<float>();
    for (size_t i = 0; i < values.size(); ++i) values[i] = map(values[i], i);
  }
  return samples;
}

inline double Sqnr(const Model& model, const Model& candidate, std::vector<Sample> samples) {
  return WorstSqnr(Must(Compare(model, candidate, FeedOf(std::move(samples)), {})))->db;
}

// Multiplies the constant that the last node has at `operand`, element by element.
inline void ScaleOperand(ModelBuilder& b, int operand, const std::function<float(size_t)>& factor) {
  Tensor& tensor = b.tensor(b.graph().nodes.back().inputs[operand]);
  std::vector<float> values(tensor.data.As<float>().begin(), tensor.data.As<float>().end());
  for (size_t i = 0; i < values.size(); ++i) values[i] *= factor(i);
  tensor.data = Bytes::Of(std::move(values));
}

inline float Shrink(size_t channel) { return channel % 8 == 0 ? 1 : 1.0f / 24; }

// Eight channels, of which seven are far smaller than the first.
inline int32_t UnevenConv(ModelBuilder& b, int32_t input, Activation activation) {
  const size_t depth = b.tensor(input).shape.back();
  const int32_t output = b.Conv(input, 8, 1, activation);
  ScaleOperand(b, 1, [&](size_t i) { return Shrink(i / depth); });
  ScaleOperand(b, 2, Shrink);
  return output;
}

// The small channels matter as much as the large one, through a depthwise layer that restores them.
inline Model UnevenModel(const std::function<int32_t(ModelBuilder&, int32_t input)>& middle) {
  ModelBuilder b;
  const int32_t restored = b.Depthwise(middle(b, b.Input("x", {1, 8, 8, 4})), 3);
  ScaleOperand(b, 1, [](size_t i) { return 1 / Shrink(i); });
  b.Output(b.Conv(restored, 4, 1), "y");
  return b.Build();
}

inline Model OneLayer() {
  ModelBuilder b;
  b.Output(b.Dense(b.Input("x", {8, 64}), 16), "y");
  return b.Build();
}

}  // namespace tflq::testing

#endif  // TFLQ_TESTS_CONVERTER_SUPPORT_H_
