#ifndef TFLQ_TESTS_SUPPORT_RUN_MODEL_H_
#define TFLQ_TESTS_SUPPORT_RUN_MODEL_H_

#include <cstring>
#include <vector>

#include "calibration/sample_source.h"
#include "runtime/kernel.h"

namespace tflq::testing {

template <typename T>
Array MakeArray(DType type, const Shape& shape, const std::vector<T>& values) {
  Array array{type, shape, std::vector<uint8_t>(values.size() * sizeof(T))};
  if (!values.empty()) std::memcpy(array.bytes.data(), values.data(), array.bytes.size());
  return array;
}
inline Array FloatArray(const Shape& shape, const std::vector<float>& values) {
  return MakeArray(DType::kFloat32, shape, values);
}
template <typename T>
std::vector<T> Values(const Array& array) {
  return {array.As<T>().begin(), array.As<T>().end()};
}

// Runs the model's only entry once, and returns its outputs as they are stored.
absl::StatusOr<std::vector<Array>> RunModel(const Model& model, const Sample& inputs,
                                            const RuntimeOptions& options = {});

// Seeded samples for an entry: standard normal values for float inputs, zeros for the others.
std::vector<Sample> RandomSamples(const Model& model, int count, uint32_t seed = 1,
                                  std::string_view signature = "");

}  // namespace tflq::testing

#endif  // TFLQ_TESTS_SUPPORT_RUN_MODEL_H_
