#include <algorithm>

#include "converter/normalize/common.h"
#include "converter/normalize/normalize.h"
#include "graph/edit.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// Entries that describe the graph as it was. No runtime needs one: without control dependencies it
// keeps operators with effects in the file's order, and without a memory plan it makes its own.
constexpr std::string_view kStaleMetadata[] = {"min_runtime_version", "CONVERSION_METADATA",
                                               "OfflineMemoryAllocation",
                                               "model_control_dependencies", "debug_metadata"};

template <typename Predicate>
bool AnyOperand(const Subgraph& graph, const Node& node, const Predicate& holds) {
  const auto test = [&](int32_t t) { return t != kNoTensor && holds(graph.tensors[t]); };
  return std::ranges::any_of(node.inputs, test) || std::ranges::any_of(node.outputs, test);
}

// The least version that the node's tensor types call for.
int VersionForTypes(const Subgraph& graph, const Node& node, const OpDef& def) {
  const bool quantized = AnyOperand(graph, node, IsQuantized);
  const auto narrow_float = [](const Tensor& tensor) { return IsNarrowFloat(tensor.type); };
  if (def.version != nullptr && (quantized || AnyOperand(graph, node, narrow_float))) {
    return def.version(graph, node);
  }
  if (!quantized) return 1;
  const auto wide = [](const Tensor& t) { return t.type == DType::kInt16 && IsQuantized(t); };
  return AnyOperand(graph, node, wide) ? def.versions.int16 : def.versions.int8;
}

}  // namespace

// The float node's version already covers what its options demand.
int VersionOf(const Subgraph& graph, const Node& node, const OpDef& def) {
  return std::max(node.version, VersionForTypes(graph, node, def));
}

void FinishModel(Model& model, const RuntimeOptions& options) {
  RemoveUnusedTensors(model);
  bool quantized = false;
  for (Subgraph& graph : model.subgraphs) {
    graph.debug_metadata_index = -1;
    quantized = quantized || std::ranges::any_of(graph.tensors, IsQuantized);
    for (Node& node : graph.nodes) {
      node.debug_metadata_index = -1;
      if (const OpDef* def = FindOp(node, options)) {
        node.version = VersionOf(graph, node, *def);
      }
    }
  }
  std::erase_if(model.metadata, [&](const Metadata& entry) {
    return std::ranges::count(kStaleMetadata, entry.name) > 0 ||
           (quantized && entry.name == "reduced_precision_support");
  });
}

}  // namespace tflq
