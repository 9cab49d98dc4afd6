#include <algorithm>

#include "converter/normalize/common.h"
#include "converter/normalize/passes.h"
#include "graph/query.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// Operators that may meet a quantized tensor in a model that computes in float.
bool OnlyConverts(const Node& node, const OpDef& def) {
  return node.code == OpCode::kQuantize || node.code == OpCode::kDequantize ||
         node.code == OpCode::kCast || def.flow == Flow::kShapeOnly;
}

// A kernel whose input turns out empty does not look at its bias, but quantizing does.
absl::Status CheckBiasSize(const Subgraph& graph, const Node& node, const OpDef& def) {
  const int32_t weights = node.input(def.weights.input);
  const int32_t bias = node.input(def.weights.bias);
  if (weights == kNoTensor || bias == kNoTensor || !graph.tensors[weights].is_constant() ||
      !graph.tensors[bias].is_constant()) {
    return absl::OkStatus();
  }
  const Shape& shape = graph.tensors[weights].shape;
  TFLQ_ENSURE(
      def.weights.axis < shape.size() && graph.tensors[bias].size() == shape[def.weights.axis],
      Describe(graph, node), ": the bias ", ShapeText(graph.tensors[bias].shape),
      " does not fit the weights ", ShapeText(shape));
  return absl::OkStatus();
}

}  // namespace

absl::Status RefuseUnreadableConstants(const Model& model) {
  for (const Metadata& entry : model.metadata) {
    if (entry.name != "COMPRESSION_METADATA") continue;
    return Unsupported("the model's constants are compressed for TFLite Micro ",
                       "(COMPRESSION_METADATA); quantize the model from before that step");
  }
  for (const Subgraph& graph : model.subgraphs) {
    for (const Tensor& tensor : graph.tensors) {
      if (tensor.external_buffer == 0) continue;
      return Unsupported("the values of tensor '", tensor.name,
                         "' are in another file; export the model with its weights inside");
    }
  }
  return absl::OkStatus();
}

absl::Status RefuseMistypedLayers(const Model& model, const RuntimeOptions& options) {
  for (const Subgraph& graph : model.subgraphs) {
    for (const Node& node : graph.nodes) {
      const OpDef& def = *FindOp(node, options);
      if (def.weights.bias < 0 || node.outputs.empty()) continue;
      // The kernel checks these too, but not where it has nothing to compute.
      std::vector<int32_t> operands = DataInputs(node, def);
      operands.push_back(node.outputs[0]);
      const auto is_float = [&](int32_t t) { return graph.tensors[t].type == DType::kFloat32; };
      if (std::ranges::none_of(operands, is_float)) continue;
      operands.insert(operands.end(),
                      {node.input(def.weights.input), node.input(def.weights.bias)});
      for (const int32_t operand : operands) {
        if (operand == kNoTensor) continue;
        const Tensor& tensor = graph.tensors[operand];
        TFLQ_ENSURE(tensor.type == DType::kFloat32 || IsQuantized(tensor), Describe(graph, node),
                    " computes in float32, but its operand '", tensor.name, "' is ",
                    TypeName(tensor.type));
      }
      TFLQ_RETURN_IF_ERROR(CheckBiasSize(graph, node, def));
    }
  }
  return absl::OkStatus();
}

std::vector<int32_t> FindIntegerNodes(const Subgraph& graph, const RuntimeOptions& options) {
  // Constants, and what is copied out of them, such as the rows of an embedding table.
  std::vector<bool> stored;
  stored.reserve(graph.tensors.size());
  for (const Tensor& tensor : graph.tensors) stored.push_back(tensor.is_constant());
  const auto computed_integer = [&](int32_t t) {
    return t != kNoTensor && !stored[t] && IsQuantized(graph.tensors[t]);
  };
  std::vector<int32_t> found;
  for (int32_t n = 0; n < graph.nodes.size(); ++n) {
    const Node& node = graph.nodes[n];
    const OpDef& def = *FindOp(node, options);
    const bool copies = def.flow == Flow::kCopy || node.code == OpCode::kDensify;
    if (copies &&
        std::ranges::all_of(DataInputs(node, def), [&](int32_t t) { return stored[t]; })) {
      for (const int32_t output : node.outputs) stored[output] = true;
    }
    if (!OnlyConverts(node, def) && (std::ranges::any_of(node.inputs, computed_integer) ||
                                     std::ranges::any_of(node.outputs, computed_integer))) {
      found.push_back(n);
    }
  }
  return found;
}

absl::Status RefuseIntegerModel(const Model& model, const RuntimeOptions& options) {
  for (const Subgraph& graph : model.subgraphs) {
    const std::vector<int32_t> found = FindIntegerNodes(graph, options);
    if (found.empty()) continue;
    return Unsupported("the model is already quantized: ", Describe(graph, graph.nodes[found[0]]),
                       " computes in integers. Start from the float model, or judge this one ",
                       "against it with the verify command. For TFLite Micro, " TFLQ_OPTION(
                           max_arena) " rearranges such a model");
  }
  return absl::OkStatus();
}

}  // namespace tflq
