#include "converter/plan/edges.h"

#include <array>
#include <cmath>
#include <set>

#include "converter/core/roles.h"
#include "converter/plan/crossings.h"
#include "converter/targets/target.h"
#include "kernels/statistics.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// A sum's output can be at most 128 times as fine as a term (see kernel_faults.cc), and its window
// is a few times as wide as that output. A term that is this much wider than the window, as a mask
// for layers with larger scores is, gets clamped by a requantize step.
constexpr float kMostUnusedRange = 16;

absl::StatusOr<Affine> CheckedPin(const Pin& pin, DType end_type) {
  const DType type = end_type == DType::kFloat32 ? DType::kInt8 : end_type;
  const IntegerBounds bounds = type == DType::kInt16 ? IntegerBounds{0, 0} : BoundsOf(type);
  if (!std::isnormal(pin.params.scale) || pin.params.scale < 0 ||
      pin.params.zero_point < bounds.lo || pin.params.zero_point > bounds.hi) {
    return Misuse("the pin for '", pin.name, "' needs a positive scale and, for ", TypeName(type),
                  ", a zero point from ", bounds.lo, " to ", bounds.hi);
  }
  return AsInt8({type, pin.params}).params;
}

class Grouper {
 public:
  Grouper(const CalibratedModel& calibrated, const Choices& choices, const PlanOptions& options)
      : calibrated_(calibrated), model_(calibrated.model), choices_(choices), options_(options) {
    for (const Subgraph& graph : model_.subgraphs) {
      uses_.emplace_back(graph);
      tensors_.emplace_back(graph.tensors.size());
      edges_.graphs.push_back(
          {std::vector<Ports>(graph.nodes.size()), FloatPorts(graph.inputs, graph.outputs)});
    }
  }

  absl::StatusOr<Edges> Group() && {
    variables_ = FindVariables(model_, options_.runtime);
    for (int32_t s = 0; s < model_.subgraphs.size(); ++s) {
      for (int32_t n = 0; n < model_.subgraphs[s].nodes.size(); ++n) AddNode({s, n});
    }
    TFLQ_RETURN_IF_ERROR(AddEntries());
    for (const FedBackState& state : options_.runtime.fed_back)
      TFLQ_RETURN_IF_ERROR(JoinEnds({state.input}, {state.output}, /*symmetric=*/false));
    for (const std::set<std::string>& names : options_.shared_ends)
      TFLQ_RETURN_IF_ERROR(JoinEnds(names, names, /*symmetric=*/true));
    // Pins go first, and merges last, when it is known who else depends on each source.
    std::ranges::stable_sort(links_, {}, [&](const ScaleLink& link) {
      return groups()[link.reader].pin ? 0 : groups()[link.reader].merges ? 2 : 1;
    });
    for (const ScaleLink& link : links_) groups().JoinIfHarmless(link.source, link.reader);
    return std::move(edges_);
  }

 private:
  // A tensor's groups at one width. They differ where training rounds it after it is computed.
  struct TensorGroups {
    int32_t written = kFloatEdge;
    int32_t read = kFloatEdge;
  };
  struct ScaleLink {
    int32_t source = 0;
    int32_t reader = 0;
  };

  static Ports FloatPorts(const std::vector<int32_t>& inputs, const std::vector<int32_t>& outputs) {
    return {std::vector(inputs.size(), kFloatEdge), std::vector(outputs.size(), kFloatEdge)};
  }

  ScaleGroups& groups() { return edges_.groups; }

  const TensorGroups& Of(TensorId id, DType type) {
    TensorGroups& own = tensors_[id.subgraph][id.tensor][type == DType::kInt16 ? 1 : 0];
    if (own.written != kFloatEdge) return own;
    const Range range = calibrated_.ranges.For(type, id.subgraph).tensors[id.tensor];
    own.written = own.read = groups().Add({.type = type, .range = range});
    const auto trained = TrainedEncoding(model_.subgraphs[id.subgraph].tensors[id.tensor]);
    if (trained && trained->type == type) {
      own.read = groups().Add({.type = type, .range = range, .pin = trained->params});
      links_.push_back({own.written, own.read});
    } else if (ReadInFloat(id)) {
      groups()[own.read].is_read = true;
    }
    return own;
  }

