#include "data/many_files.h"

#include <algorithm>
#include <deque>
#include <mutex>

namespace tflq::data_io {
namespace {

class ManyFiles : public SampleSource {
 public:
  ManyFiles(Listing listing, std::vector<int64_t> starts, RequestPtr request)
      : listing_(std::move(listing)), starts_(std::move(starts)), request_(std::move(request)) {}

  int64_t size() const override { return starts_.back(); }

  std::string Name(int64_t index) const override {
    const size_t file = FileOf(index);
    return SampleName(listing_.Path(file), index - starts_[file], CountOf(file));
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

absl::StatusOr<Opened> OpenListing(Listing listing, Request request, const Job& job) {
  constexpr size_t kProbedImages = 4;
  request.open = listing.open;
  const auto probing = std::make_shared<const Request>(request);
  request.probes_images = false;
  const auto each = std::make_shared<const Request>(request);
  DataNotes notes;
  std::vector<int64_t> starts = {0};
  std::vector<int64_t> file_places;
  for (size_t i = 0; i < listing.names.size(); ++i) {
    if (i % 1024 == 1023) {
      TFLQ_RETURN_IF_ERROR(job.Report("listing", std::ssize(starts), std::ssize(listing.names)));
    }
    const bool probe = i % (listing.names.size() / kProbedImages + 1) == 0;
    const absl::StatusOr<Opened> file = OpenSampleFile(listing.Path(i), probe ? probing : each);
    if (!file.ok() &&
        (!request.options.skip_bad_samples || absl::IsFailedPrecondition(file.status()))) {
      return file.status();
    }
    // A file that cannot be opened counts as one sample, so that it is skipped and named later.
    const int64_t count = file.ok() ? file->samples->size() : 1;
    if (file.ok() &&
        (probe || KindOfFile(listing.names[i]) != FileKind::kImage || notes.kinds.empty()))
      notes.Merge(file->notes);
    if (count > kMostSamples - starts.back()) {
      return OverLimit(listing.Path(i), ": the files hold over ", kMostSamples, " samples");
    }
    starts.push_back(starts.back() + count);
    file_places.resize(starts.back(), static_cast<int64_t>(i));
  }
  notes.Merge(listing.notes);
  return Opened{std::make_shared<ManyFiles>(std::move(listing), std::move(starts), each),
                std::move(notes), std::move(file_places)};
}

}  // namespace tflq::data_io
