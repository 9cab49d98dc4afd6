#include "converter/fitting/streams.h"

#include "calibration/padding.h"
#include "calibration/tensor_bytes.h"
#include "converter/fitting/live_bytes.h"
#include "converter/fitting/wavefront.h"
#include "runtime/decoder.h"

namespace tflq {
namespace {

class SequenceStreams {
 public:
  SequenceStreams(const Model& model, const Decoder& decoder, std::vector<SampleStream>& streams)
      : model_(model), decoder_(decoder), streams_(streams) {}

  absl::Status Add(const SampleSource& source, const RuntimeOptions& runtime, StreamLimits limits) {
    Sample sample;
    int64_t longest = 0;
    for (int64_t i = 0; i < source.size(); ++i) {
      TFLQ_RETURN_IF_ERROR(source.Read(i, sample));
      const auto tokens = UnpaddedTokens(decoder_, sample[0].As<int32_t>());
      TFLQ_RETURN_IF_ERROR(Annotate(tokens.status(), source.Name(i)));
      sequences_.emplace_back(tokens->begin(), tokens->end());
      longest = std::max(longest, std::ssize(*tokens));
    }
    const DecoderCall& prefill = decoder_.PrefillFor(longest);
    const int64_t calls = decoder_.PrefillCalls(longest);
    const auto affordable = [&](const DecoderCall& call) {
      return limits.bytes / 2 / BytesBesideLayers(model_.subgraphs[call.entry.subgraph], runtime);
    };
    std::vector<std::vector<int32_t>> some;
    for (const int64_t i :
         EvenSubset(source.size(), std::max<int64_t>(affordable(prefill) / calls, 2)))
      some.push_back(std::move(sequences_[i]));
    sequences_ = std::move(some);
    for (int64_t call = 0; call < calls; ++call) AddPrefill(prefill, call * prefill.length);
    AddDecode(calls * prefill.length, std::min(limits.decoded_tokens, affordable(decoder_.decode)));
    return absl::OkStatus();
  }

 private:
  SampleStream Start(const DecoderCall& call, bool borrows) const {
    SampleStream stream = {call.entry.key, call.entry.subgraph};
    for (const DecoderCall::Cache& cache : call.caches)
      stream.caches.push_back(call.entry.inputs[cache.input].name);
    if (borrows) stream.lender = streams_.size() - 1;
    return stream;
  }

  Sample InputsBesideCaches(const DecoderCall& call, size_t sequence, int64_t start) const {
    Sample inputs = CallInputs(model_, call, sequences_[sequence], start);
    std::erase_if(inputs, [](const Array& input) { return input.bytes.empty(); });
    return inputs;
  }

  void AddPrefill(const DecoderCall& call, int64_t start) {
    SampleStream stream = Start(call, /*borrows=*/start > 0);
    std::vector<Sample> samples;
    for (size_t s = 0; s < sequences_.size(); ++s) {
      samples.push_back(InputsBesideCaches(call, s, start));
      stream.lent_by.push_back(start > 0 ? static_cast<int64_t>(s) : 0);
      std::vector<bool>& present = stream.present.emplace_back();
      for (int64_t i = 0; i < call.length; ++i) present.push_back(start + i < sequences_[s].size());
    }
    stream.samples = InMemorySource(std::move(samples));
    streams_.push_back(std::move(stream));
  }

  // The mask hides later positions, so all steps of a sequence can read the same, full cache.
  void AddDecode(int64_t prefilled, int64_t most_tokens) {
    SampleStream stream = Start(decoder_.decode, /*borrows=*/true);
    stream.repeats = true;
    std::vector<std::pair<int64_t, int64_t>> steps;
    for (int64_t s = 0; s < sequences_.size(); ++s) {
      for (int64_t at = 0; at < std::min(prefilled, std::ssize(sequences_[s])); ++at)
        steps.emplace_back(s, at);
    }
    std::vector<Sample> samples;
    for (const int64_t i : EvenSubset(std::ssize(steps), std::max<int64_t>(most_tokens, 2))) {
      samples.push_back(InputsBesideCaches(decoder_.decode, steps[i].first, steps[i].second));
      stream.lent_by.push_back(steps[i].first);
    }
    stream.samples = InMemorySource(std::move(samples));
    streams_.push_back(std::move(stream));
  }

  const Model& model_;
  const Decoder& decoder_;
  std::vector<SampleStream>& streams_;
  std::vector<std::vector<int32_t>> sequences_;
};

absl::Status FindPadding(const PaddingFinder& finder, SampleStream& stream) {
  Sample sample;
  for (int64_t i = 0; finder.can_find() && i < stream.samples->size(); ++i) {
    TFLQ_RETURN_IF_ERROR(stream.samples->Read(i, sample));
    stream.present.push_back(finder.Of(sample).real_tokens());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<SampleStream>> MakeStreams(const Model& model,
                                                      std::span<const Feed> feeds,
                                                      const RunSettings& settings,
                                                      StreamLimits limits) {
  std::vector<SampleStream> streams;
  const RuntimeOptions& runtime = settings.runtime;
  const auto plain = [&](const Subgraph& graph) { return IsPlainGraph(model, graph, runtime); };
  if (feeds.empty() || !std::ranges::all_of(model.subgraphs, plain)) return streams;
  limits.bytes /= std::ssize(feeds);
  TFLQ_ASSIGN_OR_RETURN(const TensorBytes sizes, TensorBytesOn(model, feeds, settings));
  for (const Feed& feed : feeds) {
    if (feed.signature == kSequenceKey && HasSequenceEntry(model)) {
      TFLQ_ASSIGN_OR_RETURN(const Decoder decoder, FindDecoder(model));
      // Without prefill, each step needs the one before it.
      if (decoder.prefills.empty()) return std::vector<SampleStream>();
      TFLQ_RETURN_IF_ERROR(
          SequenceStreams(model, decoder, streams).Add(*feed.samples, runtime, limits));
      continue;
    }
    TFLQ_ASSIGN_OR_RETURN(const Entry entry, FindEntry(model, feed.signature));
    const Subgraph& graph = model.subgraphs[entry.subgraph];
    const int64_t affordable =
        limits.bytes / BytesBesideLayers(graph, runtime, sizes[entry.subgraph]);
    streams.push_back({feed.signature, entry.subgraph,
                       SubsetSource(feed.samples, EvenSubset(feed.samples->size(),
                                                             std::max<int64_t>(affordable, 2)))});
    SampleStream& stream = streams.back();
    TFLQ_RETURN_IF_ERROR(FindPadding(PaddingFinder(model, entry, runtime), stream));
    if (stream.present.empty())
      stream.previewed =
          LayersToPreview(graph, runtime, sizes[entry.subgraph], stream.samples->size());
  }
  return streams;
}

}  // namespace tflq
