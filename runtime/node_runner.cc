#include "runtime/node_runner.h"

#include <cmath>

#include "graph/query.h"
#include "runtime/registry.h"
#include "runtime/session.h"

namespace tflq {
namespace {

class NoHost : public Host {
 public:
  absl::StatusOr<std::span<const TensorView* const>> Call(
      int32_t, std::span<const TensorView* const>) override {
    return Unsupported("subgraphs cannot be called here");
  }
  absl::Status CountIteration() override { return absl::OkStatus(); }
  int32_t StateHandle(const std::string&) override { return -1; }
  Array* State(int32_t) override { return nullptr; }
  void Probe(const Node&, int, std::span<const float>) override {}
};

bool Fits(const PreparedNode& prepared, const Node& node, std::span<const Slot> slots) {
  if (!prepared.kernel || prepared.used_values) return false;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] != kNoTensor &&
        slots[node.inputs[i]].view.shape != prepared.input_shapes[i]) {
      return false;
    }
  }
  return true;
}

// Kernels take a tensor's bytes to be its elements, one after another.
absl::Status CheckDense(const NodeSite& site) {
  for (const std::vector<int32_t>* side : {&site.node.inputs, &site.node.outputs}) {
    for (const int32_t index : *side) {
      if (index == kNoTensor) continue;
      const Tensor& tensor = site.graph.tensors[index];
      if (TypeBits(tensor.type) == 0) {
        return Unsupported("tensor '", tensor.name, "' has the type ", TypeName(tensor.type),
                           ", and tflq computes only with numbers");
      }
      const bool reads_sparse =
          site.node.code == OpCode::kDensify ||
          (site.node.code == OpCode::kFullyConnected && index == site.node.input(1) &&
           index != site.node.input(0) && index != site.node.input(2));
      TFLQ_ENSURE(!tensor.sparsity || reads_sparse, "it cannot read the sparse tensor '",
                  tensor.name, "'");
    }
  }
  return absl::OkStatus();
}

// Renumbers the node to match.
void CopyOperands(const Subgraph& from, Node& node, Subgraph& to) {
  for (std::vector<int32_t>* side : {&node.inputs, &node.outputs, &node.intermediates}) {
    for (int32_t& index : *side) {
      if (index == kNoTensor) continue;
      to.tensors.push_back(from.tensors[index]);
      index = static_cast<int32_t>(to.tensors.size()) - 1;
    }
  }
}

Slot SlotFor(const Tensor& tensor) {
  Slot slot;
  slot.view = {&tensor, tensor.type, tensor.shape, const_cast<uint8_t*>(tensor.data.data())};
  return slot;
}

}  // namespace

std::vector<Slot> MakeSlots(const Subgraph& graph) {
  std::vector<Slot> slots;
  slots.reserve(graph.tensors.size());
  for (const Tensor& tensor : graph.tensors) slots.push_back(SlotFor(tensor));
  return slots;
}

int64_t ConstantBytes(const Subgraph& graph, const Node& node) {
  int64_t bytes = 0;
  for (const int32_t input : node.inputs) {
    if (input != kNoTensor) bytes += std::ssize(graph.tensors[input].data);
  }
  return bytes;
}

void RoundToTrainedGrid(Slot& slot) {
  TensorView& view = slot.view;
  const std::optional<TrainedParams>& trained = view.tensor->trained;
  if (!trained || view.type != DType::kFloat32 || trained->quant.per_channel()) return;
  const auto [scale, zero_point] = trained->quant.affine();
  const IntegerBounds bounds = BoundsOf(trained->type);
  const Range steps = {static_cast<float>(bounds.lo - zero_point),
                       static_cast<float>(bounds.hi - zero_point)};
  // An input's values belong to the caller.
  const std::span<const float> values = view.Span<const float>();
  if (view.data != slot.planned) view.data = slot.storage.Reserve(view.bytes());
  for (size_t i = 0; i < values.size(); ++i) {
    view.As<float>()[i] = scale * steps.Clamp(std::round(values[i] / scale));
  }
}

absl::StatusOr<PreparedNode> PrepareNode(const NodeSite& site, std::span<Slot> slots,
                                         bool values_known) {
  PreparedNode prepared{.def = FindOp(site.node, site.options)};
  if (prepared.def == nullptr) return Unsupported("no kernel for ", OpName(site.node));
  PrepareContext context(site.model, site.graph, site.node, slots, site.options, values_known);
  const absl::Status dense = CheckDense(site);
  absl::StatusOr<Kernel> kernel = dense.ok() ? prepared.def->prepare(context) : dense;
  prepared.used_values = context.used_values();
  if (kernel.ok()) {
    prepared.kernel = *std::move(kernel);
  } else if (values_known || !prepared.used_values) {
    return Annotate(kernel.status(), Describe(site.graph, site.node));
  }
  for (const int32_t input : site.node.inputs) {
    prepared.input_shapes.push_back(input == kNoTensor ? Shape() : slots[input].view.shape);
  }
  prepared.output_shapes = context.TakeOutputShapes();
  return prepared;
}

