#include "graph/validate.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "graph/query.h"
#include "graph/sparsity.h"

namespace tflq {
namespace {

template <typename T>
bool IsIndex(int64_t index, const std::vector<T>& list) {
  return index >= 0 && index < list.size();
}

absl::Status CheckShape(const Tensor& tensor, const Limits& limits) {
  if (std::cmp_greater(tensor.shape.size(), limits.rank)) {
    return OverLimit("its rank of ", tensor.shape.size(), " is over the limit of ", limits.rank,
                     "; raise " TFLQ_OPTION(limit) " rank if that is meant");
  }
  // A zero extent must not hide huge ones, which kernels would still loop over.
  Shape extents = tensor.shape;
  for (int32_t& extent : extents) {
    TFLQ_ENSURE(extent >= 0, "its shape ", ShapeText(tensor.shape), " has a negative extent");
    extent = std::max(extent, 1);
  }
  TFLQ_ENSURE(tensor.shape_signature.empty() || tensor.shape_signature.size() == extents.size(),
              "its shape and its shape signature differ in rank");
  const bool stored = tensor.is_constant() && !tensor.sparsity && TypeBits(tensor.type) != 0;
  const int64_t count = NumElements(extents);
  if (!stored && tensor.external_buffer == 0 &&
      std::max(count, ByteSize(tensor.type, count)) > limits.tensor_bytes) {
    return OverLimit(
        "its shape ", ShapeText(tensor.shape), " is over the limit of ", limits.tensor_bytes,
        " bytes for one tensor; raise " TFLQ_OPTION(limit) " tensor-bytes if that is meant");
  }
  return absl::OkStatus();
}

absl::Status CheckData(const Tensor& tensor) {
  TFLQ_ENSURE(!tensor.is_variable || !tensor.is_constant(), "it is both state and a constant");
  if (!tensor.is_constant() || TypeBits(tensor.type) == 0) return absl::OkStatus();
  int64_t count = tensor.size();
  if (tensor.sparsity) {
    TFLQ_ASSIGN_OR_RETURN(count, CountStoredValues(*tensor.sparsity, tensor.shape));
  }
  const int64_t needed = ByteSize(tensor.type, count);
  TFLQ_ENSURE(needed == tensor.data.size(), "its buffer has ", tensor.data.size(), " bytes, but ",
              TypeName(tensor.type), " ", ShapeText(tensor.shape), " needs ", needed);
  return absl::OkStatus();
}

absl::Status CheckAffine(const Tensor& tensor) {
  const QuantParams& quant = tensor.quant;
  if (quant.scale.empty()) return absl::OkStatus();
  TFLQ_ENSURE(quant.scale.size() == quant.zero_point.size(), "it has ", quant.scale.size(),
              " scales and ", quant.zero_point.size(), " zero points");
  for (size_t i = 0; i < quant.scale.size(); ++i) {
    TFLQ_ENSURE(std::isfinite(quant.scale[i]) && quant.scale[i] >= 0, "it has the scale ",
                quant.scale[i]);
    TFLQ_ENSURE(std::in_range<int32_t>(quant.zero_point[i]), "it has the zero point ",
                quant.zero_point[i]);
  }
  TFLQ_ENSURE(!quant.per_channel() || (IsIndex(quant.axis, tensor.shape) &&
                                       tensor.shape[quant.axis] == quant.scale.size()),
              "its ", quant.scale.size(), " scales do not fit axis ", quant.axis, " of ",
              ShapeText(tensor.shape));
  return absl::OkStatus();
}

absl::Status CheckBlocks(const Subgraph& graph, const Tensor& tensor) {
  if (!tensor.quant.blocks) return absl::OkStatus();
  const BlockScales& blocks = *tensor.quant.blocks;
  if (blocks.axes) {
    for (const int32_t axis : *blocks.axes) {
      TFLQ_ENSURE(IsIndex(axis, tensor.shape), "it has scales along the missing axis ", axis);
    }
  } else {
    TFLQ_ENSURE(blocks.block_size > 0 && !tensor.shape.empty() &&
                    tensor.shape.back() % blocks.block_size == 0,
                "blocks of ", blocks.block_size, " do not divide ", ShapeText(tensor.shape));
  }
  TFLQ_ENSURE(blocks.scales != kNoTensor, "it has blocks without scales");
  for (const int32_t index : {blocks.scales, blocks.zero_points}) {
    if (index == kNoTensor) continue;
    TFLQ_ENSURE(IsIndex(index, graph.tensors) && !graph.tensors[index].quant.blocks, "tensor ",
                index, " cannot hold the parameters of its blocks");
    const Tensor& held = graph.tensors[index];
    TFLQ_ENSURE(blocks.axes || held.size() == tensor.size() / blocks.block_size, "'", held.name,
                "' does not have one value for each of its blocks");
  }
  return absl::OkStatus();
}

absl::Status CheckTensor(const Subgraph& graph, const Tensor& tensor, const Limits& limits) {
  if (static_cast<uint8_t>(tensor.type) > static_cast<uint8_t>(DType::kFloat8E5M2)) {
    return Unsupported("it has element type ", static_cast<int>(tensor.type),
                       ", which this version of tflq does not know");
  }
  TFLQ_RETURN_IF_ERROR(CheckShape(tensor, limits));
  TFLQ_RETURN_IF_ERROR(CheckData(tensor));
  TFLQ_RETURN_IF_ERROR(CheckAffine(tensor));
  return CheckBlocks(graph, tensor);
}

// Follows which tensors have a value, in the order of execution.
class Dataflow {
 public:
  explicit Dataflow(const Subgraph& graph) : graph_(graph), written_(graph.tensors.size()) {}

