#include "converter/plan/hazards.h"

#include <cmath>

#include "converter/core/roles.h"
#include "converter/plan/growth.h"
#include "converter/plan/whole_numbers.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

constexpr float kLeastMask = 5000;
// A row whose largest probability is 1/512 or less is rounded to zeros.
constexpr float kFlattestRow = 1.0f / 400;
// Terms this far below their sum lose most of their bits each time they are added.
constexpr float kSmallTerm = 1.0f / 16;
// A divisor's epsilon is added or enforced no further back than this.
constexpr int kDivisorDepth = 3;

class HazardFinder {
 public:
  HazardFinder(const CalibratedModel& calibrated, const Choices& choices,
               const RuntimeOptions& runtime)
      : calibrated_(calibrated), model_(calibrated.model), choices_(choices), runtime_(runtime) {
    for (const Subgraph& graph : model_.subgraphs) uses_.emplace_back(graph);
  }

  std::vector<Hazard> Find() && {
    for (Hazard& hazard : FindGrowthHazards(calibrated_, runtime_)) Add(std::move(hazard));
    for (int32_t s = 0; s < model_.subgraphs.size(); ++s) {
      for (int32_t t = 0; t < model_.subgraphs[s].tensors.size(); ++t) CheckMask({s, t});
      for (Hazard& hazard : FindWholeNumberHazards(calibrated_, s, runtime_))
        Add(std::move(hazard));
      for (int32_t n = 0; n < model_.subgraphs[s].nodes.size(); ++n) {
        const NodeId id = {s, n};
        if (def(id).flow == Flow::kSoftmax) CheckRows(id);
        if (def(id).divisor_input >= 0) CheckDivisor({s, node(id).inputs[def(id).divisor_input]});
        if (def(id).flow == Flow::kAverage) CheckUnknownKeys(id);
        if (def(id).control == Control::kLoop) CheckLoop(id);
        if (def(id).control == Control::kBranch) CheckBranches(id);
      }
    }
    return std::move(hazards_);
  }

 private:
  const Subgraph& graph(int32_t subgraph) const { return model_.subgraphs[subgraph]; }
  const Node& node(NodeId id) const { return graph(id.subgraph).nodes[id.node]; }
  const OpDef& def(NodeId id) const { return *FindOp(node(id), runtime_); }
  const Tensor& tensor(TensorId id) const { return graph(id.subgraph).tensors[id.tensor]; }
  Precision precision(NodeId id) const { return choices_[id.subgraph][id.node].precision; }
  const TensorStatistics& seen(TensorId id) const {
    return calibrated_.statistics.tensors[id.subgraph][id.tensor];
  }

  std::optional<NodeId> Producer(TensorId id) const {
    const int32_t producer = uses_[id.subgraph].producer[id.tensor];
    return producer < 0 ? std::nullopt : std::optional(NodeId{id.subgraph, producer});
  }

  std::vector<TensorId> ComputedInputs(NodeId id) const {
    std::vector<TensorId> inputs;
    for (const int32_t t : node(id).inputs) {
      if (IsFloat(graph(id.subgraph), t) && !tensor({id.subgraph, t}).is_constant())
        inputs.push_back({id.subgraph, t});
    }
    return inputs;
  }

  TensorId BeforeCopies(TensorId id) const {
    for (auto from = Producer(id); from && def(*from).flow == Flow::kCopy; from = Producer(id)) {
      const std::vector<TensorId> inputs = ComputedInputs(*from);
      if (inputs.size() != 1) break;
      id = inputs[0];
    }
    return id;
  }

  void Add(Hazard hazard) {
    std::erase_if(hazard.nodes, [&](NodeId id) { return !IsInteger(precision(id)); });
    if (!hazard.nodes.empty()) hazards_.push_back(std::move(hazard));
  }

  void Add(std::vector<NodeId> nodes, TensorId about, std::string_view problem) {
    Add({std::move(nodes), Cat("'", tensor(about).name, "' ", problem)});
  }