NodeRunner::NodeRunner(Host* host) : host_(host) {}

int64_t NodeRunner::ScratchBytes() const {
  int64_t bytes = 0;
  for (const Storage& buffer : scratch_) bytes += static_cast<int64_t>(buffer.capacity());
  return bytes;
}

absl::Status NodeRunner::Run(const NodeSite& site, std::span<Slot> slots,
                             const PreparedNode& shared, PreparedNode& own) {
  const PreparedNode* prepared = &shared;
  if (!Fits(shared, site.node, slots)) {
    if (!Fits(own, site.node, slots)) {
      TFLQ_ASSIGN_OR_RETURN(own, PrepareNode(site, slots, /*values_known=*/true));
    }
    prepared = &own;
  }
  absl::Status status;
  for (size_t i = 0; i < site.node.outputs.size() && status.ok(); ++i) {
    status = slots[site.node.outputs[i]].Resize(prepared->output_shapes[i], site.options.limits);
  }
  if (status.ok()) {
    NoHost none;
    if (host_ == nullptr && prepared->def->stateful) {
      status = Unsupported("an operator with state cannot run by itself");
    } else {
      status = prepared->kernel(
          RunContext(site.node, slots, site.options, scratch_, host_ != nullptr ? *host_ : none));
    }
  }
  if (!status.ok()) return Annotate(status, Describe(site.graph, site.node));
  for (const int32_t output : site.node.outputs) RoundToTrainedGrid(slots[output]);
  return status;
}

absl::StatusOr<std::vector<Array>> EvaluateNode(const NodeSite& site,
                                                std::span<const Array* const> inputs) {
  // Only the node's own tensors get slots, or folding a graph would take quadratic time. Kernels
  // that look a tensor up by its index in the subgraph still need every index in place.
  bool needs_graph = false;
  for (const int32_t input : site.node.inputs) {
    needs_graph |= input != kNoTensor && site.graph.tensors[input].quant.blocks.has_value();
  }
  Subgraph small;
  Node node = site.node;
  if (!needs_graph) CopyOperands(site.graph, node, small);
  const Subgraph& graph = needs_graph ? site.graph : small;
  std::vector<Slot> slots = MakeSlots(graph);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] == kNoTensor) continue;
    TensorView& view = slots[node.inputs[i]].view;
    if (i < inputs.size() && inputs[i] != nullptr) {
      TFLQ_ENSURE(inputs[i]->type == view.type, Describe(graph, node), ": input ", i, " must be ",
                  TypeName(view.type));
      view.shape = inputs[i]->shape;
      view.data = const_cast<uint8_t*>(inputs[i]->bytes.data());
    }
    TFLQ_ENSURE(view.data != nullptr || view.size() == 0, Describe(graph, node), ": input ", i,
                " has no value");
    if (view.data == nullptr) view.data = slots[node.inputs[i]].storage.Reserve(0);
  }
  PreparedNode own;
  TFLQ_RETURN_IF_ERROR(NodeRunner().Run({site.model, graph, node, site.options}, slots, {}, own));
  std::vector<Array> outputs;
  for (const int32_t output : node.outputs) outputs.push_back(ToArray(slots[output].view));
  return outputs;
}

absl::StatusOr<std::vector<Array>> MoveLabels(const NodeSite& site,
                                              std::span<const Array* const> labels) {
  const Tensor& first = site.graph.tensors[site.node.outputs[0]];
  // A reshape's shape operand may be computed, as it is in models with an open batch size.
  if (site.node.code == OpCode::kReshape && labels[0]->As<float>().size() == first.size()) {
    return std::vector<Array>{{DType::kFloat32, first.shape, labels[0]->bytes}};
  }
  // Neither an activation nor trained rounding may touch the labels.
  Subgraph graph;
  Node node = site.node;
  if (node.options.Has("fused_activation_function"))
    node.options.Set("fused_activation_function", 0);
  CopyOperands(site.graph, node, graph);
  for (Tensor& tensor : graph.tensors) tensor.trained.reset();
  TFLQ_ASSIGN_OR_RETURN(std::vector<Array> moved,
                        EvaluateNode({site.model, graph, node, site.options}, labels));
  for (size_t i = 0; i < moved.size(); ++i) {
    TFLQ_ENSURE(
        moved[i].type == DType::kFloat32 && moved[i].shape == graph.tensors[node.outputs[i]].shape,
        "its shape is not the one in the file");
  }
  return moved;
}

}  // namespace tflq
