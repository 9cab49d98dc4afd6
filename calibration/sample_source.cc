#include "calibration/sample_source.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <numeric>
#include <random>

#include "absl/numeric/int128.h"

namespace tflq {
namespace {

class InMemory : public SampleSource {
 public:
  explicit InMemory(std::vector<Sample> samples) : samples_(std::move(samples)) {}

  int64_t size() const override { return static_cast<int64_t>(samples_.size()); }
  absl::Status Read(int64_t index, Sample& sample) const override {
    sample = samples_[index];
    return absl::OkStatus();
  }
  std::string Name(int64_t index) const override { return Cat("sample ", index); }

 private:
  std::vector<Sample> samples_;
};

class Subset : public SampleSource {
 public:
  Subset(SourcePtr source, std::vector<int64_t> indices)
      : source_(std::move(source)), indices_(std::move(indices)) {}

  int64_t size() const override { return static_cast<int64_t>(indices_.size()); }
  absl::Status Read(int64_t index, Sample& sample) const override {
    return source_->Read(indices_[index], sample);
  }
  std::string Name(int64_t index) const override { return source_->Name(indices_[index]); }
  bool only_copies() const override { return source_->only_copies(); }

 private:
  SourcePtr source_;
  std::vector<int64_t> indices_;
};

class Joined : public SampleSource {
 public:
  explicit Joined(std::vector<SourcePtr> sources) : sources_(std::move(sources)) {
    for (const SourcePtr& source : sources_) starts_.push_back(starts_.back() + source->size());
  }

  int64_t size() const override { return starts_.back(); }
  absl::Status Read(int64_t index, Sample& sample) const override {
    const size_t part = PartOf(index);
    return sources_[part]->Read(index - starts_[part], sample);
  }
  std::string Name(int64_t index) const override {
    const size_t part = PartOf(index);
    return sources_[part]->Name(index - starts_[part]);
  }

 private:
  size_t PartOf(int64_t index) const {
    return std::ranges::upper_bound(starts_, index) - starts_.begin() - 1;
  }

  std::vector<SourcePtr> sources_;
  std::vector<int64_t> starts_ = {0};
};

class Cached : public SampleSource {
 public:
  Cached(SourcePtr source, int64_t budget, int64_t expected)
      : source_(std::move(source)), wanted_(source_->size()), room_(budget) {
    for (const int64_t index : EvenSubset(source_->size(), expected)) wanted_[index] = true;
  }

  int64_t size() const override { return source_->size(); }
  std::string Name(int64_t index) const override { return source_->Name(index); }

  absl::Status Read(int64_t index, Sample& sample) const override {
    if (const Sample* kept = Find(index)) {
      sample = *kept;
      return absl::OkStatus();
    }
    TFLQ_RETURN_IF_ERROR(source_->Read(index, sample));
    if (!TakeRoom(index, sample)) return absl::OkStatus();
    Sample copy = sample;
    const std::lock_guard lock(mutex_);
    kept_.try_emplace(index, std::move(copy));
    return absl::OkStatus();
  }

 private:
  // Entries are never changed or removed, so they can be read outside the lock.
  const Sample* Find(int64_t index) const {
    const std::lock_guard lock(mutex_);
    const auto found = kept_.find(index);
    return found == kept_.end() ? nullptr : &found->second;
  }

  bool TakeRoom(int64_t index, const Sample& sample) const {
    int64_t bytes = 0;
    for (const Array& array : sample) bytes += static_cast<int64_t>(array.bytes.size());
    const std::lock_guard lock(mutex_);
    const bool wanted = wanted_[index];
    wanted_[index] = true;
    if (!wanted || bytes > room_ || kept_.size() >= kMostCachedSamples) return false;
    room_ -= bytes;
    return true;
  }

  // Without it, memory would grow with the size of a data set of small samples.
  static constexpr size_t kMostCachedSamples = 512;

  SourcePtr source_;
  mutable std::mutex mutex_;
  mutable std::map<int64_t, Sample> kept_;
  mutable std::vector<bool> wanted_;
  mutable int64_t room_;
};

}  // namespace

SourcePtr InMemorySource(std::vector<Sample> samples) {
  return std::make_shared<InMemory>(std::move(samples));
}

SourcePtr SubsetSource(SourcePtr source, std::vector<int64_t> indices) {
  return std::make_shared<Subset>(std::move(source), std::move(indices));
}

SourcePtr JoinedSource(std::vector<SourcePtr> sources) {
  return sources.size() == 1 ? sources[0] : std::make_shared<Joined>(std::move(sources));
}

SourcePtr CachedSource(SourcePtr source, int64_t budget, int64_t expected) {
  if (source->only_copies()) return source;
  return std::make_shared<Cached>(std::move(source), budget, expected);
}

std::vector<int64_t> EvenSubset(int64_t size, int64_t count, uint64_t seed) {
  count = std::clamp<int64_t>(count, 0, size);
  // The standard fixes this generator's numbers, unlike those of its distributions.
  std::mt19937_64 random(seed);
  const auto start = [&](int64_t i) {
    return static_cast<int64_t>(absl::int128(size) * i / count);
  };
  std::vector<int64_t> indices(count);
  for (int64_t i = 0; i < count; ++i) {
    indices[i] = start(i) + static_cast<int64_t>(random() % (start(i + 1) - start(i)));
  }
  return indices;
}

}  // namespace tflq
