#include "converter/pipeline/box_decoding.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "converter/core/roles.h"
#include "converter/plan/precisions.h"
#include "runtime/registry.h"
#include "verification/metric/tensors.h"
#include "verification/wording.h"

namespace tflq {
namespace {

// With fewer positions along an axis, int8 has more than 32 levels for each cell, which is about as
// fine as the layers predict.
constexpr size_t kFewestGridPositions = 8;
// A grid of n cells has about sqrt(n) different coordinates, where a learned constant has about n.
// The factor leaves room for several grids in one constant, and for oblong ones.
constexpr double kMostPositionsPerRoot = 4;

constexpr std::string_view kTooCoarse =
    "8 bits are too coarse for coordinates; " TFLQ_OPTION(no_rescue) " turns this off";

bool IsGrid(const Tensor& tensor) {
  if (!tensor.is_constant() || tensor.type != DType::kFloat32) return false;
  const std::span<const float> values = tensor.data.As<float>();
  const double most =
      std::min(kMostPositionsPerRoot * std::sqrt(values.size()), values.size() / 4.0);
  std::set<float> positions;
  for (const float value : values) {
    if (!std::isfinite(value)) return false;
    positions.insert(value);
    if (static_cast<double>(positions.size()) > most) return false;
  }
  return positions.size() >= kFewestGridPositions;
}

// YOLOv8 gets a distance as the expected value of a softmax, by a layer with the weights 0, 1, 2...
bool TakesExpectation(const Subgraph& graph, const Node& node, const OpDef& def) {
  const Tensor* weights = WeightsOf(graph, node, def);
  if (weights == nullptr || weights->size() < 2) return false;
  float expected = 0;
  return std::ranges::all_of(weights->data.As<float>(), [&](float w) { return w == expected++; });
}

bool MayDecode(const Subgraph& graph, const Node& node, const OpDef& def) {
  if (def.flow == Flow::kDotProduct) return TakesExpectation(graph, node, def);
  const auto is_state = [&](int32_t t) { return t != kNoTensor && graph.tensors[t].is_variable; };
  return !IsPlumbing(def) && std::ranges::none_of(node.inputs, is_state);
}

// The nodes after the last learned layers.
std::vector<bool> FindTail(const Subgraph& graph, const UseIndex& uses,
                           const RuntimeOptions& runtime) {
  std::vector<bool> tail(graph.nodes.size());
  const auto stays_in_tail = [&](int32_t t) {
    return std::ranges::all_of(uses.consumers[t], [&](const Use& use) { return tail[use.node]; });
  };
  for (size_t n = graph.nodes.size(); n-- > 0;) {
    const Node& node = graph.nodes[n];
    tail[n] = MayDecode(graph, node, *FindOp(node, runtime)) &&
              std::ranges::all_of(node.outputs, stays_in_tail);
  }
  return tail;
}

int64_t CountFloatOperators(const Plan& plan) {
  int64_t count = 0;
  for (const GraphPlan& graph : plan) {
    count += std::ranges::count_if(graph.nodes, [](const NodePlan& node) {
      return !IsInteger(node.choice.precision) && node.choice.precision != Precision::kUntouched;
    });
  }
  return count;
}

std::string CostOfInt8(const Subgraph& graph) {
  const std::optional<ImageShape> image =
      graph.inputs.empty() ? std::nullopt : AsImage(graph.tensors[graph.inputs[0]].shape);
  const std::string steps =
      image ? Cat(", which are at least ", Fixed(std::max(image->width, image->height) / 255.0, 1),
                  " pixels apart")
            : "";
  return Cat("This detector decodes its boxes in the graph. In 8 bits their coordinates have 256 ",
             "levels across the image", steps, ". That costs small objects their accuracy, which ",
             TFLQ_OPTION(metric), " map measures and SQNR does not show. ");
}

// A head spends its 256 levels on the long tail of the scores' logits. That leaves steps of a tenth
// in a box's size, and ties among the scores. In dynamic range it writes floats at about the same
// speed, since the decoding would convert its output anyway.
absl::Status WidenHeads(std::span<const NodeId> decoding, PipelineState& state) {
  const Workbench& bench = state.bench;
  const std::vector<UseIndex> uses(bench.model.subgraphs.begin(), bench.model.subgraphs.end());
  for (const auto [s, n] : decoding) {
    const Subgraph& graph = bench.model.subgraphs[s];
    for (const int32_t t : graph.nodes[n].inputs) {
      const int32_t head = t == kNoTensor ? -1 : uses[s].producer[t];
      if (head < 0) continue;
      Choice choice = state.request->Of(graph.nodes[head]);
      if (choice.precision != Precision::kInt8 || choice.weight_bits < 8) continue;
      choice.precision = Precision::kDynamic;
      choice.reason = kTooCoarse;
      TFLQ_ASSIGN_OR_RETURN(
          const Choice supported,
          SupportedChoice(bench.calibrated(), bench.plan_options, uses[s], {s, head}, choice));
      if (supported == choice) state.request->Adopt(graph.nodes[head], choice);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::optional<Precision>> AffordablePrecision(PipelineState& state,
                                                             std::span<const NodeId> nodes) {
  Workbench& bench = state.bench;
  const bool float_outputs = bench.plan_options.output_type == DType::kFloat32;
  const std::optional<int64_t> limit = state.options.max_float_ops;
  if (!limit) return float_outputs ? Precision::kFloat : Precision::kInt16;
  bench.UpdateRanges();
  for (const Precision precision : {Precision::kFloat, Precision::kInt16}) {
    if (precision == Precision::kFloat && !float_outputs) continue;
    Choices choices = state.request->For(bench.model);
    for (const NodeId id : nodes) choices[id.subgraph][id.node].precision = precision;
    TFLQ_ASSIGN_OR_RETURN(const Plan plan,
                          MakePlan(bench.calibrated(), choices, bench.plan_options));
    if (CountFloatOperators(plan) <= *limit) return precision;
  }
  return std::nullopt;
}

std::vector<bool> FindBoxDecoding(const Subgraph& graph, const RuntimeOptions& runtime) {
  const UseIndex uses(graph);
  const std::vector<bool> tail = FindTail(graph, uses, runtime);
  // The tensors that hold positions, because a grid was added to them or to their sources.
  std::vector<bool> placed(graph.tensors.size());
  bool has_scores = false;
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    if (!tail[n]) continue;
    const Node& node = graph.nodes[n];
    const Flow flow = FindOp(node, runtime)->flow;
    const bool adds = flow == Flow::kSum || flow == Flow::kDifference;
    const bool positions = std::ranges::any_of(node.inputs, [&](int32_t t) {
      return t != kNoTensor && (placed[t] || (adds && IsGrid(graph.tensors[t])));
    });
    // A constant that is added before a sigmoid or a softmax is a bias or a mask.
    const bool scores = node.code == OpCode::kLogistic || flow == Flow::kSoftmax;
    has_scores |= scores;
    for (const int32_t output : node.outputs) placed[output] = positions && !scores;
  }
  std::vector<bool> decoding(graph.nodes.size());
  if (!has_scores || std::ranges::none_of(graph.outputs, [&](int32_t t) { return placed[t]; })) {
    return decoding;
  }
  // Scores may leave by a list of their own. An image, such as a mask, is no part of the decoding.
  std::vector<bool> needed(graph.tensors.size());
  for (const int32_t t : graph.outputs) needed[t] = placed[t] || graph.tensors[t].shape.size() < 4;
  for (size_t n = graph.nodes.size(); n-- > 0;) {
    const Node& node = graph.nodes[n];
    decoding[n] =
        tail[n] && std::ranges::any_of(node.outputs, [&](int32_t t) { return needed[t]; });
    for (const int32_t t : node.inputs) {
      if (decoding[n] && t != kNoTensor) needed[t] = true;
    }
  }
  return decoding;
}

absl::Status WidenBoxDecoding(PipelineState& state) {
  if (!state.calibrates) return absl::OkStatus();
  Model& model = state.bench.model;
  const PlanOptions& plan = state.bench.plan_options;
  std::set<int32_t> entries;
  for (const Entry& entry : Entries(model)) entries.insert(entry.subgraph);
  // Those that are in int8 because nothing else was asked for them.
  std::vector<NodeId> nodes;
  for (const int32_t s : entries) {
    Subgraph& graph = model.subgraphs[s];
    const std::vector<bool> decoding = FindBoxDecoding(graph, plan.runtime);
    if (std::ranges::count(decoding, true) == 0) continue;
    graph.regions.push_back({"box decoding", graph.tensors[graph.outputs[0]].name});
    for (int32_t n = 0; n < graph.nodes.size(); ++n) {
      if (!decoding[n]) continue;
      graph.nodes[n].region = static_cast<int32_t>(graph.regions.size()) - 1;
      if (state.request->Of(graph.nodes[n]).precision == Precision::kInt8) nodes.push_back({s, n});
    }
  }
  if (nodes.empty()) return absl::OkStatus();

  const auto warn = [&](std::string_view remedy) {
    state.record.warnings.push_back(Cat(CostOfInt8(model.subgraphs[nodes[0].subgraph]), remedy));
    return absl::OkStatus();
  };
  if (plan.integer_only) {
    return warn("Use " TFLQ_OPTION(
        mode) " int16x8, or export the model without its decoding and "
              "decode in the application.");
  }
  if (TypeBits(plan.output_type) == 8) {
    return warn("With " TFLQ_OPTION(io_type) " float or int16, the decoding keeps its precision.");
  }
  // A recipe says what each operator gets.
  if (!state.options.rescue || state.options.recipe) return absl::OkStatus();
  TFLQ_ASSIGN_OR_RETURN(const std::optional<Precision> precision,
                        AffordablePrecision(state, nodes));
  if (!precision) {
    return warn(Cat("Raise ", TFLQ_OPTION(max_float_ops), " by ", nodes.size(),
                    " to keep the decoding in float."));
  }
  for (const NodeId id : nodes) {
    const Node& node = model.subgraphs[id.subgraph].nodes[id.node];
    Choice choice = state.request->Of(node);
    choice.precision = *precision;
    choice.reason = kTooCoarse;
    state.request->Adopt(node, choice);
  }
  if (precision != Precision::kFloat || state.options.max_float_ops) return absl::OkStatus();
  return WidenHeads(nodes, state);
}

}  // namespace tflq
