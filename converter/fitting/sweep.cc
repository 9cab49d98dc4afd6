#include "converter/fitting/sweep.h"

#include <algorithm>
#include <map>
#include <set>

namespace tflq {
namespace {

absl::StatusOr<Scan> BeginDecoding(const Model& model, const SampleStream& stream,
                                   const RunSettings& settings) {
  // A quantized model has other tensors at its ends than the float one.
  TFLQ_ASSIGN_OR_RETURN(const Decoder decoder, FindDecoder(model));
  std::vector<Sample> samples(stream.samples->size());
  std::vector<Scan::Part> parts;
  int64_t longest = 0;
  for (Sample& sample : samples) {
    TFLQ_RETURN_IF_ERROR(stream.samples->Read(std::ssize(parts), sample));
    const std::span<const int32_t> tokens = sample.back().As<int32_t>();
    longest = std::max(longest, std::ssize(tokens));
    parts.push_back({tokens, 0, stream.decode->length > 1 ? 1 : std::ssize(tokens), sample});
  }
  TFLQ_ASSIGN_OR_RETURN(
      Scan scan,
      Scan::Create(model, decoder.decode,
                   {.positions = longest, .runtime = settings.runtime, .job = settings.job}));
  TFLQ_RETURN_IF_ERROR(scan.Begin(parts, /*is_last=*/true));
  return scan;
}

}  // namespace

absl::Status Sweep::Load(const Model& model, const RunSettings& settings, bool keeps_outputs) {
  for (const SampleStream& stream : streams_) {
    Front& front = fronts_.emplace_back();
    if (stream.decode) {
      TFLQ_ASSIGN_OR_RETURN(Scan scan, BeginDecoding(model, stream, settings));
      front.scan.emplace(std::move(scan));
      continue;
    }
    TFLQ_ASSIGN_OR_RETURN(Entry entry, FindEntry(model, stream.signature));
    if (!keeps_outputs) entry.outputs.clear();
    front.nodes = static_cast<int32_t>(model.subgraphs[entry.subgraph].nodes.size());
    TFLQ_RETURN_IF_ERROR(front.wavefront.emplace(model, entry, settings).Load(stream.samples));
  }
  return absl::OkStatus();
}

absl::Status Sweep::AdvanceTo(size_t stream, NodeId layer) {
  Front& front = fronts_[stream];
  return front.scan ? front.scan->AdvanceTo(layer) : front.wavefront->AdvanceTo(layer.node);
}

absl::Status Sweep::Finish(size_t stream) {
  Front& front = fronts_[stream];
  return front.scan ? front.scan->Finish() : front.wavefront->AdvanceTo(front.nodes);
}

std::vector<const TensorView*> Sweep::Values(size_t stream, TensorId tensor) {
  Front& front = fronts_[stream];
  if (!front.scan) return front.wavefront->Values(tensor.tensor);
  std::vector<const TensorView*> views;
  for (const TensorView& view : front.shown = front.scan->Values(tensor)) views.push_back(&view);
  return views;
}

void Sweep::ReplaceConstant(TensorId id, const Tensor& value) {
  for (size_t s = 0; s < streams_.size(); ++s) {
    if (fronts_[s].scan) {
      fronts_[s].scan->ReplaceConstant(id, value);
    } else if (streams_[s].subgraphs[0] == id.subgraph) {
      fronts_[s].wavefront->ReplaceConstant(id.tensor, value);
    }
  }
}

std::vector<SweepStop> PlanStops(std::span<const SampleStream> streams,
                                 std::span<const WeightSet> sets) {
  struct Reader {
    // The place of its subgraph among the stream's, and its own in that.
    std::pair<size_t, int32_t> node;
    size_t set = 0;
    size_t reader = 0;
  };
  // For each stream, its readers with the next one at the back.
  std::vector<std::vector<Reader>> queues(streams.size());
  std::vector<std::set<size_t>> streams_reading(sets.size());
  std::map<int32_t, std::map<size_t, size_t>> streams_of;
  for (size_t s = 0; s < streams.size(); ++s) {
    for (size_t i = 0; i < streams[s].subgraphs.size(); ++i)
      streams_of[streams[s].subgraphs[i]][s] = i;
  }
  for (size_t set = 0; set < sets.size(); ++set) {
    for (size_t r = 0; r < sets[set].readers.size(); ++r) {
      for (const auto& [s, place] : streams_of[sets[set].readers[r].subgraph]) {
        queues[s].push_back({{place, sets[set].readers[r].node}, set, r});
        streams_reading[set].insert(s);
      }
    }
  }
  for (std::vector<Reader>& queue : queues) std::ranges::sort(queue, std::greater(), &Reader::node);
  std::vector<SweepStop> stops;
  std::vector<bool> begun(sets.size());
  const auto stop_at = [&](size_t set) {
    SweepStop stop = {set, {}, !begun[set]};
    for (const size_t s : streams_reading[set]) {
      if (!queues[s].empty() && queues[s].back().set == set)
        stop.visits.push_back({s, queues[s].back().reader});
    }
    return stop;
  };
  for (std::span<const std::vector<Reader>> open = queues;;) {
    while (!open.empty() && open.front().empty()) open = open.subspan(1);
    std::optional<SweepStop> next;
    for (const std::vector<Reader>& queue : open) {
      if (queue.empty()) continue;
      const SweepStop stop = stop_at(queue.back().set);
      const bool ready = !stop.is_first || stop.visits.size() == streams_reading[stop.set].size();
      if (ready || !next) next = stop;
      if (ready) break;
    }
    if (!next) return stops;
    begun[next->set] = true;
    for (const Visit& visit : next->visits) queues[visit.stream].pop_back();
    stops.push_back(*std::move(next));
  }
}

}  // namespace tflq
