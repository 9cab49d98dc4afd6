#include "converter/fitting/refine.h"

#include "converter/fitting/capture.h"
#include "converter/fitting/wavefront.h"
#include "converter/roles.h"
#include "graph/constants.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

constexpr std::string_view kStage = "fitting";
// Where layers cannot be fitted one at a time, the model is run once for each of so many batches.
constexpr size_t kMostRounds = 8;

// A layer, and where its parts are in the rewritten subgraph.
struct Site {
  int32_t subgraph = 0;
  int32_t float_node = 0;
  WeightedLayer layer;
  WeightGrouping grouping;
  // The first node that reads the weights: the layer's own, or a DEQUANTIZE before it.
  int32_t first_reader = 0;
  int32_t input = kNoTensor;
  int32_t output = kNoTensor;
  int32_t weights = kNoTensor;
  // Absent unless this layer is its only reader.
  int32_t bias = kNoTensor;
  bool weights_are_fixed = false;
};

class Refiner {
 public:
  Refiner(const Model& model, const Plan& plan, const FitOptions& options,
          const RunSettings& settings, Model& quantized)
      : model_(model), options_(options), settings_(settings), quantized_(quantized) {
    const std::set<const uint8_t*> shared = SharedConstants(model);
    for (int32_t s = 0; s < model.subgraphs.size(); ++s) FindSites(s, plan[s], shared);
  }

  absl::Status Run(std::span<const Feed> feeds) {
    if (feeds.empty() && options_.weight_rounding) SearchScalesWithoutData();
    if (feeds.empty() || sites_.empty()) return absl::OkStatus();
    const auto plain = [&](const Subgraph& graph) {
      return IsPlainGraph(graph, settings_.runtime);
    };
    if (!std::ranges::all_of(model_.subgraphs, plain)) return FitInRounds(feeds);
    for (const Feed& feed : feeds) TFLQ_RETURN_IF_ERROR(FitInOneSweep(feed));
    return absl::OkStatus();
  }

 private:
  void FindSites(int32_t s, const GraphPlan& plan, const std::set<const uint8_t*>& shared) {
    const Subgraph& source = model_.subgraphs[s];
    const Subgraph& graph = quantized_.subgraphs[s];
    const UseIndex uses(graph);
    for (int32_t n = 0; n < graph.nodes.size(); ++n) {
      const Node& node = graph.nodes[n];
      if (node.float_node < 0 || options_.unfitted.contains({s, node.float_node})) continue;
      const Node& original = source.nodes[node.float_node];
      const OpDef& def = *FindOp(original, settings_.runtime);
      const Choice& choice = plan.nodes[node.float_node].choice;
      const std::optional<WeightedLayer> layer = LayerOf(source, original, def);
      if (!layer || choice.precision == Precision::kFloat ||
          choice.precision == Precision::kFloat16 ||
          RoleOf(source, original, def, def.weights.input, choice.precision) != Role::kWeights) {
        continue;
      }
      Site site = {s,
                   node.float_node,
                   *layer,
                   GroupingOf(*layer->weights, def.weights, choice),
                   n,
                   node.inputs[layer->input_operand],
                   node.outputs[0],
                   node.inputs[def.weights.input]};
      if (uses.producer[site.weights] >= 0) {
        site.first_reader = uses.producer[site.weights];
        site.weights = graph.nodes[site.first_reader].inputs[0];
      }
      const int32_t bias = def.weights.bias < 0 ? kNoTensor : node.input(def.weights.bias);
      if (options_.bias_correction && bias != kNoTensor && uses.consumers[bias].size() == 1)
        site.bias = bias;
      site.weights_are_fixed = !options_.weight_rounding ||
                               shared.contains(layer->weights->data.data()) ||
                               TrainedScales(*layer->weights, site.grouping).has_value();
      if (site.weights_are_fixed && shared.contains(layer->weights->data.data()))
        site.first_reader = n;
      if (!site.weights_are_fixed || site.bias != kNoTensor) sites_.push_back(site);
    }
  }

  void SearchScalesWithoutData() {
    for (const Site& site : sites_) {
      Subgraph& graph = quantized_.subgraphs[site.subgraph];
      if (site.weights_are_fixed || site.grouping.bits == 8 ||
          graph.tensors[site.input].type != DType::kFloat32)
        continue;
      const std::span<const float> weights = site.layer.weights->data.As<float>();
      const std::vector<float> scales = SearchScales(weights, {}, site.grouping);
      StoreWeights({RoundWeights(weights, site.grouping, scales), scales}, site.grouping, graph,
                   site.weights);
    }
  }

