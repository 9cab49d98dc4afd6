#include "converter/core/sample_sets.h"

#include <array>
#include <cmath>
#include <numeric>

namespace tflq {
namespace {

// One sample in six is held out. Of few samples it is one in four, up to eight, since a figure on
// fewer is mostly chance. More than 48 would not change a decision.
constexpr int64_t kOneHeldOutIn = 6;
constexpr int64_t kOneOfFewHeldOutIn = 4;
constexpr int64_t kEnoughHeldOut = 8;
constexpr int64_t kLeastHeldOut = 2;
constexpr int64_t kMostHeldOut = 48;
constexpr int64_t kLeastSamplesToJudge = 8;
// At this stretch, all other samples lose three of their eight bits.
constexpr float kOutlierStretch = 8;
// Small tensors such as scores are often large on one sample only, and rightly so.
constexpr int64_t kLeastInnerElements = 256;

// Samples of a few values do not count, since those are near each other wherever they were sorted.
bool AreFrames(const SampleSource& samples) {
  constexpr int64_t kPairs = 5, kLeastValues = 64;
  constexpr double kNearShare = 0.1;
  const int64_t count = samples.size();
  int64_t near_pairs = 0, far_pairs = 0;
  for (const int64_t first : EvenSubset(count - 1, kPairs)) {
    std::array<Sample, 3> read;
    const int64_t indices[] = {first, first + 1, (first + count / 2) % count};
    std::array<double, 3> distance = {};
    for (size_t i = 0; i < read.size(); ++i) {
      if (!samples.Read(indices[i], read[i]).ok()) return false;
      for (size_t input = 0; i > 0 && input < read[0].size(); ++input) {
        const Array &a = read[0][input], &b = read[i][input];
        if (a.type != DType::kFloat32 || a.shape != b.shape || NumElements(a.shape) < kLeastValues)
          continue;
        for (size_t v = 0; v < a.As<float>().size(); ++v)
          distance[i] += std::pow(a.As<float>()[v] - b.As<float>()[v], 2);
      }
    }
    ++(distance[1] < kNearShare * distance[2] ? near_pairs : far_pairs);
    if (2 * far_pairs > kPairs) return false;
  }
  return near_pairs > far_pairs;
}

std::vector<int64_t> Leading(int64_t size, int64_t count) {
  std::vector<int64_t> indices(std::min(size, count));
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

}  // namespace

SampleSets::SampleSets(const Model& model, std::span<const Feed> feeds, const RunSettings& settings)
    : in_order_(CarriesState(model, settings)) {
  // Several data sets for one entry become one.
  for (const Feed& feed : feeds) {
    if (feed.samples->size() == 0) continue;
    const auto same = std::ranges::find_if(feeds_, [&](const Feed& earlier) {
      return earlier.signature == feed.signature || model.signatures.size() <= 1;
    });
    if (same == feeds_.end()) {
      feeds_.push_back(feed);
    } else {
      same->samples = JoinedSource({same->samples, feed.samples});
    }
  }
  are_frames_ = !in_order_ && holds_out() && AreFrames(*feeds_[0].samples);
}

std::vector<int64_t> SampleSets::HeldOutIndices(int64_t size) const {
  const int64_t count = std::clamp(
      size / kOneHeldOutIn, std::min(size / kOneOfFewHeldOutIn, kEnoughHeldOut), kMostHeldOut);
  if (released_ || count < kLeastHeldOut) return {};
  // Samples among the fitted ones would run on their state, or be near copies of them.
  if (!in_order_ && !are_frames_) return EvenSubset(size, count, 1);
  std::vector<int64_t> last(count);
  std::iota(last.begin(), last.end(), size - count);
  return last;
}

bool SampleSets::holds_out() const {
  return std::ranges::any_of(
      feeds_, [&](const Feed& feed) { return !HeldOutIndices(feed.samples->size()).empty(); });
}

std::vector<Feed> SampleSets::Fitted() const {
  std::vector<Feed> feeds = feeds_;
  for (Feed& feed : feeds) {
    const std::vector<int64_t> held = HeldOutIndices(feed.samples->size());
    if (held.empty()) continue;
    std::vector<int64_t> indices = Leading(feed.samples->size(), feed.samples->size());
    std::erase_if(indices, [&](int64_t index) { return std::ranges::binary_search(held, index); });
    feed.samples = SubsetSource(feed.samples, std::move(indices));
  }
  return feeds;
}

std::vector<std::vector<Feed>> SampleSets::Halves(int64_t count) const {
  if (in_order_) return {Some(count)};
  std::vector<std::vector<Feed>> halves(2, Some(count));
  for (const int half : {0, 1}) {
    for (Feed& feed : halves[half]) {
      std::vector<int64_t> indices;
      for (int64_t i = half; i < feed.samples->size(); i += 2) indices.push_back(i);
      feed.samples = SubsetSource(feed.samples, std::move(indices));
    }
  }
  return halves;
}

std::vector<Feed> SampleSets::Some(int64_t count) const {
  return SomeSamples(Fitted(), count, in_order_);
}

std::vector<Feed> SampleSets::HeldOut(bool only) const {
  std::vector<Feed> feeds;
  for (const Feed& feed : feeds_) {
    std::vector<int64_t> held = HeldOutIndices(feed.samples->size());
    if (held.empty() && only) continue;
    feeds.push_back(feed);
    feeds.back().samples = SubsetSource(
        feed.samples, held.empty() ? Leading(feed.samples->size(), kMostHeldOut) : std::move(held));
  }
  return feeds;
}

void SampleSets::Remove(const std::string& sample_name) {
  for (Feed& feed : feeds_) {
    std::vector<int64_t> kept = Leading(feed.samples->size(), feed.samples->size());
    std::erase_if(kept, [&](int64_t index) { return feed.samples->Name(index) == sample_name; });
    if (!kept.empty()) feed.samples = SubsetSource(feed.samples, std::move(kept));
  }
}

std::optional<Outlier> FindOutlier(const Model& model, const Statistics& statistics) {
  if (statistics.samples < kLeastSamplesToJudge) return std::nullopt;
  std::optional<Outlier> worst;
  const auto consider = [&](size_t s, size_t t, bool at_input) {
    const auto& [first, second] = statistics.tensors[s][t].peaks;
    if (!(second.magnitude > 0) || first.magnitude < kOutlierStretch * second.magnitude) return;
    const float stretch = first.magnitude / second.magnitude;
    if (!worst || std::pair(at_input, stretch) > std::pair(worst->at_input, worst->stretch)) {
      worst = {first.sample, model.subgraphs[s].tensors[t].name, stretch, at_input};
    }
  };
  for (const Entry& entry : Entries(model)) {
    for (const NamedTensor& input : entry.inputs) consider(entry.subgraph, input.tensor, true);
  }
  for (size_t s = 0; s < model.subgraphs.size(); ++s) {
    for (const Node& node : model.subgraphs[s].nodes) {
      for (const int32_t output : node.outputs) {
        if (model.subgraphs[s].tensors[output].size() >= kLeastInnerElements)
          consider(s, output, false);
      }
    }
  }
  return worst;
}

}  // namespace tflq