  // Only where no consumer's window has cut the mask off, as with masked logits that are an output.
  void CheckMask(TensorId id) {
    const GraphRanges& ranges = calibrated_.ranges.int8[id.subgraph];
    if (tensor(id).is_constant() || !HoldsMask(ranges.tensors[id.tensor])) return;
    std::vector<NodeId> nodes;
    if (const auto producer = Producer(id)) nodes.push_back(*producer);
    for (const Use& use : uses_[id.subgraph].consumers[id.tensor])
      nodes.push_back({id.subgraph, use.node});
    Add(std::move(nodes), id, "holds a mask beside real values, which one scale would wipe out");
  }

  void CheckRows(NodeId id) {
    const TensorId output = {id.subgraph, node(id).outputs[0]};
    const std::vector<Range>& row_maxima = seen(output).probes;
    if (precision(id) != Precision::kInt8 || row_maxima.empty() ||
        !(row_maxima[0].lo > 0 && row_maxima[0].lo < kFlattestRow)) {
      return;
    }
    Add({id}, output, "has rows so flat that int8 loses them");
  }

  void CheckDivisor(TensorId divisor) {
    std::vector<NodeId> nodes;
    bool reaches_zero = false;
    TensorId id = divisor;
    for (auto from = Producer(id); from && nodes.size() < kDivisorDepth; from = Producer(id)) {
      const Range range = seen(id).finite;
      const float steps = precision(*from) == Precision::kInt8 ? 0x1p8f : 0x1p14f;
      reaches_zero |= IsInteger(precision(*from)) && range.lo > 0 && range.lo * steps < range.hi;
      nodes.push_back(*from);
      const std::vector<TensorId> inputs = ComputedInputs(*from);
      const Flow flow = def(*from).flow;
      if (inputs.size() != 1 || (flow != Flow::kElementwise && flow != Flow::kCopy)) break;
      id = inputs[0];
    }
    if (reaches_zero) Add(std::move(nodes), divisor, "is a divisor, and would be rounded to zero");
  }

  // A hash table gives all unknown keys one row. The mean of many rows is far smaller than a row,
  // so a sample of new keys leaves the ranges of everything after it.
  void CheckUnknownKeys(NodeId pooling) {
    const int32_t s = pooling.subgraph;
    const std::optional<NodeId> lookup = Producer(BeforeCopies({s, node(pooling).inputs[0]}));
    if (!lookup || node(*lookup).code != OpCode::kGather) return;
    std::optional<NodeId> find = Producer({s, node(*lookup).inputs[1]});
    while (find && (def(*find).flow == Flow::kCopy || node(*find).code == OpCode::kCast))
      find = Producer({s, node(*find).inputs[0]});
    if (!find || node(*find).code != OpCode::kHashtableFind) return;
    const Tensor& table = tensor({s, node(*lookup).inputs[0]});
    const Tensor& missing = tensor({s, node(*find).inputs[2]});
    if (table.type != DType::kFloat32 || !table.is_constant() || table.shape.empty() ||
        missing.type != DType::kInt64 || !missing.is_constant())
      return;
    const int64_t row = missing.data.As<int64_t>()[0], width = table.size() / table.shape[0];
    const Range pooled = WithZero(seen({s, node(pooling).outputs[0]}).finite);
    const auto is_covered = [&](float value) { return pooled.Clamp(value) == value; };
    if (row < 0 || row >= table.shape[0] ||
        std::ranges::all_of(table.data.As<float>().subspan(row * width, width), is_covered))
      return;
    Hazard hazard = {{},
                     Cat("'", tensor({s, node(pooling).outputs[0]}).name,
                         "' leaves its range when the table's keys are unknown"),
                     true};
    std::vector<bool> after(graph(s).tensors.size());
    for (NodeId id = pooling; id.node < graph(s).nodes.size(); ++id.node) {
      const auto is_after = [&](TensorId input) { return after[input.tensor]; };
      if (id != pooling && std::ranges::none_of(ComputedInputs(id), is_after)) continue;
      hazard.nodes.push_back(id);
      for (const int32_t output : node(id).outputs) after[output] = true;
    }
    Add(std::move(hazard));
  }

