#include "tests/support/model_builder.h"

namespace tflq::testing {
namespace {

Attributes WindowOptions(std::string table, Activation activation) {
  return Attributes(std::move(table))
      .Set("padding", static_cast<int64_t>(Padding::kSame))
      .Set("stride_w", 1)
      .Set("stride_h", 1)
      .Set("dilation_w_factor", 1)
      .Set("dilation_h_factor", 1)
      .Set("fused_activation_function", static_cast<int64_t>(activation));
}

}  // namespace

int32_t ModelBuilder::NewSubgraph() {
  model_.subgraphs.emplace_back();
  return current_ = static_cast<int32_t>(model_.subgraphs.size()) - 1;
}

int32_t ModelBuilder::Input(std::string name, Shape shape, DType type, QuantParams quant) {
  const int32_t index = Computed(std::move(shape), type, std::move(quant));
  tensor(index).name = std::move(name);
  graph().inputs.push_back(index);
  return index;
}

int32_t ModelBuilder::Computed(Shape shape, DType type, QuantParams quant) {
  return AddTensor(graph(), {.name = NextName(),
                             .type = type,
                             .shape = std::move(shape),
                             .has_rank = true,
                             .quant = std::move(quant)});
}

int32_t ModelBuilder::Floats(Shape shape, std::vector<float> values) {
  return Constant(DType::kFloat32, std::move(shape), std::move(values));
}

int32_t ModelBuilder::Ints(Shape shape, std::vector<int32_t> values) {
  return Constant(DType::kInt32, std::move(shape), std::move(values));
}

int32_t ModelBuilder::Random(Shape shape, float deviation) {
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> values(NumElements(shape));
  for (float& value : values) value = normal(random_);
  return Floats(std::move(shape), std::move(values));
}

Node& ModelBuilder::AddNode(OpCode code, std::vector<int32_t> inputs, std::vector<int32_t> outputs,
                            Attributes options) {
  return graph().nodes.emplace_back(Node{.code = code,
                                         .inputs = std::move(inputs),
                                         .outputs = std::move(outputs),
                                         .options = std::move(options)});
}

int32_t ModelBuilder::Op(OpCode code, std::vector<int32_t> inputs, Shape shape, Attributes options,
                         DType type, QuantParams quant) {
  const int32_t output = Computed(std::move(shape), type, std::move(quant));
  AddNode(code, std::move(inputs), {output}, std::move(options));
  return output;
}

int32_t ModelBuilder::Dense(int32_t input, int32_t units, Activation activation) {
  Shape shape = tensor(input).shape;
  const int32_t weights = Random({units, shape.back()});
  shape.back() = units;
  return Op(OpCode::kFullyConnected, {input, weights, Random({units})}, shape,
            Attributes("FullyConnectedOptions")
                .Set("fused_activation_function", static_cast<int64_t>(activation))
                .Set("keep_num_dims", int64_t{shape.size() != 2}));
}

int32_t ModelBuilder::Conv(int32_t input, int32_t channels, int32_t window, Activation activation) {
  Shape shape = tensor(input).shape;
  const int32_t weights = Random({channels, window, window, shape.back()});
  shape.back() = channels;
  return Op(OpCode::kConv2D, {input, weights, Random({channels})}, shape,
            WindowOptions("Conv2DOptions", activation));
}

int32_t ModelBuilder::Depthwise(int32_t input, int32_t window, Activation activation) {
  const Shape shape = tensor(input).shape;
  return Op(OpCode::kDepthwiseConv2D,
            {input, Random({1, window, window, shape.back()}), Random({shape.back()})}, shape,
            WindowOptions("DepthwiseConv2DOptions", activation).Set("depth_multiplier", 1));
}

void ModelBuilder::Output(int32_t index, std::string name) {
  if (!name.empty()) tensor(index).name = std::move(name);
  graph().outputs.push_back(index);
}

void ModelBuilder::AddSignature(std::string key) {
  Signature signature{std::move(key), current_};
  for (const int32_t t : graph().inputs) signature.inputs.push_back({tensor(t).name, t});
  for (const int32_t t : graph().outputs) signature.outputs.push_back({tensor(t).name, t});
  model_.signatures.push_back(std::move(signature));
}

}  // namespace tflq::testing
