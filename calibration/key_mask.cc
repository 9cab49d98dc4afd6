#include "calibration/key_mask.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "calibration/token_axes.h"
#include "graph/pattern.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// A term below this leaves a key no share in a softmax.
constexpr float kHidingTerm = -1000;
constexpr int64_t kSamplesPerShortText = 3;

// The value at the end of one input that marks padding.
struct PaddingMark {
  size_t input = 0;
  float value = 0;
};

// Tokens lie along the last axis that has several.
int64_t TokensOf(const Array& array) {
  const auto last = std::find_if(array.shape.rbegin(), array.shape.rend(),
                                 [](int32_t extent) { return extent > 1; });
  return last == array.shape.rend() ? 1 : *last;
}

void MarkFrom(int64_t length, float value, Array& array) {
  const Array mark = ArrayFor({.type = array.type}, std::array{value});
  const int64_t tokens = TokensOf(array);
  for (int64_t i = 0; i < NumElements(array.shape); ++i) {
    if (i % tokens >= length)
      std::ranges::copy(mark.bytes, array.bytes.begin() + i * std::ssize(mark.bytes));
  }
}

class ShortenedTexts : public SampleSource {
 public:
  ShortenedTexts(SourcePtr texts, PaddingMark mark) : texts_(std::move(texts)), mark_(mark) {}

  int64_t size() const override { return texts_->size(); }
  std::string Name(int64_t index) const override { return texts_->Name(index); }

  absl::Status Read(int64_t index, Sample& sample) const override {
    TFLQ_RETURN_IF_ERROR(texts_->Read(index, sample));
    if (index % kSamplesPerShortText != 1) return absl::OkStatus();
    // Multiples of the golden ratio fill the unit interval evenly, however few there are.
    const int64_t turn = index / kSamplesPerShortText;
    const double share = std::fmod(static_cast<double>(turn) * std::numbers::phi, 1.0);
    Array& marked = sample[mark_.input];
    MarkFrom(std::lround(std::pow(TokensOf(marked), share)), mark_.value, marked);
    return absl::OkStatus();
  }

 private:
  SourcePtr texts_;
  PaddingMark mark_;
};

// Empty if the samples have padding, or if no input can be made to mark any.
absl::StatusOr<std::optional<PaddingMark>> FindMissingPadding(const KeyMask& mask,
                                                              const Excerpt& excerpt,
                                                              const SampleSource& samples) {
  // A causal mask hides keys too, but none from the last query.
  const auto hides_keys = [&](const Sample& sample, int64_t tokens) {
    const auto outputs = excerpt.Run(sample);
    return outputs.ok() && std::ssize((*outputs)[0]) >= tokens &&
           std::ranges::any_of(std::span((*outputs)[0]).last(tokens),
                               [&](float value) { return mask.Hides(value); });
  };
  Sample sample;
  TFLQ_RETURN_IF_ERROR(samples.Read(0, sample));
  std::optional<PaddingMark> found;
  for (size_t i = 0; i < sample.size() && !found; ++i) {
    const int64_t tokens = TokensOf(sample[i]);
    if (tokens < 2 || TypeBits(sample[i].type) < 8 || hides_keys(sample, tokens)) continue;
    for (const float value : {0.0f, 1.0f, 10 * kHidingTerm}) {
      // Only a mask that is added to the scores holds such terms, and it holds zeros of either sign
      // without padding.
      if (value < 0 && std::ranges::any_of(sample[i].bytes, [](uint8_t b) { return b % 128 != 0; }))
        continue;
      Sample marked = sample;
      MarkFrom(1, value, marked[i]);
      if (!found && hides_keys(marked, tokens)) found = {i, value};
    }
  }
  for (int64_t index = 1; found && index < samples.size(); ++index) {
    TFLQ_RETURN_IF_ERROR(samples.Read(index, sample));
    if (hides_keys(sample, TokensOf(sample[found->input]))) found.reset();
  }
  return found;
}

}  // namespace

