#include "runtime/registry.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "graph/query.h"
#include "runtime/ops/families.h"

namespace tflq {
namespace {

struct Registry {
  OpList ops;
  std::vector<const OpDef*> by_code;
};

const Registry& TheRegistry() {
  static const Registry registry = [] {
    Registry made;
    AddWeightedOps(made.ops);
    AddMathOps(made.ops);
    AddMovementOps(made.ops);
    AddSpecialOps(made.ops);
    AddControlOps(made.ops);
    for (const OpDef& op : made.ops) {
      const auto code = static_cast<size_t>(op.code);
      if (code >= made.by_code.size()) made.by_code.resize(code + 1);
      made.by_code[code] = &op;
    }
    return made;
  }();
  return registry;
}

absl::Status CheckOperands(const Node& node, const OpDef& def) {
  const auto inputs = static_cast<int>(node.inputs.size());
  const auto outputs = static_cast<int>(node.outputs.size());
  TFLQ_ENSURE(inputs >= def.min_inputs && inputs <= def.max_inputs, "it cannot have ", inputs,
              " inputs");
  TFLQ_ENSURE(outputs >= def.min_outputs && outputs <= def.max_outputs, "it cannot have ", outputs,
              " outputs");
  // In a list of any length, no entry is optional.
  const int required = def.max_inputs == kAnyCount ? inputs : def.min_inputs;
  for (int i = 0; i < required; ++i) {
    TFLQ_ENSURE(node.inputs[i] != kNoTensor || HasInput(def.optional_inputs, i), "input ", i,
                " is missing");
  }
  for (const int32_t output : node.outputs)
    TFLQ_ENSURE(output != kNoTensor, "an output is missing");
  return absl::OkStatus();
}

}  // namespace

std::span<const OpDef> AllOps() { return TheRegistry().ops; }

const OpDef* FindOp(const Node& node, const RuntimeOptions& options) {
  const Registry& registry = TheRegistry();
  if (node.code != OpCode::kCustom) {
    const auto code = static_cast<size_t>(node.code);
    return code < registry.by_code.size() ? registry.by_code[code] : nullptr;
  }
  for (const auto& op : options.custom_ops) {
    if (op->custom_name == node.custom_name) return op.get();
  }
  for (const OpDef& op : registry.ops) {
    if (op.code == OpCode::kCustom && op.custom_name == node.custom_name) return &op;
  }
  return nullptr;
}

absl::Status CheckOps(const Model& model, const RuntimeOptions& options) {
  std::set<std::string> seen;
  std::vector<std::string> unknown;
  bool custom = false;
  for (const Subgraph& graph : model.subgraphs) {
    for (const Node& node : graph.nodes) {
      if (const OpDef* def = FindOp(node, options)) {
        if (const absl::Status status = CheckOperands(node, *def); !status.ok()) {
          return Annotate(status, Describe(graph, node));
        }
      } else if (seen.insert(OpName(node)).second) {
        unknown.push_back(Describe(graph, node));
        custom |= node.code == OpCode::kCustom;
      }
    }
  }
  if (unknown.empty()) return absl::OkStatus();
  return Unsupported("tflq has no kernel for ", absl::StrJoin(unknown, ", "),
                     ", so it cannot run this model. Export the model without ",
                     unknown.size() > 1 ? "these operators" : "that operator",
                     custom ? ", or register a float kernel through the library's API" : "");
}

bool IsStateful(const Model& model, const RuntimeOptions& options) {
  // A table is filled once, so no run depends on an earlier one.
  constexpr OpCode kSetUpOnce[] = {OpCode::kCallOnce, OpCode::kHashtable, OpCode::kHashtableImport,
                                   OpCode::kHashtableFind, OpCode::kHashtableSize};
  const auto has_state = [&](const Node& node) {
    return FindOp(node, options)->stateful && std::ranges::count(kSetUpOnce, node.code) == 0;
  };
  return !options.fed_back.empty() ||
         std::ranges::any_of(model.subgraphs, [&](const Subgraph& graph) {
           return std::ranges::any_of(graph.nodes, has_state);
         });
}

}  // namespace tflq
