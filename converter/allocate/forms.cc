#include "converter/allocate/forms.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "converter/allocate/preferences.h"
#include "converter/core/roles.h"
#include "converter/plan/precisions.h"
#include "converter/plan/weight_sets.h"
#include "converter/targets/kernel_support.h"
#include "converter/targets/target.h"
#include "graph/query.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// What a file spends on an added operator with its named output, on a tensor's parameters, and on
// each scale with its zero point.
constexpr double kConversionBytes = 200;
constexpr double kParameterBytes = 40;
constexpr double kScaleBytes = 12;

void Retype(Tensor& tensor, DType type) {
  tensor.type = type;
  if (type != DType::kFloat32) tensor.quant = {.scale = {1}, .zero_point = {0}};
}

class FormLister {
 public:
  FormLister(const Workbench& bench, const Plan& plan, const Sensitivities& sensitivities,
             const FormOptions& options)
      : bench_(bench),
        plan_(plan),
        sensitivities_(sensitivities),
        options_(options),
        target_(DescriptionOf(bench.plan_options.target)) {
    for (const Subgraph& graph : bench.model.subgraphs) uses_.emplace_back(graph);
  }

  absl::StatusOr<FormTable> List() {
    std::map<NodeId, size_t> group_of;
    for (const WeightSet& set : FindWeightSets(bench_.model, plan_, bench_.run.runtime)) {
      for (const NodeId id : set.readers) group_of[id] = table_.groups.size();
      table_.groups.push_back({set.readers});
    }
    for (int32_t s = 0; s < plan_.size(); ++s) {
      for (int32_t n = 0; n < plan_[s].nodes.size(); ++n) {
        const Precision precision = Planned({s, n}).precision;
        if (precision != Precision::kFloat && precision != Precision::kUntouched &&
            !group_of.contains({s, n}))
          table_.groups.push_back({{{s, n}}});
      }
    }
    for (NodeGroup& group : table_.groups) TFLQ_RETURN_IF_ERROR(AddForms(group));
    NumberUnits();
    for (int32_t s = 0; s < plan_.size(); ++s) AddEdges(s);
    return std::move(table_);
  }

 private:
  const Subgraph& GraphOf(NodeId id) const { return bench_.model.subgraphs[id.subgraph]; }
  const Node& NodeOf(NodeId id) const { return GraphOf(id).nodes[id.node]; }
  const OpDef& DefOf(NodeId id) const { return *FindOp(NodeOf(id), bench_.run.runtime); }
  const Choice& Planned(NodeId id) const { return plan_[id.subgraph].nodes[id.node].choice; }

  absl::Status AddForms(NodeGroup& group) const {
    const NodeId last = group.nodes.back();
    const Choice& planned = Planned(last);
    const Tensor* weights = WeightsOf(GraphOf(last), NodeOf(last), DefOf(last));
    std::vector<int> widths = {planned.weight_bits};
    if (weights != nullptr && planned.weight_bits < 8)
      widths.insert(widths.end(), options_.widths.begin(), options_.widths.end());
    TFLQ_RETURN_IF_ERROR(AddForm(group, std::nullopt, std::nullopt));
    for (const int bits : widths) {
      TFLQ_RETURN_IF_ERROR(AddForm(group, std::nullopt, bits));
      if (!options_.widens) continue;
      if (target_.has_fast_int16 && planned.precision == Precision::kInt8)
        TFLQ_RETURN_IF_ERROR(AddForm(group, Precision::kInt16, bits));
      if (target_.has_fast_int16 || weights == nullptr || !HasIntegerWeights(planned.precision))
        continue;
      if (IsInteger(planned.precision))
        TFLQ_RETURN_IF_ERROR(AddForm(group, Precision::kDynamic, bits));
      TFLQ_RETURN_IF_ERROR(AddForm(group, Precision::kWeightOnly, bits));
    }
    return options_.widens ? AddForm(group, Precision::kFloat, 8) : absl::OkStatus();
  }

