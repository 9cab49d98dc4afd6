#include "converter/plan/growth.h"

#include <algorithm>
#include <cmath>

#include "calibration/token_axes.h"
#include "converter/core/roles.h"
#include "converter/plan/crossings.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// A sum of a quarter more terms is about a tenth larger, which its headroom covers.
constexpr float kNearlyFull = 0.8f;

bool HasOpenLength(const Tensor& tensor) {
  const Shape& open = tensor.open_shape();
  return std::count(open.begin() + (open.size() > 1 ? 1 : 0), open.end(), -1) > 0;
}

class GrowthFinder {
 public:
  GrowthFinder(const Model& model, int32_t subgraph, const RuntimeOptions& runtime)
      : model_(model),
        graph_(model.subgraphs[subgraph]),
        subgraph_(subgraph),
        runtime_(runtime),
        uses_(graph_),
        weighted_(FindWeightedTensors(graph_, runtime)),
        facts_(graph_.tensors.size()) {}

  void Find(const GraphStatistics& seen, std::vector<Hazard>& hazards) {
    FindMasks();
    masks_were_full_ = std::ranges::any_of(
        graph_.nodes, [&](const Node& node) { return SawFullMask(node, seen); });
    SeedState();
    for (const Node& node : graph_.nodes) Propagate(node);
    for (int32_t n = 0; n < graph_.nodes.size(); ++n) {
      if (StartsDistance(graph_.nodes[n])) MarkDistance(n);
    }
    // The tensor at which the growth starts, and the nodes that it reaches.
    std::map<int32_t, std::vector<NodeId>> reached;
    for (int32_t n = 0; n < graph_.nodes.size(); ++n) {
      const Node& node = graph_.nodes[n];
      std::vector<int32_t> operands = Operands(node);
      operands.insert(operands.end(), node.outputs.begin(), node.outputs.end());
      const auto grows = std::ranges::find_if(
          operands, [&](int32_t t) { return facts_[t].degree != 0 && IsFloat(graph_, t); });
      if (grows != operands.end()) reached[facts_[*grows].start].push_back({subgraph_, n});
    }
    for (auto& [start, nodes] : reached)
      hazards.push_back({std::move(nodes),
                         Cat("'", graph_.tensors[start].name, "' ", facts_[start].why,
                             ", and can outgrow any calibrated range"),
                         /*layers_are_dynamic=*/true});
  }

 private:
  struct Facts {
    float degree = 0;
    int32_t start = kNoTensor;
    std::string_view why;
    // It is computed from a mask, without weights.
    bool is_mask = false;
    // It is a softmax's output, or multiplied by one, so its sum is a weighted mean.
    bool shares = false;
    // Its degree is known before the operators are followed.
    bool is_seed = false;
  };

  const OpDef& Def(const Node& node) const { return *FindOp(node, runtime_); }

  bool IsLearned(int32_t tensor) const { return weighted_[tensor] && uses_.producer[tensor] >= 0; }

  // The computed inputs that carry values, and not indices, shapes or conditions.
  std::vector<int32_t> Operands(const Node& node) const {
    const OpDef& def = Def(node);
    const bool takes_numbers =
        node.code == OpCode::kCast ||
        std::ranges::none_of(node.outputs, [&](int32_t t) { return IsFloat(graph_, t); });
    std::vector<int32_t> operands;
    for (int i = 0; i < node.inputs.size() && def.flow != Flow::kShapeOnly; ++i) {
      const int32_t t = node.inputs[i];
      if (t != kNoTensor && !graph_.tensors[t].is_constant() &&
          (IsFloat(graph_, t) || (takes_numbers && HasInput(def.data_inputs, i))))
        operands.push_back(t);
    }
    return operands;
  }

  const Node* ProducerBeforeCopies(int32_t& tensor) const {
    for (; uses_.producer[tensor] >= 0;
         tensor = Operands(graph_.nodes[uses_.producer[tensor]])[0]) {
      const Node& node = graph_.nodes[uses_.producer[tensor]];
      if (Def(node).flow != Flow::kCopy || Operands(node).size() != 1) return &node;
    }
    return nullptr;
  }

  void Start(int32_t tensor, std::string_view why) {
    Facts& facts = facts_[tensor];
    facts.degree += 1;
    facts.start = tensor;
    facts.why = why;
  }

