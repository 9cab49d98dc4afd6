#ifndef TFLQ_CALIBRATION_SAMPLE_LOOP_H_
#define TFLQ_CALIBRATION_SAMPLE_LOOP_H_

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/job.h"
#include "calibration/sample_source.h"
#include "runtime/session.h"

namespace tflq {

// What every pass over data needs to know.
struct RunSettings {
  Job job;
  RuntimeOptions runtime;
  // Reset variables before each sample. Otherwise state carries over, and one thread does the work.
  bool reset_state = false;
};

// How many of the job's threads half of its memory budget holds, if each takes so many bytes. The
// other half is for what the threads share. At least 1.
int AffordableThreads(const Job& job, int64_t bytes_each);

// Whether samples must be run in their order.
bool CarriesState(const Model& model, const RunSettings& settings);

// At most `count` samples of each feed: spread evenly, or else the leading ones.
std::vector<Feed> SomeSamples(std::span<const Feed> feeds, int64_t count, bool leading);

// One sample, as a worker holds it.
struct SampleStep {
  int worker = 0;
  size_t feed = 0;
  int64_t index = 0;
  const Sample& sample;
  // One of each for every program, in order.
  std::span<const std::unique_ptr<Session>> sessions;
  std::span<const Entry> entries;

  // Runs a program on the sample. Inputs are matched to the first program's by name, and by
  // position where the names differ.
  absl::Status Run(size_t program) const;
  const TensorView& Output(size_t program, size_t output) const {
    return sessions[program]->Output(entries[program], output);
  }
};

using SampleBody = std::function<absl::Status(const SampleStep&)>;

// Reads every sample of every feed and hands it to `body`, which runs the programs it wants to.
// Errors get the sample's name. Workers are numbered below settings.job.threads, and there are
// only as many as the memory budget holds. `worker_bytes` is what `body` holds for each, beyond a
// few copies of the outputs.
absl::Status ForEachSample(std::span<const std::shared_ptr<const Program>> programs,
                           std::span<const Feed> feeds, const RunSettings& settings,
                           std::string_view stage, const SampleBody& body,
                           int64_t worker_bytes = 0);

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_SAMPLE_LOOP_H_
