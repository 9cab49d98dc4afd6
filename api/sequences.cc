#include "api/sequences.h"

#include <algorithm>
#include <random>

#include "api/bridge.h"
#include "api/opened_model.h"
#include "converter/targets/target.h"
#include "data/tokenizer.h"
#include "runtime/decoding/generate.h"
#include "schema/linked_model.h"
#include "verification/metric/edit_rate.h"

namespace tflq::api {
namespace {

// Each step of sampling reads all weights, so many short sequences are cheaper than a few long
// ones. They also start from more places. A sixth of them is held out.
constexpr int64_t kSampledSequences = 48;
constexpr int64_t kSampledTokens = 64;

Array TokenArray(const std::vector<int32_t>& tokens) {
  Array array;
  array.Reset(DType::kInt32, {1, static_cast<int32_t>(tokens.size())});
  std::ranges::copy(tokens, array.As<int32_t>().begin());
  return array;
}

// Models that were trained with a token at the start of every text go astray without it.
absl::StatusOr<std::vector<int32_t>> StartTokens(const Blob& file, const Limits& limits) {
  if (!IsLiteRtLm(file.bytes)) return std::vector<int32_t>();
  TFLQ_ASSIGN_OR_RETURN(const std::vector<Section> sections, ReadSections(ToBytes(file)));
  const auto content = [&](SectionType type) {
    const auto found = std::ranges::find(sections, type, &Section::type);
    return found == sections.end() ? std::span<const uint8_t>() : found->content.span();
  };
  TFLQ_ASSIGN_OR_RETURN(StartToken start, ReadStartToken(content(SectionType::kPromptSettings)));
  if (start.text.empty()) return start.ids;
  const std::span<const uint8_t> json = content(SectionType::kPackedJsonTokenizer);
  TFLQ_ASSIGN_OR_RETURN(const std::optional<int32_t> token,
                        json.empty() ? FindPiece(content(SectionType::kSentencePiece), start.text)
                                     : FindAddedToken(json, start.text, limits));
  return token ? std::vector{*token} : std::vector<int32_t>();
}

// The samples of an encoder, each with its tokens after its own arrays.
class DecodedSource : public SampleSource {
 public:
  DecodedSource(SourcePtr raw, TokenLists tokens)
      : raw_(std::move(raw)), tokens_(std::move(tokens)) {}

  int64_t size() const override { return raw_->size(); }
  std::string Name(int64_t index) const override { return raw_->Name(index); }
  bool only_copies() const override { return raw_->only_copies(); }
  absl::Status Read(int64_t index, tflq::Sample& sample) const override {
    if (!sample.empty()) sample.pop_back();
    TFLQ_RETURN_IF_ERROR(raw_->Read(index, sample));
    sample.push_back(TokenArray(tokens_[index]));
    return absl::OkStatus();
  }

