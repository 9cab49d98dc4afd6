#include "converter/fitting/set_fitter.h"

#include <algorithm>
#include <set>

#include "base/system/processes.h"
#include "graph/constants.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// Whether the same weight multiplies the same column of a patch in both.
bool HaveSameColumns(const WeightedLayer& a, const WeightedLayer& b) {
  return a.layout == b.layout && a.in_channels == b.in_channels && a.groups == b.groups &&
         a.output_stride == b.output_stride;
}

// Whether a tensor, perhaps copied, floored or shifted, is what a LOG reads.
bool FeedsLogarithm(const Subgraph& graph, const UseIndex& uses, int32_t tensor,
                    const RuntimeOptions& runtime) {
  const auto is_constant = [&](int32_t t) {
    return t != kNoTensor && graph.tensors[t].is_constant();
  };
  std::vector<int32_t> open = {tensor};
  std::set<int32_t> seen;
  while (!open.empty()) {
    const int32_t next = open.back();
    open.pop_back();
    for (const Use& use : uses.consumers[next]) {
      const Node& node = graph.nodes[use.node];
      if (node.code == OpCode::kLog) return true;
      const Flow flow = FindOp(node, runtime)->flow;
      const bool with_constant = (flow == Flow::kExtremum || flow == Flow::kSum) &&
                                 std::ranges::any_of(node.inputs, is_constant);
      if ((flow == Flow::kCopy || flow == Flow::kClamp || with_constant) &&
          seen.insert(use.node).second)
        open.insert(open.end(), node.outputs.begin(), node.outputs.end());
    }
  }
  return false;
}

}  // namespace

SetFitter::SetFitter(const Model& model, const Plan& plan, const FitOptions& options,
                     const RunSettings& settings, Model& quantized)
    : model_(model), plan_(plan), options_(options), settings_(settings), quantized_(quantized) {
  std::vector<UseIndex> uses, float_uses;
  // For each subgraph and float node, its node in the quantized model.
  std::vector<std::vector<int32_t>> places;
  for (size_t s = 0; s < quantized.subgraphs.size(); ++s) {
    const Subgraph& graph = quantized.subgraphs[s];
    uses.emplace_back(graph);
    float_uses.emplace_back(model.subgraphs[s]);
    places.emplace_back(model.subgraphs[s].nodes.size());
    for (int32_t n = 0; n < graph.nodes.size(); ++n) {
      if (graph.nodes[n].float_node >= 0) places[s][graph.nodes[n].float_node] = n;
    }
  }
  for (WeightSet& set : FindWeightSets(model, plan, settings.runtime)) {
    // A logarithm shows each value's relative error. A fit serves the large values at the cost of
    // the small ones, and can make those negative, as under a mel filter bank.
    const auto stays_plain = [&](NodeId id) {
      const Subgraph& graph = model.subgraphs[id.subgraph];
      return options.unfitted.contains(id) ||
             FeedsLogarithm(graph, float_uses[id.subgraph], graph.nodes[id.node].outputs[0],
                            settings.runtime);
    };
    if (std::ranges::any_of(set.readers, stays_plain)) continue;
    State state;
    for (const NodeId id : set.readers)
      state.sites.push_back(FindSite(id, uses[id.subgraph], places[id.subgraph][id.node]));
    const bool has_layer =
        std::ranges::any_of(state.sites, [](const Site& site) { return site.layer.has_value(); });
    state.open = options.weight_rounding && !TrainedScales(*set.weights, set.grouping) &&
                 (has_layer || set.grouping.bits < 8);
    if (!state.open && std::ranges::none_of(state.sites, &Site::corrects_bias)) continue;
    sets_.push_back(std::move(set));
    states_.push_back(std::move(state));
  }
}

Site SetFitter::FindSite(NodeId id, const UseIndex& uses, int32_t n) const {
  const Subgraph& source = model_.subgraphs[id.subgraph];
  const Subgraph& graph = quantized_.subgraphs[id.subgraph];
  const Node& node = graph.nodes[n];
  const OpDef& def = *FindOp(source.nodes[id.node], settings_.runtime);
  Site site = {id, LayerOf(source, source.nodes[id.node], def), n};
  site.weights = node.inputs[WeightsOperand(def)];
  // Weights may stand behind a DEQUANTIZE.
  if (uses.producer[site.weights] >= 0)
    site.weights = graph.nodes[uses.producer[site.weights]].inputs[0];
  if (def.weights.bias >= 0) site.bias = node.input(def.weights.bias);
  if (!site.layer) return site;
  site.input = node.inputs[site.layer->input_operand];
  site.corrects_bias =
      options_.bias_correction && site.bias != kNoTensor && uses.consumers[site.bias].size() == 1;
  return site;
}

ReaderInputs SetFitter::InputsOf(const Site& site, std::vector<InputPair> pairs) const {
  const Subgraph& source = model_.subgraphs[site.id.subgraph];
  return {&source, &source.nodes[site.id.node], std::move(pairs)};
}

int64_t SetFitter::PatchesWantedBy(size_t set, size_t reader) const {
  const bool narrow = is_open(set) && sets_[set].grouping.bits < 8;
  return PatchesWanted(*sites(set)[reader].layer, narrow, options_, settings_.job);
}

