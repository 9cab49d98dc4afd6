// Models that compute in float16 or bfloat16. Their narrow tensors hold real values, only more
// coarsely, so float32 serves in their place.

#include <algorithm>
#include <map>

#include "converter/normalize/common.h"
#include "converter/normalize/passes.h"
#include "graph/edit.h"
#include "graph/query.h"
#include "graph/replacement.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

bool ChangesForm(const Node& node) {
  return node.code == OpCode::kCast || node.code == OpCode::kDequantize ||
         node.code == OpCode::kDensify;
}

bool ReadsBits(const Node& node) {
  return node.code == OpCode::kBitcast || node.code == OpCode::kCustom;
}

std::vector<int32_t> OperandsOf(const Node& node) {
  std::vector<int32_t> operands = node.inputs;
  std::erase(operands, kNoTensor);
  operands.insert(operands.end(), node.outputs.begin(), node.outputs.end());
  return operands;
}

// The narrow tensors that are neither constants nor copied out of those, as a table's rows are.
std::vector<bool> NarrowActivations(const Subgraph& graph, const RuntimeOptions& options) {
  std::vector<bool> found;
  for (const Tensor& tensor : graph.tensors)
    found.push_back(IsNarrowFloat(tensor.type) && !tensor.is_constant());
  for (const Node& node : graph.nodes) {
    const OpDef& def = *FindOp(node, options);
    const auto is_activation = [&](int32_t t) { return found[t]; };
    const bool copies = def.flow == Flow::kCopy || node.code == OpCode::kDensify;
    if (!copies || std::ranges::any_of(DataInputs(node, def), is_activation)) continue;
    for (const int32_t output : node.outputs) found[output] = false;
  }
  return found;
}

// Gives the chosen nodes float32 twins of their narrow operands, with a conversion between each
// pair.
template <typename Predicate>
void CastAround(Subgraph& graph, const Predicate& is_chosen) {
  const auto twin_of = [&](int32_t narrow) {
    const Tensor& tensor = graph.tensors[narrow];
    Tensor twin = TensorLike(tensor, Cat(tensor.name, "/float32"), DType::kFloat32);
    twin.origin = tensor.origin;
    return AddTensor(graph, std::move(twin));
  };
  const auto conversion = [&](const Node& user, OpCode code, int32_t from, int32_t to) {
    Node node = MakeNode(code, {from});
    node.outputs = {to};
    node.origin = user.origin.Step(Cat("cast ", graph.tensors[to].origin.index));
    return node;
  };
  const auto is_narrow = [&](int32_t t) {
    return t != kNoTensor && IsNarrowFloat(graph.tensors[t].type);
  };
  std::map<int32_t, int32_t> twins;
  for (Node& node : std::exchange(graph.nodes, {})) {
    const bool chosen = is_chosen(node);
    std::vector<Node> after;
    for (int32_t& input : node.inputs) {
      if (!chosen || !is_narrow(input)) continue;
      if (!twins.contains(input)) {
        // The interpreter unpacks a constant behind DEQUANTIZE once, and not for each sample.
        const Tensor& stored = graph.tensors[input];
        const bool unpacks = stored.is_constant() && stored.type == DType::kFloat16;
        twins[input] = twin_of(input);
        graph.nodes.push_back(
            conversion(node, unpacks ? OpCode::kDequantize : OpCode::kCast, input, twins[input]));
      }
      input = twins[input];
    }
    for (int32_t& output : node.outputs) {
      if (!chosen || !is_narrow(output)) continue;
      const int32_t narrow = std::exchange(output, twin_of(output));
      after.push_back(conversion(node, OpCode::kCast, output, narrow));
    }
    graph.nodes.push_back(std::move(node));
    std::ranges::move(after, std::back_inserter(graph.nodes));
  }
}

// Returns how many tensors became float32.
int64_t WidenSubgraph(Subgraph& graph, bool keeps_ends) {
  std::vector<bool> stays(graph.tensors.size());
  for (const std::vector<int32_t>* ends : {&graph.inputs, &graph.outputs}) {
    for (const int32_t end : *ends) stays[end] = keeps_ends;
  }
  for (const Node& node : graph.nodes) {
    if (!ReadsBits(node) && node.code != OpCode::kDensify) continue;
    for (const int32_t operand : OperandsOf(node)) stays[operand] = true;
  }
  std::vector<bool> widened(graph.tensors.size());
  for (size_t t = 0; t < graph.tensors.size(); ++t) {
    Tensor& tensor = graph.tensors[t];
    widened[t] = IsNarrowFloat(tensor.type) && !tensor.is_constant() && !stays[t];
    if (widened[t]) tensor.type = DType::kFloat32;
  }
  for (Node& node : graph.nodes) {
    if (!ChangesForm(node) || (!widened[node.inputs[0]] && !widened[node.outputs[0]])) continue;
    // Between two float32 tensors a CAST is an identity, which a later pass removes.
    if (widened[node.inputs[0]]) node.code = OpCode::kCast;
    if (node.code == OpCode::kCast) {
      node.version = 1;
      node.options = {};
    }
  }
  CastAround(graph, [](const Node& node) { return !ChangesForm(node) && !ReadsBits(node); });
  return std::ranges::count(widened, true);
}

// A node that does arithmetic on narrow values, as opposed to one that moves or converts them.
bool ComputesNarrow(const Subgraph& graph, const Node& node, const RuntimeOptions& options) {
  const Flow flow = FindOp(node, options)->flow;
  const bool moves = flow == Flow::kCopy || flow == Flow::kCall || flow == Flow::kVariable ||
                     flow == Flow::kShapeOnly;
  return !moves && !ChangesForm(node) && !ReadsBits(node) &&
         std::ranges::any_of(OperandsOf(node), [&](int32_t t) {
           return IsNarrowFloat(graph.tensors[t].type) && !graph.tensors[t].is_constant();
         });
}

}  // namespace

void EmulateNarrowArithmetic(Model& model, const RuntimeOptions& options) {
  for (Subgraph& graph : model.subgraphs)
    CastAround(graph, [&](const Node& node) { return ComputesNarrow(graph, node, options); });
}

RewriteCount WidenActivations(Model& model, RewriteContext& context) {
  const auto has_narrow_values = [&](const Subgraph& graph) {
    const auto computes = [&](const Node& node) {
      return ComputesNarrow(graph, node, context.runtime);
    };
    return std::ranges::count(NarrowActivations(graph, context.runtime), true) > 0 ||
           std::ranges::any_of(graph.nodes, computes);
  };
  // Values pass between subgraphs, so all are widened or none.
  if (std::ranges::none_of(model.subgraphs, has_narrow_values)) return 0;
  const std::vector<Entry> entries = Entries(model);
  int64_t count = 0;
  for (int32_t s = 0; s < std::ssize(model.subgraphs); ++s) {
    const bool is_entry = s == 0 || std::ranges::count(entries, s, &Entry::subgraph) > 0;
    count += WidenSubgraph(model.subgraphs[s], is_entry && !context.retypes_ends);
  }
  return count;
}

}  // namespace tflq
