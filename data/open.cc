#include "data/open.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>

#include "absl/strings/str_join.h"
#include "data/byte_source.h"
#include "data/folder.h"
#include "data/list_file.h"

namespace tflq::data_io {
namespace {

namespace fs = std::filesystem;

// The entry of a folder that is named after an input: a subfolder, or a stack such as "mask.npy".
std::optional<std::string> EntryFor(const InputSpec& input, std::span<const std::string> entries) {
  for (const bool exactly : {true, false}) {
    for (const std::string& entry : entries) {
      const bool is_folder = entry.ends_with('/');
      if (!is_folder && !IsSampleFile(entry) && KindOfFile(entry) != FileKind::kTable) continue;
      const std::string stem = entry.substr(0, is_folder ? entry.size() - 1 : entry.rfind('.'));
      if (exactly ? stem == input.name : input.AnswersTo(stem)) return entry;
    }
  }
  return std::nullopt;
}

// One listing for each input. Empty unless each has an entry of its own.
absl::StatusOr<std::vector<Listing>> ListByInput(const std::string& folder,
                                                 const Request& request) {
  int64_t ignored = 0;
  TFLQ_ASSIGN_OR_RETURN(std::vector<std::string> entries, VisibleEntries(folder, ignored));
  const std::string prefix = folder.ends_with('/') ? folder : folder + "/";
  std::vector<Listing> listings;
  for (const InputSpec& input : request.inputs) {
    const std::optional<std::string> entry = EntryFor(input, entries);
    if (!entry) return std::vector<Listing>();
    std::erase(entries, *entry);
    listings.push_back({.prefix = prefix, .names = {*entry}});
    if (entry->ends_with('/')) {
      TFLQ_ASSIGN_OR_RETURN(listings.back(), ListFolder(prefix + *entry));
    }
  }
  listings[0].ignored += ignored + std::ssize(entries);
  return listings;
}

// One listing whose files each feed all inputs, or one for each input. Empty for a file of samples.
absl::StatusOr<std::vector<Listing>> ListPath(const std::string& path, const Request& request) {
  std::error_code error;
  const bool is_folder = fs::is_directory(path, error);
  if (error) return absl::NotFoundError(Cat(path, ": cannot open: ", error.message()));
  if (!is_folder) return Named(ReadListFile(path, request.inputs.size()), path);
  if (request.inputs.size() > 1) {
    TFLQ_ASSIGN_OR_RETURN(std::vector<Listing> listings, ListByInput(path, request));
    if (!listings.empty()) return listings;
  }
  TFLQ_ASSIGN_OR_RETURN(Listing listing, ListFolder(path));
  return std::vector{std::move(listing)};
}

bool HaveSameStems(const Listing& a, const Listing& b) {
  const auto stem = [](const std::string& name) { return fs::path(name).stem(); };
  return std::ranges::equal(a.names, b.names, {}, stem, stem);
}

absl::StatusOr<Opened> OpenPath(const std::string& path, const RequestPtr& request, const Job& job,
                                DataDescription& description) {
  TFLQ_ASSIGN_OR_RETURN(const std::vector<Listing> listings, ListPath(path, *request));
  if (listings.empty()) return OpenSampleFile(path, request);
  std::vector<Opened> columns;
  for (size_t i = 0; i < listings.size(); ++i) {
    const RequestPtr part = listings.size() == 1 ? request : ForOneInput(*request, i);
    TFLQ_ASSIGN_OR_RETURN(OpenedFiles files, OpenListing(listings[i], *part, job));
    columns.push_back(std::move(files.opened));
    description.ignored_files += listings[i].ignored;
    if (i == 0) description.files = std::move(files.files);
    if (listings[i].prefix != listings[0].prefix && listings[i].names.size() > 1 &&
        listings[0].names.size() > 1 && !HaveSameStems(listings[0], listings[i])) {
      description.warnings.push_back(Cat("the files in ", listings[0].prefix, " and ",
                                         listings[i].prefix,
                                         " have different names, and are paired in sorted order"));
    }
  }
  description.classes = listings[0].classes;
  return Named(SideBySide(std::move(columns), *request), path);
}

absl::Status CheckOptions(const DataOptions& options) {
  if (options.max_samples < 0) return Misuse(TFLQ_OPTION(max_samples) " cannot be negative");
  if (options.shard_index < 0 || options.shard_index >= options.shard_count) {
    return Misuse("there is no shard ", options.shard_index, " among ", options.shard_count);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int64_t>> ChooseSamples(int64_t found, const DataOptions& options) {
  constexpr int64_t kMostSamples = int64_t{1} << 24;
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
  const auto request = std::make_shared<data_io::Request>(data_io::Request{
      .options = options,
      .reads_all =
          options.max_samples == 0 && options.shard_count == 1 && !options.skip_bad_samples});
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
  const data_io::Notes& notes = opened.notes;
  description.kind = absl::StrJoin(notes.kinds, " and ");
  description.normalization = absl::StrJoin(notes.normalizations, "; ");
  description.normalized = notes.normalized;
  description.inputs_per_row = notes.inputs_per_row;
  std::ranges::copy(notes.warnings, std::back_inserter(description.warnings));
  if (notes.sample_rates.size() > 1) {
    description.warnings.push_back(Cat("the clips have different sample rates (",
                                       absl::StrJoin(notes.sample_rates, ", "),
                                       " Hz), and are not resampled"));
  }
  if (std::ssize(description.origins) < description.found) {
    opened.samples = SubsetSource(opened.samples, description.origins);
  }
  return DataSet{std::move(opened.samples), std::move(description)};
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