  absl::Status Fit(const Site& site, std::span<const InputPair> inputs) {
    const Subgraph& source = model_.subgraphs[site.subgraph];
    Subgraph& graph = quantized_.subgraphs[site.subgraph];
    const Patches patches(source, source.nodes[site.float_node], site.layer, inputs,
                          PatchesWanted(site.layer, options_));
    const Tensor& input = graph.tensors[site.input];
    LayerTask task = {site.layer, patches, site.grouping, {input.type, input.quant.affine()}};
    if (!task.input.is_float()) {
      task.largest_scale = kLargestMultiplier * graph.tensors[site.output].quant.affine().scale /
                           task.input.params.scale;
    }
    if (site.weights_are_fixed) {
      TFLQ_ASSIGN_OR_RETURN(task.kept_weights, RealValues(graph, graph.tensors[site.weights]));
    }
    task.corrects_bias = site.bias != kNoTensor;
    TFLQ_ASSIGN_OR_RETURN(std::optional<LayerFit> fit, FitLayer(task, options_, settings_.job));
    if (!fit) return absl::OkStatus();

    if (fit->weights) StoreWeights(*std::move(fit->weights), site.grouping, graph, site.weights);
    const int32_t bias = BiasOf(site);
    if (bias == kNoTensor || fit->bias.empty()) return absl::OkStatus();
    if (!task.input.is_float()) {
      // Even an uncorrected bias must follow the weights' new scales.
      StoreBias(fit->bias, task.input, graph.tensors[site.weights].quant.scale,
                graph.tensors[bias]);
    } else if (task.corrects_bias) {
      graph.tensors[bias].data = Bytes::Of(std::move(fit->bias));
    }
    return absl::OkStatus();
  }

  int32_t BiasOf(const Site& site) const {
    const Subgraph& graph = quantized_.subgraphs[site.subgraph];
    const Node& node = *std::find_if(
        graph.nodes.begin() + site.first_reader, graph.nodes.end(),
        [&](const Node& candidate) { return candidate.float_node == site.float_node; });
    const int position = FindOp(node, settings_.runtime)->weights.bias;
    return position < 0 ? kNoTensor : node.input(position);
  }

  absl::Status FitInOneSweep(const Feed& feed) {
    TFLQ_ASSIGN_OR_RETURN(const Entry entry, FindEntry(model_, feed.signature));
    TFLQ_ASSIGN_OR_RETURN(const Entry quantized_entry, FindEntry(quantized_, feed.signature));
    Wavefront exact(model_, entry, settings_);
    Wavefront actual(quantized_, quantized_entry, settings_);
    TFLQ_ASSIGN_OR_RETURN(const int64_t affordable, exact.AffordableSamples(feed.samples));
    const SourcePtr samples = SubsetSource(
        feed.samples, EvenSubset(feed.samples->size(), std::max<int64_t>(affordable, 2)));
    TFLQ_RETURN_IF_ERROR(exact.Load(*samples));
    TFLQ_RETURN_IF_ERROR(actual.Load(*samples));

    const Subgraph& graph = quantized_.subgraphs[entry.subgraph];
    for (size_t i = 0; i < sites_.size(); ++i) {
      const Site& site = sites_[i];
      if (site.subgraph != entry.subgraph) continue;
      TFLQ_RETURN_IF_ERROR(settings_.job.Report(kStage, static_cast<int64_t>(i),
                                                static_cast<int64_t>(sites_.size())));
      TFLQ_RETURN_IF_ERROR(exact.AdvanceTo(site.float_node));
      TFLQ_RETURN_IF_ERROR(actual.AdvanceTo(site.first_reader));
      const std::vector<const TensorView*> wanted = exact.Values(site.layer.input);
      const std::vector<const TensorView*> got = actual.Values(site.input);
      std::vector<InputPair> inputs;
      for (size_t k = 0; k < std::min(wanted.size(), got.size()); ++k)
        inputs.push_back({wanted[k], got[k]});
      TFLQ_RETURN_IF_ERROR(Fit(site, inputs));
      const std::optional<BlockScales>& blocks = graph.tensors[site.weights].quant.blocks;
      for (const int32_t changed :
           {site.weights, BiasOf(site), blocks ? blocks->scales : kNoTensor}) {
        if (changed != kNoTensor) actual.ReplaceConstant(changed, graph.tensors[changed]);
      }
    }
    return settings_.job.Report(kStage, static_cast<int64_t>(sites_.size()),
                                static_cast<int64_t>(sites_.size()));
  }

  absl::Status FitInRounds(std::span<const Feed> feeds) {
    const size_t rounds = std::min(sites_.size(), kMostRounds);
    for (size_t round = 0; round < rounds; ++round) {
      TFLQ_RETURN_IF_ERROR(
          settings_.job.Report(kStage, static_cast<int64_t>(round), static_cast<int64_t>(rounds)));
      const size_t from = sites_.size() * round / rounds;
      const std::span<const Site> batch =
          std::span(sites_).subspan(from, sites_.size() * (round + 1) / rounds - from);
      std::vector<Tap> taps;
      for (const Site& site : batch)
        taps.push_back({{site.subgraph, site.layer.input}, {site.subgraph, site.input}});
      Capture capture;
      TFLQ_RETURN_IF_ERROR(RunAndCapture(model_, quantized_, taps, feeds, settings_, capture));
      for (size_t i = 0; i < batch.size(); ++i)
        TFLQ_RETURN_IF_ERROR(Fit(batch[i], capture.pairs[i]));
    }
    return settings_.job.Report(kStage, static_cast<int64_t>(rounds), static_cast<int64_t>(rounds));
  }

  const Model& model_;
  const FitOptions& options_;
  const RunSettings& settings_;
  Model& quantized_;
  std::vector<Site> sites_;
};

}  // namespace

absl::Status Refine(const Model& model, const Plan& plan, std::span<const Feed> feeds,
                    const FitOptions& options, const RunSettings& settings, Model& quantized) {
  if (!options.bias_correction && !options.weight_rounding) return absl::OkStatus();
  return Refiner(model, plan, options, settings, quantized).Run(feeds);
}

}  // namespace tflq
