#include "calibration/sample_loop.h"

#include <algorithm>
#include <numeric>

#include "calibration/sample_workers.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// Puts an entry's inputs in the order of `first`, if both have the same names.
void AlignInputs(const Entry& first, Entry& entry) {
  std::vector<NamedTensor> aligned;
  for (const NamedTensor& wanted : first.inputs) {
    if (std::ranges::count(entry.inputs, wanted.name, &NamedTensor::name) != 1) return;
    aligned.push_back(*std::ranges::find(entry.inputs, wanted.name, &NamedTensor::name));
  }
  if (aligned.size() == entry.inputs.size()) entry.inputs = std::move(aligned);
}

absl::StatusOr<std::vector<Entry>> EntriesFor(
    std::span<const std::shared_ptr<const Program>> programs, const std::string& signature) {
  std::vector<Entry> entries;
  for (const auto& program : programs) {
    // Another tool may have dropped or renamed a model's only signature.
    const bool lone = !entries.empty() && program->model().signatures.size() <= 1 &&
                      programs[0]->model().signatures.size() <= 1;
    TFLQ_ASSIGN_OR_RETURN(Entry entry, FindEntry(program->model(), lone ? "" : signature));
    if (!entries.empty()) AlignInputs(entries[0], entry);
    entries.push_back(std::move(entry));
  }
  return entries;
}

int64_t StatedElements(const Model& model, int32_t subgraph, std::span<const NamedTensor> ends) {
  int64_t elements = 0;
  for (const NamedTensor& end : ends)
    elements += model.subgraphs[subgraph].tensors[end.tensor].size();
  return elements;
}

// A worker has a sample, and compares outputs as floats: both models', for the errors and again for
// a metric.
int64_t BytesOfEnds(const Model& model, const Entry& entry) {
  constexpr int64_t kCopiesOfOutputs = 4;
  return static_cast<int64_t>(sizeof(float)) *
         (StatedElements(model, entry.subgraph, entry.inputs) +
          kCopiesOfOutputs * StatedElements(model, entry.subgraph, entry.outputs));
}

}  // namespace

int AffordableThreads(const Job& job, int64_t bytes_each) {
  return static_cast<int>(std::clamp<int64_t>(
      job.memory_budget / 2 / std::max<int64_t>(bytes_each, 1), 1, std::max(job.threads, 1)));
}

bool CarriesState(const Model& model, const RunSettings& settings) {
  return !settings.reset_state && IsStateful(model, settings.runtime);
}

std::vector<Feed> SomeSamples(std::span<const Feed> feeds, int64_t count, bool leading) {
  std::vector<Feed> some(feeds.begin(), feeds.end());
  for (Feed& feed : some) {
    std::vector<int64_t> indices = EvenSubset(feed.samples->size(), count);
    if (leading) std::iota(indices.begin(), indices.end(), 0);
    feed.samples = SubsetSource(feed.samples, std::move(indices));
  }
  return some;
}

absl::Status SampleStep::Run(size_t program) const {
  return sessions[program]->Run(entries[program], sample);
}

absl::Status ForEachSample(std::span<const std::shared_ptr<const Program>> programs,
                           std::span<const Feed> feeds, const RunSettings& settings,
                           std::string_view stage,
                           const std::function<absl::Status(const SampleStep&)>& body,
                           int64_t worker_bytes) {
  const bool stateful = std::ranges::any_of(programs, [](const auto& p) { return p->stateful(); });
  Job job = settings.job;
  job.threads = stateful && !settings.reset_state ? 1 : std::max(job.threads, 1);
  const Model& model = programs[0]->model();
  std::vector<std::vector<Entry>> entries;
  int64_t end_bytes = 0;
  for (const Feed& feed : feeds) {
    TFLQ_ASSIGN_OR_RETURN(entries.emplace_back(), EntriesFor(programs, feed.signature));
    end_bytes = std::max(end_bytes, BytesOfEnds(model, entries.back()[0]));
  }
  SampleWorkers workers(programs, job, worker_bytes + end_bytes);
  job.threads = workers.size();
  std::vector<Sample> samples(job.threads);
  for (size_t f = 0; f < feeds.size(); ++f) {
    const SampleSource& source = *feeds[f].samples;
    const int64_t stated = StatedElements(model, entries[f][0].subgraph, entries[f][0].inputs);
    const auto step = [&](int thread, int64_t index) -> absl::Status {
      Sample& sample = samples[thread];
      TFLQ_RETURN_IF_ERROR(source.Read(index, sample));
      SampleWorkers::Loan loan(workers, sample, stated);
      const auto sessions = loan.OpenSessions();
      if (stateful && settings.reset_state) {
        for (const auto& session : sessions) session->ResetState();
      }
      const absl::Status status = body({loan.worker(), f, index, sample, sessions, entries[f]});
      return status.ok() ? status : Annotate(status, source.Name(index));
    };
    TFLQ_RETURN_IF_ERROR(ParallelFor(job, stage, source.size(), step));
  }
  return absl::OkStatus();
}

}  // namespace tflq
