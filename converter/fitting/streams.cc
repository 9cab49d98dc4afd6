#include "converter/fitting/streams.h"

#include "calibration/padding.h"
#include "calibration/tensor_bytes.h"
#include "converter/fitting/live_bytes.h"
#include "converter/fitting/wavefront.h"
#include "runtime/decoding/schedule.h"

namespace tflq {
namespace {

// Each token costs time in proportion to the cache, and a layer's inputs hardly depend on more
// context than this. So a longer text is cut into pieces, which each start with its first token.
constexpr int64_t kLongestPiece = 256;

absl::StatusOr<std::vector<Sample>> ReadPieces(const Decoder& decoder, const SampleSource& source) {
  std::vector<Sample> pieces;
  Sample sample;
  for (int64_t i = 0; i < source.size(); ++i) {
    TFLQ_RETURN_IF_ERROR(source.Read(i, sample));
    const auto tokens = UnpaddedTokens(decoder, sample.back().As<int32_t>());
    TFLQ_RETURN_IF_ERROR(Annotate(tokens.status(), source.Name(i)));
    const int64_t count = std::ssize(*tokens);
    const int64_t parts = decoder.encoder ? 1 : (count + kLongestPiece - 1) / kLongestPiece;
    for (int64_t part = 0; part < parts; ++part) {
      const int64_t first = count * part / parts, size = count * (part + 1) / parts - first;
      Array& piece = pieces.emplace_back(1).back();
      piece.Reset(DType::kInt32, {1, static_cast<int32_t>(size)});
      std::ranges::copy(tokens->subspan(first, size), piece.As<int32_t>().begin());
      piece.As<int32_t>()[0] = tokens->front();
    }
  }
  return pieces;
}

// Nothing where decode has loops or variables.
absl::StatusOr<std::optional<SampleStream>> SequenceStream(const Model& model, const Feed& feed,
                                                           const RuntimeOptions& runtime,
                                                           int64_t bytes) {
  TFLQ_ASSIGN_OR_RETURN(const Decoder decoder, FindDecoder(model));
  TFLQ_ASSIGN_OR_RETURN(const std::vector<Sample> pieces, ReadPieces(decoder, *feed.samples));
  SampleStream stream = {.signature = feed.signature, .decode = decoder.decode};
  for (const DecoderStage& stage : decoder.decode.stages)
    stream.subgraphs.push_back(stage.subgraph);
  const auto tokens_of = [&](int64_t piece) { return pieces[piece][0].shape[1]; };
  int32_t longest = 0;
  for (int64_t i = 0; i < std::ssize(pieces); ++i) {
    longest = std::max(longest, tokens_of(i));
    stream.offered += tokens_of(i);
  }
  TFLQ_ASSIGN_OR_RETURN(const CallGraph call,
                        MakeCallGraph(model, decoder.decode, longest, runtime));
  const Schedule schedule = MakeSchedule(call, call.logits, /*everything=*/false, runtime);
  if (!schedule.is_plain) return std::nullopt;
  const int64_t count = std::ssize(pieces), calls = call.length > 1 ? count : stream.offered;
  const int64_t needed = calls * schedule.bytes_per_call + count * schedule.bytes_per_sequence + 1;
  std::vector<int64_t> chosen =
      EvenSubset(count, needed <= bytes ? count : std::max<int64_t>(count * bytes / needed, 2));
  for (const int64_t i : chosen) {
    stream.taken += tokens_of(i);
    // A decoder without state has a row for every position that it could take.
    if (call.length > 1) stream.present.emplace_back(tokens_of(i), true).resize(call.length);
  }
  stream.samples =
      SubsetSource(decoder.encoder ? feed.samples : InMemorySource(pieces), std::move(chosen));
  return stream;
}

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
                                                      const RunSettings& settings, int64_t bytes) {
  std::vector<SampleStream> streams;
  const RuntimeOptions& runtime = settings.runtime;
  const auto plain = [&](const Subgraph& graph) { return IsPlainGraph(model, graph, runtime); };
  if (feeds.empty()) return streams;
  bytes /= std::ssize(feeds);
  TFLQ_ASSIGN_OR_RETURN(const TensorBytes sizes, TensorBytesOn(model, feeds, settings));
  for (const Feed& feed : feeds) {
    if (feed.signature == kSequenceKey && HasSequenceEntry(model)) {
      TFLQ_ASSIGN_OR_RETURN(auto stream, SequenceStream(model, feed, runtime, bytes));
      if (!stream) return std::vector<SampleStream>();
      streams.push_back(*std::move(stream));
      continue;
    }
    if (!std::ranges::all_of(model.subgraphs, plain)) return std::vector<SampleStream>();
    TFLQ_ASSIGN_OR_RETURN(const Entry entry, FindEntry(model, feed.signature));
    const Subgraph& graph = model.subgraphs[entry.subgraph];
    const int64_t affordable = bytes / BytesBesideLayers(graph, runtime, sizes[entry.subgraph]);
    streams.push_back({feed.signature,
                       {entry.subgraph},
                       SubsetSource(feed.samples, EvenSubset(feed.samples->size(),
                                                             std::max<int64_t>(affordable, 2)))});
    SampleStream& stream = streams.back();
    stream.taken = stream.samples->size();
    stream.offered = feed.samples->size();
    TFLQ_RETURN_IF_ERROR(FindPadding(PaddingFinder(model, entry, runtime), stream));
    if (stream.present.empty())
      stream.recomputed =
          LayersToRecompute(graph, runtime, sizes[entry.subgraph], stream.samples->size());
  }
  return streams;
}

}  // namespace tflq
