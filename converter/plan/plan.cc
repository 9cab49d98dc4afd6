#include "converter/plan/plan.h"

#include "converter/core/roles.h"
#include "converter/core/weights.h"
#include "converter/plan/crossings.h"
#include "converter/plan/edges.h"
#include "converter/plan/precisions.h"
#include "converter/targets/target.h"
#include "kernels/statistics.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// Raising one scale can raise a floor further on, but only a loop brings that back around.
constexpr int kFloorRounds = 4;

float Magnitude(const Tensor& constant) {
  return FindExtent(constant.data.As<float>()).finite.magnitude();
}

float LargestScale(const Tensor& weights, const WeightRule& rule, const Choice& choice) {
  if (const auto trained = TrainedScales(weights, GroupingOf(weights, rule, choice)))
    return std::ranges::max(*trained);
  return MinMaxScales(weights.data.As<float>(),
                      {.bits = choice.weight_bits, .run = weights.size()})[0];
}

// The scales that keep a node inside the bounds at which runtimes abort or refuse.
ScaleFloors FloorsOf(const Subgraph& graph, const Node& node, const OpDef& def,
                     const Choice& choice, std::span<const float> input_scales,
                     const TargetDescription& target) {
  const DType type = ActivationType(choice.precision);
  ScaleFloors floors;
  if (def.scale_floors != nullptr) floors = def.scale_floors(node, input_scales, type);
  for (const KernelFault* fault : target.FaultsOf(node)) {
    if (type == DType::kInt8 && fault->least_output_scale != nullptr)
      floors.output = std::max(floors.output, fault->least_output_scale(input_scales));
  }
  if (def.flow != Flow::kDotProduct || input_scales.empty()) return floors;
  float product = 1;
  for (const float scale : input_scales) product *= scale;
  if (RoleOf(graph, node, def, def.weights.input, choice.precision) == Role::kWeights) {
    product *= LargestScale(*WeightsOf(graph, node, def), def.weights, choice);
  }
  if (def.weights.bias >= 0 && IsFloat(graph, node.input(def.weights.bias))) {
    const float bias = Magnitude(graph.tensors[node.inputs[def.weights.bias]]);
    product = std::max(product, bias / static_cast<float>(LargestBias(type)));
  }
  floors.output = std::max(floors.output, product / kLargestMultiplier);
  return floors;
}

using StuckNodes = std::vector<std::pair<NodeId, std::string_view>>;

// Why a group cannot take on a floor, or "" if it can.
std::string_view Impediment(const ScaleGroup& group, float floor, int round) {
  if (floor == kInfinity) return "its integer kernel computes wrongly at the scale of its inputs";
  if (group.pin) return "its trained or pinned scales lie outside the bounds that runtimes accept";
  return round == kFloorRounds ? "no scales around its loop meet the bounds of the runtimes" : "";
}

// Returns the nodes whose scales stay out of bounds, with the reasons.
StuckNodes RaiseScalesToFloors(const Model& model, const Choices& choices,
                               const PlanOptions& options, Edges& edges) {
  StuckNodes stuck;
  bool raised = true;
  for (int round = 0; raised && stuck.empty(); ++round) {
    raised = false;
    for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
      const Subgraph& graph = model.subgraphs[s];
      for (int32_t n = 0; n < graph.nodes.size(); ++n) {
        if (!IsInteger(choices[s][n].precision)) continue;
        const Ports& ports = edges.graphs[s].nodes[n];
        std::vector<float> scales;
        for (const int32_t port : ports.inputs) {
          if (port != kFloatEdge) scales.push_back(edges.groups.Resolve(port).params.scale);
        }
        const ScaleFloors floors =
            FloorsOf(graph, graph.nodes[n], *FindOp(graph.nodes[n], options.runtime), choices[s][n],
                     scales, DescriptionOf(options.target));
        const auto raise = [&](int32_t port, float floor) {
          if (port == kFloatEdge || edges.groups.Resolve(port).params.scale >= floor) return;
          const std::string_view impediment = Impediment(edges.groups[port], floor, round);
          if (!impediment.empty()) return stuck.push_back({{s, n}, impediment});
          edges.groups[port].least_scale = floor;
          raised = true;
        };
        for (const int32_t port : ports.inputs) raise(port, floors.input);
        for (const int32_t port : ports.outputs) raise(port, floors.output);
      }
    }
  }
  return stuck;
}

// Outside XNNPACK, QUANTIZE casts to int32 and adds the zero point before it clamps. A value past
// int32 then ends up at the wrong end, unless it is negative and the zero point is not.
bool WrapsInQuantize(Range values, Affine params) {
  const float reach = 0x1p30f * params.scale;
  return values.hi > reach || (values.lo < -reach && params.zero_point < 0);
}

// The nodes that would need such a QUANTIZE, as for a mask that was added in float.
StuckNodes FindWrappingInputs(const CalibratedModel& calibrated, Edges& edges) {
  StuckNodes stuck;
  for (int32_t s = 0; s < calibrated.model.subgraphs.size(); ++s) {
    const Subgraph& graph = calibrated.model.subgraphs[s];
    std::vector<bool> arrives_in_float(graph.tensors.size());
    const auto note_sources = [&](std::span<const int32_t> tensors,
                                  std::span<const int32_t> ports) {
      for (size_t i = 0; i < ports.size(); ++i) {
        if (tensors[i] != kNoTensor) arrives_in_float[tensors[i]] = ports[i] == kFloatEdge;
      }
    };
    note_sources(graph.inputs, edges.graphs[s].ends.inputs);
    for (int32_t n = 0; n < graph.nodes.size(); ++n) {
      const Node& node = graph.nodes[n];
      const Ports& ports = edges.graphs[s].nodes[n];
      for (size_t i = 0; i < ports.inputs.size(); ++i) {
        if (ports.inputs[i] != kFloatEdge && arrives_in_float[node.inputs[i]] &&
            WrapsInQuantize(calibrated.statistics.tensors[s][node.inputs[i]].range(),
                            edges.groups.Resolve(ports.inputs[i]).params)) {
          stuck.push_back({{s, n}, "its input has values so large that QUANTIZE flips their sign"});
        }
      }
      note_sources(node.outputs, ports.outputs);
    }
  }
  return stuck;
}

