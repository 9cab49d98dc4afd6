#include "converter/fitting/refine.h"

#include <algorithm>
#include <deque>
#include <map>

#include "base/option_mention.h"
#include "converter/fitting/capture.h"
#include "converter/fitting/sweep.h"
#include "verification/wording.h"

namespace tflq {
namespace {

constexpr std::string_view kStage = "fitting";
// Where layers cannot be fitted one at a time, the model is run once for each of so many batches.
constexpr size_t kMostRounds = 8;

SetFitter::Inputs NoInputs(const SetFitter& fitter, size_t set) {
  return SetFitter::Inputs(fitter.sites(set).size());
}

// Sets that no data reaches go first, since others may depend on them.
absl::Status FitUnreached(SetFitter& fitter, const std::function<bool(const Site&)>& reached) {
  for (size_t set = 0; set < fitter.sets().size(); ++set) {
    const std::vector<Site>& sites = fitter.sites(set);
    if (std::ranges::any_of(sites, [&](const Site& site) { return site.layer && reached(site); }))
      continue;
    TFLQ_RETURN_IF_ERROR(fitter.Fit(set, NoInputs(fitter, set), std::vector<bool>(sites.size())));
  }
  fitter.TakeChanges();
  return absl::OkStatus();
}

class SweepFit {
 public:
  SweepFit(const Model& model, const Model& quantized, std::span<const SampleStream> streams,
           const RunSettings& settings, SetFitter& fitter)
      : model_(model),
        quantized_(quantized),
        streams_(streams),
        settings_(settings),
        fitter_(fitter),
        stops_(PlanStops(streams, fitter.sets())),
        exact_(streams),
        actual_(streams) {}

  absl::Status Run() {
    TFLQ_RETURN_IF_ERROR(LookAhead());
    TFLQ_RETURN_IF_ERROR(exact_.Load(model_, settings_));
    TFLQ_RETURN_IF_ERROR(actual_.Load(quantized_, settings_));
    const int64_t count = std::ssize(stops_);
    for (int64_t i = 0; i < count; ++i) {
      TFLQ_RETURN_IF_ERROR(settings_.job.Report(kStage, i, count));
      TFLQ_RETURN_IF_ERROR(IsRecomputed(stops_[i]) ? FitByRecomputing(stops_[i])
                                                   : FitAt(stops_[i]));
      for (const TensorId id : fitter_.TakeChanges())
        actual_.ReplaceConstant(id, quantized_.subgraphs[id.subgraph].tensors[id.tensor]);
    }
    return settings_.job.Report(kStage, count, count);
  }

 private:
  // Copies of the float model's inputs to a set's later readers.
  struct Foreseen {
    std::deque<Capture::Copy> copies;
    SetFitter::Inputs inputs;
  };

  const Site& SiteOf(const SweepStop& stop, Visit visit) const {
    return fitter_.sites(stop.set)[visit.reader];
  }

  const std::vector<bool>* Present(size_t stream, size_t sample) const {
    return streams_[stream].present.empty() ? nullptr : &streams_[stream].present[sample];
  }

  bool AddsToHessian(const SweepStop& stop, Visit visit) const {
    return fitter_.is_open(stop.set) && SiteOf(stop, visit).layer;
  }

  // The copies take at most a quarter of the memory budget.
  absl::Status LookAhead() {
    const auto is_wanted = [&](const SweepStop& stop, Visit visit) {
      return !stop.is_first && AddsToHessian(stop, visit);
    };
    int64_t left = 0;
    for (const SweepStop& stop : stops_)
      left +=
          std::ranges::count_if(stop.visits, [&](Visit visit) { return is_wanted(stop, visit); });
    if (left == 0) return absl::OkStatus();
    const int64_t room = settings_.job.memory_budget / 4 / left;
    Sweep ahead(streams_);
    TFLQ_RETURN_IF_ERROR(ahead.Load(model_, settings_));
    for (const SweepStop& stop : stops_) {
      TFLQ_RETURN_IF_ERROR(settings_.job.Report(kStage, 0, std::ssize(stops_)));
      for (const Visit visit : stop.visits) {
        const Site& site = SiteOf(stop, visit);
        TFLQ_RETURN_IF_ERROR(ahead.AdvanceTo(visit.stream, site.id));
        if (!is_wanted(stop, visit)) continue;
        Foresee(stop, visit, ahead.Values(visit.stream, {site.id.subgraph, site.layer->input}),
                room);
        if (--left == 0) return absl::OkStatus();
      }
    }
    return absl::OkStatus();
  }