absl::Status SetFitter::Fit(size_t set, Inputs inputs, const std::vector<bool>& current) {
  // Each layer leaves holes in the heap that later ones do not fill, and a vocabulary's copies come
  // from the system on top of them.
  constexpr size_t kWeightBytesBetweenReturns = 64 << 20;
  bytes_since_return_ += sets_[set].weights->data.size();
  if (bytes_since_return_ >= kWeightBytesBetweenReturns) {
    sys::ReturnFreedMemory();
    bytes_since_return_ = 0;
  }
  State& state = states_[set];
  std::vector<float> lone_bias;
  if (std::exchange(state.open, false)) {
    TFLQ_ASSIGN_OR_RETURN(lone_bias, RoundSet(set, inputs));
  }
  for (size_t r = 0; r < state.sites.size(); ++r) {
    const Site& site = state.sites[r];
    if (!current[r] || !site.corrects_bias || inputs[r].empty()) continue;
    LayerFit fit = {.bias = lone_bias};
    if (fit.bias.empty()) {
      const Subgraph& graph = quantized_.subgraphs[site.id.subgraph];
      const ReaderInputs own = InputsOf(site, std::move(inputs[r]));
      LayerTask task = {*site.layer, {&own, 1}, sets_[set].grouping};
      task.corrects_bias = true;
      TFLQ_ASSIGN_OR_RETURN(task.kept_weights, RealValues(graph, graph.tensors[site.weights]));
      TFLQ_ASSIGN_OR_RETURN(fit, FitLayer(task, options_, settings_.job));
    }
    if (fit.bias.empty()) continue;
    for (const Site& twin : state.sites) {
      if (reached_ && !reached_->contains(twin.id.subgraph) && twin.corrects_bias &&
          std::ranges::equal(ExactBias(twin), ExactBias(site))) {
        WriteBias(twin, fit.bias);
      }
    }
    WriteBias(site, std::move(fit.bias));
    counts_.bias_correction += !std::exchange(state.corrected, true);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<float>> SetFitter::RoundSet(size_t index, const Inputs& inputs) {
  const WeightSet& set = sets_[index];
  const std::vector<Site>& sites = states_[index].sites;
  const WeightedLayer* layer = nullptr;
  std::vector<ReaderInputs> readers;
  for (size_t r = 0; r < sites.size(); ++r) {
    if (!sites[r].layer || inputs[r].empty()) continue;
    if (layer == nullptr) layer = &*sites[r].layer;
    if (HaveSameColumns(*layer, *sites[r].layer)) readers.push_back(InputsOf(sites[r], inputs[r]));
  }
  const std::vector<float> least_scales = LeastScales(model_, plan_, set, settings_.runtime);
  LayerFit fit;
  if (layer != nullptr) {
    LayerTask task = {*layer, readers, set.grouping, least_scales};
    task.largest_scale = set.fixed_scale.value_or(kInfinity);
    task.has_free_bias = std::ranges::all_of(sites, &Site::corrects_bias);
    task.corrects_bias = task.has_free_bias && sites.size() == 1;
    for (const Site& site : sites) {
      task.largest_scale = std::min(task.largest_scale, LargestScale(site));
      task.looked_up |= !site.layer;
    }
    TFLQ_ASSIGN_OR_RETURN(fit, FitLayer(task, options_, settings_.job));
  }
  if (fit.weights) {
    ++counts_.weight_rounding;
    counts_.shared += sites.size() > 1;
    counts_.cut += fit.cut;
    WriteWeights(index, *std::move(fit.weights));
  } else if (set.grouping.bits < 8) {
    const std::span<const float> weights = set.weights->data.As<float>();
    std::vector<float> scales = SearchScales(weights, {}, set.grouping);
    RaiseScales(least_scales, scales);
    ++counts_.scale_search;
    WriteWeights(index, {RoundWeights(weights, set.grouping, scales), scales});
  }
  return std::move(fit.bias);
}

std::span<const float> SetFitter::ExactBias(const Site& site) const {
  const Subgraph& graph = model_.subgraphs[site.id.subgraph];
  const Node& node = graph.nodes[site.id.node];
  return FloatBias(graph, node, *FindOp(node, settings_.runtime));
}

float SetFitter::LargestScale(const Site& site) const {
  const Subgraph& graph = quantized_.subgraphs[site.id.subgraph];
  if (!site.layer || graph.tensors[site.input].type == DType::kFloat32) return kInfinity;
  return kLargestMultiplier *
         graph.tensors[graph.nodes[site.node].outputs[0]].quant.affine().scale /
         graph.tensors[site.input].quant.affine().scale;
}

void SetFitter::WriteWeights(size_t set, QuantizedWeights weights) {
  const StoredWeights stored(std::move(weights), sets_[set].grouping);
  for (const Site& site : states_[set].sites) {
    const int32_t s = site.id.subgraph;
    Subgraph& graph = quantized_.subgraphs[s];
    stored.WriteTo(graph, site.weights);
    changes_.push_back({s, site.weights});
    if (const std::optional<BlockScales>& blocks = graph.tensors[site.weights].quant.blocks)
      changes_.push_back({s, blocks->scales});
    if (site.bias == kNoTensor || graph.tensors[site.bias].type == DType::kFloat32) continue;
    // Even an uncorrected bias must follow the weights' new scales.
    const std::span<const float> exact = ExactBias(site);
    std::vector<float> bias(exact.begin(), exact.end());
    bias.resize(graph.tensors[site.bias].size());
    WriteBias(site, std::move(bias));
  }
}

void SetFitter::WriteBias(const Site& site, std::vector<float> bias) {
  const auto [s, n] = site.id;
  Subgraph& graph = quantized_.subgraphs[s];
  Tensor& stored = graph.tensors[site.bias];
  if (stored.type == DType::kFloat32) {
    stored.data = Bytes::Of(std::move(bias));
  } else {
    const OpDef& def = *FindOp(graph.nodes[site.node], settings_.runtime);
    StoreBias(bias, DataEncoding(plan_[s].nodes[n], def), graph.tensors[site.weights].quant.scale,
              stored);
  }
  changes_.push_back({s, site.bias});
}

}  // namespace tflq
