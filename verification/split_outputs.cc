#include "verification/split_outputs.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "graph/edit.h"

namespace tflq {
namespace {

constexpr std::string_view kSplitMetadata = "tflq_split_outputs";

// A record that does not fit the model is not read.
void Join(const SplitOutput& split, Model& model) {
  const absl::StatusOr<Entry> entry = FindEntry(model, split.signature);
  if (!entry.ok() || split.extents.empty()) return;
  Subgraph& graph = model.subgraphs[entry->subgraph];
  std::vector<NamedTensor> parts;
  Node join = {.code = OpCode::kConcatenation,
               .options = Attributes("ConcatenationOptions").Set("axis", split.axis)};
  int64_t extent = 0;
  for (size_t i = 0; i < split.extents.size(); ++i) {
    const auto part = std::ranges::find(entry->outputs, split.PartName(i), &NamedTensor::name);
    if (part == entry->outputs.end()) return;
    const Tensor stored = graph.tensors[parts.emplace_back(*part).tensor];
    if (static_cast<size_t>(split.axis) >= stored.shape.size()) return;
    extent += stored.shape[split.axis];
    join.inputs.push_back(part->tensor);
    if (stored.type == DType::kFloat32) continue;
    join.inputs.back() =
        AddTensor(graph, TensorLike(stored, stored.name + "/real", DType::kFloat32));
    graph.nodes.push_back(
        {.code = OpCode::kDequantize, .inputs = {part->tensor}, .outputs = {join.inputs.back()}});
  }
  Tensor whole = TensorLike(graph.tensors[join.inputs[0]], split.name, DType::kFloat32);
  whole.shape[split.axis] = static_cast<int32_t>(std::min<int64_t>(extent, INT32_MAX));
  if (!whole.shape_signature.empty()) whole.shape_signature[split.axis] = whole.shape[split.axis];
  join.outputs = {AddTensor(graph, std::move(whole))};
  ReplaceOutputs(*entry, parts, std::array{NamedTensor{split.name, join.outputs[0]}}, model);
  graph.nodes.push_back(std::move(join));
}

}  // namespace

void StoreSplitOutputs(std::span<const SplitOutput> outputs, Model& model) {
  nlohmann::json records;
  for (const SplitOutput& output : outputs) {
    records.push_back({{"signature", output.signature},
                       {"output", output.name},
                       {"axis", output.axis},
                       {"extents", output.extents}});
  }
  const std::string text = records.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  model.metadata.push_back(
      {std::string(kSplitMetadata), Bytes::Of(std::vector<char>(text.begin(), text.end()))});
}

bool HasSplitOutputs(const Model& model) {
  return std::ranges::count(model.metadata, kSplitMetadata, &Metadata::name) > 0;
}

void ReplaceOutputs(const Entry& entry, std::span<const NamedTensor> old,
                    std::span<const NamedTensor> others, Model& model) {
  const auto replace = [&](auto& list, auto tensor_of, auto make) {
    const auto first = std::ranges::find(list, old[0].tensor, tensor_of);
    std::ranges::transform(others, std::inserter(list, first), make);
    for (const NamedTensor& gone : old)
      std::erase_if(list, [&](auto& end) { return std::invoke(tensor_of, end) == gone.tensor; });
  };
  replace(model.subgraphs[entry.subgraph].outputs, std::identity(), &NamedTensor::tensor);
  for (Signature& signature : model.signatures) {
    if (signature.subgraph == entry.subgraph)
      replace(signature.outputs, &NamedTensor::tensor, std::identity());
  }
}

Model WithJoinedOutputs(Model model) {
  const auto stored = std::ranges::find(model.metadata, kSplitMetadata, &Metadata::name);
  if (stored == model.metadata.end()) return model;
  const Bytes text = stored->data;
  model.metadata.erase(stored);
  try {
    for (const auto& record : nlohmann::json::parse(text.span().begin(), text.span().end())) {
      Join({record.at("signature"), record.at("output"), record.at("axis"), record.at("extents")},
           model);
    }
  } catch (const nlohmann::json::exception&) {
    // The outputs then do not match those of the reference, which is reported.
  }
  return model;
}

}  // namespace tflq
