#include "verification/layers.h"

#include <algorithm>
#include <array>
#include <memory>

#include "base/progress.h"
#include "kernels/statistics.h"
#include "runtime/registry.h"
#include "verification/census.h"
#include "verification/in_order.h"
#include "verification/layers/batches.h"

namespace tflq {
namespace {

constexpr int kBins = 60;
// A histogram reaches this share of the representable range beyond each of its ends.
constexpr float kHistogramMargin = 0.25f;
// Above this, an operator only copies, or differs as two float implementations do.
constexpr double kNoErrorDb = 90;
// Smaller batches would hold more samples to fit channel maps to, but each one runs both models.
constexpr int64_t kLeastHeldSamples = 3;

const Tensor& TensorOf(const Model& model, TensorKey key) {
  return model.subgraphs[key.first].tensors[key.second];
}

TensorKey KeyOf(const Layer& layer) { return {layer.subgraph, layer.tensor}; }

Layer DescribeLayer(const Correspondence& models, TensorKey key, int32_t node,
                    Precision precision) {
  const Model& candidate = models.pair.candidate();
  const Tensor& tensor = TensorOf(candidate, key);
  Layer layer{key.first,
              node,
              key.second,
              tensor.name,
              TensorOf(models.pair.reference(), models.Counterpart(key)).name,
              OpName(candidate.subgraphs[key.first].nodes[node]),
              precision,
              tensor.size()};
  const OpDef* def = FindOp(candidate.subgraphs[key.first].nodes[node],
                            models.pair.programs[kCandidate]->options());
  layer.only_copies = def != nullptr && def->flow == Flow::kCopy;
  if (!IsAffine(tensor)) return layer;
  layer.params = tensor.quant.affine();
  layer.representable = RepresentableRange(tensor);
  const float margin = kHistogramMargin * layer.representable.width();
  layer.histogram_range = {layer.representable.lo - margin, layer.representable.hi + margin};
  return layer;
}

LayerAnalysis ListLayers(const Correspondence& models) {
  const Model& candidate = models.pair.candidate();
  const Census census = TakeCensus(candidate);
  auto record = census.operators.begin();
  LayerAnalysis analysis;
  for (int32_t s = 0; s < candidate.subgraphs.size(); ++s) {
    const Subgraph& graph = candidate.subgraphs[s];
    for (int32_t n = 0; n < graph.nodes.size(); ++n) {
      const Node& node = graph.nodes[n];
      if (node.code == OpCode::kDequantize) continue;
      Precision precision = IsConversion(node) ? Precision::kInt8 : record++->precision;
      for (const int32_t output : node.outputs) {
        if (!models.matches[s].is_activation[output]) continue;
        if (IsConversion(node) && graph.tensors[output].type == DType::kInt16) {
          precision = Precision::kInt16;
        }
        if (models.matches[s].counterpart[output] == kNoTensor) {
          ++analysis.unmatched;
        } else {
          analysis.layers.push_back(DescribeLayer(models, {s, output}, n, precision));
        }
      }
    }
  }
  return analysis;
}

// A probe for each worker, made when it is first needed.
class Probes {
 public:
  Probes(const Correspondence& models, const Job& job)
      : models_(models), probes_(std::max(job.threads, 1)) {}

  Probe& operator[](int worker) {
    if (!probes_[worker]) probes_[worker] = std::make_unique<Probe>(models_);
    return *probes_[worker];
  }