  absl::Status CheckIndex(int32_t index) const {
    TFLQ_ENSURE(IsIndex(index, graph_.tensors), "it names tensor ", index,
                ", but the subgraph has ", graph_.tensors.size());
    return absl::OkStatus();
  }

  absl::Status Read(int32_t index) {
    TFLQ_RETURN_IF_ERROR(CheckIndex(index));
    const Tensor& tensor = graph_.tensors[index];
    TFLQ_ENSURE(written_[index] || tensor.is_constant() || tensor.is_variable ||
                    tensor.external_buffer != 0 || tensor.size() == 0,
                "tensor '", tensor.name, "' is read before anything writes it");
    // From here on an empty tensor counts as a constant, which nothing may write.
    written_[index] = true;
    return absl::OkStatus();
  }

  absl::Status Write(int32_t index) {
    TFLQ_RETURN_IF_ERROR(CheckIndex(index));
    const Tensor& tensor = graph_.tensors[index];
    TFLQ_ENSURE(!tensor.is_constant() && !tensor.sparsity && tensor.external_buffer == 0,
                "tensor '", tensor.name, "' is a constant and cannot be written");
    TFLQ_ENSURE(!written_[index], "tensor '", tensor.name, "' already has a value");
    written_[index] = true;
    return absl::OkStatus();
  }

  absl::Status Run(const Node& node) {
    for (const int32_t input : node.inputs) {
      if (input != kNoTensor) TFLQ_RETURN_IF_ERROR(Read(input));
    }
    for (const int32_t index : node.intermediates) TFLQ_RETURN_IF_ERROR(CheckIndex(index));
    for (const int32_t output : node.outputs) {
      TFLQ_RETURN_IF_ERROR(Write(output));
      TFLQ_ENSURE(!graph_.tensors[output].is_variable, "its output is marked as state");
    }
    return absl::OkStatus();
  }