  // What is not given stays as planned.
  absl::Status AddForm(NodeGroup& group, std::optional<Precision> precision,
                       std::optional<int> bits) const {
    Form form;
    for (const NodeId id : group.nodes) {
      const Choice& planned = Planned(id);
      Choice choice = planned;
      choice.precision = precision.value_or(planned.precision);
      choice.weight_bits = bits.value_or(planned.weight_bits);
      // Only 4-bit weights have blocks in every layer that takes any.
      if (choice.weight_bits != planned.weight_bits) choice.block_size = 0;
      if (choice != planned) {
        // A search must not make the whole file need a newer runtime, as scales for each channel
        // can.
        const auto is_too_new = [&] {
          const auto release = [&](const Choice& of) {
            return OldestRelease(GraphOf(id), NodeOf(id), DefOf(id), of);
          };
          return !IsInteger(choice.precision) && IsInteger(planned.precision) &&
                 release(choice) > bench_.plan_options.release.value_or(Release::kTflite2_14);
        };
        if (is_too_new() && DefOf(id).weights.layout == WeightLayout::kDense)
          choice.per_channel = false;
        if (is_too_new() && choice.precision == Precision::kDynamic) return absl::OkStatus();
        choice.reason = options_.reason;
        const absl::StatusOr<Choice> supported = SupportedChoice(
            bench_.calibrated(), bench_.plan_options, uses_[id.subgraph], id, choice);
        if (!supported.ok() || supported->precision != choice.precision ||
            supported->weight_bits != choice.weight_bits)
          return absl::OkStatus();
      }
      form.is_wide |= !IsInteger(planned.precision) || choice.precision != planned.precision;
      form.costs += CostsOf(id, choice, /*stores_weights=*/form.choices.empty());
      form.choices.push_back(std::move(choice));
    }
    const bool allowed = group.forms.empty() || options_.allows_float_operators ||
                         form.costs.float_operators <= group.forms[0].costs.float_operators;
    if (allowed && std::ranges::count(group.forms, form.choices, &Form::choices) == 0)
      group.forms.push_back(std::move(form));
    return absl::OkStatus();
  }

