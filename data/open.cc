#include "data/open.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>

#include "base/system/paths.h"
#include "data/list_file.h"
#include "data/many_files.h"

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

// Refuses an output that would replace a sample, or that a later run would take for one.
absl::Status CheckOutput(const std::string& output, const std::string& path,
                         std::span<const Listing> listings) {
  const bool is_data = IsSampleOrTable(output);
  std::error_code error;
  const fs::path written = sys::ToPath(output);
  const bool exists = fs::is_regular_file(written, error);
  const bool may_be_sample =
      exists && (is_data || KindOfContent(OpenFile(output)) != FileKind::kOther);
  bool replaces = exists && fs::equivalent(written, sys::ToPath(path), error);
  for (const Listing& listing : listings) {
    for (size_t i = 0; may_be_sample && !replaces && i < listing.names.size(); ++i)
      replaces = fs::equivalent(written, sys::ToPath(listing.Path(i)), error);
  }
  TFLQ_ENSURE(!replaces, output, ": this output would overwrite a sample of ", path);
  if (!is_data || !sys::IsFolder(path)) return absl::OkStatus();
  const fs::path inside = fs::relative(fs::absolute(written, error), sys::ToPath(path), error);
  // A path that leaves the folder begins with a dot, as a hidden one does. One on another drive is
  // empty.
  TFLQ_ENSURE(error || inside.empty() || sys::PathText(inside).starts_with('.'), output,
              ": this output would land among the samples of ", path,
              ", and be read as one next time; write it outside that folder");
  return absl::OkStatus();
}

bool HaveSameStems(const Listing& a, const Listing& b) {
  const auto stem = [](const std::string& name) { return sys::ToPath(name).stem(); };
  return std::ranges::equal(a.names, b.names, {}, stem, stem);
}

absl::StatusOr<Opened> OpenPath(const std::string& path, const RequestPtr& request, const Job& job,
                                DataDescription& description) {
  TFLQ_ASSIGN_OR_RETURN(const std::vector<Listing> listings, ListPath(path, *request));
  for (const std::string& output : request->options.output_paths)
    TFLQ_RETURN_IF_ERROR(CheckOutput(output, path, listings));
  if (listings.empty()) return OpenSampleFile(path, request);
  std::vector<Opened> columns;
  for (size_t i = 0; i < listings.size(); ++i) {
    const RequestPtr part = listings.size() == 1 ? request : ForOneInput(*request, i);
    std::vector<std::string> files;
    TFLQ_ASSIGN_OR_RETURN(columns.emplace_back(), OpenListing(listings[i], *part, job, files));
    description.ignored_files += listings[i].ignored;
    if (i == 0) description.files = std::move(files);
    if (listings[i].prefix != listings[0].prefix && listings[i].names.size() > 1 &&
        listings[0].names.size() > 1 && !HaveSameStems(listings[0], listings[i])) {
      description.warnings.push_back(Cat("the files in ", listings[0].prefix, " and ",
                                         listings[i].prefix,
                                         " have different names, and are paired in sorted order"));
    }
  }
  description.classes = listings[0].classes;
  description.open_file = listings[0].open;
  description.ignored_example = listings[0].ignored_example;
  description.splits = listings[0].splits;
  return Named(SideBySide(std::move(columns), *request), path);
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

absl::Status CheckOptionsWereUsed(const DataOptions& options, bool any_normalized) {
  if (!data_io::StatesNormalization(options) || any_normalized) return absl::OkStatus();
  return Misuse(
      options.preset.empty() ? TFLQ_OPTION(mean) " and " TFLQ_OPTION(std) : TFLQ_OPTION(preset),
      " would have no effect: ",
      "an integer input takes raw pixels, and other data than images is fed as stored ",
      "unless " TFLQ_OPTION(normalize_arrays) " is given");
}

}  // namespace tflq
