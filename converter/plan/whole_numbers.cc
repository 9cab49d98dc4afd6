#include "converter/plan/whole_numbers.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "converter/core/roles.h"
#include "graph/query.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// Half of int8's steps, since a range that is not centred on zero wastes up to half of them.
constexpr float kMostIndices = 127;

bool Rounds(const Node& node) {
  return node.code == OpCode::kFloor || node.code == OpCode::kCeil || node.code == OpCode::kRound;
}

// What a CAST of bytes becomes.
bool WidensWholeBytes(const Subgraph& graph, const Node& node) {
  return node.code == OpCode::kDequantize &&
         graph.tensors[node.inputs[0]].quant.affine() == Affine{1, 0};
}

class WholeNumbers {
 public:
  WholeNumbers(const Subgraph& graph, const RuntimeOptions& runtime)
      : graph_(graph),
        runtime_(runtime),
        uses_(graph),
        whole_(graph.tensors.size()),
        has_whole_part_(graph.tensors.size()) {
    for (const Node& node : graph.nodes) Propagate(node);
  }

  // The nodes through which whole numbers come to a tensor.
  std::vector<int32_t> Carriers(int32_t tensor) const {
    return Ancestors(tensor, [&](const Node&, int32_t output) { return has_whole_part_[output]; });
  }

  // Those, and the clamps before them. A bound such as 18.999 must not be rounded up.
  std::vector<int32_t> CarriersAndClamps(int32_t tensor) const {
    return Ancestors(tensor, [&](const Node& node, int32_t output) {
      const Flow flow = FindOp(node, runtime_)->flow;
      return has_whole_part_[output] || flow == Flow::kCopy || flow == Flow::kExtremum ||
             flow == Flow::kClamp ||
             (flow != Flow::kDotProduct && FusedActivation(node) != Activation::kNone);
    });
  }

  std::vector<int32_t> Arithmetic(int32_t tensor) const {
    return Ancestors(tensor, [&](const Node& node, int32_t) {
      const OpDef& def = *FindOp(node, runtime_);
      return def.flow != Flow::kDotProduct && def.plan_operands == nullptr && !IsPlumbing(def);
    });
  }

 private:
  bool IsWhole(int32_t t) const {
    const Tensor& tensor = graph_.tensors[t];
    if (!tensor.is_constant()) return whole_[t];
    return std::ranges::all_of(tensor.data.As<float>(),
                               [](float value) { return value == std::floor(value); });
  }

  void Propagate(const Node& node) {
    const OpDef& def = *FindOp(node, runtime_);
    std::vector<int32_t> data;
    for (const int i : DataOperands(graph_, node, def)) data.push_back(node.inputs[i]);
    const bool moves = def.flow == Flow::kCopy || def.flow == Flow::kExtremum;
    const bool closed = moves || def.flow == Flow::kSum || def.flow == Flow::kDifference ||
                        def.flow == Flow::kProduct;
    const bool carries = std::ranges::any_of(data, [&](int32_t t) { return has_whole_part_[t]; });
    const bool starts = Rounds(node) || WidensWholeBytes(graph_, node) ||
                        (node.code == OpCode::kCast && !IsFloat(graph_, node.inputs[0]) &&
                         BoundsOf(graph_.tensors[node.inputs[0]].type).hi > 0);
    const bool whole = starts || (carries && closed &&
                                  std::ranges::all_of(data, [&](int32_t t) { return IsWhole(t); }));
    for (const int32_t output : node.outputs) {
      if (!IsFloat(graph_, output)) continue;
      whole_[output] = whole;
      has_whole_part_[output] = whole || (carries && def.flow == Flow::kCopy);
    }
  }

  std::vector<int32_t> Ancestors(
      int32_t tensor, const std::function<bool(const Node&, int32_t output)>& follows) const {
    std::set<int32_t> found;
    for (std::vector<int32_t> open = {tensor}; !open.empty();) {
      const int32_t next = open.back();
      open.pop_back();
      const int32_t producer = IsFloat(graph_, next) ? uses_.producer[next] : -1;
      if (producer < 0 || !follows(graph_.nodes[producer], next) || !found.insert(producer).second)
        continue;
      open.insert(open.end(), graph_.nodes[producer].inputs.begin(),
                  graph_.nodes[producer].inputs.end());
    }
    return {found.begin(), found.end()};
  }

  const Subgraph& graph_;
  const RuntimeOptions& runtime_;
  UseIndex uses_;
  std::vector<bool> whole_;
  // Also true where whole numbers were joined with others.
  std::vector<bool> has_whole_part_;
};

}  // namespace

std::vector<Hazard> FindWholeNumberHazards(const CalibratedModel& calibrated, int32_t subgraph,
                                           const RuntimeOptions& runtime) {
  const Subgraph& graph = calibrated.model.subgraphs[subgraph];
  if (std::ranges::none_of(
          graph.nodes, [](const Node& node) { return node.code == OpCode::kCast || Rounds(node); }))
    return {};
  const WholeNumbers numbers(graph, runtime);
  std::vector<Hazard> hazards;
  const auto add = [&](const std::vector<int32_t>& nodes, int32_t tensor,
                       std::string_view problem) {
    Hazard& hazard =
        hazards.emplace_back(Hazard{{}, Cat("'", graph.tensors[tensor].name, "' ", problem)});
    for (const int32_t node : nodes) hazard.nodes.push_back({subgraph, node});
  };
  for (const int32_t output : graph.outputs)
    add(numbers.Carriers(output), output,
        "holds whole numbers, which rounding would make fractions");
  for (const Node& node : graph.nodes) {
    if (node.code != OpCode::kCast || !IsFloat(graph, node.inputs[0]) ||
        BoundsOf(graph.tensors[node.outputs[0]].type).hi == 0)
      continue;
    const int32_t value = node.inputs[0];
    const bool is_index = TypeBits(graph.tensors[node.outputs[0]].type) > 8;
    const bool many =
        is_index &&
        calibrated.statistics.tensors[subgraph][value].finite.magnitude() > kMostIndices;
    const std::vector<int32_t> carriers = numbers.Carriers(value);
    add(many && carriers.empty() ? numbers.Arithmetic(value)
        : is_index               ? numbers.CarriersAndClamps(value)
                                 : carriers,
        value, "becomes an integer, which rounding would change");
  }
  return hazards;
}

}  // namespace tflq
