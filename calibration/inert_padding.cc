#include "calibration/inert_padding.h"

#include <algorithm>
#include <atomic>

#include "calibration/padding.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// Of each feed.
constexpr size_t kMostTriedSamples = 4;
constexpr int64_t kMostScannedSamples = 1024;

class PaddingEraser : public PaddingObserver {
 public:
  explicit PaddingEraser(const Model& model) : model_(model) {}

  void OnNode(int32_t subgraph, int32_t node, std::span<const Slot> slots) override {
    if (subgraph != entered_) return;
    for (const int32_t output : model_.subgraphs[subgraph].nodes[node].outputs) {
      if (slots[output].view.type == DType::kFloat32)
        padding_.Clear(output, slots[output].view.Span<float>());
    }
  }

 private:
  const Model& model_;
};

// A few samples that together hide every position that any sample hides.
absl::StatusOr<std::vector<int64_t>> MostPaddedSamples(const PaddingFinder& finder,
                                                       const SampleSource& samples) {
  std::vector<std::pair<int64_t, std::vector<bool>>> masks;
  Sample sample;
  for (const int64_t index : EvenSubset(samples.size(), kMostScannedSamples)) {
    TFLQ_RETURN_IF_ERROR(samples.Read(index, sample));
    if (const PaddedSample padding = finder.Of(sample); !padding.empty())
      masks.emplace_back(index, padding.real_tokens());
  }
  std::vector<int64_t> chosen;
  const auto untried = [](const auto& mask) {
    return std::count(mask.second.begin(), mask.second.end(), false);
  };
  while (!masks.empty() && chosen.size() < kMostTriedSamples) {
    const auto best = std::ranges::max(masks, {}, untried);
    if (untried(best) == 0) break;
    chosen.push_back(best.first);
    for (auto& [index, real] : masks) {
      for (size_t i = 0; i < real.size(); ++i) real[i] = real[i] || !best.second[i];
    }
  }
  return chosen;
}

std::vector<std::vector<uint8_t>> OutputBytes(const SampleStep& step) {
  std::vector<std::vector<uint8_t>> outputs;
  for (size_t i = 0; i < step.entries[0].outputs.size(); ++i)
    outputs.push_back(ToArray(step.Output(0, i)).bytes);
  return outputs;
}

}  // namespace

absl::StatusOr<bool> PaddingIsInert(const Model& model, std::span<const Feed> feeds,
                                    const RunSettings& settings) {
  RuntimeOptions skipping = settings.runtime;
  skipping.skips_padding = true;
  const std::vector<PaddingFinder> finders = PaddingFindersFor(model, feeds, skipping);
  if (IsStateful(model, settings.runtime)) return false;
  std::vector<Feed> tried;
  std::vector<const PaddingFinder*> their_finders;
  for (size_t f = 0; f < feeds.size(); ++f) {
    if (!finders[f].can_find()) continue;
    TFLQ_ASSIGN_OR_RETURN(std::vector<int64_t> indices,
                          MostPaddedSamples(finders[f], *feeds[f].samples));
    if (indices.empty()) return false;
    tried.push_back({feeds[f].signature, SubsetSource(feeds[f].samples, std::move(indices))});
    their_finders.push_back(&finders[f]);
  }
  if (tried.empty()) return false;
  TFLQ_ASSIGN_OR_RETURN(const auto program, Program::Create(model, skipping));
  std::atomic<bool> differs = false;
  const auto compare = [&](const SampleStep& step) -> absl::Status {
    TFLQ_RETURN_IF_ERROR(step.Run(0));
    const auto whole = OutputBytes(step);
    PaddingEraser eraser(model);
    eraser.Enter(step.entries[0].subgraph, their_finders[step.feed]->Of(step.sample));
    step.sessions[0]->SetObserver(&eraser);
    if (!step.Run(0).ok() || OutputBytes(step) != whole) differs = true;
    step.sessions[0]->SetObserver(nullptr);
    return absl::OkStatus();
  };
  TFLQ_RETURN_IF_ERROR(
      ForEachSample({&program, 1}, tried, settings, "checking the padding", compare));
  return !differs;
}

}  // namespace tflq