 private:
  const Subgraph& graph_;
  std::vector<bool> written_;
};

absl::Status CheckSubgraph(const Model& model, const Subgraph& graph, const Limits& limits) {
  for (const Tensor& tensor : graph.tensors) {
    const absl::Status status = CheckTensor(graph, tensor, limits);
    if (!status.ok()) return Annotate(status, Cat("tensor '", tensor.name, "'"));
  }
  Dataflow flow(graph);
  for (const int32_t input : graph.inputs) {
    TFLQ_RETURN_IF_ERROR(Annotate(flow.Write(input), "the list of inputs"));
  }
  for (const Node& node : graph.nodes) {
    const absl::Status status = flow.Run(node);
    if (!status.ok()) return Annotate(status, Describe(graph, node));
    for (const int32_t called : CalledSubgraphs(node)) {
      TFLQ_ENSURE(IsIndex(called, model.subgraphs), Describe(graph, node), " calls subgraph ",
                  called, ", but the model has ", model.subgraphs.size());
    }
  }
  for (const int32_t output : graph.outputs) {
    TFLQ_RETURN_IF_ERROR(Annotate(flow.Read(output), "the list of outputs"));
  }
  return absl::OkStatus();
}

// Peels off subgraphs whose callers are all done; what is left over lies on a cycle or behind one.
absl::Status CheckCalls(const Model& model, const Limits& limits) {
  const size_t count = model.subgraphs.size();
  std::vector<std::vector<int32_t>> callees(count);
  std::vector<int64_t> callers(count);
  for (size_t s = 0; s < count; ++s) {
    for (const Node& node : model.subgraphs[s].nodes) {
      for (const int32_t called : CalledSubgraphs(node)) {
        callees[s].push_back(called);
        ++callers[called];
      }
    }
  }
  std::vector<int32_t> order;
  for (int32_t s = 0; s < count; ++s) {
    if (callers[s] == 0) order.push_back(s);
  }
  std::vector<int64_t> depth(count);
  for (size_t next = 0; next < order.size(); ++next) {
    const int32_t caller = order[next];
    if (depth[caller] > limits.subgraph_depth) {
      return OverLimit("subgraph calls nest deeper than the limit of ", limits.subgraph_depth,
                       "; raise " TFLQ_OPTION(limit) " subgraph-depth if that is meant");
    }
    for (const int32_t called : callees[caller]) {
      depth[called] = std::max(depth[called], depth[caller] + 1);
      if (--callers[called] == 0) order.push_back(called);
    }
  }
  if (order.size() == count) return absl::OkStatus();
  return Unsupported("a subgraph calls itself, directly or through others");
}

absl::Status CheckSignature(const Model& model, const Signature& signature) {
  TFLQ_ENSURE(IsIndex(signature.subgraph, model.subgraphs), "it names subgraph ",
              signature.subgraph, ", but the model has ", model.subgraphs.size());
  const Subgraph& graph = model.subgraphs[signature.subgraph];
  std::set<int32_t> unnamed(graph.inputs.begin(), graph.inputs.end());
  for (const NamedTensor& input : signature.inputs) {
    TFLQ_ENSURE(unnamed.erase(input.tensor) == 1, "'", input.name,
                "' is not an input of its subgraph, or has two names");
  }
  TFLQ_ENSURE(unnamed.empty(), "it has no name for the input '",
              graph.tensors[*unnamed.begin()].name, "'");
  const std::set<int32_t> outputs(graph.outputs.begin(), graph.outputs.end());
  for (const NamedTensor& output : signature.outputs) {
    TFLQ_ENSURE(outputs.contains(output.tensor), "'", output.name,
                "' is not an output of its subgraph");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Validate(const Model& model, const Limits& limits) {
  TFLQ_ENSURE(!model.subgraphs.empty(), "the model has no subgraph");
  for (size_t s = 0; s < model.subgraphs.size(); ++s) {
    const absl::Status status = CheckSubgraph(model, model.subgraphs[s], limits);
    if (!status.ok()) return s == 0 ? status : Annotate(status, Cat("subgraph ", s));
  }
  std::set<std::string_view> keys;
  for (const Signature& signature : model.signatures) {
    TFLQ_ENSURE(keys.insert(signature.key).second, "two signatures are called '", signature.key,
                "'");
    TFLQ_RETURN_IF_ERROR(
        Annotate(CheckSignature(model, signature), Cat("signature '", signature.key, "'")));
  }
  return CheckCalls(model, limits);
}

}  // namespace tflq
