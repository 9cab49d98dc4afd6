#include "converter/plan/precisions.h"

#include <cmath>

#include "base/disjoint_sets.h"
#include "converter/plan/crossings.h"
#include "converter/plan/hazards.h"
#include "converter/roles.h"
#include "converter/targets/target.h"
#include "kernels/statistics.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// A constant of this many values is worth a conversion.
constexpr int64_t kLargeConstant = 1024;
constexpr float kLargestHalf = 65504;
constexpr float kLeastNormalHalf = 0x1p-14f;

bool IsLargeConstant(const Tensor& tensor) {
  return tensor.type == DType::kFloat32 && tensor.is_constant() && tensor.size() >= kLargeConstant;
}

class NodeJudge {
 public:
  NodeJudge(const Evidence& evidence, const PlanOptions& options, const UseIndex& uses, NodeId id)
      : evidence_(evidence),
        options_(options),
        uses_(uses),
        id_(id),
        graph_(evidence.model.subgraphs[id.subgraph]),
        node_(graph_.nodes[id.node]),
        def_(*FindOp(node_, options.runtime)) {}

  absl::StatusOr<Choice> Judge(Choice choice) const {
    if (!TouchesRealValues()) return Choice{.precision = Precision::kUntouched};
    if (choice.precision == Precision::kUntouched) choice.precision = Precision::kFloat;
    if (choice.precision == Precision::kFloat) return choice;
    if (!IsInteger(choice.precision) && WeightCount() == 0) {
      if (!options_.integer_tables || !LooksUpTable()) return InFloat("");
      if (choice.precision != Precision::kFloat16) choice = {.precision = Precision::kInt8};
    } else if (!IsInteger(choice.precision) && WeightCount() < choice.min_weight_elements) {
      return InFloat("");
    }
    choice = NearestSupported(std::move(choice));
    if (choice.precision == Precision::kFloat) return choice;
    std::string problem = ConstantProblem(choice.precision);
    if (problem.empty() && IsInteger(choice.precision)) {
      TFLQ_ASSIGN_OR_RETURN(problem, OperandProblem(choice.precision));
    }
    return problem.empty() ? choice : InFloat(problem);
  }

 private:
  bool TouchesRealValues() const {
    if (def_.flow == Flow::kShapeOnly) return false;
    const auto is_float = [&](int32_t tensor) { return IsFloat(graph_, tensor); };
    return std::ranges::any_of(node_.inputs, is_float) ||
           std::ranges::any_of(node_.outputs, is_float);
  }

  int64_t WeightCount() const {
    if (const Tensor* weights = WeightsOf(graph_, node_, def_)) return weights->size();
    int64_t count = 0;
    for (int i = 0; i < node_.inputs.size(); ++i) {
      const Role role = RoleOf(graph_, node_, def_, i);
      if (role != Role::kPrivate && role != Role::kFloatOnly) continue;
      if (graph_.tensors[node_.inputs[i]].is_constant())
        count += graph_.tensors[node_.inputs[i]].size();
    }
    return count;
  }

  bool LooksUpTable() const {
    const std::vector<int> data = DataOperands(graph_, node_, def_);
    return def_.flow == Flow::kCopy && data.size() == 1 &&
           IsLargeConstant(graph_.tensors[node_.inputs[data[0]]]);
  }

  // The dynamic-range kernel insists on a scale for each channel of these.
  bool IsGrouped(const Tensor* weights) const {
    if (weights == nullptr || def_.weights.layout != WeightLayout::kConvolution) return false;
    const Shape& input = graph_.tensors[node_.inputs[0]].shape;
    return !input.empty() && !weights->shape.empty() && input.back() != weights->shape.back();
  }