  Costs CostsOf(NodeId id, const Choice& choice, bool stores_weights) const {
    const Subgraph& graph = GraphOf(id);
    const OpDef& def = DefOf(id);
    const NodeSensitivity& sensitivity = sensitivities_[id.subgraph][id.node];
    const Precision precision = choice.precision;
    const bool in_float = !IsInteger(precision) && precision != Precision::kDynamic;
    Costs costs = {.float_operators = IsInteger(precision) ? 0.0 : 1.0};
    if (precision != Planned(id).precision)
      costs.widened = def.flow == Flow::kCopy ? kCopyShare : in_float ? 1 : kIntegerKernelShare;
    // Int16 has about 64 times the steps: 256 times, less its headroom and its symmetry.
    if (IsInteger(precision))
      costs.loss = sensitivity.own / (precision == Planned(id).precision ? 1 : 64 * 64);
    if (precision == Precision::kDynamic) costs.loss = sensitivity.dynamic_input;

    // The cost model reads the types of a node's operands.
    Subgraph sketch;
    Node node = NodeOf(id);
    for (int i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kNoTensor) continue;
      const Tensor& source = graph.tensors[node.inputs[i]];
      const Role role = RoleOf(graph, NodeOf(id), def, i, precision);
      Tensor& tensor = sketch.tensors.emplace_back(source);
      node.inputs[i] = static_cast<int32_t>(sketch.tensors.size()) - 1;
      const bool narrow =
          (role == Role::kWeights || (role == Role::kPrivate && source.is_constant())) &&
          HasIntegerWeights(precision);
      if (role == Role::kData) Retype(tensor, ActivationType(precision));
      if (narrow) Retype(tensor, WeightType(choice.weight_bits));
      if (source.is_constant() && stores_weights)
        costs.bytes += static_cast<double>(ByteSize(tensor.type, tensor.size()));
      if (narrow && role == Role::kWeights) {
        const WeightGrouping grouping = GroupingOf(source, def.weights, choice);
        // Each reader's tensor has its own list of scales, but blocks share theirs.
        // An integer bias has a list too.
        const double each = grouping.block_size > 0 ? (stores_weights ? 2 : 0)
                            : IsInteger(precision)  ? 2 * kScaleBytes
                                                    : kScaleBytes;
        costs.bytes += kParameterBytes + each * static_cast<double>(grouping.scales) +
                       (precision == Precision::kWeightOnly ? kConversionBytes : 0);
        if (sensitivity.weights > 0)
          costs.loss += sensitivity.weights * WeightError(source, def.weights, choice);
      }
      if (narrow && precision == Precision::kWeightOnly) tensor = source;
    }
    for (int32_t& output : node.outputs) {
      Tensor& tensor = sketch.tensors.emplace_back(graph.tensors[output]);
      if (tensor.type == DType::kFloat32) Retype(tensor, ActivationType(precision));
      if (tensor.quant.quantized()) costs.bytes += kParameterBytes;
      output = static_cast<int32_t>(sketch.tensors.size()) - 1;
    }
    for (const Tensor& tensor : sketch.tensors) {
      if (!tensor.is_constant())
        costs.live_bytes += static_cast<double>(ByteSize(tensor.type, tensor.size()));
    }
    const CostTable table = bench_.plan_options.costs;
    if (!IsFusedPad(table, graph, NodeOf(id)))
      costs.nanoseconds = Nanoseconds(table, sketch, node, bench_.run.runtime);
    if (precision == Precision::kDynamic) costs.nanoseconds += UnfusedPadNanoseconds(id);
    return costs;
  }

  // Whether a pad takes time depends on its reader's form, so the reader pays for it.
  double UnfusedPadNanoseconds(NodeId reader) const {
    const Subgraph& graph = GraphOf(reader);
    const int32_t producer = uses_[reader.subgraph].producer[NodeOf(reader).inputs[0]];
    const CostTable table = bench_.plan_options.costs;
    if (producer < 0 || !IsFusedPad(table, graph, graph.nodes[producer])) return 0;
    const Node& pad = graph.nodes[producer];
    const Subgraph sketch = {.tensors = {graph.tensors[pad.inputs[0]], graph.tensors[pad.inputs[1]],
                                         graph.tensors[pad.outputs[0]]}};
    return Nanoseconds(table, sketch, {.code = OpCode::kPad, .inputs = {0, 1}, .outputs = {2}},
                       bench_.run.runtime);
  }

  double WeightError(const Tensor& weights, const WeightRule& rule, const Choice& choice) const {
    const auto [known, is_new] = weight_errors_.try_emplace(
        {weights.data.data(), choice.weight_bits, choice.block_size, choice.per_channel});
    // Predictions are of first order, and a fit mends far less at 2 bits than at 4. On four small
    // classifiers, believing them cost up to 4 dB.
    constexpr double kDistrustOf2Bits = 32;
    if (is_new)
      known->second = RelativeWeightError(weights, rule, choice) *
                      (choice.weight_bits == 2 ? kDistrustOf2Bits : 1);
    return known->second;
  }

  // A table keeps a unit to itself, or its size would forbid widening its region.
  void NumberUnits() {
    std::map<std::pair<int32_t, int32_t>, int32_t> of_region;
    for (NodeGroup& group : table_.groups) {
      const NodeId id = group.nodes.back();
      const auto is_narrow = [](const Form& form) { return !form.is_wide; };
      const bool has_both = std::ranges::any_of(group.forms, is_narrow) &&
                            !std::ranges::all_of(group.forms, is_narrow);
      if (std::ranges::none_of(group.forms, is_narrow)) {
        group.unit = kFloatUnit;
      } else if (has_both && NodeOf(id).region >= 0 &&
                 TableOf(GraphOf(id), NodeOf(id)) == nullptr) {
        const auto [region, is_new] =
            of_region.try_emplace({id.subgraph, NodeOf(id).region}, table_.units);
        group.unit = region->second;
        table_.units += is_new;
      } else {
        group.unit = table_.units++;
      }
      for (const NodeId member : group.nodes) unit_of_[member] = group.unit;
    }
  }

  Costs ConversionCosts(const Tensor& tensor, OpCode code) const {
    Subgraph sketch = {.tensors = {tensor, tensor}};
    Retype(sketch.tensors[code == OpCode::kQuantize ? 1 : 0], DType::kInt8);
    const Node node = {.code = code, .inputs = {0}, .outputs = {1}};
    return {.nanoseconds = Nanoseconds(bench_.plan_options.costs, sketch, node, bench_.run.runtime),
            .bytes = kConversionBytes,
            .widened = kConversionShare};
  }

  void AddEdges(int32_t s) {
    const Subgraph& graph = bench_.model.subgraphs[s];
    const auto unit = [&](int32_t n) {
      return unit_of_.contains({s, n}) ? unit_of_.at({s, n}) : kFloatUnit;
    };
    const auto add = [&](int32_t t, int32_t to, double loss) {
      if (!IsFloat(graph, t) || graph.tensors[t].is_constant() || unit(uses_[s].producer[t]) == to)
        return;
      UnitEdge edge = {unit(uses_[s].producer[t]), to,
                       ConversionCosts(graph.tensors[t], OpCode::kQuantize),
                       ConversionCosts(graph.tensors[t], OpCode::kDequantize)};
      edge.quantizing.loss = loss;
      table_.edges.push_back(edge);
    };
    for (int32_t n = 0; n < graph.nodes.size(); ++n) {
      const std::vector<double>& losses = sensitivities_[s][n].inputs;
      for (const int i : DataOperands(graph, graph.nodes[n], DefOf({s, n})))
        add(graph.nodes[n].inputs[i], unit(n), i < losses.size() ? losses[i] : 0);
    }
    for (const int32_t t : graph.outputs) add(t, kFloatUnit, 0);
  }

  const Workbench& bench_;
  const Plan& plan_;
  const Sensitivities& sensitivities_;
  const FormOptions& options_;
  const TargetDescription& target_;
  std::vector<UseIndex> uses_;
  FormTable table_;
  std::map<NodeId, int32_t> unit_of_;
  mutable std::map<std::tuple<const uint8_t*, int, int, bool>, double> weight_errors_;
};

}  // namespace

Costs& Costs::operator+=(const Costs& other) {
  loss += other.loss;
  nanoseconds += other.nanoseconds;
  bytes += other.bytes;
  widened += other.widened;
  float_operators += other.float_operators;
  live_bytes = std::max(live_bytes, other.live_bytes);
  return *this;
}

absl::StatusOr<FormTable> ListForms(const Workbench& bench, const Plan& plan,
                                    const Sensitivities& sensitivities,
                                    const FormOptions& options) {
  return FormLister(bench, plan, sensitivities, options).List();
}

}  // namespace tflq