  // Integer inputs may be masks. A float one is if it alone scales whole rows that are then summed.
  void FindMasks() {
    for (const int32_t input : graph_.inputs) facts_[input].is_mask = !IsFloat(graph_, input);
    for (const Node& sum : graph_.nodes) {
      if (Def(sum).axes_input < 0 || Def(sum).flow != Flow::kAverage) continue;
      int32_t terms = sum.inputs[0];
      const Node* product = ProducerBeforeCopies(terms);
      if (product == nullptr || Def(*product).flow != Flow::kProduct) continue;
      for (int32_t factor : Operands(*product)) {
        if (weighted_[factor] || !weighted_[terms] ||
            graph_.tensors[factor].size() >= graph_.tensors[terms].size())
          continue;
        if (ProducerBeforeCopies(factor) == nullptr) facts_[factor].is_mask = true;
      }
    }
    for (const Node& node : graph_.nodes) {
      const bool reads_mask = std::ranges::any_of(
          node.inputs, [&](int32_t t) { return t != kNoTensor && facts_[t].is_mask; });
      // Integers that pick rows of a table are tokens.
      const bool looks_up =
          node.code == OpCode::kGatherNd && graph_.tensors[node.inputs[0]].is_constant();
      for (const int32_t output : node.outputs)
        facts_[output].is_mask =
            reads_mask && !looks_up && !weighted_[output] && Def(node).flow != Flow::kShapeOnly;
    }
  }

  // Whether `sum` is made by adding something to a tensor for which `is_earlier` holds.
  bool Accumulates(int32_t sum, const std::function<bool(int32_t)>& is_earlier) const {
    const Node* adder = ProducerBeforeCopies(sum);
    if (adder == nullptr ||
        (Def(*adder).flow != Flow::kSum && Def(*adder).flow != Flow::kDifference))
      return false;
    return std::ranges::any_of(Operands(*adder), [&](int32_t term) {
      ProducerBeforeCopies(term);
      // In s + z (x - s), the state only moves toward a value.
      const auto takes_it_off = [&](const Use& use) {
        return Def(graph_.nodes[use.node]).flow == Flow::kDifference && use.operand == 1;
      };
      return is_earlier(term) && std::ranges::none_of(uses_.consumers[term], takes_it_off);
    });
  }

  void Seed(int32_t earlier, int32_t sum) {
    for (const int32_t t : {earlier, sum})
      facts_[t] = {.degree = 1, .start = sum, .why = "is a running sum", .is_seed = true};
  }

  void SeedState() {
    const std::map<NodeId, int32_t> variables = FindVariables(model_, runtime_);
    for (const auto& [write, variable] : variables) {
      if (write.subgraph != subgraph_ || !graph_.nodes[write.node].outputs.empty()) continue;
      const auto is_read = [&, own = variable](int32_t t) {
        const auto read = variables.find({subgraph_, uses_.producer[t]});
        return read != variables.end() && read->second == own;
      };
      if (!Accumulates(graph_.nodes[write.node].inputs[1], is_read)) continue;
      for (int32_t t = 0; t < facts_.size(); ++t) {
        if (is_read(t)) Seed(t, graph_.nodes[write.node].inputs[1]);
      }
    }
    for (const Entry& entry : Entries(model_)) {
      for (const FedBackState& state : runtime_.fed_back) {
        const auto input = std::ranges::find(entry.inputs, state.input, &NamedTensor::name);
        const auto output = std::ranges::find(entry.outputs, state.output, &NamedTensor::name);
        if (entry.subgraph != subgraph_ || input == entry.inputs.end() ||
            output == entry.outputs.end())
          continue;
        if (Accumulates(output->tensor, [&](int32_t t) { return t == input->tensor; }))
          Seed(input->tensor, output->tensor);
      }
    }
  }

  // Whether the node picks an open length out of a SHAPE.
  bool ReadsOpenLength(const Node& node) const {
    const int32_t from = node.input(0) == kNoTensor ? -1 : uses_.producer[node.inputs[0]];
    if (from < 0 || graph_.nodes[from].code != OpCode::kShape || node.input(1) == kNoTensor)
      return false;
    const Shape& open = graph_.tensors[graph_.nodes[from].inputs[0]].open_shape();
    const Tensor& places = graph_.tensors[node.inputs[1]];
    return Def(node).flow == Flow::kCopy && places.type == DType::kInt32 &&
           std::ranges::any_of(places.data.As<int32_t>(), [&](int64_t axis) {
             axis += axis < 0 ? std::ssize(open) : 0;
             return axis > 0 && axis < std::ssize(open) && open[axis] < 0;
           });
  }