  // Steps down, one wish at a time, until the target has the form.
  Choice NearestSupported(Choice choice) const {
    const Tensor* weights = WeightsOf(graph_, node_, def_);
    if (weights == nullptr ||
        RoleOf(graph_, node_, def_, def_.weights.input, choice.precision) != Role::kWeights) {
      choice.weight_bits = 8;
      choice.block_size = 0;
    }
    while (true) {
      std::string obstacle = TargetObstacle(options_.target, graph_, node_, def_, choice);
      if (obstacle.empty() && choice.block_size > 0 &&
          (weights->shape.size() != 2 || weights->shape[1] % choice.block_size != 0)) {
        obstacle = Cat("its rows do not divide into blocks of ", choice.block_size);
      }
      if (obstacle.empty()) {
        choice.per_channel |= choice.precision == Precision::kDynamic && IsGrouped(weights);
        return choice;
      }
      if (choice.block_size > 0) {
        choice.block_size = 0;
      } else if (choice.weight_bits < 8) {
        choice.weight_bits = 8;
      } else if (choice.precision == Precision::kDynamic && weights != nullptr) {
        choice.precision = Precision::kWeightOnly;
      } else if (choice.precision == Precision::kInt16 &&
                 (options_.integer_only || options_.target != Target::kLiteRt)) {
        choice.precision = Precision::kInt8;
      } else if (choice.precision == Precision::kInt16 && weights != nullptr &&
                 def_.weights.layout == WeightLayout::kTable) {
        choice.precision = Precision::kDynamic;
      } else {
        return InFloat(obstacle);
      }
      choice.reason = std::move(obstacle);
    }
  }

  std::string ConstantProblem(Precision precision) const {
    for (int i = 0; i < node_.inputs.size(); ++i) {
      const Role role = RoleOf(graph_, node_, def_, i, precision);
      if (role == Role::kOther || !graph_.tensors[node_.inputs[i]].is_constant()) continue;
      const Tensor& constant = graph_.tensors[node_.inputs[i]];
      const Extent extent = FindExtent(constant.data.As<float>());
      // Infinite data may still be a mask, which the ranges decide.
      const bool infinite =
          role != Role::kData && (extent.has_negative_infinity || extent.has_positive_infinity);
      if (extent.has_nan || infinite)
        return Cat("its constant '", constant.name, "' is not finite");
      if (precision != Precision::kFloat16 || constant.shape.size() < 2) continue;
      const float magnitude = extent.finite.magnitude();
      if (magnitude > kLargestHalf || (magnitude > 0 && magnitude < kLeastNormalHalf)) {
        return Cat("its constant '", constant.name, "' is too ", magnitude > 1 ? "large" : "small",
                   " for float16");
      }
    }
    return "";
  }

  absl::StatusOr<std::string> OperandProblem(Precision precision) const {
    const bool has_data = evidence_.statistics.samples > 0;
    std::vector<int32_t> regions = CalledSubgraphs(node_);
    regions.push_back(id_.subgraph);
    for (const int32_t region : regions) {
      if (has_data && !evidence_.statistics.entered[region] && !LooksUpTable()) {
        return Cat("the calibration data never entered subgraph ", region);
      }
    }
    const GraphRanges& ranges = evidence_.ranges.For(ActivationType(precision), id_.subgraph);
    std::vector<std::pair<int32_t, Range>> data;
    for (int i = 0; i < node_.inputs.size(); ++i) {
      const Role role = RoleOf(graph_, node_, def_, i, precision);
      if (role == Role::kOther || role == Role::kWeights) continue;
      const Tensor& input = graph_.tensors[node_.inputs[i]];
      const bool own_state = input.is_variable && uses_.consumers[node_.inputs[i]].size() == 1;
      if (role == Role::kData) {
        data.emplace_back(node_.inputs[i], input.is_constant() && i == def_.weights.input
                                               ? Range{0, 0}
                                               : ranges.OfInput(graph_, id_.node, i));
      } else if (role == Role::kFloatOnly) {
        return Cat("its input '", input.name, "' must be float");
      } else if (!input.is_constant() && !(role == Role::kPrivate && own_state)) {
        return Cat("its operand '", input.name, "' is not constant");
      }
    }
    const bool has_data_input = !data.empty();
    for (const int32_t output : node_.outputs) {
      if (IsFloat(graph_, output)) data.emplace_back(output, ranges.tensors[output]);
    }
    if (!has_data_input && !IsPlumbing(def_)) return "it makes real values out of integers";
    for (const auto& [tensor, range] : data) {
      const std::string& name = graph_.tensors[tensor].name;
      if (range.empty() && !has_data) {
        return Misuse("tensor '", name,
                      "' has no range from training, so it must be calibrated. Give "
                      "data with " TFLQ_OPTION(calib) ", or use " TFLQ_OPTION(
                          mode) " dynamic, which needs none");
      }
      if (range.empty()) return Cat("there are no statistics for '", name, "'");
      if (!std::isfinite(range.width())) return Cat("'", name, "' holds infinities");
    }
    return "";
  }

