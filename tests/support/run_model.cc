#include "tests/support/run_model.h"

#include <random>

#include "runtime/session.h"

namespace tflq::testing {

absl::StatusOr<std::vector<Array>> RunModel(const Model& model, const Sample& inputs,
                                            const RuntimeOptions& options) {
  TFLQ_ASSIGN_OR_RETURN(const Entry entry, FindEntry(model, ""));
  TFLQ_ASSIGN_OR_RETURN(auto program, Program::Create(model, options));
  Session session(std::move(program));
  TFLQ_RETURN_IF_ERROR(session.Run(entry, inputs));
  std::vector<Array> outputs;
  for (size_t i = 0; i < entry.outputs.size(); ++i) {
    outputs.push_back(ToArray(session.Output(entry, i)));
  }
  return outputs;
}

std::vector<Sample> RandomSamples(const Model& model, int count, uint32_t seed,
                                  std::string_view signature) {
  const Entry entry = FindEntry(model, signature).value();
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  std::vector<Sample> samples(count);
  for (Sample& sample : samples) {
    for (const NamedTensor& input : entry.inputs) {
      const Tensor& tensor = model.subgraphs[entry.subgraph].tensors[input.tensor];
      Array& array = sample.emplace_back();
      array.Reset(tensor.quant.quantized() ? DType::kFloat32 : tensor.type, tensor.shape);
      if (array.type != DType::kFloat32) continue;
      for (float& value : array.As<float>()) value = normal(random);
    }
  }
  return samples;
}

}  // namespace tflq::testing