std::vector<Encoding> Resolve(const std::vector<int32_t>& ports, ScaleGroups& groups) {
  std::vector<Encoding> encodings;
  for (const int32_t port : ports)
    encodings.push_back(port == kFloatEdge ? Encoding() : groups.Resolve(port));
  return encodings;
}

absl::Status PlanPrivateOperands(const CalibratedModel& calibrated, NodeId id, const OpDef& def,
                                 NodePlan& plan) {
  const Precision precision = plan.choice.precision;
  if (def.plan_operands == nullptr || !HasIntegerWeights(precision)) return absl::OkStatus();
  const Subgraph& graph = calibrated.model.subgraphs[id.subgraph];
  const Node& node = graph.nodes[id.node];
  const OperandFacts facts = {ActivationType(precision), plan.inputs[0].params,
                              plan.outputs[0].params,
                              calibrated.statistics.tensors[id.subgraph][node.outputs[0]].probes};
  absl::StatusOr<OperandPlans> operands = def.plan_operands(graph, node, facts);
  if (!operands.ok()) return Annotate(operands.status(), Describe(graph, node));
  plan.private_operands = *std::move(operands);
  return absl::OkStatus();
}

absl::StatusOr<Plan> Assemble(const CalibratedModel& calibrated, const Choices& choices,
                              const PlanOptions& options, Edges& edges) {
  const Model& model = calibrated.model;
  Plan plan(model.subgraphs.size());
  for (int32_t s = 0; s < plan.size(); ++s) {
    plan[s].widens_through_float =
        options.release ? *options.release < Release::kLiteRt2_1_3
                        : DescriptionOf(options.target).has_releases && !options.integer_only;
    plan[s].inputs = Resolve(edges.graphs[s].ends.inputs, edges.groups);
    plan[s].outputs = Resolve(edges.graphs[s].ends.outputs, edges.groups);
    for (int32_t n = 0; n < choices[s].size(); ++n) {
      const Ports& ports = edges.graphs[s].nodes[n];
      NodePlan& node =
          plan[s].nodes.emplace_back(NodePlan{choices[s][n], Resolve(ports.inputs, edges.groups),
                                              Resolve(ports.outputs, edges.groups)});
      TFLQ_RETURN_IF_ERROR(PlanPrivateOperands(
          calibrated, {s, n}, *FindOp(model.subgraphs[s].nodes[n], options.runtime), node));
    }
  }
  for (const Entry& entry : Entries(model)) {
    GraphPlan& graph = plan[entry.subgraph];
    if (options.input_type == DType::kUint8)
      std::ranges::transform(graph.inputs, graph.inputs.begin(), AsUint8);
    if (options.output_type == DType::kUint8)
      std::ranges::transform(graph.outputs, graph.outputs.begin(), AsUint8);
  }
  return plan;
}

absl::Status CheckIntegerOnly(const Model& model, const Choices& choices,
                              const PlanOptions& options) {
  constexpr int kMostListed = 8;
  std::string listed;
  int count = 0;
  for (size_t s = 0; s < choices.size(); ++s) {
    const Subgraph& graph = model.subgraphs[s];
    for (size_t n = 0; n < choices[s].size(); ++n) {
      const Choice& choice = choices[s][n];
      if (IsInteger(choice.precision) || choice.precision == Precision::kUntouched ||
          ++count > kMostListed)
        continue;
      listed += Cat(count > 1 ? "; " : "", Describe(graph, graph.nodes[n]),
                    choice.reason.empty() ? "" : Cat(" (", choice.reason, ")"));
    }
  }
  if (count == 0) return absl::OkStatus();
  const TargetDescription& target = DescriptionOf(options.target);
  return Unsupported(count, count > 1 ? " operators" : " operator",
                     " would stay in float: ", listed, count > kMostListed ? "; and more" : "",
                     ". Change the model, or ",
                     target.integer_only ? Cat("use ", target.float_alternative)
                                         : "leave out " TFLQ_OPTION(integer_only),
                     " to keep ", count > 1 ? "them" : "it", " in float");
}

}  // namespace

absl::StatusOr<Plan> MakePlan(const CalibratedModel& calibrated, const Choices& wanted,
                              const PlanOptions& options) {
  Choices asked = wanted;
  while (true) {
    TFLQ_ASSIGN_OR_RETURN(const Choices choices, ChoosePrecisions(calibrated, asked, options));
    if (options.integer_only)
      TFLQ_RETURN_IF_ERROR(CheckIntegerOnly(calibrated.model, choices, options));
    TFLQ_ASSIGN_OR_RETURN(Edges edges, GroupEdges(calibrated, choices, options));
    StuckNodes stuck = RaiseScalesToFloors(calibrated.model, choices, options, edges);
    if (stuck.empty()) stuck = FindWrappingInputs(calibrated, edges);
    if (stuck.empty()) return Assemble(calibrated, choices, options, edges);
    for (const auto& [id, reason] : stuck)
      asked[id.subgraph][id.node] = InFloat(std::string(reason));
  }
}

}  // namespace tflq