  const Evidence& evidence_;
  const PlanOptions& options_;
  const UseIndex& uses_;
  NodeId id_;
  const Subgraph& graph_;
  const Node& node_;
  const OpDef& def_;
};

// The subgraphs that only tell a scatter or a reduction how to combine values. Runtimes recognize
// them by their form and never run them.
std::vector<bool> FindPatternBodies(const Model& model, const RuntimeOptions& runtime) {
  std::vector<bool> bodies(model.subgraphs.size());
  for (const Subgraph& graph : model.subgraphs) {
    for (const Node& node : graph.nodes) {
      if (FindOp(node, runtime)->flow == Flow::kCall) continue;
      for (const int32_t body : CalledSubgraphs(node)) bodies[body] = true;
    }
  }
  return bodies;
}

// Int8 operators would add a coarser rounding to what was trained with 16 bits.
void FollowTrainedWidth(const Subgraph& graph, const RuntimeOptions& runtime,
                        std::vector<Choice>& choices) {
  std::vector<bool> wide;
  for (const Tensor& tensor : graph.tensors) {
    const std::optional<Encoding> trained = TrainedEncoding(tensor);
    wide.push_back(trained && trained->type == DType::kInt16 && !tensor.is_constant());
  }
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    const Node& node = graph.nodes[n];
    const auto is_wide = [&](int32_t t) { return t != kNoTensor && wide[t]; };
    const bool passes_on = FindOp(node, runtime)->scale_rule == ScaleRule::kSame &&
                           std::ranges::any_of(node.inputs, is_wide);
    for (const int32_t output : node.outputs) {
      if (passes_on && !graph.tensors[output].trained) wide[output] = true;
    }
    if (choices[n].precision != Precision::kInt8 || std::ranges::none_of(node.outputs, is_wide))
      continue;
    choices[n].precision = Precision::kInt16;
    choices[n].reason = "it was trained with 16-bit activations";
  }
}

// Copies that touch float operators and no integer one would gain nothing but two conversions.
void KeepIdleCopiesInFloat(const Subgraph& graph, const RuntimeOptions& runtime,
                           std::vector<Choice>& choices) {
  const UseIndex uses(graph);
  const auto count = static_cast<int32_t>(graph.nodes.size());
  std::vector<bool> copies(count);
  for (int32_t n = 0; n < count; ++n) {
    const Node& node = graph.nodes[n];
    copies[n] = IsInteger(choices[n].precision) && FindOp(node, runtime)->flow == Flow::kCopy &&
                std::ranges::none_of(node.inputs, [&](int32_t t) {
                  return t != kNoTensor && IsLargeConstant(graph.tensors[t]);
                });
  }
  DisjointSets chains(count);
  std::vector<std::pair<int32_t, int32_t>> borders;
  for (int32_t t = 0; t < graph.tensors.size(); ++t) {
    const int32_t from = uses.producer[t];
    if (from < 0 || !IsFloat(graph, t)) continue;
    for (const Use& use : uses.consumers[t]) {
      if (copies[from] && copies[use.node]) chains.Join(from, use.node);
      if (copies[from] && !copies[use.node]) borders.emplace_back(from, use.node);
      if (!copies[from] && copies[use.node]) borders.emplace_back(use.node, from);
    }
  }
  std::vector<bool> meets_float(count);
  std::vector<bool> meets_integer(count);
  for (const auto& [copy, neighbour] : borders) {
    const Precision precision = choices[neighbour].precision;
    if (precision != Precision::kUntouched)
      (IsInteger(precision) ? meets_integer : meets_float)[chains.Find(copy)] = true;
  }
  for (int32_t n = 0; n < count; ++n) {
    if (copies[n] && meets_float[chains.Find(n)] && !meets_integer[chains.Find(n)]) {
      choices[n] = InFloat("it only moves values to or from float operators");
    }
  }
}

