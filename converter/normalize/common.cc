#include "converter/normalize/common.h"

#include <set>

#include "graph/edit.h"

namespace tflq {

bool IsIdentity(const Subgraph& graph, const Node& node) {
  if (node.code != OpCode::kCast) return false;
  const Tensor& from = graph.tensors[node.inputs[0]];
  const Tensor& to = graph.tensors[node.outputs[0]];
  return from.type == to.type && from.quant.scale == to.quant.scale &&
         from.quant.zero_point == to.quant.zero_point;
}

bool IsQuantized(const Tensor& tensor) {
  // Old converters left scales on float tensors and on indices, where they mean nothing.
  return tensor.quant.quantized() && BoundsOf(tensor.type).hi != 0 && TypeBits(tensor.type) <= 16;
}

bool IsNarrowFloat(DType type) { return type == DType::kFloat16 || type == DType::kBfloat16; }

std::vector<int32_t> DataInputs(const Node& node, const OpDef& def) {
  std::vector<int32_t> inputs;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] != kNoTensor && HasInput(def.data_inputs, i)) {
      inputs.push_back(node.inputs[i]);
    }
  }
  return inputs;
}

int64_t ConstantBytes(const Model& model) {
  std::set<const uint8_t*> seen;
  int64_t bytes = 0;
  for (const Subgraph& graph : model.subgraphs) {
    for (const Tensor& tensor : graph.tensors) {
      if (seen.insert(tensor.data.data()).second) bytes += static_cast<int64_t>(tensor.data.size());
    }
  }
  return bytes;
}

}  // namespace tflq