 private:
  const Correspondence& models_;
  std::vector<std::unique_ptr<Probe>> probes_;
};

// Whether a layer's channel map is fitted on the sample with this number among a feed's. An image
// gives each channel thousands of points, and holding more of them would take most of the time.
bool FitsMapOn(const Correspondence& models, const Layer& layer, int64_t sample) {
  constexpr int64_t kEnoughSamples = 8, kEnoughPoints = 2048;
  const Shape& shape = TensorOf(models.pair.candidate(), KeyOf(layer)).shape;
  return sample < kEnoughSamples || shape.empty() ||
         sample * layer.elements < kEnoughPoints * shape.back();
}

absl::StatusOr<std::vector<Traces>> GatherTraces(const Correspondence& models,
                                                 const LayerBatch& batch,
                                                 std::span<const Feed> feeds,
                                                 const RunSettings& run) {
  std::vector<int64_t> starts = {0};
  for (const Feed& feed : feeds) starts.push_back(starts.back() + feed.samples->size());
  std::vector<Traces> traces(starts.back());
  const auto record = [&](const SampleStep& step) -> absl::Status {
    TracedTensors traced = {.turns = batch.traced.turns};
    for (const Layer& layer : batch.layers) {
      if (!FitsMapOn(models, layer, step.index)) continue;
      TracedTensors more = TensorsToTrace(models, KeyOf(layer), layer.node);
      traced.reference.merge(more.reference);
      traced.candidate.merge(more.candidate);
    }
    if (traced.candidate.empty()) return absl::OkStatus();
    TFLQ_ASSIGN_OR_RETURN(traces[starts[step.feed] + step.index], RecordTraces(step, traced));
    return absl::OkStatus();
  };
  TFLQ_RETURN_IF_ERROR(ForEachSample(models.pair.programs, feeds, run, "", record));
  return traces;
}

// Goes layer by layer: once the maps of an operator's inputs are known it can run alone, and its
// output is then clean enough to fit a line to.
absl::Status FitChannelMaps(const LayerBatch& batch, std::span<const Traces> traces, Job job,
                            Correspondence& models) {
  job.threads = AffordableThreads(job, batch.probe_bytes);
  Probes probes(models, job);
  std::map<TensorKey, std::vector<const Traces*>> reaching;
  for (const Traces& sample : traces) {
    for (const auto& [key, values] : sample.candidate) reaching[key].push_back(&sample);
  }
  for (const Layer& layer : batch.layers) {
    TFLQ_RETURN_IF_ERROR(
        job.Report("matching layers", &layer - batch.layers.data(), std::ssize(batch.layers)));
    const TensorKey counterpart = models.Counterpart(KeyOf(layer));
    const Shape& shape = TensorOf(models.pair.reference(), counterpart).shape;
    // QUANTIZE and DEQUANTIZE pass on their input's map. A model's outputs are never mapped, since
    // the user sees them as they are.
    const bool fixed =
        IsConversion(models.pair.candidate().subgraphs[layer.subgraph].nodes[layer.node]) ||
        models.matches[layer.subgraph].views[layer.tensor].reaches_output;
    std::vector<const Traces*>& samples = reaching[KeyOf(layer)];
    // Later samples may hold this tensor as another layer's input, but not what it is made from.
    while (!samples.empty() && !FitsMapOn(models, layer, std::ssize(samples) - 1))
      samples.pop_back();
    if (samples.empty() || shape.empty() || fixed || models.maps.contains(counterpart)) continue;
    const float half_step = layer.params.scale / 2;
    const Range unsaturated =
        layer.representable.empty()
            ? kAllReals
            : Range{layer.representable.lo + half_step, layer.representable.hi - half_step};
    InOrder<ChannelFit> fits;
    const auto fit_sample = [&](int worker, int64_t index) {
      ChannelFit fit(std::max(shape.back(), 0));
      Probe& probe = probes[worker];
      for (size_t turn = 0; turn < probe.Turns(*samples[index], KeyOf(layer)); ++turn) {
        const Readings& values = probe.Read(*samples[index], KeyOf(layer), layer.node, turn);
        fit.Add(values.want, values.isolated.empty() ? values.accumulated : values.isolated,
                unsaturated);
      }
      fits.Add(index, std::move(fit));
      return absl::OkStatus();
    };
    TFLQ_RETURN_IF_ERROR(ParallelFor(job, "", std::ssize(samples), fit_sample));
    if (auto map = fits.total().Solve(/*known_equalized=*/!models.maps.empty())) {
      models.maps[counterpart] = *std::move(map);
    }
  }
  return absl::OkStatus();
}

struct LayerTally {
  ErrorSums accumulated;
  ErrorSums isolated;
  Range observed;
  Share clipped;
  std::array<uint64_t, kBins> histogram = {};
};

// Only the layers that a sample reached, which are few where a model has many signatures.
struct Tally {
  std::map<TensorKey, LayerTally> layers;