// All callers of a subgraph, and all that touch a variable, must agree.
void AgreeAcrossRegions(const Model& model, const RuntimeOptions& runtime, Choices& choices) {
  std::vector<NodeId> members;
  DisjointSets parties;
  std::map<std::pair<bool, int32_t>, int32_t> first_of;
  const auto join = [&](bool is_variable, int32_t shared) {
    const int32_t member = parties.size() - 1;
    parties.Join(member, first_of.try_emplace({is_variable, shared}, member).first->second);
  };
  const std::map<NodeId, int32_t> variables = FindVariables(model, runtime);
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    for (int32_t n = 0; n < model.subgraphs[s].nodes.size(); ++n) {
      const Node& node = model.subgraphs[s].nodes[n];
      Precision& precision = choices[s][n].precision;
      if (!IsPlumbing(*FindOp(node, runtime)) || precision == Precision::kUntouched) continue;
      members.push_back({s, n});
      parties.Add();
      if (variables.contains({s, n})) join(true, variables.at({s, n}));
      for (const int32_t callee : CalledSubgraphs(node)) {
        join(false, callee);
        const bool is_entry =
            callee == 0 || std::ranges::count(model.signatures, callee, &Signature::subgraph) > 0;
        if (is_entry && IsInteger(precision)) {
          choices[s][n] = InFloat("its subgraph is also an entry of the model");
        }
      }
    }
  }
  const auto choice_of = [&](int32_t member) -> Choice& {
    return choices[members[member].subgraph][members[member].node];
  };
  std::vector<bool> split(members.size());
  std::vector<std::string> causes(members.size());
  for (int32_t m = 0; m < members.size(); ++m) {
    if (!choice_of(m).reason.empty()) causes[parties.Find(m)] = Cat(": ", choice_of(m).reason);
    if (choice_of(m).precision != choice_of(parties.Find(m)).precision)
      split[parties.Find(m)] = true;
  }
  for (int32_t m = 0; m < members.size(); ++m) {
    if (split[parties.Find(m)] && IsInteger(choice_of(m).precision)) {
      choice_of(m) =
          InFloat(Cat("it shares a variable or subgraph with an operator of another precision",
                      causes[parties.Find(m)]));
    }
  }
}

}  // namespace

absl::StatusOr<Choices> ChoosePrecisions(const Evidence& evidence, const Choices& wanted,
                                         const PlanOptions& options) {
  const Model& model = evidence.model;
  Choices choices = wanted;
  const std::vector<bool> patterns = FindPatternBodies(model, options.runtime);
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    if (patterns[s]) {
      std::ranges::fill(choices[s], Choice{.precision = Precision::kUntouched});
      continue;
    }
    FollowTrainedWidth(model.subgraphs[s], options.runtime, choices[s]);
    const UseIndex uses(model.subgraphs[s]);
    for (int32_t n = 0; n < choices[s].size(); ++n) {
      TFLQ_ASSIGN_OR_RETURN(choices[s][n],
                            NodeJudge(evidence, options, uses, {s, n}).Judge(choices[s][n]));
    }
  }
  if (!options.integer_only) {
    for (const Hazard& hazard : FindHazards(evidence, choices, options.runtime)) {
      for (const NodeId id : hazard.nodes) choices[id.subgraph][id.node] = InFloat(hazard.reason);
    }
  }
  AgreeAcrossRegions(model, options.runtime, choices);
  if (options.integer_only || options.quantize_idle_copies) return choices;
  for (size_t s = 0; s < choices.size(); ++s)
    KeepIdleCopiesInFloat(model.subgraphs[s], options.runtime, choices[s]);
  return choices;
}

}  // namespace tflq
