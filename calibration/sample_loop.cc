#include "calibration/sample_loop.h"

#include <algorithm>
#include <numeric>

#include "base/progress.h"
#include "base/thread_pool.h"
#include "calibration/sample_workers.h"
#include "calibration/tensor_bytes.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// Samples that wait for a worker take at most one part in so many of the threads' memory.
constexpr int64_t kReadingShare = 4;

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

// A thread reads its sample before it waits for a worker, so large samples limit the threads too.
// Decoding and converting take about as much again.
int64_t BytesOfReading(const Model& model, const Entry& entry, const SampleSource& source) {
  Sample first;
  if (!HasFreeExtents(model, entry) || source.size() == 0 || !source.Read(0, first).ok()) return 0;
  int64_t bytes = 0;
  for (const Array& array : first) bytes += 2 * std::ssize(array.bytes);
  return bytes;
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
                           std::string_view stage, const SampleBody& body, int64_t worker_bytes) {
  const bool stateful = std::ranges::any_of(programs, [](const auto& p) { return p->stateful(); });
  Job job = settings.job;
  job.threads = stateful && !settings.reset_state ? 1 : std::max(job.threads, 1);
  const Model& model = programs[0]->model();
  std::vector<std::vector<Entry>> entries;
  int64_t end_bytes = 0, reading_bytes = 0, total = 0;
  for (const Feed& feed : feeds) {
    TFLQ_ASSIGN_OR_RETURN(entries.emplace_back(), EntriesFor(programs, feed.signature));
    end_bytes = std::max(end_bytes, BytesOfEnds(model, entries.back()[0]));
    if (job.threads > 1)
      reading_bytes =
          std::max(reading_bytes, BytesOfReading(model, entries.back()[0], *feed.samples));
    total += feed.samples->size();
  }
  // The threads that the budget leaves without a sample still help with large operators.
  job.pool->Allow(job.threads);
  job.threads = AffordableThreads(job, kReadingShare * reading_bytes);
  SampleWorkers workers(programs, job, worker_bytes + end_bytes);
  job.threads = workers.size();
  std::vector<Sample> samples(job.threads);
  int64_t done = 0;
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
    TFLQ_RETURN_IF_ERROR(ParallelFor(AsPartOfStage(job, done, total), stage, source.size(), step));
    done += source.size();
  }
  return absl::OkStatus();
}

}  // namespace tflq