bool KeyMask::Hides(float value) const {
  return hiding_value ? value == *hiding_value : !(value > kHidingTerm);
}

std::optional<KeyMask> FindKeyMask(const Subgraph& graph, const RuntimeOptions& runtime) {
  const auto is_softmax = [](const Node& node) {
    return node.code == OpCode::kSoftmax || node.code == OpCode::kLogSoftmax;
  };
  const auto softmax = std::ranges::find_if(graph.nodes, is_softmax);
  if (softmax == graph.nodes.end()) return std::nullopt;
  const UseIndex uses(graph);
  const std::vector<bool> weighted = FindWeightedTensors(graph, runtime);
  for (int32_t n = uses.producer[softmax->inputs[0]]; n >= 0;) {
    const Node& node = graph.nodes[n];
    const bool selects = node.code == OpCode::kSelectV2 || node.code == OpCode::kSelect;
    if (!selects && !IsReshape(node.code) && node.code != OpCode::kAdd) break;
    const int scores = selects                    ? (weighted[node.inputs[1]] ? 1 : 2)
                       : weighted[node.inputs[0]] ? 0
                                                  : 1;
    const int32_t mask = node.input(selects ? 0 : 1 - scores);
    if (node.input(scores) == kNoTensor) break;
    if (!IsReshape(node.code) && !weighted[mask] && !graph.tensors[mask].is_constant()) {
      return KeyMask{mask, node.inputs[scores],
                     selects ? std::optional(scores == 1 ? 0.0f : 1.0f) : std::nullopt};
    }
    n = uses.producer[node.inputs[scores]];
  }
  return std::nullopt;
}

std::vector<bool> SourcesOf(const Subgraph& graph, int32_t tensor) {
  std::vector<bool> needed(graph.tensors.size());
  needed[tensor] = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](int32_t t) { return needed[t]; })) continue;
    for (const int32_t input : node->inputs) {
      if (input != kNoTensor) needed[input] = true;
    }
  }
  return needed;
}

absl::StatusOr<Excerpt> MaskExcerpt(const Subgraph& graph, const Entry& entry, const KeyMask& mask,
                                    const RuntimeOptions& runtime) {
  const std::vector<bool> needed = SourcesOf(graph, mask.mask);
  std::vector<Node> nodes;
  std::ranges::copy_if(graph.nodes, std::back_inserter(nodes), [&](const Node& node) {
    return std::ranges::any_of(node.outputs, [&](int32_t t) { return needed[t]; });
  });
  std::vector<int32_t> inputs;
  for (const NamedTensor& input : entry.inputs) inputs.push_back(input.tensor);
  return Excerpt::Of(graph, std::move(nodes), inputs, {mask.mask}, runtime);
}

absl::StatusOr<std::vector<std::string>> ShortenUnpaddedTexts(const Model& model,
                                                              const RuntimeOptions& runtime,
                                                              std::vector<Feed>& feeds) {
  std::vector<std::string> names;
  // A decoder's mask belongs to the state that its samples pass on.
  if (IsStateful(model, runtime) || !runtime.fed_back.empty()) return names;
  for (Feed& feed : feeds) {
    const absl::StatusOr<Entry> entry = FindEntry(model, feed.signature);
    if (!entry.ok() || feed.samples->size() < kSamplesPerShortText) continue;
    const Subgraph& graph = model.subgraphs[entry->subgraph];
    const std::optional<KeyMask> mask = FindKeyMask(graph, runtime);
    if (!mask) continue;
    const absl::StatusOr<Excerpt> excerpt = MaskExcerpt(graph, *entry, *mask, runtime);
    if (!excerpt.ok()) continue;
    TFLQ_ASSIGN_OR_RETURN(const auto mark, FindMissingPadding(*mask, *excerpt, *feed.samples));
    if (!mark) continue;
    feed.samples = std::make_shared<ShortenedTexts>(feed.samples, *mark);
    names.push_back(entry->inputs[mark->input].name);
  }
  return names;
}

}  // namespace tflq
