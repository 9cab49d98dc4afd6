#include "calibration/sample_loop.h"

#include <algorithm>
#include <numeric>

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

struct Worker {
  Sample sample;
  std::vector<std::unique_ptr<Session>> sessions;
};

}  // namespace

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
                           const std::function<absl::Status(const SampleStep&)>& body) {
  const bool stateful = std::ranges::any_of(programs, [](const auto& p) { return p->stateful(); });
  Job job = settings.job;
  job.threads = stateful && !settings.reset_state ? 1 : std::max(job.threads, 1);
  std::vector<Worker> workers(job.threads);
  for (size_t f = 0; f < feeds.size(); ++f) {
    const SampleSource& source = *feeds[f].samples;
    TFLQ_ASSIGN_OR_RETURN(const std::vector<Entry> entries,
                          EntriesFor(programs, feeds[f].signature));
    const auto step = [&](int w, int64_t index) -> absl::Status {
      Worker& worker = workers[w];
      for (size_t p = worker.sessions.size(); p < programs.size(); ++p) {
        worker.sessions.push_back(std::make_unique<Session>(programs[p]));
      }
      if (stateful && settings.reset_state) {
        for (const auto& session : worker.sessions) session->ResetState();
      }
      TFLQ_RETURN_IF_ERROR(source.Read(index, worker.sample));
      const absl::Status status = body({w, f, index, worker.sample, worker.sessions, entries});
      return status.ok() ? status : Annotate(status, source.Name(index));
    };
    TFLQ_RETURN_IF_ERROR(ParallelFor(job, stage, source.size(), step));
  }
  return absl::OkStatus();
}

}  // namespace tflq
