#include "converter/fitting/sweep.h"

#include <algorithm>
#include <map>
#include <set>

#include "runtime/decoder.h"

namespace tflq {
namespace {

int32_t TensorNamed(const std::vector<NamedTensor>& ends, const std::string& name) {
  return std::ranges::find(ends, name, &NamedTensor::name)->tensor;
}

}  // namespace

absl::Status Sweep::Load(const Model& model, const RunSettings& settings, bool keeps_outputs) {
  std::vector<Entry> entries;
  for (size_t s = 0; s < streams_.size(); ++s) {
    const SampleStream& stream = streams_[s];
    TFLQ_ASSIGN_OR_RETURN(Entry entry, FindEntry(model, stream.signature));
    entries.push_back(entry);
    const Subgraph& graph = model.subgraphs[entry.subgraph];
    const UseIndex uses(graph);
    const UseIndex lenders_uses(model.subgraphs[streams_[stream.lender.value_or(s)].subgraph]);
    std::vector<Loan>& loans = loans_.emplace_back();
    for (const std::string& cache : stream.caches) {
      const int32_t input = TensorNamed(entry.inputs, cache);
      const int32_t output = TensorNamed(entries[stream.lender.value_or(s)].outputs, cache);
      // One that no node reads is only handed on.
      loans.push_back({&graph.tensors[input], input,
                       uses.consumers[input].empty() ? -1 : uses.consumers[input][0].node, output,
                       lenders_uses.producer[output]});
    }
    std::ranges::stable_sort(loans, std::greater(), &Loan::first_reader);
    const bool lends = std::ranges::count(streams_, std::optional(s), &SampleStream::lender) > 0;
    const auto is_cache = [&](const NamedTensor& end) {
      return std::ranges::count(stream.caches, end.name) > 0;
    };
    std::erase_if(entry.inputs, is_cache);
    std::erase_if(entry.outputs,
                  [&](const NamedTensor& end) { return is_cache(end) ? !lends : !keeps_outputs; });
    TFLQ_RETURN_IF_ERROR(fronts_.emplace_back(model, entry, settings).Load(stream.samples));
  }
  return absl::OkStatus();
}

absl::Status Sweep::AdvanceTo(size_t stream, int32_t end) {
  for (std::vector<Loan>& loans = loans_[stream]; !loans.empty() && loans.back().first_reader < end;
       loans.pop_back()) {
    TFLQ_RETURN_IF_ERROR(Borrow(stream, loans.back()));
  }
  return fronts_[stream].AdvanceTo(end);
}

absl::Status Sweep::Borrow(size_t stream, const Loan& loan) {
  std::vector<Array> caches;
  if (const std::optional<size_t> lender = streams_[stream].lender) {
    TFLQ_RETURN_IF_ERROR(AdvanceTo(*lender, loan.producer + 1));
    for (const TensorView* cache : Values(*lender, loan.output))
      caches.push_back(KeptCache(*cache));
    TFLQ_ENSURE(!caches.empty(), "the cache '", loan.input->name, "' is a constant");
    fronts_[*lender].Release(loan.output);
  } else {
    caches.push_back(EmptyCache(*loan.input));
  }
  return fronts_[stream].Supply(loan.tensor, caches, streams_[stream].lent_by);
}

void Sweep::ReplaceConstant(TensorId id, const Tensor& value) {
  for (size_t s = 0; s < streams_.size(); ++s) {
    if (streams_[s].subgraph == id.subgraph) fronts_[s].ReplaceConstant(id.tensor, value);
  }
}

std::vector<SweepStop> PlanStops(std::span<const SampleStream> streams,
                                 std::span<const WeightSet> sets) {
  struct Reader {
    int32_t node = 0;
    size_t set = 0;
    size_t reader = 0;
  };
  // For each stream, its readers with the next one at the back.
  std::vector<std::vector<Reader>> queues(streams.size());
  std::vector<std::set<size_t>> streams_reading(sets.size());
  std::map<int32_t, std::vector<size_t>> streams_of;
  for (size_t s = 0; s < streams.size(); ++s) streams_of[streams[s].subgraph].push_back(s);
  for (size_t set = 0; set < sets.size(); ++set) {
    for (size_t r = 0; r < sets[set].readers.size(); ++r) {
      for (const size_t s : streams_of[sets[set].readers[r].subgraph]) {
        queues[s].push_back({sets[set].readers[r].node, set, r});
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