  void Merge(const Tally& other) {
    for (const auto& [key, more] : other.layers) {
      LayerTally& sums = layers[key];
      sums.accumulated.Merge(more.accumulated);
      sums.isolated.Merge(more.isolated);
      sums.observed = Hull(sums.observed, more.observed);
      sums.clipped.Merge(more.clipped);
      for (int bin = 0; bin < kBins; ++bin) sums.histogram[bin] += more.histogram[bin];
    }
  }
};

void AddToHistogram(std::span<const float> values, Range range, LayerTally& tally) {
  const float per_unit = kBins / range.width();
  for (const float value : values) {
    // The zeros of a ReLU lie on the edge of a bin, and belong to the one above.
    const float bin = (value - range.lo) * per_unit + 1e-3f;
    ++tally.histogram[bin > 0 ? static_cast<int>(std::min(bin, kBins - 1.0f)) : 0];
  }
}

void TallyReadings(const Correspondence& models, const Layer& layer, Readings& values,
                   LayerTally& tally) {
  const bool quantized = !layer.representable.empty();
  tally.observed = Hull(tally.observed, FindExtent(values.want).finite);
  if (quantized) AddToHistogram(values.want, layer.histogram_range, tally);
  const ReadersView& view = models.matches[layer.subgraph].views[layer.tensor];
  // The reference is clamped last, because clamping the others needs its original row maxima.
  for (std::vector<float>* side : {&values.accumulated, &values.isolated, &values.want}) {
    view.Trim(values.want, *side);
  }
  if (quantized) {
    const Tensor& tensor = TensorOf(models.pair.candidate(), KeyOf(layer));
    tally.clipped.Merge({CountClipped(tensor, values.want), std::ssize(values.want)});
  }
  tally.accumulated.Add(values.want, values.accumulated);
  if (!values.isolated.empty()) tally.isolated.Add(values.want, values.isolated);
}

absl::StatusOr<Tally> Measure(const Correspondence& models, const LayerBatch& batch,
                              std::span<const Feed> feeds, const RunSettings& run) {
  Probes probes(models, run.job);
  std::map<TensorKey, const Layer*> layer_of;
  for (const Layer& layer : batch.layers) layer_of[KeyOf(layer)] = &layer;
  std::vector<InOrder<Tally>> tallies(feeds.size());
  const auto measure = [&](const SampleStep& step) -> absl::Status {
    TFLQ_ASSIGN_OR_RETURN(const Traces traces, RecordTraces(step, batch.traced));
    Probe& probe = probes[step.worker];
    Tally tally;
    for (const auto& [key, values] : traces.candidate) {
      const auto found = layer_of.find(key);
      if (found == layer_of.end()) continue;
      const Layer& layer = *found->second;
      LayerTally& sums = tally.layers[key];
      for (size_t turn = 0; turn < probe.Turns(traces, KeyOf(layer)); ++turn) {
        TallyReadings(models, layer, probe.Read(traces, KeyOf(layer), layer.node, turn), sums);
      }
    }
    tallies[step.feed].Add(step.index, std::move(tally));
    return absl::OkStatus();
  };
  TFLQ_RETURN_IF_ERROR(ForEachSample(models.pair.programs, feeds, run, "measuring layers", measure,
                                     batch.trace_bytes + batch.probe_bytes));
  Tally total = tallies[0].total();
  for (size_t f = 1; f < feeds.size(); ++f) total.Merge(tallies[f].total());
  return total;
}

void Record(const Correspondence& models, const LayerTally& sums, Layer& layer) {
  layer.accumulated = sums.accumulated;
  if (sums.isolated.count > 0) layer.isolated = sums.isolated;
  layer.rescaled = models.maps.contains(models.Counterpart(KeyOf(layer)));
  layer.observed = sums.observed;
  layer.clipped = sums.clipped;
  if (!layer.representable.empty())
    layer.histogram.assign(sums.histogram.begin(), sums.histogram.end());
}

}  // namespace

absl::StatusOr<LayerAnalysis> AnalyzeLayers(const Model& reference, const Model& candidate,
                                            std::span<const Feed> feeds,
                                            const LayerOptions& options) {
  RuntimeOptions runtime = options.run.runtime;
  // Later steps would not be traced.
  runtime.most_decode_steps = kMostTurns;
  TFLQ_ASSIGN_OR_RETURN(const ModelPair pair, PairModels(reference, candidate, feeds, runtime));
  Correspondence models{pair, MatchTensors(pair)};
  LayerAnalysis analysis = ListLayers(models);
  const bool consecutive = CarriesState(reference, options.run);
  const std::vector<Feed> chosen =
      SomeSamples(feeds, std::max<int64_t>(options.max_samples, 1), consecutive);
  for (const Feed& feed : chosen) analysis.samples += feed.samples->size();

  // Half of the budget holds traces of several samples, and the other half the threads.
  const int64_t room = options.run.job.memory_budget / 2;
  TFLQ_ASSIGN_OR_RETURN(
      const std::vector<LayerBatch> batches,
      SplitIntoBatches(models, analysis.layers, chosen, options.run, room / kLeastHeldSamples));
  // A later batch may still map a tensor that an earlier one reads, so all maps come first.
  for (size_t b = 0; options.undo_equalization && b < batches.size(); ++b) {
    const Job job =
        AsPartOfStage(options.run.job, batches[b].layers.data() - analysis.layers.data(),
                      std::ssize(analysis.layers));
    TFLQ_RETURN_IF_ERROR(job.Report("matching layers", 0, 0));
    const int64_t affordable = room / std::max<int64_t>(batches[b].trace_bytes, 1);
    const std::vector<Feed> held =
        SomeSamples(chosen, std::max<int64_t>(affordable, 1), consecutive);
    TFLQ_ASSIGN_OR_RETURN(const auto traces, GatherTraces(models, batches[b], held, options.run));
    TFLQ_RETURN_IF_ERROR(FitChannelMaps(batches[b], traces, job, models));
  }
  for (int64_t b = 0; b < std::ssize(batches); ++b) {
    RunSettings run = options.run;
    run.job = AsPartOfStage(run.job, b * analysis.samples, std::ssize(batches) * analysis.samples);
    TFLQ_ASSIGN_OR_RETURN(Tally total, Measure(models, batches[b], chosen, run));
    for (Layer& layer : batches[b].layers) Record(models, total.layers[KeyOf(layer)], layer);
  }
  // No sample reached these, such as the layers of a branch that was never taken.
  std::erase_if(analysis.layers, [](const Layer& layer) { return layer.accumulated.count == 0; });
  return analysis;
}

std::vector<const Layer*> WorstLayers(const LayerAnalysis& analysis, size_t count) {
  std::vector<const Layer*> worst;
  for (const Layer& layer : analysis.layers) {
    if (layer.only_copies) continue;
    if (layer.isolated && layer.isolated->SqnrDb() < kNoErrorDb) worst.push_back(&layer);
  }
  std::ranges::stable_sort(worst, {}, [](const Layer* layer) { return layer->isolated->SqnrDb(); });
  worst.resize(std::min(worst.size(), count));
  return worst;
}

}  // namespace tflq
