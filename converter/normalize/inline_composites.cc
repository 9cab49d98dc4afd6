#include <algorithm>
#include <utility>

#include "converter/normalize/common.h"
#include "converter/normalize/passes.h"
#include "graph/edit.h"
#include "graph/query.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// Composites that call composites can multiply a small file without bound.
constexpr int64_t kMostCopiedBytes = int64_t{256} << 20;

// About what a copy takes. Constants share their bytes.
int64_t Footprint(const Subgraph& graph, size_t name_prefix) {
  size_t bytes = 0;
  for (const Tensor& tensor : graph.tensors) {
    const QuantParams& quant = tensor.quant;
    bytes +=
        sizeof(Tensor) + name_prefix + tensor.name.size() +
        8 * (quant.scale.size() + quant.zero_point.size() + quant.min.size() + quant.max.size());
    if (!tensor.sparsity) continue;
    for (const SparseDimension& level : tensor.sparsity->dimensions) {
      bytes += 4 * (level.segments.size() + level.indices.size());
    }
  }
  const auto size_of = []<typename T>(const T& value) -> size_t {
    if constexpr (std::is_arithmetic_v<T>) {
      return sizeof(Attributes::Field);
    } else {
      return sizeof(Attributes::Field) + value.size() * sizeof(value[0]);
    }
  };
  for (const Node& node : graph.nodes) {
    bytes += sizeof(Node) + node.custom_name.size() +
             4 * (node.inputs.size() + node.outputs.size() + node.intermediates.size());
    for (const Attributes::Field& field : node.options.fields()) {
      bytes += std::visit(size_of, field.second);
    }
  }
  return static_cast<int64_t>(bytes);
}

absl::Status CheckCall(const Subgraph& graph, const Node& call, const Subgraph& body) {
  const auto same_type = [&](int32_t outer, int32_t inner) {
    return outer != kNoTensor && graph.tensors[outer].type == body.tensors[inner].type;
  };
  TFLQ_ENSURE(std::ranges::equal(call.inputs, body.inputs, same_type) &&
                  std::ranges::equal(call.outputs, body.outputs, same_type),
              "its operands do not match those of its decomposition");
  if (std::ranges::any_of(body.tensors, &Tensor::is_variable)) {
    return Unsupported("its decomposition holds state; export the model without this composite");
  }
  return absl::OkStatus();
}

// A part of a decomposition, as a step of the composite or of its output.
Origin InnerOrigin(const Origin& outer, const Origin& inner) {
  return outer.known() ? outer.Step(Cat(inner.index)).Step(inner.step) : inner;
}

void Splice(GraphEditor& editor, int32_t id, const Subgraph& body, const std::string& prefix) {
  Subgraph& graph = editor.graph();
  const Node& call = editor.node(id);
  const Tensor owner = call.outputs.empty() ? Tensor() : graph.tensors[call.outputs[0]];
  std::vector<int32_t> outer(body.tensors.size(), kNoTensor);
  for (size_t i = 0; i < body.inputs.size(); ++i) outer[body.inputs[i]] = call.inputs[i];
  const UseIndex uses(body);
  for (size_t i = 0; i < body.outputs.size(); ++i) {
    const int32_t inner = body.outputs[i];
    if (uses.producer[inner] >= 0 && outer[inner] == kNoTensor) outer[inner] = call.outputs[i];
  }
  const size_t first_new = graph.tensors.size();
  for (size_t t = 0; t < body.tensors.size(); ++t) {
    if (outer[t] != kNoTensor) continue;
    outer[t] = AddTensor(graph, body.tensors[t]);
    graph.tensors.back().name.insert(0, prefix);
    graph.tensors.back().origin = InnerOrigin(owner.origin, body.tensors[t].origin);
  }
  const auto renumber = [&](int32_t& index) {
    if (index != kNoTensor) index = outer[index];
  };
  for (Tensor& tensor : std::span(graph.tensors).subspan(first_new)) {
    if (!tensor.quant.blocks) continue;
    renumber(tensor.quant.blocks->scales);
    renumber(tensor.quant.blocks->zero_points);
  }
  const auto region = static_cast<int32_t>(graph.regions.size());
  graph.regions.push_back({"composite", owner.name});
  for (Node node : body.nodes) {
    for (std::vector<int32_t>* side : {&node.inputs, &node.outputs, &node.intermediates}) {
      std::ranges::for_each(*side, renumber);
    }
    node.absorbed.push_back(node.origin);
    node.origin = InnerOrigin(call.origin, node.origin);
    node.region = region;
    editor.InsertBefore(id, std::move(node));
  }
  for (size_t i = 0; i < body.outputs.size(); ++i) {
    if (outer[body.outputs[i]] == call.outputs[i]) continue;
    Node copy = Identity(outer[body.outputs[i]]);
    copy.outputs = {call.outputs[i]};
    copy.origin = call.origin.Step(Cat("output", i));
    copy.region = region;
    editor.InsertBefore(id, std::move(copy));
  }
  editor.Erase(id);
}