  // What lets the number of terms vary, or "".
  std::string_view VaryingTerms(const Node& node, const Facts& input) const {
    const bool sums = node.code == OpCode::kSum || node.code == OpCode::kCumsum;
    if (input.shares || (!sums && node.code != OpCode::kMean && node.code != OpCode::kBatchMatmul))
      return "";
    const Tensor& terms = graph_.tensors[node.inputs[0]];
    const Shape& open = terms.open_shape();
    if (node.code == OpCode::kBatchMatmul) {
      const bool over_open =
          open.size() >= 2 && open.end()[node.options.Bool("adj_x") ? -2 : -1] < 0;
      return over_open && Operands(node).size() == 2 ? "sums over an open length" : "";
    }
    const uint32_t axes = ReducedAxes(graph_, node);
    for (size_t axis = 0; sums && axis < std::min<size_t>(open.size(), 32); ++axis) {
      // A batch is no length, but the rows that a layer has made of an input without one are.
      const bool is_length = axis > 0 || open.size() == 1 ||
                             (IsLearned(node.inputs[0]) && (terms.undeclared_axes & 1) == 0);
      if ((axes >> axis & 1) != 0 && open[axis] < 0 && is_length) return "sums over an open length";
    }
    const bool may_grow = !masks_were_full_ || terms.is_resizable();
    return may_grow && node.code != OpCode::kCumsum && IsMaskedAlong(node.inputs[0], axes)
               ? "sums as many terms as a mask leaves"
               : "";
  }

  // Whether a tensor is a mask that varies along one of these axes, or is gated by one.
  bool IsMaskedAlong(int32_t terms, uint32_t axes) const {
    std::vector<int32_t> masks = {terms};
    if (const int32_t n = uses_.producer[terms]; weighted_[terms] && n >= 0) {
      const OpDef& def = Def(graph_.nodes[n]);
      if (def.flow == Flow::kProduct || (def.flow == Flow::kCopy && def.broadcast_inputs != 0))
        masks = graph_.nodes[n].inputs;
    }
    const size_t rank = std::min<size_t>(graph_.tensors[terms].shape.size(), 32);
    return std::ranges::any_of(masks, [&](int32_t mask) {
      const Shape& shape = graph_.tensors[mask].open_shape();
      for (size_t back = 1; facts_[mask].is_mask && back <= std::min(rank, shape.size()); ++back) {
        if ((axes >> (rank - back) & 1) != 0 && shape[shape.size() - back] != 1) return true;
      }
      return false;
    });
  }

  // Whether calibration has seen a count of a mask come near the most that it can be.
  bool SawFullMask(const Node& sum, const GraphStatistics& seen) const {
    if (Def(sum).axes_input < 0 || Def(sum).flow != Flow::kAverage ||
        !facts_[sum.inputs[0]].is_mask)
      return false;
    const int64_t terms = sum.code == OpCode::kMean
                              ? 1
                              : graph_.tensors[sum.inputs[0]].size() /
                                    std::max<int64_t>(graph_.tensors[sum.outputs[0]].size(), 1);
    return seen[sum.outputs[0]].finite.hi >=
           kNearlyFull * static_cast<float>(terms) * seen[sum.inputs[0]].finite.hi;
  }

