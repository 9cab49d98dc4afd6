#ifndef TFLQ_TESTS_SUPPORT_MODEL_BUILDER_H_
#define TFLQ_TESTS_SUPPORT_MODEL_BUILDER_H_

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "graph/edit.h"

namespace tflq::testing {

// Builds a model in a test. Tensors and nodes go to the current subgraph.
class ModelBuilder {
 public:
  ModelBuilder() { model_.subgraphs.emplace_back(); }

  // Starts another subgraph and returns its index.
  int32_t NewSubgraph();
  void SwitchTo(int32_t subgraph) { current_ = subgraph; }
  Subgraph& graph() { return model_.subgraphs[current_]; }
  Tensor& tensor(int32_t index) { return graph().tensors[index]; }

  int32_t Input(std::string name, Shape shape, DType type = DType::kFloat32,
                QuantParams quant = {});
  int32_t Computed(Shape shape, DType type = DType::kFloat32, QuantParams quant = {});
  template <typename T>
  int32_t Constant(DType type, Shape shape, std::vector<T> values, QuantParams quant = {}) {
    Tensor constant = ConstantTensor(NextName(), type, std::move(shape), std::move(values));
    constant.quant = std::move(quant);
    return AddTensor(graph(), std::move(constant));
  }
  int32_t Floats(Shape shape, std::vector<float> values);
  int32_t Ints(Shape shape, std::vector<int32_t> values);
  // Normal values from the builder's own seeded generator.
  int32_t Random(Shape shape, float deviation = 0.3f);

  Node& AddNode(OpCode code, std::vector<int32_t> inputs, std::vector<int32_t> outputs,
                Attributes options = {});
  // Adds a node with one new output, and returns that.
  int32_t Op(OpCode code, std::vector<int32_t> inputs, Shape shape, Attributes options = {},
             DType type = DType::kFloat32, QuantParams quant = {});

  // Layers with random weights and biases; the convolutions have stride 1 and SAME padding.
  int32_t Dense(int32_t input, int32_t units, Activation activation = Activation::kNone);
  int32_t Conv(int32_t input, int32_t channels, int32_t window,
               Activation activation = Activation::kNone);
  int32_t Depthwise(int32_t input, int32_t window, Activation activation = Activation::kNone);

  void Output(int32_t tensor, std::string name = "");
  // A signature over the current subgraph's inputs and outputs, by their tensors' names.
  void AddSignature(std::string key);

  Model Build() const { return model_; }

 private:
  std::string NextName() { return "t" + std::to_string(next_name_++); }

  Model model_;
  int32_t current_ = 0;
  int next_name_ = 0;
  std::mt19937 random_{1};
};

}  // namespace tflq::testing

#endif  // TFLQ_TESTS_SUPPORT_MODEL_BUILDER_H_