// A constant, or one that is only widened or rearranged.
bool StemsFromConstant(const GraphEditor& editor, int32_t tensor) {
  for (int step = 0; step < 4 && editor.producer(tensor) >= 0; ++step) {
    tensor = editor.node(editor.producer(tensor)).input(0);
    if (tensor == kNoTensor) return false;
  }
  return editor.tensor(tensor).is_constant();
}

// Such weights are no constants in the decomposition, so they could not be quantized there.
bool IsHandedWeights(const GraphEditor& editor, const Node& call, const Subgraph& body,
                     const RuntimeOptions& runtime) {
  std::vector<bool> handed(body.tensors.size());
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    handed[body.inputs[i]] = editor.tensor(call.inputs[i]).shape.size() >= 2 &&
                             StemsFromConstant(editor, call.inputs[i]);
  }
  const auto is_handed = [&](int32_t tensor) { return tensor != kNoTensor && handed[tensor]; };
  for (const Node& node : body.nodes) {
    const OpDef& def = *FindOp(node, runtime);
    if (def.weights.input >= 0 && is_handed(node.input(def.weights.input))) return true;
    if (node.code == OpCode::kGather && is_handed(node.input(0))) return true;
    if (def.flow == Flow::kCall && std::ranges::any_of(node.inputs, is_handed)) return true;
    if ((def.flow == Flow::kCopy || def.flow == Flow::kConversion) && is_handed(node.input(0))) {
      for (const int32_t output : node.outputs) handed[output] = true;
    }
  }
  return false;
}

class Inliner {
 public:
  Inliner(Model& model, const RewriteContext& context)
      : model_(model), context_(context), done_(model.subgraphs.size()) {}

  int64_t count() const { return count_; }

  // Validate has bounded the depth of this recursion.
  absl::Status Flatten(size_t subgraph) {
    if (done_[subgraph]) return absl::OkStatus();
    done_[subgraph] = true;
    GraphEditor editor(model_.subgraphs[subgraph]);
    for (const int32_t id : editor.Nodes()) {
      if (editor.node(id).code != OpCode::kStablehloComposite) continue;
      const absl::Status status = Inline(editor, id);
      if (!status.ok()) return Annotate(status, Describe(editor.graph(), editor.node(id)));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Inline(GraphEditor& editor, int32_t id) {
    const Subgraph& graph = editor.graph();
    const Node& call = editor.node(id);
    const std::vector<int32_t> called = CalledSubgraphs(call);
    TFLQ_ENSURE(called.size() == 1, "it has no decomposition");
    TFLQ_RETURN_IF_ERROR(Flatten(called[0]));
    const Subgraph& body = model_.subgraphs[called[0]];
    TFLQ_RETURN_IF_ERROR(CheckCall(graph, call, body));
    if (context_.keeps_composites && !IsHandedWeights(editor, call, body, context_.runtime))
      return absl::OkStatus();
    const std::string prefix =
        call.outputs.empty() ? "" : Cat(graph.tensors[call.outputs[0]].name, "/");
    copied_ += Footprint(body, prefix.size());
    if (copied_ > kMostCopiedBytes) {
      return OverLimit("the model's composites expand to a graph of over 256 MB");
    }
    Splice(editor, id, body, prefix);
    ++count_;
    return absl::OkStatus();
  }

  Model& model_;
  const RewriteContext& context_;
  std::vector<bool> done_;
  int64_t copied_ = 0;
  int64_t count_ = 0;
};

}  // namespace

RewriteCount InlineComposites(Model& model, RewriteContext& context) {
  Inliner inliner(model, context);
  for (size_t s = 0; s < model.subgraphs.size(); ++s) TFLQ_RETURN_IF_ERROR(inliner.Flatten(s));
  RemoveUnreachableSubgraphs(model);
  return inliner.count();
}

}  // namespace tflq