  void Propagate(const Node& node) {
    const OpDef& def = Def(node);
    const std::vector<int32_t> operands = Operands(node);
    const bool multiplies =
        def.flow == Flow::kProduct || def.flow == Flow::kDotProduct || def.divisor_input >= 0;
    Facts result;
    for (size_t i = 0; i < operands.size(); ++i) {
      const Facts& operand = facts_[operands[i]];
      const bool divides = def.divisor_input >= 0 &&
                           operands[i] == node.inputs[def.divisor_input] &&
                           i + 1 == operands.size();
      const float degree = divides ? -operand.degree : operand.degree;
      if (result.start == kNoTensor && degree != 0) result.start = operand.start;
      result.degree = multiplies ? result.degree + degree
                      : i == 0   ? degree
                                 : std::max(result.degree, degree);
      result.shares |= operand.shares;
    }
    if (node.code == OpCode::kSqrt) result.degree /= 2;
    if (node.code == OpCode::kRsqrt) result.degree /= -2;
    if (node.code == OpCode::kSquaredDifference) result.degree *= 2;
    // A sigmoid's output is bounded, but still goes further than calibration saw.
    const bool decides =
        !node.outputs.empty() && graph_.tensors[node.outputs[0]].type == DType::kBool;
    if (decides || def.flow == Flow::kSoftmax || node.code == OpCode::kL2Normalization)
      result.degree = 0;

    const std::string_view why = ReadsOpenLength(node) ? "is an open length"
                                 : operands.empty()    ? ""
                                                       : VaryingTerms(node, result);
    const bool combines = def.flow == Flow::kDotProduct || def.axes_input >= 0;
    result.shares = def.flow == Flow::kSoftmax || (result.shares && !combines);

    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const int32_t output = node.outputs[i];
      if (facts_[output].is_seed) continue;
      result.is_mask = facts_[output].is_mask;
      facts_[output] = result;
      if (!why.empty()) Start(output, why);
      if (def.control == Control::kLoop && SumsOverOpenLength(node, i))
        Start(output, "is summed in a loop over an open length");
    }
  }

  bool SumsOverOpenLength(const Node& loop, size_t position) const {
    const std::vector<int32_t> callees = CalledSubgraphs(loop);
    if (callees.size() != 2 || std::ranges::none_of(graph_.inputs, [&](int32_t t) {
          return HasOpenLength(graph_.tensors[t]);
        }))
      return false;
    const Subgraph& body = model_.subgraphs[callees[1]];
    return position < std::min(body.inputs.size(), body.outputs.size()) &&
           IsFloat(body, body.outputs[position]) &&
           GrowthFinder(model_, callees[1], runtime_)
               .Accumulates(body.outputs[position],
                            [&](int32_t t) { return t == body.inputs[position]; });
  }

  // The square or the magnitude of a difference from something that the model has computed.
  bool StartsDistance(const Node& node) const {
    if (node.outputs.empty() || !weighted_[node.outputs[0]]) return false;
    if (node.code == OpCode::kSquaredDifference)
      return IsLearned(node.inputs[0]) || IsLearned(node.inputs[1]);
    const bool is_magnitude = node.code == OpCode::kAbs || (node.code == OpCode::kLeakyRelu &&
                                                            node.options.Float("alpha") == -1);
    const bool is_square = node.code == OpCode::kPow ||
                           (node.code == OpCode::kMul && node.inputs[0] == node.inputs[1]);
    if (!is_magnitude && !is_square) return false;
    int32_t difference = node.inputs[0];
    const Node* before = ProducerBeforeCopies(difference);
    return before != nullptr && Def(*before).flow == Flow::kDifference;
  }

  // Follows a distance through what keeps it one. If that reaches an output, all of
  // the way grows.
  void MarkDistance(int32_t first) {
    std::set<int32_t> way = {graph_.nodes[first].outputs[0]};
    bool ends_model = false;
    for (std::vector<int32_t> open(way.begin(), way.end()); !open.empty();) {
      const int32_t tensor = open.back();
      open.pop_back();
      ends_model |= uses_.is_output[tensor] && IsEntry();
      for (const Use& use : uses_.consumers[tensor]) {
        const Node& reader = graph_.nodes[use.node];
        const Flow flow = Def(reader).flow;
        if (reader.outputs.empty() || flow == Flow::kShapeOnly) continue;
        const bool keeps = flow == Flow::kCopy || flow == Flow::kAverage ||
                           flow == Flow::kExtremum || flow == Flow::kSum ||
                           (Operands(reader).size() == 1 &&
                            (flow == Flow::kProduct || flow == Flow::kDifference ||
                             reader.code == OpCode::kSqrt || reader.code == OpCode::kLog));
        if (keeps && IsFloat(graph_, reader.outputs[0]) && way.insert(reader.outputs[0]).second)
          open.push_back(reader.outputs[0]);
      }
    }
    if (!ends_model) return;
    const Node& node = graph_.nodes[first];
    const int32_t start = node.outputs[0];
    if (int32_t difference = node.inputs[0]; node.code != OpCode::kSquaredDifference) {
      ProducerBeforeCopies(difference);
      way.insert({difference, node.inputs[0]});
    }
    for (const int32_t tensor : way)
      facts_[tensor] = {1, start, "is an error or a distance that ends the model"};
  }

  bool IsEntry() const {
    return std::ranges::count(Entries(model_), subgraph_, &Entry::subgraph) > 0;
  }

  const Model& model_;
  const Subgraph& graph_;
  int32_t subgraph_;
  const RuntimeOptions& runtime_;
  UseIndex uses_;
  std::vector<bool> weighted_;
  std::vector<Facts> facts_;
  bool masks_were_full_ = false;
};

}  // namespace

std::vector<Hazard> FindGrowthHazards(const CalibratedModel& calibrated,
                                      const RuntimeOptions& runtime) {
  const Model& model = calibrated.model;
  std::vector<Hazard> hazards;
  for (int32_t s = 0; s < model.subgraphs.size(); ++s)
    GrowthFinder(model, s, runtime).Find(calibrated.statistics.tensors[s], hazards);
  return hazards;
}

}  // namespace tflq
