#include "calibration/made_up_samples.h"

#include <cmath>
#include <numbers>
#include <random>

#include "runtime/excerpt.h"

namespace tflq {
namespace {

// The standard library's distributions differ from one platform to the next.
float StandardNormal(std::mt19937& random) {
  const auto uniform = [&] { return (static_cast<double>(random()) + 0.5) * 0x1p-32; };
  const double radius = std::sqrt(-2 * std::log(uniform()));
  return static_cast<float>(radius * std::cos(2 * std::numbers::pi * uniform()));
}

// Large inputs repeat their values, after a prime number of them.
constexpr int64_t kMostDrawnValues = 8191;

}  // namespace

SourcePtr MadeUpSamples(const Model& model, const Entry& entry, int64_t count) {
  std::mt19937 random(1);
  std::vector<Sample> samples(count);
  for (Sample& sample : samples) {
    for (const NamedTensor& input : entry.inputs) {
      const Tensor& tensor = model.subgraphs[entry.subgraph].tensors[input.tensor];
      const bool is_real = tensor.type == DType::kFloat32 || tensor.quant.quantized();
      if (!is_real && tensor.type != DType::kInt32 && tensor.type != DType::kInt64 &&
          tensor.type != DType::kBool)
        return nullptr;
      std::vector<float> values = {1};
      if (is_real) values.resize(std::clamp<int64_t>(tensor.size(), 1, kMostDrawnValues));
      for (size_t i = 0; is_real && i < values.size(); ++i) values[i] = StandardNormal(random);
      sample.push_back(ArrayFor(
          {.type = is_real ? DType::kFloat32 : tensor.type, .shape = tensor.shape}, values));
    }
  }
  return InMemorySource(std::move(samples));
}

}  // namespace tflq
