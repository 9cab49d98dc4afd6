#include "data/open.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>
#include <set>

#include "base/system/paths.h"
#include "data/list_file.h"
#include "data/many_files.h"
#include "data/numbered_names.h"
#include "data/output_guard.h"

namespace tflq::data_io {
namespace {

namespace fs = std::filesystem;

// The entry of a folder that is named after an input: a subfolder, or a stack such as "mask.npy".
std::optional<std::string> EntryFor(const InputSpec& input, std::span<const std::string> entries) {
  for (const bool exactly : {true, false}) {
    for (const std::string& entry : entries) {
      const bool is_folder = entry.ends_with('/');
      if (entry.find('/') < entry.size() - 1) continue;
      if (!is_folder && !IsSampleOrTable(entry)) continue;
      const std::string stem = entry.substr(0, is_folder ? entry.size() - 1 : entry.rfind('.'));
      if (exactly ? stem == input.name : input.AnswersTo(stem)) return entry;
    }
  }
  return std::nullopt;
}

// One listing for each input. Empty unless each has an entry of its own.
absl::StatusOr<std::vector<Listing>> ListByInput(const Listing& tree, const Request& request) {
  std::vector<std::string> entries = tree.names;
  std::vector<Listing> listings;
  for (const InputSpec& input : request.inputs) {
    const std::optional<std::string> entry = EntryFor(input, entries);
    if (!entry) return std::vector<Listing>();
    std::erase_if(entries, [&](const std::string& name) {
      return entry->ends_with('/') ? name.starts_with(*entry) : name == *entry;
    });
    listings.push_back({.prefix = tree.prefix, .names = {*entry}, .open = tree.open});
    if (entry->ends_with('/')) {
      TFLQ_ASSIGN_OR_RETURN(listings.back(), SamplesOf(Below(tree, *entry)));
    }
  }
  listings[0].ignored += tree.ignored + std::ssize(entries);
  return listings;
}

// One listing whose files each feed all inputs, or one for each input. Empty for a file of samples.
absl::StatusOr<std::vector<Listing>> ListPath(const std::string& path, const Request& request) {
  std::error_code error;
  const bool is_folder = fs::is_directory(sys::ToPath(path), error);
  if (error) return absl::NotFoundError(Cat(path, ": cannot open: ", error.message()));
  if (!is_folder && KindOfFile(path) != FileKind::kZip)
    return Named(ReadListFile(path, request.inputs.size()), path);
  TFLQ_ASSIGN_OR_RETURN(Listing tree, ListTree(path, request.options.limits));
  if (request.inputs.size() > 1) {
    TFLQ_ASSIGN_OR_RETURN(std::vector<Listing> listings, ListByInput(tree, request));
    if (!listings.empty()) return listings;
  }
  TFLQ_ASSIGN_OR_RETURN(Listing listing, SamplesOf(std::move(tree)));
  return std::vector{std::move(listing)};
}

// The files of two inputs are paired in their order, which must agree with their names.
absl::Status CheckPairs(const Listing& first, const Listing& second, DataNotes& notes) {
  // A list states its pairs, and a stack has no names.
  if (first.from_list || first.names.size() < 2 || second.names.size() < 2) return absl::OkStatus();
  const std::vector<std::string> keys = PairingKeys(first.names);
  const std::vector<std::string> others = PairingKeys(second.names);
  if (keys == others) return absl::OkStatus();
  const std::set<std::string> elsewhere(others.begin(), others.end());
  for (size_t i = 0; i < keys.size() && keys.size() == others.size(); ++i) {
    TFLQ_ENSURE(keys[i] == others[i] || !elsewhere.contains(keys[i]), first.Path(i),
                " would be paired with ", second.Path(i), "; give both inputs' files the same ",
                "numbers or names, or give a list with each pair in a row");
  }
  notes.warnings.push_back(Cat("the files in ", first.prefix, " and ", second.prefix,
                               " have different names, and are paired in sorted order"));
  return absl::OkStatus();
}

absl::StatusOr<Opened> OpenPath(const std::string& path, const RequestPtr& request, const Job& job,
                                DataDescription& description) {
  TFLQ_ASSIGN_OR_RETURN(const std::vector<Listing> listings, ListPath(path, *request));
  for (const std::string& output : request->options.output_paths)
    TFLQ_RETURN_IF_ERROR(CheckOutputSparesSamples(output, path, listings));
  if (listings.empty()) {
    TFLQ_ASSIGN_OR_RETURN(Opened file, OpenSampleFile(path, request));
    if (file.notes.has_windows) description.clips.resize(file.samples->size());
    return file;
  }
  std::vector<Opened> columns;
  for (size_t i = 0; i < listings.size(); ++i) {
    const RequestPtr part = listings.size() == 1 ? request : ForOneInput(*request, i);
    TFLQ_ASSIGN_OR_RETURN(columns.emplace_back(), OpenListing(listings[i], *part, job));
    description.ignored_files += listings[i].ignored;
    if (i > 0) TFLQ_RETURN_IF_ERROR(CheckPairs(listings[0], listings[i], description));
  }
  description.classes = listings[0].classes;
  description.open_file = listings[0].open;
  description.ignored_example = listings[0].ignored_example;
  description.splits = listings[0].splits;
  const std::vector<int64_t> first_places = columns[0].file_places;
  TFLQ_ASSIGN_OR_RETURN(Opened whole, Named(SideBySide(std::move(columns), *request), path));
  if (whole.notes.has_windows) description.clips = whole.file_places;
  const bool is_repeated = std::ssize(first_places) < whole.samples->size();
  for (int64_t i = 0; i < whole.samples->size(); ++i) {
    description.files.push_back(
        listings[0].names[first_places[is_repeated ? description.clips[i] : i]]);
  }
  return whole;
}

absl::Status CheckOptions(const DataOptions& options) {
  if (options.max_samples < 0) return Misuse(TFLQ_OPTION(max_samples) " cannot be negative");
  if (options.sample_rate < 0) return Misuse(TFLQ_OPTION(sample_rate) " cannot be negative");
  if (options.shard_index < 0 || options.shard_index >= options.shard_count) {
    return Misuse("there is no shard ", options.shard_index, " among ", options.shard_count);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int64_t>> ChooseSamples(int64_t found, const DataOptions& options) {
  TFLQ_ENSURE(found > 0, "it holds no samples");
  const int64_t count = options.max_samples == 0 ? found : std::min(found, options.max_samples);
  if (count > kMostSamples) {
    return OverLimit("it holds ", found, " samples; choose up to ", kMostSamples,
                     " with " TFLQ_OPTION(max_samples));
  }
  TFLQ_ENSURE(options.shard_count <= count, count, " samples cannot fill ", options.shard_count,
              " shards");
  const std::vector<int64_t> chosen = EvenSubset(found, count, options.seed);
  const auto start = [&](int64_t shard) {
    return chosen.begin() + count * shard / options.shard_count;
  };
  return std::vector(start(options.shard_index), start(options.shard_index + 1));
}

absl::Status DropBadSamples(const SampleSource& source, const Job& job,
                            DataDescription& description) {
  std::vector<Sample> samples(std::max(job.threads, 1));
  std::mutex mutex;
  std::map<int64_t, std::string> problems;
  std::vector<int64_t>& origins = description.origins;
  TFLQ_RETURN_IF_ERROR(
      ParallelFor(job, "checking samples", std::ssize(origins), [&](int worker, int64_t i) {
        absl::Status status = source.Read(origins[i], samples[worker]);
        if (status.ok() || absl::IsFailedPrecondition(status)) return status;
        const std::lock_guard lock(mutex);
        problems[origins[i]] = std::string(status.message());
        return absl::OkStatus();
      }));
  std::erase_if(origins, [&](int64_t origin) { return problems.contains(origin); });
  TFLQ_ENSURE(!origins.empty(), description.path,
              ": every sample is bad; the first: ", problems.begin()->second);
  for (auto& [origin, message] : problems) description.skipped.push_back(std::move(message));
  return absl::OkStatus();
}

}  // namespace
}  // namespace tflq::data_io

namespace tflq {

absl::StatusOr<DataSet> OpenData(const std::string& path, const Model& model, const Entry& entry,
                                 const DataOptions& options, const Job& job) {
  TFLQ_RETURN_IF_ERROR(data_io::CheckOptions(options));
  DataDescription description = {.path = path};
  const auto request = std::make_shared<data_io::Request>(data_io::Request{.options = options});
  TFLQ_ASSIGN_OR_RETURN(request->inputs, data_io::DescribeInputs(model, entry, options));
  data_io::Opened opened = {InMemorySource({Sample()}), {{"no inputs"}, {"none"}}};
  if (!request->inputs.empty()) {
    TFLQ_ASSIGN_OR_RETURN(opened, data_io::OpenPath(path, request, job, description));
  }
  description.found = opened.samples->size();
  TFLQ_ASSIGN_OR_RETURN(description.origins,
                        data_io::Named(data_io::ChooseSamples(description.found, options), path));
  if (options.skip_bad_samples) {
    TFLQ_RETURN_IF_ERROR(data_io::DropBadSamples(*opened.samples, job, description));
  }
  description.Merge(opened.notes);
  if (std::ssize(description.origins) < description.found) {
    opened.samples = SubsetSource(opened.samples, description.origins);
  }
  return DataSet{std::move(opened.samples), std::move(description)};
}

absl::StatusOr<std::vector<PixelNormalization>> FindPixelNormalizations(
    const Model& model, const Entry& entry, const DataOptions& options) {
  TFLQ_ASSIGN_OR_RETURN(const auto inputs, data_io::DescribeInputs(model, entry, options));
  std::vector<PixelNormalization> found;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const data_io::InputSpec& input = inputs[i];
    if (input.stored_type != DType::kFloat32 || !(input.is_main_picture || inputs.size() == 1))
      continue;
    const data_io::PixelScale& scale = input.scale;
    TFLQ_RETURN_IF_ERROR(scale.CheckChannels(input.image ? input.image->channels : 1));
    const size_t count = std::max(scale.mean.size(), scale.stddev.size());
    PixelNormalization& own = found.emplace_back(
        PixelNormalization{i, Shape(input.shape.size(), 1), scale.mean, scale.stddev, scale.text});
    own.mean.resize(count, scale.mean[0]);
    own.std.resize(count, scale.stddev[0]);
    if (count == 1) continue;
    own.shape[input.image->planar ? input.image->height_axis - 1 : own.shape.size() - 1] =
        static_cast<int32_t>(count);
  }
  return found;
}

absl::Status CheckOptionsWereUsed(const DataOptions& options, bool any_normalized) {
  if (!data_io::StatesNormalization(options) || any_normalized) return absl::OkStatus();
  return Misuse(
      options.preset.empty() ? TFLQ_OPTION(mean) " and " TFLQ_OPTION(std) : TFLQ_OPTION(preset),
      " would have no effect: ",
      "an integer input takes raw pixels, and other data than images is fed as stored ",
      "unless " TFLQ_OPTION(normalize_arrays) " is given");
}

}  // namespace tflq