  // The ADD or SUB that makes `sum` out of its own earlier value.
  std::optional<NodeId> Accumulator(TensorId sum,
                                    const std::function<bool(TensorId)>& is_earlier) const {
    const std::optional<NodeId> adder = Producer(BeforeCopies(sum));
    if (!adder || (def(*adder).flow != Flow::kSum && def(*adder).flow != Flow::kDifference) ||
        std::ranges::none_of(ComputedInputs(*adder),
                             [&](TensorId term) { return is_earlier(BeforeCopies(term)); })) {
      return std::nullopt;
    }
    return adder;
  }

  bool HasSmallTerm(NodeId adder) const {
    const GraphRanges& ranges = calibrated_.ranges.int8[adder.subgraph];
    return std::ranges::any_of(node(adder).inputs, [&](int32_t term) {
      return ranges.tensors[term].magnitude() <
             kSmallTerm * ranges.tensors[node(adder).outputs[0]].magnitude();
    });
  }

  // Adds what `id` is computed by, back to the nearest operators with weights.
  void AddAncestors(TensorId id, std::vector<NodeId>& nodes) const {
    std::vector<bool> added(graph(id.subgraph).nodes.size());
    for (std::vector<TensorId> open = {id}; !open.empty();) {
      const std::optional<NodeId> from = Producer(open.back());
      open.pop_back();
      if (!from || added[from->node] || def(*from).flow == Flow::kDotProduct) continue;
      added[from->node] = true;
      nodes.push_back(*from);
      std::ranges::copy(ComputedInputs(*from), std::back_inserter(open));
    }
  }

  // The ranges behind the condition then end short of its threshold.
  void CheckBranches(NodeId call) {
    const Statistics& statistics = calibrated_.statistics;
    const auto entered = [&](int32_t subgraph) { return statistics.entered[subgraph]; };
    if (!entered(call.subgraph) || std::ranges::all_of(CalledSubgraphs(node(call)), entered))
      return;
    const TensorId condition = {call.subgraph, node(call).inputs[0]};
    std::vector<NodeId> nodes;
    AddAncestors(condition, nodes);
    Add(std::move(nodes), condition,
        "never chose one of its branches, and in integers never could");
  }

  void CheckLoop(NodeId loop) {
    const std::vector<int32_t> callees = CalledSubgraphs(node(loop));
    if (callees.size() != 2) return;
    const Subgraph& condition = graph(callees[0]);
    const Subgraph& body = graph(callees[1]);
    const size_t count =
        std::min({condition.inputs.size(), body.inputs.size(), body.outputs.size()});
    for (size_t i = 0; i < count; ++i) {
      const TensorId next = {callees[1], body.outputs[i]};
      if (!IsFloat(body, next.tensor)) continue;
      const bool steers =
          std::ranges::any_of(uses_[callees[0]].consumers[condition.inputs[i]], [&](Use use) {
            return def({callees[0], use.node}).flow != Flow::kShapeOnly;
          });
      if (steers) {
        std::vector<NodeId> nodes = {loop};
        for (int32_t n = 0; n < condition.nodes.size(); ++n) nodes.push_back({callees[0], n});
        AddAncestors(next, nodes);
        Add(std::move(nodes), next, "decides when a loop ends, and rounded it might never do so");
      } else if (const auto adder = Accumulator(
                     next, [&](TensorId term) { return term.tensor == body.inputs[i]; });
                 adder && precision(*adder) == Precision::kInt8 && HasSmallTerm(*adder)) {
        Add({*adder, loop}, next, "sums small terms in a loop, and would be rounded at each turn");
      }
    }
  }

  const CalibratedModel& calibrated_;
  const Model& model_;
  const Choices& choices_;
  const RuntimeOptions& runtime_;
  std::vector<UseIndex> uses_;

  std::vector<Hazard> hazards_;
};

}  // namespace

bool HoldsMask(Range range) {
  return range.lo <= -kLeastMask && range.hi != 0 && std::abs(range.hi) < -range.lo / 256;
}

std::vector<Hazard> FindHazards(const CalibratedModel& calibrated, const Choices& choices,
                                const RuntimeOptions& runtime) {
  return HazardFinder(calibrated, choices, runtime).Find();
}

}  // namespace tflq