  bool ReadInFloat(TensorId id) const {
    const UseIndex& uses = uses_[id.subgraph];
    return uses.is_output[id.tensor] ||
           std::ranges::any_of(uses.consumers[id.tensor], [&](const Use& use) {
             const Precision precision = choices_[id.subgraph][use.node].precision;
             return !IsInteger(precision) && precision != Precision::kUntouched;
           });
  }

  // An edge with a group of its own, which it would like to share with the tensor that it reads.
  int32_t AddReader(TensorId id, ScaleGroup group) {
    const Tensor& tensor = model_.subgraphs[id.subgraph].tensors[id.tensor];
    if (tensor.is_constant() && group.range.empty())
      group.range = FindExtent(tensor.data.As<float>()).finite;
    const int32_t reader = groups().Add(group);
    if (!tensor.is_constant() || TrainedEncoding(tensor))
      links_.push_back({Of(id, group.type).read, reader});
    return reader;
  }

  void AddNode(NodeId id) {
    const Subgraph& graph = model_.subgraphs[id.subgraph];
    const Node& node = graph.nodes[id.node];
    Ports& ports = edges_.graphs[id.subgraph].nodes[id.node] =
        FloatPorts(node.inputs, node.outputs);
    const Choice& choice = choices_[id.subgraph][id.node];
    if (!IsInteger(choice.precision)) return;
    const OpDef& def = *FindOp(node, options_.runtime);
    const DType type = ActivationType(choice.precision);
    const ScaleRule rule = ScaleRuleOf(def, type, options_.runtime.rounding);
    const bool symmetric = def.symmetric || choice.symmetric_activations;
    uint32_t symmetric_inputs = symmetric ? kAllInputs : 0;
    for (const KernelFault* fault : DescriptionOf(options_.target).FaultsOf(node))
      symmetric_inputs |= fault->symmetric_inputs;

    for (int i = 0; i < node.inputs.size(); ++i) {
      if (RoleOf(graph, node, def, i, choice.precision) != Role::kData) continue;
      const TensorId input = {id.subgraph, node.inputs[i]};
      // Computed weights are int8 and symmetric, like constant ones.
      const bool weighs = i == def.weights.input &&
                          (def.weights.layout != WeightLayout::kMatrix || TakesInt8Matrix(input));
      // So is a rectifier's slope.
      const bool narrow = (weighs && def.weights.layout != WeightLayout::kTable) ||
                          (def.flow == Flow::kRectifier && i == 1);
      const DType port_type = narrow ? DType::kInt8 : type;
      const GraphRanges& ranges = calibrated_.ranges.For(port_type, id.subgraph);
      // Another reader keeps infinities that this one's window cuts off.
      const bool unbounded = !std::isfinite(ranges.tensors[input.tensor].width());
      const ScaleGroup own = {.type = port_type,
                              .range = ranges.OfInput(graph, id.node, i),
                              .symmetric = weighs || HasInput(symmetric_inputs, i)};
      const bool adds = def.flow == Flow::kSum || def.flow == Flow::kDifference;
      if (adds && type == DType::kInt8 && !unbounded &&
          !graph.tensors[input.tensor].is_constant() &&
          ranges.tensors[input.tensor].width() > kMostUnusedRange * WithZero(own.range).width() &&
          own.range.width() > 0) {
        ports.inputs[i] = groups().Add(own);
      } else if (rule == ScaleRule::kSame || IsPlumbing(def) || own.symmetric || unbounded ||
                 graph.tensors[input.tensor].is_constant()) {
        ports.inputs[i] = AddReader(input, own);
      } else {
        ports.inputs[i] = Of(input, port_type).read;
      }
      if (rule != ScaleRule::kSame) groups()[ports.inputs[i]].is_read = true;
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!IsFloat(graph, node.outputs[i])) continue;
      ScaleGroup& group =
          groups()[ports.outputs[i] = Of({id.subgraph, node.outputs[i]}, type).written];
      group.symmetric |= symmetric && rule != ScaleRule::kFixed;
      if (rule == ScaleRule::kFixed)
        group.pin = type == DType::kInt8 ? def.fixed_int8 : def.fixed_int16;
    }
    if (def.flow == Flow::kCall) {
      JoinCrossings(node, def, ports, type);
    } else if (rule == ScaleRule::kSame) {
      JoinPorts(id, ports);
    }
  }

  // Beside int16 activations, which Micro multiplies only with their like.
  bool TakesInt8Matrix(TensorId id) const {
    return options_.runtime.rounding == Runtime::kLiteRt &&
           model_.subgraphs[id.subgraph].tensors[id.tensor].is_constant();
  }

  void JoinPorts(NodeId id, const Ports& ports) {
    std::vector<int32_t> members = ports.inputs;
    std::erase(members, kFloatEdge);
    const bool merges = members.size() > 1 || variables_.contains(id);
    members.insert(members.end(), ports.outputs.begin(), ports.outputs.end());
    std::erase(members, kFloatEdge);
    if (variables_.contains(id)) {
      members.push_back(variable_groups_.try_emplace(variables_.at(id), members[0]).first->second);
    }
    for (const int32_t member : members) groups().Join(members[0], member);
    groups()[members[0]].merges |= merges;
  }

  void JoinCrossings(const Node& call, const OpDef& def, const Ports& ports, DType type) {
    for (const Crossing& crossing : CrossingsOf(model_, call, def)) {
      const int32_t outer =
          crossing.input >= 0 ? ports.inputs[crossing.input] : ports.outputs[crossing.output];
      if (outer == kFloatEdge) continue;
      if (crossing.output >= 0 && ports.outputs[crossing.output] != kFloatEdge)
        groups().Join(outer, ports.outputs[crossing.output]);
      for (const CalleeEnd& end : crossing.ends) {
        const int32_t inner = EndGroup(end, {.type = type});
        if (inner != kFloatEdge) groups().Join(outer, inner);
      }
      groups()[outer].merges = true;
    }
  }

  // Makes an input or output of a subgraph integer, unless it is already or holds no real values.
  int32_t EndGroup(CalleeEnd end, ScaleGroup group) {
    const Subgraph& graph = model_.subgraphs[end.subgraph];
    Ports& ends = edges_.graphs[end.subgraph].ends;
    int32_t& port = (end.is_output ? ends.outputs : ends.inputs)[end.position];
    const TensorId id = {end.subgraph,
                         (end.is_output ? graph.outputs : graph.inputs)[end.position]};
    if (port != kFloatEdge || !IsFloat(graph, id.tensor)) return port;
    if (end.is_output) {
      group.range = calibrated_.ranges.For(group.type, id.subgraph).tensors[id.tensor];
      return port = AddReader(id, group);
    }
    port = Of(id, group.type).written;
    if (group.pin) groups()[port].pin = group.pin;
    return port;
  }

  absl::Status AddEntries() {
    std::set<std::string> pinned;
    std::string names;
    for (const Entry& entry : Entries(model_)) {
      for (const bool is_output : {false, true}) {
        for (const NamedTensor& end : is_output ? entry.outputs : entry.inputs) {
          if (!IsFloat(model_.subgraphs[entry.subgraph], end.tensor)) continue;
          names += Cat(names.empty() ? "'" : ", '", end.name, "'");
          TFLQ_RETURN_IF_ERROR(AddEntryEnd(entry.subgraph, end, is_output, pinned));
        }
      }
    }
    for (const Pin& pin : options_.pins) {
      if (pinned.contains(pin.name)) continue;
      return Misuse("no float input or output is called '", pin.name,
                    "', so it cannot be pinned; there are ", names);
    }
    return absl::OkStatus();
  }

  absl::Status AddEntryEnd(int32_t subgraph, const NamedTensor& end, bool is_output,
                           std::set<std::string>& pinned) {
    const Subgraph& graph = model_.subgraphs[subgraph];
    const DType end_type = options_.end_types.contains(end.name) ? options_.end_types.at(end.name)
                           : is_output                           ? options_.output_type
                                                                 : options_.input_type;
    ScaleGroup group = {.type = end_type == DType::kInt16 ? DType::kInt16 : DType::kInt8};
    for (const Pin& pin : options_.pins) {
      if (pin.name != end.name && pin.name != graph.tensors[end.tensor].name) continue;
      if (end_type == DType::kFloat32) {
        return Misuse("'", pin.name,
                      "' is float, so it has no scale to pin; add " TFLQ_OPTION(io_type) " int8");
      }
      TFLQ_ASSIGN_OR_RETURN(group.pin, CheckedPin(pin, end_type));
      pinned.insert(pin.name);
    }
    if (end_type == DType::kFloat32) return absl::OkStatus();
    const Range range = calibrated_.ranges.For(group.type, subgraph).tensors[end.tensor];
    if (!group.pin && !graph.tensors[end.tensor].is_constant() &&
        (range.empty() || !std::isfinite(range.width()))) {
      return Misuse("'", end.name, "' has no finite range, so it cannot be ", TypeName(end_type),
                    "; give calibration data that reaches it, pin its scale, or use " TFLQ_OPTION(
                        io_type) " float");
    }
    const std::vector<int32_t>& ends = is_output ? graph.outputs : graph.inputs;
    for (int32_t position = 0; position < ends.size(); ++position) {
      if (ends[position] == end.tensor) EndGroup({subgraph, is_output, position}, group);
    }
    return absl::OkStatus();
  }

  // The group of an integer end. For a float end, that of the integers next to it, if there are
  // any.
  int32_t GroupAtEnd(int32_t subgraph, int32_t tensor, bool is_output, DType type) {
    const Subgraph& graph = model_.subgraphs[subgraph];
    const std::vector<int32_t>& tensors = is_output ? graph.outputs : graph.inputs;
    const Ports& ends = edges_.graphs[subgraph].ends;
    const int32_t port =
        (is_output ? ends.outputs
                   : ends.inputs)[std::ranges::find(tensors, tensor) - tensors.begin()];
    if (port != kFloatEdge) return groups()[port].type == type ? port : kFloatEdge;
    return tensors_[subgraph][tensor][type == DType::kInt16 ? 1 : 0].written;
  }

  // With one scale, a caller can copy integer state as it is, and float state is not rounded again.
  absl::Status JoinEnds(const std::set<std::string>& inputs, const std::set<std::string>& outputs,
                        bool symmetric) {
    for (const DType type : {DType::kInt8, DType::kInt16}) {
      std::vector<int32_t> members;
      for (const Entry& entry : entries_) {
        for (const bool is_output : {false, true}) {
          for (const NamedTensor& end : is_output ? entry.outputs : entry.inputs) {
            if ((is_output ? outputs : inputs).contains(end.name))
              members.push_back(GroupAtEnd(entry.subgraph, end.tensor, is_output, type));
          }
        }
      }
      std::erase(members, kFloatEdge);
      for (const int32_t member : members) {
        const std::optional<Affine> pin = groups()[members[0]].pin;
        if (!pin || pin == groups()[member].pin.value_or(*pin)) {
          groups().Join(members[0], member);
          groups()[member].merges = true;
          groups()[member].symmetric |= symmetric;
        } else if (options_.input_type != DType::kFloat32) {
          return Misuse(
              "the state '", *outputs.rbegin(), "' returns as '", *inputs.begin(),
              "', but their scales are fixed and differ; give both the same " TFLQ_OPTION(pin));
        }
      }
    }
    return absl::OkStatus();
  }

  const CalibratedModel& calibrated_;
  const Model& model_;
  const Choices& choices_;
  const PlanOptions& options_;
  const std::vector<Entry> entries_ = Entries(model_);
  std::vector<UseIndex> uses_;
  std::vector<std::vector<std::array<TensorGroups, 2>>> tensors_;
  std::map<NodeId, int32_t> variables_;
  std::map<int32_t, int32_t> variable_groups_;
  std::vector<ScaleLink> links_;
  Edges edges_;
};

}  // namespace

absl::StatusOr<Edges> GroupEdges(const CalibratedModel& calibrated, const Choices& choices,
                                 const PlanOptions& options) {
  return Grouper(calibrated, choices, options).Group();
}

}  // namespace tflq
