#include "api/lifting.h"

#include <algorithm>
#include <cmath>

#include "converter/ends/leading_normalization.h"
#include "verification/evaluator.h"
#include "verification/wording.h"

namespace tflq::api {
namespace {

// From here on, a result is good whatever its input loses.
constexpr double kGoodResultDb = 20;
// The input is to blame if it makes a quarter of the noise by itself.
constexpr double kBlamedWithinDb = 6;
// Lifting is the cure if it gives a channel two more bits. Without samples, it has to be four.
constexpr double kCuredCoarseness = 4;
constexpr double kCoarsenessWithoutSamples = 16;
constexpr int64_t kInputTrialSamples = 64;

class NormalizedSource : public SampleSource {
 public:
  NormalizedSource(SourcePtr raw, LiftedInput lifted)
      : raw_(std::move(raw)), lifted_(std::move(lifted)) {}

  int64_t size() const override { return raw_->size(); }
  std::string Name(int64_t index) const override { return raw_->Name(index); }
  absl::Status Read(int64_t index, tflq::Sample& sample) const override {
    TFLQ_RETURN_IF_ERROR(raw_->Read(index, sample));
    lifted_.Normalize(sample.at(lifted_.position));
    return absl::OkStatus();
  }

 private:
  SourcePtr raw_;
  LiftedInput lifted_;
};

bool IsFor(const Feed& feed, const Entry& entry) {
  return feed.signature.empty() || feed.signature == entry.key;
}

// By its name, or else by its position, as samples are matched too.
size_t PositionIn(const Entry& entry, const Entry& other, size_t position) {
  const auto named =
      std::ranges::find(entry.inputs, other.inputs[position].name, &NamedTensor::name);
  return named == entry.inputs.end() ? position : named - entry.inputs.begin();
}

// How many times coarser the steps of the worst channel are than those of a lifted int8 input.
absl::StatusOr<double> Coarseness(const LiftedInput& lifted, const tflq::Tensor& stored,
                                  const SampleSource* samples) {
  const auto [finest, widest] =
      std::ranges::minmax(lifted.std, {}, [](float v) { return std::abs(v); });
  const IntegerBounds bounds = BoundsOf(stored.type);
  // Without samples, the widest channel is taken to fill the range.
  if (samples == nullptr) return std::abs(widest / finest) * 255.0 / (bounds.hi - bounds.lo);
  float lowest = 0, highest = 0;
  tflq::Sample sample;
  for (int64_t i = 0; i < samples->size(); ++i) {
    TFLQ_RETURN_IF_ERROR(samples->Read(i, sample));
    lifted.Normalize(sample.at(lifted.position));
    for (const float value : sample[lifted.position].As<float>()) {
      lowest = std::min(lowest, value);
      highest = std::max(highest, value);
    }
  }
  return stored.quant.affine().scale / std::abs(finest) * 255.0 / (highest - lowest);
}

// The worst output of the float model, if nothing but this input is rounded.
absl::StatusOr<double> QualityOfRounding(const Trial& trial, TensorId input,
                                         const tflq::Tensor& stored, std::span<const Feed> feeds,
                                         const RunSettings& settings) {
  Model rounded = trial.reference;
  rounded.subgraphs[input.subgraph].tensors[input.tensor].trained = {stored.type, stored.quant};
  TFLQ_ASSIGN_OR_RETURN(
      const Comparison comparison,
      Compare(trial.reference, rounded, feeds, {.run = settings, .meanings = trial.meanings}));
  return WorstQuality(comparison).db;
}

}  // namespace

absl::Status LiftIfAsked(const Options& options, const RunSettings& settings, OpenedModel& opened,
                         std::initializer_list<Feeds*> data) {
  if (!options.lift_normalization) return absl::OkStatus();
  // Signatures can share a subgraph, so all are looked at before one is changed.
  const Model given = opened.whole;
  std::vector<LiftedInput> lifted;
  for (const Entry& entry : Entries(given)) {
    for (size_t i = 0; i < entry.inputs.size(); ++i) {
      const auto found = FindLeadingNormalization(given, entry, i);
      if (!found || std::ranges::count(settings.runtime.fed_back, entry.inputs[i].name,
                                       &FedBackState::input) > 0)
        continue;
      if (opened.whole.subgraphs[entry.subgraph].nodes[found->nodes[0]].code != OpCode::kCast)
        RemoveNormalization(*found, opened.whole.subgraphs[entry.subgraph]);
      lifted.push_back(found->constants);
    }
  }
  if (lifted.empty()) {
    return Misuse(
        "--lift-normalization found no float input that is first shifted or scaled by constants "
        "and "
        "read by nothing else. Leave it out, or start the model with a normalization layer");
  }
  StoreLiftedInputs(lifted, opened.whole);
  return FeedAsLifted(opened.whole, opened.runnable, data);
}

absl::Status FoldIfAsked(const Options& options, const RunSettings& settings, OpenedModel& opened,
                         std::initializer_list<Feeds*> data, tflq::Report& findings) {
  if (!options.fold_normalization) return absl::OkStatus();
  if (options.lift_normalization)
    return Misuse("--fold-normalization conflicts with --lift-normalization");
  const DType type = options.io_type == Type::kInt8 ? DType::kInt8 : DType::kUint8;
  const DataOptions reading = DataOptionsOf(options, settings.runtime.limits, /*primary=*/true);
  std::vector<LiftedInput> folded;
  for (const Entry& kept : Entries(opened.runnable)) {
    const absl::StatusOr<Entry> entry = FindEntry(opened.whole, kept.key);
    if (!entry.ok()) continue;
    TFLQ_ASSIGN_OR_RETURN(const auto images,
                          FindPixelNormalizations(opened.runnable, kept, reading));
    for (const PixelNormalization& image : images) {
      folded.push_back(MakeInputTakeBytes(
          {kept.key, image.input, image.shape, image.mean, image.std}, type, *entry, opened.whole));
      findings.notes.push_back(Cat("The input ", Quoted(kept.inputs[image.input].name),
                                   " takes pixels", type == DType::kInt8 ? " less 128" : "",
                                   " as they are. The model computes ", image.text, "."));
    }
  }
  if (folded.empty())
    return Misuse("--fold-normalization found no float32 input that takes an image. Leave it out");
  StoreLiftedInputs(folded, opened.whole);
  return FeedAsLifted(opened.whole, opened.runnable, data);
}

absl::Status FeedAsLifted(const Model& lifted, Model& reference,
                          std::initializer_list<Feeds*> data) {
  std::set<TensorId> inverted;
  const std::vector<Entry> entries = Entries(reference);
  for (const Entry& entry : entries) {
    absl::StatusOr<Entry> other = FindEntry(lifted, entry.key);
    if (!other.ok() && entries.size() == 1) other = FindEntry(lifted, "");
    if (!other.ok() || !LiftedInputsOf(reference, entry).empty()) continue;
    for (LiftedInput& input : LiftedInputsOf(lifted, *other)) {
      const NamedTensor& own = other->inputs[input.position];
      input.position = PositionIn(entry, *other, input.position);
      const TensorId id = {entry.subgraph,
                           entry.inputs[std::min(input.position, entry.inputs.size() - 1)].tensor};
      const tflq::Tensor& tensor = reference.subgraphs[id.subgraph].tensors[id.tensor];
      TFLQ_ENSURE(input.position < entry.inputs.size() && tensor.type == DType::kFloat32 &&
                      tensor.shape == lifted.subgraphs[other->subgraph].tensors[own.tensor].shape,
                  "the normalization of ", Quoted(own.name),
                  " was lifted, but the reference has no ",
                  "float input like it; compare with the model that it was made from");
      if (inverted.insert(id).second) PrependInverse(input, entry, reference);
      for (Feeds* feeds : data) {
        for (Feed& feed : feeds->feeds) {
          if (IsFor(feed, entry))
            feed.samples = std::make_shared<NormalizedSource>(feed.samples, input);
        }
      }
    }
  }
  return absl::OkStatus();
}

absl::Status CheckLiftedAreIntegers(const Model& written) {
  for (const Entry& entry : Entries(written)) {
    for (const LiftedInput& lifted : LiftedInputsOf(written, entry)) {
      const NamedTensor& input = entry.inputs[lifted.position];
      if (written.subgraphs[entry.subgraph].tensors[input.tensor].quant.quantized()) continue;
      return Misuse("--lift-normalization needs integer inputs, but ", Quoted(input.name),
                    " stays float: give --io-type");
    }
  }
  return absl::OkStatus();
}

absl::Status JudgeInputScales(const Trial& trial, bool only_warn, const RunSettings& settings,
                              tflq::Report& findings) {
  std::optional<WorstOutput> worst;
  if (!trial.feeds.empty()) worst = WorstQuality(*findings.comparison);
  if (worst && worst->db >= kGoodResultDb) return absl::OkStatus();
  const std::vector<Feed> feeds =
      SomeSamples(trial.feeds, kInputTrialSamples, CarriesState(trial.reference, settings));
  for (const Entry& entry : Entries(trial.candidate)) {
    const absl::StatusOr<Entry> given = FindEntry(trial.reference, entry.key);
    if (!given.ok() || !LiftedInputsOf(trial.candidate, entry).empty()) continue;
    const auto feed = std::ranges::find_if(feeds, [&](const Feed& f) { return IsFor(f, entry); });
    const SampleSource* samples = worst && feed != feeds.end() ? feed->samples.get() : nullptr;
    for (size_t i = 0; i < entry.inputs.size(); ++i) {
      const tflq::Tensor& stored =
          trial.candidate.subgraphs[entry.subgraph].tensors[entry.inputs[i].tensor];
      if (!stored.quant.quantized()) continue;
      const auto found = FindLeadingNormalization(trial.reference, *given, i);
      if (!found) continue;
      TFLQ_ASSIGN_OR_RETURN(const double coarseness, Coarseness(found->constants, stored, samples));
      const double limit = samples != nullptr ? kCuredCoarseness : kCoarsenessWithoutSamples;
      if (!(coarseness > limit)) continue;
      std::string harm;
      if (samples != nullptr) {
        TFLQ_ASSIGN_OR_RETURN(const double alone,
                              QualityOfRounding(trial, {given->subgraph, given->inputs[i].tensor},
                                                stored, feeds, settings));
        if (alone > worst->db + kBlamedWithinDb) continue;
        harm = Cat(", which alone leaves the result at ", Decibels(alone));
      }
      const std::string message =
          Cat("the input ", Quoted(entry.inputs[i].name),
              " has one scale for all its channels, and is ",
              "rounded before the model normalizes it. That makes the steps of a channel ",
              Fixed(coarseness, 0), " times too coarse", harm,
              ". Give --lift-normalization, so that the caller normalizes ",
              "first, or keep the input in float");
      if (only_warn) {
        findings.warnings.push_back(message + ".");
      } else {
        // It comes first, since it explains a verdict that failed too.
        findings.gates.results.insert(findings.gates.results.begin(),
                                      {"lift-normalization", false, limit, coarseness, message});
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace tflq::api
