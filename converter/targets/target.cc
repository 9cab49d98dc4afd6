#include "converter/targets/target.h"

#include <algorithm>

#include "converter/targets/kernel_support.h"
#include "graph/query.h"

namespace tflq {
namespace {

// In the order of the enumeration.
constexpr const TargetDescription* kTargets[] = {&kLiteRtTarget, &kMicroTarget,    &kEthosUTarget,
                                                 &kGpuTarget,    &kQualcommTarget, &kNpuTarget};

// The first of the accelerators that leaves out a node, or null.
const Accelerator* FirstToRefuse(const TargetDescription& target, const Subgraph& graph,
                                 const Node& node) {
  const auto found = std::ranges::find_if(target.accelerators, [&](const Accelerator* each) {
    return !each->obstacle(graph, node).empty();
  });
  return found == target.accelerators.end() ? nullptr : *found;
}

// Whether a node converts a float input or output of the graph. Some accelerators leave that to the
// caller, and it splits no partition.
bool ConvertsAnEnd(const Subgraph& graph, const Node& node) {
  const auto is_float_among = [&](const std::vector<int32_t>& ends, int32_t t) {
    return graph.tensors[t].type == DType::kFloat32 && std::ranges::count(ends, t) > 0;
  };
  return (node.code == OpCode::kQuantize && is_float_among(graph.inputs, node.inputs[0])) ||
         (node.code == OpCode::kDequantize && is_float_among(graph.outputs, node.outputs[0]));
}

void ReportFallbacks(const TargetDescription& target, const Model& quantized,
                     TargetReport& report) {
  // Operators of one type that have one reason share a warning.
  struct Kind {
    std::string type;
    std::string text;
    std::string first;
    int64_t others = 0;
  };
  std::vector<Kind> kinds;
  bool converts_ends = false;
  for (int32_t s = 0; s < std::ssize(quantized.subgraphs); ++s) {
    const Subgraph& graph = quantized.subgraphs[s];
    for (const Node& node : graph.nodes) {
      // A composite's operators are judged in its decomposition.
      const Accelerator* refusing =
          node.code == OpCode::kStablehloComposite ? nullptr : FirstToRefuse(target, graph, node);
      if (refusing == nullptr) continue;
      if (ConvertsAnEnd(graph, node)) {
        converts_ends = true;
        continue;
      }
      const std::string name = node.outputs.empty() ? "" : graph.tensors[node.outputs[0]].name;
      const std::string reason = refusing->obstacle(graph, node);
      const Kind kind = {OpName(node), Cat("(", refusing->name, "): ", reason), name};
      report.cpu_fallbacks.push_back(
          {s, kind.type, name,
           target.accelerators.size() > 1 ? Cat(refusing->name, ": ", reason) : reason});
      const auto known = std::ranges::find_if(kinds, [&](const Kind& other) {
        return other.type == kind.type && other.text == kind.text;
      });
      known == kinds.end() ? kinds.push_back(kind) : void(++known->others);
    }
  }
  for (const Kind& kind : kinds) {
    report.warnings.push_back(Cat(kind.type, " '", kind.first, "' ",
                                  kind.others > 0 ? Cat("(and ", kind.others, " more) ") : "",
                                  "falls back to the CPU ", kind.text, "."));
  }
  if (report.cpu_fallbacks.empty()) {
    report.notes.emplace_back(
        converts_ends ? "No operator is expected to fall back to the CPU, but for the conversions "
                        "of float inputs and outputs; " TFLQ_OPTION(io_type) " int8 removes those."
                      : "No operator is expected to fall back to the CPU.");
  }
}

}  // namespace

std::string TargetDescription::Obstacle(const Subgraph& graph, const Node& node, const OpDef& def,
                                        const Choice& choice) const {
  return obstacle != nullptr ? obstacle(graph, node, def, choice)
                             : RuntimeObstacle(runtime, graph, node, def, choice);
}

std::string TargetDescription::Fallback(const Subgraph& graph, const Node& node, const OpDef& def,
                                        const Choice& choice) const {
  if (accelerators.empty()) return "";
  const Subgraph sketch = SketchInForm(graph, node, def, choice);
  const Accelerator* refusing = FirstToRefuse(*this, sketch, sketch.nodes[0]);
  return refusing == nullptr ? "" : refusing->obstacle(sketch, sketch.nodes[0]);
}

const RefusedMode* TargetDescription::RefusalOf(Mode mode) const {
  const auto found = std::ranges::find(refused_modes, mode, &RefusedMode::mode);
  return found == refused_modes.end() ? nullptr : &*found;
}

const TargetDescription& DescriptionOf(Target target) {
  return *kTargets[static_cast<int>(target)];
}

std::span<const TargetDescription* const> AllTargets() { return kTargets; }

CostTable CostsOf(const ConverterOptions& options) {
  const TargetDescription& target = DescriptionOf(options.target);
  if (!options.dot_products && target.costs_without_dot_products != nullptr)
    return target.costs_without_dot_products();
  return target.costs == nullptr ? CostTable() : target.costs();
}

TargetReport DescribeTarget(Target target, const Model& quantized, const RuntimeOptions& options) {
  const TargetDescription& description = DescriptionOf(target);
  TargetReport report;
  if (!description.accelerators.empty()) ReportFallbacks(description, quantized, report);
  if (description.report != nullptr) description.report(quantized, options, report);
  return report;
}

}  // namespace tflq