 private:
  SourcePtr raw_;
  TokenLists tokens_;
};

// With the prompt, and without the stop token.
absl::StatusOr<TokenLists> DecodeGreedily(const Model& model, const SampleSource& raw,
                                          const Options& options, const RunSettings& settings) {
  TFLQ_ASSIGN_OR_RETURN(const Decoder decoder, FindDecoder(model));
  const Generation generation = {
      .prompts = TokenLists(raw.size(), options.prompt),
      .stop_token = options.stop_token,
      .read_raw = [&](int64_t index, tflq::Sample& sample) { return raw.Read(index, sample); },
      .stage = "decoding"};
  return Generate(model, decoder, generation, settings.runtime, settings.job);
}

}  // namespace

Options WithLanguageDefaults(const Blob& file, Options options) {
  const bool wants_integers =
      !DescriptionOf(ToInternal(options.target)).has_dynamic_range || options.integer_only ||
      options.io_type.value_or(Type::kFloat32) != Type::kFloat32 || !options.pins.empty() ||
      !options.int16.empty() || options.ranges || !options.statistics.empty();
  if ((IsLiteRtLm(file.bytes) || !options.prompt.empty()) && !options.mode && !options.recipe &&
      !wants_integers) {
    options.mode = Mode::kDynamic;
  }
  return options;
}

absl::StatusOr<bool> TakesSequences(const Model& model, const Options& options) {
  if (options.prompt.empty() && options.stop_token) return Misuse("--stop-token needs --prompt");
  if (options.prompt.empty() && !HasDecodeSignature(model)) return false;
  const absl::StatusOr<Decoder> decoder = FindDecoder(model);
  if (options.prompt.empty()) {
    // Data for a lone signature holds all of its inputs.
    const bool has_data = !options.calibration.empty() || !options.evaluation.empty();
    return decoder.ok() && !decoder->encoder &&
           (model.signatures.size() > 1 || IsLinked(model) || !has_data);
  }
  TFLQ_RETURN_IF_ERROR(Annotate(decoder.status(), "--prompt"));
  if (!decoder->encoder)
    return Misuse("--prompt is for a decoder that takes the outputs of a signature 'encode'");
  if (std::ssize(options.prompt) >= decoder->decode.capacity)
    return Misuse("--prompt leaves no room in the decoder's ", decoder->decode.capacity,
                  " positions");
  const auto is_unknown = [&](int32_t token) { return token < 0 || token >= decoder->vocabulary; };
  if (std::ranges::any_of(options.prompt, is_unknown) || is_unknown(options.stop_token.value_or(0)))
    return Misuse("--prompt and --stop-token take the model's tokens, 0 to ",
                  decoder->vocabulary - 1);
  return true;
}

absl::StatusOr<Feeds> SampleOwnText(const Model& model, const Blob& file, const Options& options,
                                    const RunSettings& settings) {
  TFLQ_ASSIGN_OR_RETURN(const Decoder decoder, FindDecoder(model));
  absl::StatusOr<std::vector<int32_t>> start = StartTokens(file, settings.runtime.limits);
  TFLQ_RETURN_IF_ERROR(Annotate(start.status(), NameOf(file)));
  const int64_t length = std::min<int64_t>(kSampledTokens, decoder.decode.capacity);
  std::erase_if(*start, [&](int32_t token) { return token < 0 || token >= decoder.vocabulary; });
  start->resize(std::min<size_t>(start->size(), length / 2));
  const int64_t count = options.max_samples > 0           ? options.max_samples
                        : options.effort == Effort::kBest ? 2 * kSampledSequences
                                                          : kSampledSequences;
  Generation generation = {.prompts = TokenLists(count, *start),
                           .most_tokens = length,
                           .seed = options.seed,
                           .stage = "sampling text"};
  std::mt19937_64 random(options.seed);
  for (std::vector<int32_t>& prompt : generation.prompts)
    prompt.push_back(static_cast<int32_t>(random() % decoder.vocabulary));
  const absl::StatusOr<TokenLists> texts =
      Generate(model, decoder, generation, settings.runtime, settings.job);
  if (absl::IsCancelled(texts.status())) return texts.status();
  if (!texts.ok()) {
    return absl::Status(texts.status().code(),
                        Cat(NameOf(file), " cannot sample its own text: ",
                            std::string(texts.status().message()), ". Give tokens with --calib"));
  }
  std::vector<tflq::Sample> samples;
  for (const std::vector<int32_t>& text : *texts) samples.push_back({TokenArray(text)});
  Feeds feeds = {
      .feeds = {{std::string(kSequenceKey), InMemorySource(std::move(samples))}},
      .parts = {{DataDescription()}},
      .lines = {Cat("calibration: ", count, " sequences of ", length,
                    " tokens that the float model sampled itself, from seed ", options.seed,
                    start->empty() ? "" : Cat(", after its start token ", start->front()))}};
  return feeds;
}

Options WithoutSamplingOptions(Options options) {
  options.seed = 0;
  options.max_samples = std::min<int64_t>(options.max_samples, 0);
  options.layers = options.auto_precision = false;
  options.metric.reset();
  options.dump_inputs.clear();
  options.documents.erase(Document::kLayerCsv);
  options.documents.erase(Document::kModelExplorer);
  return options;
}

MetricPtr DivergenceMetric(const Model& model, const Feed& feed) {
  const absl::StatusOr<Entry> entry = FindEntry(model, feed.signature);
  if (feed.signature != kSequenceKey || !entry.ok()) return nullptr;
  return kPerplexityMetric.make({model, *entry, feed.samples}).value_or(nullptr);
}

absl::Status DecodeFeeds(const Model& model, const Options& options, const RunSettings& settings,
                         std::vector<Feed>& feeds) {
  TFLQ_ASSIGN_OR_RETURN(const Decoder decoder, FindDecoder(model));
  for (Feed& feed : feeds) {
    if (feed.signature != decoder.encoder->key) continue;
    TFLQ_ASSIGN_OR_RETURN(TokenLists tokens,
                          DecodeGreedily(model, *feed.samples, options, settings));
    feed = {std::string(kSequenceKey),
            std::make_shared<DecodedSource>(feed.samples, std::move(tokens))};
  }
  return absl::OkStatus();
}

absl::StatusOr<MetricPtr> DecodingMetric(const Feed& feed, const Options& options,
                                         const RunSettings& settings) {
  if (options.prompt.empty() || feed.signature != kSequenceKey) return nullptr;
  const auto prompt = std::ssize(options.prompt);
  TokenLists reference;
  tflq::Sample sample;
  for (int64_t i = 0; i < feed.samples->size(); ++i) {
    TFLQ_RETURN_IF_ERROR(feed.samples->Read(i, sample));
    const std::span<const int32_t> tokens = sample.back().As<int32_t>();
    reference.emplace_back(tokens.begin() + prompt, tokens.end());
  }
  return MakeEditRate(
      std::move(reference), [=, &options](const Bytes& file) -> absl::StatusOr<TokenLists> {
        TFLQ_ASSIGN_OR_RETURN(const Model model,
                              OpenCandidate(ToBlob(file, ""), options, settings));
        TFLQ_ASSIGN_OR_RETURN(TokenLists decoded,
                              DecodeGreedily(model, *feed.samples, options, settings));
        for (std::vector<int32_t>& tokens : decoded)
          tokens.erase(tokens.begin(), tokens.begin() + prompt);
        return decoded;
      });
}

}  // namespace tflq::api
