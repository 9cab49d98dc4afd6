#include "api/synthesis.h"

#include <algorithm>

#include "api/reporting.h"
#include "converter/converter.h"
#include "data/pixel_input.h"
#include "verification/wording.h"

namespace tflq::api {
namespace {

// From this many real images on, generated ones gain nothing; see docs/no-data.md.
constexpr int64_t kEnoughRealImages = 32;
constexpr int64_t kShownImages = 8;

}  // namespace

absl::StatusOr<Feeds> GenerateFeeds(const OpenedModel& opened, const Blob& file, const Feeds& real,
                                    const Options& options, const RunSettings& settings) {
  Feeds result;
  const Model& model = opened.runnable;
  const DataOptions reading = DataOptionsOf(options, settings.runtime.limits, true);
  std::vector<SynthesisRequest> requests;
  std::vector<std::string> normalizations;
  // All are checked before the first takes its time.
  for (const Entry& entry : Entries(model)) {
    const auto own = std::ranges::find(real.feeds, entry.key, &Feed::signature);
    const int64_t known = own == real.feeds.end() ? 0 : own->samples->size();
    DataNotes notes;
    absl::StatusOr<PixelInput> input = DescribePixelInput(model, entry, reading, notes);
    if (!input.ok() && known > 0 && model.signatures.size() > 1) continue;
    if (!input.ok())
      return model.signatures.size() > 1
                 ? Annotate(input.status(), Cat("signature ", Quoted(entry.key)))
                 : input.status();
    result.normalized |= notes.normalized;
    std::ranges::copy(notes.warnings, std::back_inserter(result.warnings));
    if (known >= kEnoughRealImages) {
      result.lines.push_back(
          Cat("no images were generated, since ", known, " real ones do as well alone"));
      continue;
    }
    requests.push_back({entry.key, *std::move(input), options.seed, options.max_samples});
    TFLQ_ASSIGN_OR_RETURN(requests.back().output_kinds, OutputKindsOf(options));
    normalizations.push_back(notes.normalizations[0]);
  }
  TFLQ_RETURN_IF_ERROR(CheckOptionsWereUsed(reading, result.normalized || real.normalized));
  for (size_t i = 0; i < requests.size(); ++i) {
    const std::string& key = requests[i].signature;
    const absl::StatusOr<Synthesis> made = GenerateImages(opened.whole, requests[i], settings);
    if (!made.ok()) return Annotate(made.status(), NameOf(file));
    result.feeds.push_back({key, made->samples});
    result.lines.push_back(Cat("calibration",
                               model.signatures.size() > 1 ? " of " + Quoted(key) : "", ": ",
                               Counted(made->samples->size(), "generated image"), ", after ",
                               Counted(made->steps, "gradient step"), "; ", normalizations[i]));
    if (made->steps > 0) continue;
    result.warnings.push_back(
        Cat("The generated images could not be moved toward confident outputs: ", made->obstacle,
            ". Ranges from them may clip on real images; check with " TFLQ_OPTION(eval) "."));
  }
  return result;
}

Feeds JoinFeeds(const Feeds& real, const Feeds& generated) {
  Feeds all = {.feeds = real.feeds};
  for (const Feed& feed : generated.feeds) {
    const auto same = std::ranges::find(all.feeds, feed.signature, &Feed::signature);
    if (same == all.feeds.end()) {
      all.feeds.push_back(feed);
    } else {
      same->samples = JoinedSource({same->samples, feed.samples});
    }
  }
  return all;
}

absl::Status AddGenerated(const Feeds& generated, const Options& options, tflq::Report& findings) {
  AddData(generated, findings);
  if (generated.empty()) return absl::OkStatus();
  for (const Feed& feed : generated.feeds) findings.generated_samples += feed.samples->size();
  if (!findings.on_generated_inputs)
    findings.notes.emplace_back(
        "Figures about rescue and the accuracy methods come from generated inputs too.");
  if (!options.documents.contains(Document::kHtml)) return absl::OkStatus();
  const SampleSource& samples = *generated.feeds[0].samples;
  tflq::Sample sample;
  for (int64_t i = 0; i < std::min(kShownImages, samples.size()); ++i) {
    TFLQ_RETURN_IF_ERROR(samples.Read(i, sample));
    findings.generated_images.push_back(
        MakeThumbnail(sample[0], options.color_order == ColorOrder::kBgr));
  }
  return absl::OkStatus();
}

}  // namespace tflq::api