  void Foresee(const SweepStop& stop, Visit visit, const std::vector<const TensorView*>& values,
               int64_t room) {
    if (values.empty()) return;
    Foreseen& foreseen = foreseen_[stop.set];
    foreseen.inputs.resize(fitter_.sites(stop.set).size());
    const int64_t affordable =
        std::max<int64_t>(room / std::max<int64_t>(values[0]->bytes(), 1), 1);
    for (const int64_t i : EvenSubset(std::ssize(values), affordable)) {
      TensorView* copy = &foreseen.copies.emplace_back(*values[i]).view;
      // The copy outlives the sweep, and so the model that its view points into.
      const Site& site = SiteOf(stop, visit);
      copy->tensor = &model_.subgraphs[site.id.subgraph].tensors[site.layer->input];
      foreseen.inputs[visit.reader].push_back({copy, copy, Present(visit.stream, i)});
    }
  }

  bool IsRecomputed(const SweepStop& stop) const {
    if (fitter_.sites(stop.set).size() > 1 || stop.visits.size() > 1) return false;
    const Site& site = SiteOf(stop, stop.visits[0]);
    const std::map<int32_t, int64_t>& recomputed = streams_[stop.visits[0].stream].recomputed;
    const auto found = recomputed.find(site.id.node);
    if (found == recomputed.end()) return false;
    // Patches overlap, so many of them are larger than the input.
    const int64_t patch_bytes =
        ByteSize(DType::kFloat32, site.layer->taps() * site.layer->in_channels);
    return fitter_.PatchesWantedBy(stop.set, 0) * patch_bytes < found->second / 2;
  }

  // Fits a set with a lone reader, and leaves the wavefronts where they are.
  absl::Status FitByRecomputing(const SweepStop& stop) {
    const size_t stream = stop.visits[0].stream;
    const Site& site = SiteOf(stop, stop.visits[0]);
    const Subgraph& graph = model_.subgraphs[site.id.subgraph];
    const ReaderInputs reader = {&graph, &graph.nodes[site.id.node]};
    const int64_t samples = streams_[stream].samples->size();
    const int64_t wanted = fitter_.PatchesWantedBy(stop.set, 0);
    struct Cut {
      Array patches;
      TensorView view;
    };
    std::vector<Cut> exact(samples), actual(samples);
    const auto into = [&](std::vector<Cut>& cuts) {
      return [&](int64_t sample, const TensorView& input) {
        auto& [patches, view] = cuts[sample];
        patches = CutPatches(*site.layer, reader, input, sample, samples, wanted);
        view = {input.tensor, patches.type, patches.shape, patches.bytes.data()};
      };
    };
    TFLQ_RETURN_IF_ERROR(exact_.RunAhead(stream, site.id.node, site.layer->input, into(exact)));
    TFLQ_RETURN_IF_ERROR(actual_.RunAhead(stream, site.node, site.input, into(actual)));
    std::vector<InputPair> pairs;
    for (int64_t k = 0; k < samples; ++k) {
      if (exact[k].view.tensor != nullptr && actual[k].view.tensor != nullptr)
        pairs.push_back({.exact = &exact[k].view, .actual = &actual[k].view, .is_cut = true});
    }
    return fitter_.Fit(stop.set, {std::move(pairs)}, {true});
  }

  absl::Status FitAt(const SweepStop& stop) {
    const auto foreseen = foreseen_.extract(stop.set);
    SetFitter::Inputs inputs = foreseen ? foreseen.mapped().inputs : NoInputs(fitter_, stop.set);
    std::vector<bool> current(inputs.size());
    for (const Visit visit : stop.visits) {
      const Site& site = SiteOf(stop, visit);
      TFLQ_RETURN_IF_ERROR(exact_.AdvanceTo(visit.stream, site.id));
      TFLQ_RETURN_IF_ERROR(actual_.AdvanceTo(visit.stream, {site.id.subgraph, site.node}));
      if (!AddsToHessian(stop, visit) && !site.corrects_bias) continue;
      current[visit.reader] = true;
      const auto wanted = exact_.Values(visit.stream, {site.id.subgraph, site.layer->input});
      const auto got = actual_.Values(visit.stream, {site.id.subgraph, site.input});
      for (size_t k = 0; k < std::min(wanted.size(), got.size()); ++k)
        inputs[visit.reader].push_back({wanted[k], got[k], Present(visit.stream, k)});
    }
    return fitter_.Fit(stop.set, std::move(inputs), current);
  }

