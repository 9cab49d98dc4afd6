#include "api/feeds.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "api/caller_data.h"
#include "api/check_options.h"
#include "api/fed_back_state.h"
#include "api/sequences.h"
#include "api/spare_inputs.h"
#include "base/system/paths.h"
#include "calibration/sample_checks.h"
#include "data/npz_writer.h"
#include "runtime/decoder.h"
#include "schema/tflite_metadata.h"
#include "verification/escape.h"

namespace tflq::api {
namespace {

constexpr size_t kSkippedSamplesNamed = 5;

// Paths and signature keys may both contain '=', so the model's keys decide where to split.
Data SplitSignature(Data data, const Model& model) {
  if (!data.signature.empty()) return data;
  for (const Signature& signature : model.signatures) {
    if (!data.path.starts_with(signature.key + "=")) continue;
    std::string rest = data.path.substr(signature.key.size() + 1);
    if (sys::Exists(rest) || !sys::Exists(data.path))
      return {std::move(rest), nullptr, signature.key};
  }
  // A misspelt key is better reported as that than as a missing file.
  const size_t split = data.path.find('=');
  if (split != std::string::npos && !sys::Exists(data.path) &&
      sys::Exists(data.path.substr(split + 1))) {
    return {data.path.substr(split + 1), nullptr, data.path.substr(0, split)};
  }
  return data;
}

// Data that names no signature of a decoder is for its encoder, or else is token sequences.
absl::StatusOr<Entry> EntryFor(const Data& data, const Model& model) {
  if (!data.signature.empty() || model.signatures.size() <= 1 || !HasDecodeSignature(model))
    return FindEntry(model, data.signature);
  const absl::StatusOr<Decoder> decoder = FindDecoder(model);
  if (HasSequenceEntry(model))
    return decoder->encoder ? *decoder->encoder : FindEntry(model, kSequenceKey);
  return Misuse(decoder.ok() ? "to decode from the encoder's inputs, give --prompt and --stop-token"
                             : Cat("the model cannot be run on token sequences: ",
                                   std::string(decoder.status().message())),
                decoder.ok() ? ". Or give" : ". Give",
                " each signature its own data, as SIGNATURE=PATH");
}

void AddLines(const DataDescription& data, std::string_view purpose, Feeds& feeds) {
  const int64_t kept = data.origins.size();
  std::string line = Cat(purpose, ": ", kept, kept == data.found ? "" : Cat(" of ", data.found),
                         " samples (", absl::StrJoin(data.kinds, " and "), ") from ", data.path,
                         "; ", absl::StrJoin(data.normalizations, "; "));
  if (data.ignored_files > 0) line += Cat("; other files passed over: ", data.ignored_files);
  if (!data.ignored_example.empty()) line += Cat(", such as '", data.ignored_example, "'");
  for (const std::string& phrase : data.inferred) line += "; " + phrase;
  feeds.lines.push_back(std::move(line));
  for (const std::string& warning : data.warnings) feeds.warnings.push_back(warning);
  for (size_t i = 0; i < std::min(data.skipped.size(), kSkippedSamplesNamed); ++i) {
    feeds.warnings.push_back(Cat("A bad sample was skipped: ", data.skipped[i]));
  }
  if (data.skipped.size() > kSkippedSamplesNamed) {
    feeds.warnings.push_back(
        Cat("In all, ", data.skipped.size(), " bad samples of ", data.path, " were skipped."));
  }
  feeds.normalized |= data.normalized;
}

// Two ways in which the parts of one signature prepare the same input in this respect, if they
// differ.
std::optional<std::pair<Preparation, Preparation>> Disagreement(
    const std::vector<const DataDescription*>& parts, std::string_view aspect,
    const std::function<bool(const Preparation&, const Preparation&)>& matters) {
  std::vector<const Preparation*> seen;
  for (const DataDescription* part : parts) {
    for (const Preparation& one : part->preparations) {
      if (one.aspect != aspect) continue;
      for (const Preparation* earlier : seen) {
        if (earlier->IsAbout(one) && earlier->value != one.value && matters(*earlier, one))
          return std::pair(*earlier, one);
      }
      seen.push_back(&one);
    }
  }
  return std::nullopt;
}

// A model does not name its features, so where tables differ, none of them is known to be right.
absl::Status CheckColumnsAgree(const std::vector<const DataDescription*>& parts,
                               const Options& options) {
  const auto titles = [](const Preparation& columns) -> std::multiset<std::string> {
    return absl::StrSplit(columns.value, ',');
  };
  // Columns that were chosen by their numbers may have any titles, but not each other's.
  const auto found = Disagreement(parts, kColumnsAspect, [&](const auto& a, const auto& b) {
    return options.columns.empty() || titles(a) == titles(b);
  });
  if (!found) return absl::OkStatus();
  const auto shown = [](const Preparation& columns) {
    constexpr size_t kLongest = 200;
    return Cat(columns.value.substr(0, kLongest), columns.value.size() > kLongest ? "..." : "",
               " in ", columns.file);
  };
  return Misuse("the tables have different columns: ", shown(found->first), "; ",
                shown(found->second), ". Give " TFLQ_OPTION(columns),
                titles(found->first) == titles(found->second)
                    ? " their titles in the model's order, and each table is aligned by those"
                    : " the titles that all have, or their numbers if only the titles differ");
}

// Damaged metadata says nothing here; it is an error only where images need it.
ExpectedInput ExpectationOf(const Model& model, const Entry& entry, const NamedTensor& input) {
  ExpectedInput expected = {input.name};
  const Subgraph& graph = model.subgraphs[entry.subgraph];
  const auto stated = ReadInputNormalization(model);
  const size_t place = std::ranges::find(graph.inputs, input.tensor) - graph.inputs.begin();
  const tflq::Tensor& tensor = graph.tensors[input.tensor];
  const bool takes_pixels = tensor.shape.size() == 4 && !tensor.quant.quantized();
  if (!takes_pixels || entry.subgraph != 0 || !stated.ok() || place >= stated->size())
    return expected;
  Range range;
  for (const float mean : (*stated)[place].mean) {
    for (const float stddev : (*stated)[place].std) {
      const auto [lo, hi] = std::minmax({(0 - mean) / stddev, (255 - mean) / stddev});
      range = Hull(range, {lo, hi});
    }
  }
  if (!range.empty()) expected.pixel_range = range;
  return expected;
}

}  // namespace

DataOptions DataOptionsOf(const Options& options, const Limits& limits, bool primary) {
  DataOptions data;
  data.mean = options.mean;
  data.stddev = options.stddev;
  data.preset = options.preset;
  data.normalize_arrays = options.normalize_arrays;
  data.resize = options.resize == Resize::kCrop        ? ResizeMode::kCrop
                : options.resize == Resize::kLetterbox ? ResizeMode::kLetterbox
                                                       : ResizeMode::kStretch;
  data.letterbox_fill = options.letterbox_fill;
  data.color_order =
      options.color_order == ColorOrder::kBgr ? tflq::ColorOrder::kBgr : tflq::ColorOrder::kRgb;
  data.layout = options.layout == Layout::kNhwc   ? ImageLayout::kNhwc
                : options.layout == Layout::kNchw ? ImageLayout::kNchw
                                                  : ImageLayout::kAuto;
  data.raw_type = options.raw_type;
  data.columns = options.columns;
  data.arrays = options.arrays;
  data.sample_rate = options.sample_rate;
  data.output_paths = PathsToBeWritten(options);
  data.skip_bad_samples = options.skip_bad_samples;
  data.limits = limits;
  if (primary) {
    data.max_samples = options.max_samples;
    data.seed = options.seed;
    data.shard_index = options.shard - 1;
    data.shard_count = options.shard_count;
  }
  return data;
}

absl::StatusOr<Feeds> OpenFeeds(const FeedRequest& request, const Model& model,
                                const Options& options, const RunSettings& settings) {
  DataOptions reading = DataOptionsOf(options, settings.runtime.limits, request.primary);
  const bool is_evaluation = request.data.data() == options.evaluation.data();
  if (is_evaluation && !options.evaluation_arrays.empty())
    reading.arrays = options.evaluation_arrays;
  Feeds result;
  for (const Data& given : request.data) {
    if (given.path.empty() == (given.dataset == nullptr)) {
      return Misuse(request.purpose, " data needs either a path or a data set");
    }
    const Data data = SplitSignature(given, model);
    TFLQ_ASSIGN_OR_RETURN(const Entry entry, EntryFor(data, model));
    const auto open = [&](const Entry& fed) {
      return data.dataset ? OpenCallerData(data.dataset, model, fed, reading, settings.job)
                          : OpenData(data.path, model, fed, reading, settings.job);
    };
    TFLQ_ASSIGN_OR_RETURN(DataSet set,
                          OpenWithZeroState(model, entry, settings.runtime.fed_back, open));
    AddLines(set.description,
             model.signatures.size() > 1 ? Cat(request.purpose, " of '", entry.key, "'")
                                         : std::string(request.purpose),
             result);
    const size_t index =
        std::ranges::find(result.feeds, entry.key, &Feed::signature) - result.feeds.begin();
    if (index == result.feeds.size()) {
      result.feeds.push_back({entry.key, set.samples});
      result.parts.emplace_back();
    } else {
      result.feeds[index].samples = JoinedSource({result.feeds[index].samples, set.samples});
    }
    result.parts[index].push_back(std::move(set.description));
  }
  if (!options.prompt.empty())
    TFLQ_RETURN_IF_ERROR(DecodeFeeds(model, options, settings, result.feeds));
  return result;
}

absl::Status DumpInputs(const Feeds& feeds, const Model& model, const Options& options,
                        const Job& job) {
  if (feeds.empty() || options.dump_inputs.empty()) return absl::OkStatus();
  if (feeds.feeds.size() > 1) return Misuse("--dump-inputs takes the data of one signature");
  TFLQ_ASSIGN_OR_RETURN(const Entry entry, FindEntry(model, feeds.feeds[0].signature));
  return DumpSamples(*feeds.feeds[0].samples, entry, options.dump_inputs, job);
}

absl::StatusOr<Feeds> OpenOnlyFeeds(const FeedRequest& request, const Model& model,
                                    const Options& options, const RunSettings& settings) {
  if (request.data.empty()) return Misuse("there is no ", request.purpose, " data");
  TFLQ_RETURN_IF_ERROR(CheckDataOptions(options, request.data));
  TFLQ_ASSIGN_OR_RETURN(Feeds feeds, OpenFeeds(request, model, options, settings));
  TFLQ_RETURN_IF_ERROR(ReviewFeeds({&feeds}, options));
  TFLQ_RETURN_IF_ERROR(DumpInputs(feeds, model, options, settings.job));
  return feeds;
}

Report ReportOnData(const Feeds& feeds) {
  Report report;
  for (const std::string& line : feeds.lines) report.summary += EscapeForTerminal(line) + "\n";
  for (const std::string& warning : feeds.warnings) {
    report.warnings.push_back(EscapeForTerminal(warning));
    report.summary += Cat("warning: ", report.warnings.back(), "\n");
  }
  return report;
}

absl::Status ReviewFeeds(std::initializer_list<Feeds*> all, const Options& options) {
  std::map<std::string, std::vector<const DataDescription*>> by_signature;
  std::set<std::string> used;
  for (const Feeds* feeds : all) {
    for (size_t i = 0; i < feeds->parts.size(); ++i) {
      for (const DataDescription& part : feeds->parts[i]) {
        by_signature[feeds->feeds[i].signature].push_back(&part);
        used.insert(part.options_used.begin(), part.options_used.end());
      }
    }
  }
  TFLQ_RETURN_IF_ERROR(CheckOptionsWereUsed(DataOptionsOf(options, {}, true),
                                            options.synthesize || options.fold_normalization ||
                                                std::ranges::any_of(all, &Feeds::normalized)));
  const std::tuple<const char*, bool, const char*> choices[] = {
      {TFLQ_OPTION(columns), !options.columns.empty(), "a table"},
      {TFLQ_OPTION(array), !options.arrays.empty() || !options.evaluation_arrays.empty(),
       "an .npz or .safetensors file"},
      {TFLQ_OPTION(sample_rate), options.sample_rate != 0, "a sound file"}};
  for (const auto& [option, given, data] : choices) {
    if (given && !used.contains(option))
      return Misuse(option, " has no effect, since no sample comes from ", data);
  }
  std::vector<std::string>& warnings = (*all.begin())->warnings;
  for (const auto& [signature, parts] : by_signature) {
    TFLQ_RETURN_IF_ERROR(CheckColumnsAgree(parts, options));
    if (const auto rates =
            Disagreement(parts, kSampleRateAspect, [](auto&, auto&) { return true; })) {
      warnings.push_back(Cat("the clips have different sample rates: ", rates->first.value, " in ",
                             rates->first.file, "; ", rates->second.value, " in ",
                             rates->second.file,
                             "; give the model's rate with " TFLQ_OPTION(sample_rate)));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckCalibrationData(Feeds& calibration, const Feeds& evaluation, const Model& model,
                                  const Options& options, const RunSettings& settings) {
  // The other modes only verify on the data.
  if (options.mode && options.mode != Mode::kInt8 && options.mode != Mode::kInt16x8 &&
      options.mode != Mode::kAuto)
    return absl::OkStatus();
  for (const Feed& feed : calibration.feeds) {
    TFLQ_ASSIGN_OR_RETURN(const Entry entry, FindEntry(model, feed.signature));
    SampleChecks checks = {.mean = options.mean,
                           .stddev = options.stddev,
                           .counts_samples = options.shard_count == 1 &&
                                             options.statistics.empty() && !options.synthesize};
    for (const NamedTensor& input : entry.inputs) {
      checks.inputs.emplace_back(ExpectationOf(model, entry, input)).is_fed_back =
          std::ranges::count(settings.runtime.fed_back, input.name, &FedBackState::input) > 0;
    }
    const auto other = std::ranges::find(evaluation.feeds, feed.signature, &Feed::signature);
    if (other != evaluation.feeds.end()) checks.evaluation = other->samples;
    TFLQ_ASSIGN_OR_RETURN(const std::vector<std::string> warnings,
                          CheckSamples(*feed.samples, checks, settings.job));
    for (const std::string& warning : warnings) {
      calibration.warnings.push_back(
          Cat(model.signatures.size() > 1 ? Cat("Signature '", entry.key, "': ") : "", warning));
    }
  }
  return absl::OkStatus();
}

}  // namespace tflq::api
