#include "calibration/statistics_file.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <map>

namespace tflq {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "TFLQSTAT";
constexpr uint32_t kVersion = 1;
// So that merging any number of files that fit in memory cannot overflow.
constexpr uint64_t kMostSamples = uint64_t{1} << 40;

// It guards against mix-ups and damage, not against forgery. Stored files depend on every step.
class Hash {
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
  void Add(const std::vector<int32_t>& list) {
    Add(list.size());
    for (const int32_t value : list) Add(static_cast<uint32_t>(value));
  }
  void Add(const std::string& text) {
    Add({reinterpret_cast<const uint8_t*>(text.data()), text.size()});
  }
  uint64_t value() const { return state_; }

 private:
  uint64_t state_ = 1;
};

// The fields' order does not count, nor do those that are zero or empty, so that the schema can
// gain fields without changing any fingerprint.
uint64_t HashOf(const Attributes& options) {
  uint64_t sum = 0;
  for (const auto& [name, field] : options.fields()) {
    Hash hash;
    hash.Add(name);
    const auto add = [&]<typename T>(const T& value) {
      if constexpr (std::is_arithmetic_v<T>) {
        hash.Add(std::bit_cast<uint64_t>(value));
      } else {
        hash.Add({reinterpret_cast<const uint8_t*>(value.data()), std::span(value).size_bytes()});
      }
      if (value != T()) sum += hash.value();
    };
    std::visit(add, field);
  }
  return sum;
}

class Writer {
 public:
  template <typename T>
  void Put(T value) {
    out.append(reinterpret_cast<const char*>(&value), sizeof(value));
  }
  template <typename List>
  void PutList(const List& list) {
    Put(static_cast<uint32_t>(list.size()));
    for (const auto& value : list) Put(value);
  }

  std::string out;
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

std::map<Key, int32_t> KeyedTensors(const Subgraph& graph) {
  std::map<std::string, uint32_t> earlier;
  std::map<Key, int32_t> keyed;
  for (int32_t t = 0; t < graph.tensors.size(); ++t) {
    const Tensor& tensor = graph.tensors[t];
    if (tensor.type != DType::kFloat32 || tensor.is_constant()) continue;
    keyed[{tensor.name, earlier[tensor.name]++}] = t;
  }
  return keyed;
}

void PutTensor(const TensorStatistics& seen, Writer& writer) {
  writer.Put(static_cast<uint8_t>(int{seen.has_nan} | int{seen.has_positive_infinity} << 1 |
                                  int{seen.has_negative_infinity} << 2));
  writer.Put(seen.finite);
  writer.Put(seen.row_floor);
  for (const Peak& peak : seen.peaks) {
    writer.Put(peak.magnitude);
    writer.PutList(peak.sample);
  }
  writer.PutList(seen.channel_lo);
  writer.PutList(seen.channel_hi);
  writer.PutList(seen.probes);
  std::vector<uint16_t> bins;
  std::vector<uint64_t> counts;
  for (size_t bin = 0; bin < seen.histogram.counts().size(); ++bin) {
    if (seen.histogram.counts()[bin] == 0) continue;
    bins.push_back(bin);
    counts.push_back(seen.histogram.counts()[bin]);
  }
  writer.PutList(bins);
  writer.PutList(counts);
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
    reader.Require(std::isfinite(peak.magnitude));
  }
  seen.channel_lo = reader.GetList<std::vector<float>>();
  seen.channel_hi = reader.GetList<std::vector<float>>();
  seen.probes = reader.GetList<std::vector<Range>>();
  const auto bins = reader.GetList<std::vector<uint16_t>>();
  const auto counts = reader.GetList<std::vector<uint64_t>>();
  reader.Require(IsEmptyOrFinite(seen.finite) && !std::isnan(seen.row_floor) &&
                 std::ranges::all_of(seen.probes, IsEmptyOrFinite) &&
                 seen.channel_lo.size() == seen.channel_hi.size() && bins.size() == counts.size());
  for (size_t i = 0; i < bins.size() && !reader.failed(); ++i) {
    reader.Require(bins[i] < Histogram::kBins);
    if (!reader.failed()) seen.histogram.AddToBin(bins[i], counts[i]);
  }
  return seen;
}

}  // namespace

