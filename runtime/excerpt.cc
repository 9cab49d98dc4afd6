#include "runtime/excerpt.h"

#include <map>

namespace tflq {
namespace {

template <typename T>
void FillWith(std::span<const float> values, Array& array) {
  size_t next = 0;
  for (T& element : array.As<T>()) {
    element = static_cast<T>(values[next]);
    if (++next == values.size()) next = 0;
  }
}

}  // namespace

absl::StatusOr<Excerpt> Excerpt::Of(const Subgraph& graph, std::vector<Node> nodes,
                                    const std::vector<int32_t>& inputs,
                                    const std::vector<int32_t>& outputs,
                                    const RuntimeOptions& options) {
  Model model;
  Subgraph& part = model.subgraphs.emplace_back();
  std::map<int32_t, int32_t> places = {{kNoTensor, kNoTensor}};
  const auto place = [&](int32_t tensor) {
    const auto [found, added] =
        places.try_emplace(tensor, static_cast<int32_t>(part.tensors.size()));
    if (added) part.tensors.push_back(graph.tensors[tensor]);
    return found->second;
  };
  const auto at_hand = [&](int32_t t) {
    return places.contains(t) || graph.tensors[t].is_constant();
  };
  for (const int32_t input : inputs) part.inputs.push_back(place(input));
  for (Node& node : nodes) {
    TFLQ_ENSURE(CalledSubgraphs(node).empty() && node.intermediates.empty() &&
                    std::ranges::all_of(node.inputs, at_hand),
                OpName(node), " needs more than an excerpt has");
    std::ranges::transform(node.inputs, node.inputs.begin(), place);
    std::ranges::transform(node.outputs, node.outputs.begin(), place);
  }
  TFLQ_ENSURE(std::ranges::all_of(outputs, at_hand), "an excerpt lacks one of its outputs");
  for (const int32_t output : outputs) part.outputs.push_back(place(output));
  part.nodes = std::move(nodes);

  Excerpt excerpt;
  excerpt.entry_ = Entries(model).front();
  RuntimeOptions own = options;
  own.fed_back.clear();
  TFLQ_ASSIGN_OR_RETURN(excerpt.program_, Program::Create(std::move(model), std::move(own)));
  return excerpt;
}

absl::StatusOr<std::vector<std::vector<float>>> Excerpt::Run(std::span<const Array> inputs) const {
  Session session(program_);
  TFLQ_RETURN_IF_ERROR(session.Run(entry_, inputs));
  std::vector<std::vector<float>> outputs(entry_.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) ToReal(session.Output(entry_, i), outputs[i]);
  return outputs;
}

Array ArrayFor(const Tensor& tensor, std::span<const float> values) {
  Array array;
  array.Reset(tensor.type, tensor.shape);
  if (tensor.type == DType::kFloat32) FillWith<float>(values, array);
  if (tensor.type == DType::kInt32) FillWith<int32_t>(values, array);
  if (tensor.type == DType::kInt64) FillWith<int64_t>(values, array);
  if (tensor.type == DType::kBool) FillWith<uint8_t>(values, array);
  return array;
}

}  // namespace tflq
