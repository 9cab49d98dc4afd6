#include "calibration/statistics_v1.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "calibration/fingerprint.h"

namespace tflq {
namespace {

// It guards against mix-ups and damage, not against forgery. Stored files depend on every step.
class Version1Hash {
 public:
  void Add(uint64_t word) { state_ = std::rotl((state_ ^ word) * 0x9e3779b97f4a7c15, 29); }
  void Add(std::span<const uint8_t> bytes) {
    Add(bytes.size());
    for (size_t at = 0; at < bytes.size(); at += 8) {
      uint64_t word = 0;
      std::memcpy(&word, bytes.data() + at, std::min<size_t>(8, bytes.size() - at));
      Add(word);
    }
  }
  uint64_t value() const { return state_; }

 private:
  uint64_t state_ = 1;
};

// Past the end it gives zeros and remembers that it failed.
class Reader {
 public:
  explicit Reader(std::span<const uint8_t> bytes) : rest_(bytes) {}

  template <typename T>
  T Get() {
    T value{};
    failed_ |= rest_.size() < sizeof(T);
    if (failed_) return value;
    std::memcpy(&value, rest_.data(), sizeof(T));
    rest_ = rest_.subspan(sizeof(T));
    return value;
  }
  template <typename List>
  List GetList() {
    const size_t size = Get<uint32_t>();
    failed_ |= size * sizeof(typename List::value_type) > rest_.size();
    List list;
    for (size_t i = 0; i < size && !failed_; ++i) list.push_back(Get<typename List::value_type>());
    return list;
  }
  void Require(bool condition) { failed_ |= !condition; }
  bool failed() const { return failed_; }
  bool done() const { return rest_.empty(); }

 private:
  std::span<const uint8_t> rest_;
  bool failed_ = false;
};

// A name, and how many computed tensors before this one have it too.
using Key = std::pair<std::string, uint32_t>;

std::multimap<Key, Origin> KeyedTensors(const Subgraph& graph) {
  std::map<std::string, uint32_t> earlier;
  std::multimap<Key, Origin> keyed;
  for (const Tensor& tensor : graph.tensors) {
    if (tensor.type != DType::kFloat32 || tensor.is_constant()) continue;
    // All reciprocal roots of one value are equal, and the file tells them apart only by numbers.
    const uint32_t place = tensor.origin.step.ends_with("reciprocal") ? 0 : earlier[tensor.name]++;
    keyed.emplace(Key(tensor.name, place), tensor.origin);
  }
  return keyed;
}

bool IsEmptyOrFinite(Range range) {
  return range == Range() || (!range.empty() && std::isfinite(range.lo) && std::isfinite(range.hi));
}

TensorStatistics GetTensor(Reader& reader) {
  TensorStatistics seen{.seen = true};
  const auto flags = reader.Get<uint8_t>();
  seen.has_nan = (flags & 1) != 0;
  seen.has_positive_infinity = (flags & 2) != 0;
  seen.has_negative_infinity = (flags & 4) != 0;
  seen.finite = reader.Get<Range>();
  seen.row_floor = reader.Get<float>();
  for (Peak& peak : seen.peaks) {
    peak.magnitude = reader.Get<float>();
    peak.sample = reader.GetList<std::string>();
  }
  seen.channel_lo = reader.GetList<std::vector<float>>();
  seen.channel_hi = reader.GetList<std::vector<float>>();
  seen.probes = reader.GetList<std::vector<Range>>();
  const auto bins = reader.GetList<std::vector<uint16_t>>();
  const auto counts = reader.GetList<std::vector<uint64_t>>();
  reader.Require(IsPlausible(seen) && bins.size() == counts.size());
  for (size_t i = 0; i < bins.size() && !reader.failed(); ++i) {
    reader.Require(bins[i] < Histogram::kBins);
    if (!reader.failed()) seen.histogram.AddToBin(bins[i], counts[i]);
  }
  return seen;
}

}  // namespace

std::string WithoutRootNumber(const std::string& name) {
  const std::string stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
  return stem.ends_with("/reciprocal") ? stem : name;
}

bool IsPlausible(const TensorStatistics& seen) {
  return IsEmptyOrFinite(seen.finite) && !std::isnan(seen.row_floor) &&
         std::isfinite(seen.peaks[0].magnitude) && std::isfinite(seen.peaks[1].magnitude) &&
         std::ranges::all_of(seen.probes, IsEmptyOrFinite) &&
         seen.channel_lo.size() == seen.channel_hi.size();
}

uint64_t Version1Fingerprint(const Model& model) { return Fingerprint<Version1Hash>(model); }

uint64_t Version1Checksum(std::span<const uint8_t> bytes) {
  Version1Hash hash;
  hash.Add(bytes);
  return hash.value();
}

absl::StatusOr<StoredStatistics> ReadVersion1Body(
    std::span<const uint8_t> body, const Model& original,
    const std::function<absl::StatusOr<Model>()>& graph) {
  Reader reader(body);
  TFLQ_ENSURE(reader.Get<uint64_t>() == Version1Fingerprint(original), kForeignStatistics);
  TFLQ_ASSIGN_OR_RETURN(const Model normalized, graph());
  const auto samples = reader.Get<uint64_t>();
  reader.Require(samples <= kMostStoredSamples &&
                 reader.Get<uint32_t>() == normalized.subgraphs.size());

  StoredStatistics statistics = {.samples = static_cast<int64_t>(samples)};
  for (const Subgraph& subgraph : normalized.subgraphs) {
    const std::multimap<Key, Origin> keyed = KeyedTensors(subgraph);
    if (reader.Get<uint8_t>() != 0) statistics.entered.insert(subgraph.origin);
    for (auto left = reader.Get<uint32_t>(); left > 0 && !reader.failed(); --left) {
      Key key = {reader.GetList<std::string>(), 0};
      key.second = reader.Get<uint32_t>();
      const TensorStatistics seen = GetTensor(reader);
      if (std::string root = WithoutRootNumber(key.first);
          root != key.first && !keyed.contains(key))
        key = {std::move(root), 0};
      for (auto [match, end] = keyed.equal_range(key); match != end; ++match) {
        statistics.tensors.try_emplace(match->second, seen);
      }
    }
  }
  TFLQ_ENSURE(!reader.failed() && reader.done(), kDamagedStatistics);
  return statistics;
}

}  // namespace tflq
