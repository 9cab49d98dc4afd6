#include "data/folder.h"

#include <algorithm>
#include <deque>
#include <filesystem>
#include <mutex>
#include <set>

#include "data/label_names.h"

namespace tflq::data_io {
namespace {

namespace fs = std::filesystem;

bool IsHidden(std::string_view name) { return name.starts_with('.') || name == "__MACOSX"; }

// "labels.npy", but not "label_3_take_1.npy", which is a sample.
bool IsLabelFile(const std::string& name) {
  const std::string stem = fs::path(name).stem().string();
  return KindOfFile(name) != FileKind::kImage && KindOfFile(name) != FileKind::kWav &&
         IsLabelName(stem) && stem.find_first_of("0123456789") == std::string::npos;
}

class Walk {
 public:
  explicit Walk(std::string prefix) : listing_{.prefix = std::move(prefix)} {}

  absl::Status Visit(const std::string& below) {
    const std::string folder = listing_.prefix + below;
    std::error_code error;
    // Symbolic links can lead back to a folder that was already listed.
    if (!visited_.insert(fs::canonical(folder, error).string()).second && !error) {
      ++listing_.ignored;
      return absl::OkStatus();
    }
    TFLQ_ASSIGN_OR_RETURN(const auto entries, VisibleEntries(folder, listing_.ignored));
    for (const std::string& name : entries) {
      if (name.ends_with('/')) {
        if (below.empty()) listing_.classes.push_back(name.substr(0, name.size() - 1));
        TFLQ_RETURN_IF_ERROR(Visit(below + name));
      } else {
        Sort(below + name);
      }
    }
    return absl::OkStatus();
  }

  Listing Finish() && {
    // Beside other samples, a table is an index of them or their labels.
    if (listing_.names.empty()) std::swap(listing_.names, tables_);
    listing_.ignored += std::ssize(tables_);
    const auto lies_on_top = [](const std::string& name) { return name.find('/') == name.npos; };
    if (listing_.classes.size() < 2 || std::ranges::any_of(listing_.names, lies_on_top)) {
      listing_.classes.clear();
    }
    if (unsupported_ > 0) {
      listing_.warnings.push_back(Cat(unsupported_, " image or sound file(s) such as ", example_,
                                      " were passed over; convert them to JPEG, PNG or WAV"));
    }
    return std::move(listing_);
  }

 private:
  void Sort(const std::string& name) {
    const FileKind kind = KindOfFile(name);
    if (kind == FileKind::kUnsupportedMedia && unsupported_++ == 0) example_ = name;
    if ((IsSampleFile(name) || kind == FileKind::kTable) && !IsLabelFile(name)) {
      (kind == FileKind::kTable ? tables_ : listing_.names).push_back(name);
    } else {
      ++listing_.ignored;
    }
  }

  Listing listing_;
  std::vector<std::string> tables_;
  std::set<std::string> visited_;
  int64_t unsupported_ = 0;
  std::string example_;
};

class ManyFiles : public SampleSource {
 public:
  ManyFiles(Listing listing, std::vector<int64_t> starts, RequestPtr request)
      : listing_(std::move(listing)), starts_(std::move(starts)), request_(std::move(request)) {}

  int64_t size() const override { return starts_.back(); }

  std::string Name(int64_t index) const override {
    const size_t file = FileOf(index);
    return CountOf(file) == 1 ? listing_.Path(file)
                              : Cat(listing_.Path(file), "[", index - starts_[file], "]");
  }

  absl::Status Read(int64_t index, Sample& sample) const override {
    const size_t file = FileOf(index);
    TFLQ_ASSIGN_OR_RETURN(const SourcePtr source, CountOf(file) == 1 ? Open(file) : Recall(file));
    return source->Read(index - starts_[file], sample);
  }

 private:
  size_t FileOf(int64_t index) const {
    return std::ranges::upper_bound(starts_, index) - starts_.begin() - 1;
  }
  int64_t CountOf(size_t file) const { return starts_[file + 1] - starts_[file]; }

