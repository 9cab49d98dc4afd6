#include "calibration/inert_padding.h"

#include <algorithm>
#include <atomic>

#include "calibration/padding.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// Of each feed. Those without padding are not run.
constexpr int64_t kTriedSamples = 3;

// The real values of the outputs, with zeros for the padding.
std::vector<std::vector<float>> RealOutputs(const SampleStep& step, const PaddedSample& padding) {
  const Entry& entry = step.entries[0];
  std::vector<std::vector<float>> outputs(entry.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    ToReal(step.sessions[0]->Output(entry, i), outputs[i]);
    padding.Clear(entry.outputs[i].tensor, outputs[i]);
  }
  return outputs;
}

}  // namespace

absl::StatusOr<bool> PaddingIsInert(const Model& model, std::span<const Feed> feeds,
                                    const RunSettings& settings) {
  const std::vector<PaddingFinder> finders = PaddingFindersFor(model, feeds, settings.runtime);
  if (std::ranges::none_of(finders, &PaddingFinder::can_find) ||
      IsStateful(model, settings.runtime))
    return false;
  RuntimeOptions skipping = settings.runtime;
  skipping.skips_padding = true;
  TFLQ_ASSIGN_OR_RETURN(const auto program, Program::Create(model, skipping));
  std::vector<std::atomic<bool>> tried(feeds.size());
  std::atomic<bool> differs = false;
  const auto compare = [&](const SampleStep& step) -> absl::Status {
    const PaddedSample padding = finders[step.feed].Of(step.sample);
    // Only padding at the end is skipped.
    if (padding.empty() || padding.real_tokens().back()) return absl::OkStatus();
    TFLQ_RETURN_IF_ERROR(step.Run(0));
    const std::vector<std::vector<float>> whole = RealOutputs(step, padding);
    PaddingObserver observer;
    observer.Enter(step.entries[0].subgraph, padding);
    step.sessions[0]->SetObserver(&observer);
    if (!step.Run(0).ok() || RealOutputs(step, padding) != whole) differs = true;
    step.sessions[0]->SetObserver(nullptr);
    tried[step.feed] = true;
    return absl::OkStatus();
  };
  TFLQ_RETURN_IF_ERROR(ForEachSample({&program, 1}, SomeSamples(feeds, kTriedSamples, false),
                                     settings, "checking the padding", compare));
  for (size_t f = 0; f < feeds.size(); ++f) {
    if (finders[f].can_find() && !tried[f]) return false;
  }
  return !differs;
}

}  // namespace tflq