uint64_t Fingerprint(const Model& model) {
  Hash hash;
  for (const Subgraph& graph : model.subgraphs) {
    for (const Tensor& tensor : graph.tensors) {
      hash.Add(static_cast<uint64_t>(tensor.type));
      hash.Add(tensor.name);
      hash.Add(tensor.shape);
      hash.Add(tensor.data.span());
      for (const float scale : tensor.quant.scale) hash.Add(std::bit_cast<uint32_t>(scale));
      for (const int64_t zero_point : tensor.quant.zero_point) hash.Add(zero_point);
    }
    for (const Node& node : graph.nodes) {
      hash.Add(static_cast<uint64_t>(node.code));
      hash.Add(node.custom_name);
      hash.Add(node.custom_options.span());
      hash.Add(HashOf(node.options));
      hash.Add(node.inputs);
      hash.Add(node.outputs);
    }
  }
  return hash.value();
}

uint64_t StatisticsChecksum(std::span<const uint8_t> bytes) {
  Hash hash;
  hash.Add(bytes);
  return hash.value();
}

std::string WriteStatistics(const Statistics& statistics, const Model& normalized,
                            uint64_t fingerprint) {
  Writer writer{std::string(kMagic)};
  writer.Put(kVersion);
  writer.Put(fingerprint);
  writer.Put(static_cast<uint64_t>(statistics.samples));
  writer.Put(static_cast<uint32_t>(normalized.subgraphs.size()));
  for (size_t s = 0; s < normalized.subgraphs.size(); ++s) {
    std::map<Key, int32_t> keyed = KeyedTensors(normalized.subgraphs[s]);
    std::erase_if(keyed,
                  [&](const auto& item) { return !statistics.tensors[s][item.second].seen; });
    writer.Put(static_cast<uint8_t>(statistics.entered[s]));
    writer.Put(static_cast<uint32_t>(keyed.size()));
    for (const auto& [key, tensor] : keyed) {
      writer.PutList(key.first);
      writer.Put(key.second);
      PutTensor(statistics.tensors[s][tensor], writer);
    }
  }
  writer.Put(
      StatisticsChecksum({reinterpret_cast<const uint8_t*>(writer.out.data()), writer.out.size()}));
  return std::move(writer.out);
}

absl::StatusOr<Statistics> ReadStatistics(std::span<const uint8_t> content, const Model& normalized,
                                          uint64_t fingerprint) {
  constexpr std::string_view kDamaged =
      "the statistics are damaged or cut short; run `calibrate` again";
  TFLQ_ENSURE(content.size() >= kMagic.size() &&
                  std::memcmp(content.data(), kMagic.data(), kMagic.size()) == 0,
              "this is not a statistics file; `quantize_model calibrate` writes those");
  TFLQ_ENSURE(content.size() >= kMagic.size() + sizeof(kVersion) + sizeof(uint64_t), kDamaged);
  const std::span<const uint8_t> body = content.first(content.size() - sizeof(uint64_t));
  Reader reader(body.subspan(kMagic.size()));
  if (const auto version = reader.Get<uint32_t>(); version != kVersion) {
    return Unsupported("the statistics have format version ", version,
                       ", which this release does not know; use a newer tflq");
  }
  const bool same_model = reader.Get<uint64_t>() == fingerprint;
  const auto samples = reader.Get<uint64_t>();
  const auto subgraphs = reader.Get<uint32_t>();
  reader.Require(samples <= kMostSamples);

  Statistics statistics(normalized);
  statistics.samples = static_cast<int64_t>(samples);
  for (size_t s = 0; s < subgraphs && !reader.failed(); ++s) {
    const bool known = s < normalized.subgraphs.size();
    const auto keyed = known ? KeyedTensors(normalized.subgraphs[s]) : std::map<Key, int32_t>();
    if (reader.Get<uint8_t>() != 0 && known) statistics.entered[s] = true;
    for (auto left = reader.Get<uint32_t>(); left > 0 && !reader.failed(); --left) {
      Key key = {reader.GetList<std::string>(), 0};
      key.second = reader.Get<uint32_t>();
      TensorStatistics seen = GetTensor(reader);
      if (const auto found = keyed.find(key); found != keyed.end()) {
        statistics.tensors[s][found->second] = std::move(seen);
      }
    }
  }
  TFLQ_ENSURE(
      !reader.failed() && reader.done() &&
          Reader(content.last(sizeof(uint64_t))).Get<uint64_t>() == StatisticsChecksum(body),
      kDamaged);
  TFLQ_ENSURE(same_model,
              "the statistics were gathered on another model; run `calibrate` on this one");
  return statistics;
}

}  // namespace tflq