  absl::StatusOr<SourcePtr> Open(size_t file) const {
    TFLQ_ASSIGN_OR_RETURN(const Opened opened, OpenSampleFile(listing_.Path(file), request_));
    TFLQ_ENSURE(opened.samples->size() == CountOf(file), listing_.Path(file),
                ": the file changed while it was in use");
    return opened.samples;
  }

  // Keeps a stack from being unpacked again for each of its samples.
  absl::StatusOr<SourcePtr> Recall(size_t file) const {
    constexpr size_t kKeptOpen = 3;
    const std::lock_guard lock(mutex_);
    for (const auto& [index, source] : recent_) {
      if (index == file) return source;
    }
    TFLQ_ASSIGN_OR_RETURN(SourcePtr source, Open(file));
    if (recent_.size() == kKeptOpen) recent_.pop_front();
    return recent_.emplace_back(file, std::move(source)).second;
  }

  Listing listing_;
  std::vector<int64_t> starts_;
  RequestPtr request_;
  mutable std::mutex mutex_;
  mutable std::deque<std::pair<size_t, SourcePtr>> recent_;
};

}  // namespace

absl::StatusOr<std::vector<std::string>> VisibleEntries(const std::string& folder,
                                                        int64_t& hidden) {
  std::vector<std::pair<std::string, bool>> entries;
  std::error_code error;
  for (fs::directory_iterator next(folder, error); !error && next != fs::directory_iterator();
       next.increment(error)) {
    std::error_code dangling;
    entries.emplace_back(next->path().filename().string(), next->is_directory(dangling));
  }
  TFLQ_ENSURE(!error, folder, ": cannot list the folder: ", error.message());
  hidden += static_cast<int64_t>(
      std::erase_if(entries, [](const auto& entry) { return IsHidden(entry.first); }));
  std::ranges::sort(entries);
  std::vector<std::string> names;
  for (const auto& [name, is_folder] : entries) names.push_back(is_folder ? name + "/" : name);
  return names;
}

absl::StatusOr<Listing> ListFolder(const std::string& folder) {
  Walk walk(folder.ends_with('/') ? folder : folder + "/");
  TFLQ_RETURN_IF_ERROR(walk.Visit(""));
  Listing listing = std::move(walk).Finish();
  TFLQ_ENSURE(!listing.names.empty(), folder,
              ": the folder holds no .jpg, .png, .bmp, .npy, .npz, .bin, .wav or .csv samples",
              listing.warnings.empty() ? "" : "; " + listing.warnings[0]);
  return listing;
}

absl::StatusOr<OpenedFiles> OpenListing(Listing listing, const Request& request, const Job& job) {
  constexpr int64_t kMostSamples = int64_t{1} << 24;
  // A file may be closed before all of it was read, so checksums are verified when it is opened.
  const auto each = std::make_shared<const Request>(Request{request.inputs, request.options});
  OpenedFiles result;
  std::vector<int64_t> starts = {0};
  for (size_t i = 0; i < listing.names.size(); ++i) {
    if (i % 1024 == 1023) {
      TFLQ_RETURN_IF_ERROR(job.Report("listing", std::ssize(starts), std::ssize(listing.names)));
    }
    const absl::StatusOr<Opened> file = OpenSampleFile(listing.Path(i), each);
    if (!file.ok() &&
        (!request.options.skip_bad_samples || absl::IsFailedPrecondition(file.status()))) {
      return file.status();
    }
    // A bad file stands for one sample, which fails again when it is read.
    const int64_t count = file.ok() ? file->samples->size() : 1;
    if (file.ok()) result.opened.notes.Merge(file->notes);
    if (count > kMostSamples - starts.back()) {
      return OverLimit(listing.Path(i), ": the files hold over ", kMostSamples, " samples");
    }
    starts.push_back(starts.back() + count);
    result.files.resize(starts.back(), listing.names[i]);
  }
  std::ranges::copy(listing.warnings, std::back_inserter(result.opened.notes.warnings));
  result.opened.samples = std::make_shared<ManyFiles>(std::move(listing), std::move(starts), each);
  return result;
}

}  // namespace tflq::data_io