  const Model& model_;
  const Model& quantized_;
  std::span<const SampleStream> streams_;
  const RunSettings& settings_;
  SetFitter& fitter_;
  std::vector<SweepStop> stops_;
  Sweep exact_;
  Sweep actual_;
  std::map<size_t, Foreseen> foreseen_;
};

absl::Status FitInRounds(const Model& model, const Model& quantized, std::span<const Feed> feeds,
                         const RunSettings& settings, SetFitter& fitter) {
  const size_t sets = fitter.sets().size(), rounds = std::min(sets, kMostRounds);
  for (size_t round = 0; round < rounds; ++round) {
    TFLQ_RETURN_IF_ERROR(
        settings.job.Report(kStage, static_cast<int64_t>(round), static_cast<int64_t>(rounds)));
    const size_t first = sets * round / rounds, end = sets * (round + 1) / rounds;
    std::vector<Tap> taps;
    for (size_t set = first; set < end; ++set) {
      for (const Site& site : fitter.sites(set)) {
        if (site.layer)
          taps.push_back({{site.id.subgraph, site.layer->input}, {site.id.subgraph, site.input}});
      }
    }
    Capture capture;
    TFLQ_RETURN_IF_ERROR(RunAndCapture(model, quantized, taps, feeds, settings, capture));
    auto pairs = capture.pairs.begin();
    for (size_t set = first; set < end; ++set) {
      SetFitter::Inputs inputs;
      for (const Site& site : fitter.sites(set))
        inputs.push_back(site.layer ? std::move(*pairs++) : std::vector<InputPair>());
      const std::vector<bool> all(inputs.size(), true);
      TFLQ_RETURN_IF_ERROR(fitter.Fit(set, std::move(inputs), all));
    }
  }
  return settings.job.Report(kStage, static_cast<int64_t>(rounds), static_cast<int64_t>(rounds));
}

// Whether a layer lies in a subgraph that only others call, where no wavefront stops.
bool HasCalledLayers(const Model& model, const SetFitter& fitter) {
  const std::vector<Entry> entries = Entries(model);
  return std::ranges::any_of(fitter.sets(), [&](const WeightSet& set) {
    return std::ranges::any_of(set.readers, [&](NodeId id) {
      return std::ranges::count(entries, id.subgraph, &Entry::subgraph) == 0;
    });
  });
}

}  // namespace

absl::StatusOr<FitCounts> Refine(const Model& model, const Plan& plan, std::span<const Feed> feeds,
                                 const FitOptions& options, const RunSettings& settings,
                                 Model& quantized) {
  if (!options.bias_correction && !options.weight_rounding) return FitCounts();
  SetFitter fitter(model, plan, options, settings, quantized);
  std::vector<SampleStream> streams;
  if (!HasCalledLayers(model, fitter)) {
    // Two models run, and a layer's inputs and outputs are both there for a moment.
    TFLQ_ASSIGN_OR_RETURN(streams,
                          MakeStreams(model, feeds, settings, settings.job.memory_budget / 4));
  }
  std::set<int32_t> reached;
  for (const SampleStream& stream : streams)
    reached.insert(stream.subgraphs.begin(), stream.subgraphs.end());
  if (std::ranges::any_of(streams, [](auto& stream) { return stream.decode.has_value(); }))
    fitter.ShareBiasesBeyond(reached);
  TFLQ_RETURN_IF_ERROR(FitUnreached(fitter, [&](const Site& site) {
    return streams.empty() ? !feeds.empty() : reached.contains(site.id.subgraph);
  }));
  if (feeds.empty() || fitter.sets().empty()) return fitter.counts();
  TFLQ_RETURN_IF_ERROR(streams.empty()
                           ? FitInRounds(model, quantized, feeds, settings, fitter)
                           : SweepFit(model, quantized, streams, settings, fitter).Run());
  FitCounts counts = fitter.counts();
  // At 8 bits, a few samples of an image or a text hold all the patches that a fit takes.
  const bool narrow =
      std::ranges::any_of(fitter.sets(), [](auto& set) { return set.grouping.bits < 8; });
  for (const SampleStream& stream : streams) {
    if (stream.taken == stream.offered || !(narrow || stream.decode)) continue;
    counts.shortage =
        Cat(stream.taken, " of ", Counted(stream.offered, stream.decode ? "token" : "sample"));
  }
  return counts;
}

void RecordFitting(const FitCounts& counts, ConversionRecord& record) {
  const std::pair<std::string, int64_t> methods[] = {{"scale search", counts.scale_search},
                                                     {"weight rounding", counts.weight_rounding},
                                                     {"bias correction", counts.bias_correction}};
  for (const auto& [name, layers] : methods) {
    if (layers == 0) {
      std::erase(record.methods, name);
      continue;
    }
    if (std::ranges::count(record.methods, name) == 0) record.methods.push_back(name);
    record.method_layers[name] = layers;
  }
  if (counts.weight_rounding == 0) std::erase(record.methods, "longer fitting");
  if (counts.shared > 0) {
    record.notes.push_back(
        Cat("shared weights that were fitted to all their readers: ", counts.shared));
  }
  if (!counts.shortage.empty()) {
    record.notes.push_back(Cat("The weights were fitted on ", counts.shortage,
                               ". A larger " TFLQ_OPTION(memory_budget) " would hold more."));
  }
  if (counts.cut > 0) {
    record.notes.push_back(Cat("The Hessians of ", Counted(counts.cut, "layer"),
                               " were cut into blocks. A larger " TFLQ_OPTION(
                                   memory_budget) " would keep them whole, and round better."));
  }
}

}  // namespace tflq
