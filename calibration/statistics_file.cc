#include "calibration/statistics_file.h"

#include <bit>
#include <cstring>

#include "calibration/fingerprint.h"
#include "calibration/statistics_v1.h"
#include "statistics_generated.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace tflq {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "TFLQSTAT";
constexpr uint32_t kVersion = 2;
// The magic and the version come before the body, and the checksum after it.
constexpr size_t kHeaderBytes = kMagic.size() + sizeof(uint32_t);

class Xxh3 {
 public:
  Xxh3() { XXH3_64bits_reset(&state_); }
  void Add(uint64_t word) { XXH3_64bits_update(&state_, &word, sizeof(word)); }
  void Add(std::span<const uint8_t> bytes) {
    Add(bytes.size());
    XXH3_64bits_update(&state_, bytes.data(), bytes.size());
  }
  uint64_t value() const { return XXH3_64bits_digest(&state_); }

 private:
  XXH3_state_t state_ = {};
};

uint64_t Checksum(uint32_t version, std::span<const uint8_t> bytes) {
  return version == 1 ? Version1Checksum(bytes) : XXH3_64bits(bytes.data(), bytes.size());
}

template <typename T>
T NumberAt(std::span<const uint8_t> bytes, size_t offset) {
  T value;
  std::memcpy(&value, &bytes[offset], sizeof(T));
  return value;
}

flatbuffers::Offset<stored::TensorRecord> WriteTensor(flatbuffers::FlatBufferBuilder& builder,
                                                      const Origin& origin,
                                                      const TensorStatistics& seen) {
  std::vector<flatbuffers::Offset<stored::SamplePeak>> peaks;
  for (const Peak& peak : seen.peaks) {
    peaks.push_back(
        stored::CreateSamplePeak(builder, peak.magnitude, builder.CreateSharedString(peak.sample)));
  }
  std::vector<stored::Interval> probes;
  for (const Range probe : seen.probes) probes.emplace_back(probe.lo, probe.hi);
  std::vector<uint16_t> bins;
  std::vector<uint64_t> counts;
  const std::vector<uint64_t> all_counts = seen.histogram.counts();
  for (size_t bin = 0; bin < all_counts.size(); ++bin) {
    if (all_counts[bin] == 0) continue;
    bins.push_back(bin);
    counts.push_back(all_counts[bin]);
  }
  const stored::Interval finite(seen.finite.lo, seen.finite.hi);
  flatbuffers::Optional<float> row_floor;
  if (seen.row_floor != kInfinity) row_floor = seen.row_floor;
  return stored::CreateTensorRecordDirect(
      builder, origin.subgraph, origin.index, origin.step.c_str(), &finite, seen.has_nan,
      seen.has_positive_infinity, seen.has_negative_infinity, &peaks, row_floor, &seen.channel_lo,
      &seen.channel_hi, &probes, &bins, &counts);
}

template <typename T>
std::vector<T> ListOf(const flatbuffers::Vector<T>* stored) {
  // The verifier does not check the alignment of a vector's elements.
  std::vector<T> list(stored == nullptr ? 0 : stored->size());
  if (!list.empty()) std::memcpy(list.data(), stored->Data(), list.size() * sizeof(T));
  return list;
}

absl::StatusOr<TensorStatistics> ReadTensor(const stored::TensorRecord& record) {
  TensorStatistics seen = {.seen = true,
                           .finite = {record.finite()->lo(), record.finite()->hi()},
                           .has_nan = record.has_nan(),
                           .has_positive_infinity = record.has_positive_infinity(),
                           .has_negative_infinity = record.has_negative_infinity(),
                           .row_floor = record.row_floor().value_or(kInfinity),
                           .channel_lo = ListOf(record.channel_lo()),
                           .channel_hi = ListOf(record.channel_hi())};
  const std::vector<uint16_t> bins = ListOf(record.bins());
  const std::vector<uint64_t> counts = ListOf(record.counts());
  TFLQ_ENSURE(record.peaks()->size() == seen.peaks.size() && bins.size() == counts.size(),
              kDamagedStatistics);
  for (uint32_t i = 0; i < seen.peaks.size(); ++i) {
    const stored::SamplePeak& peak = *record.peaks()->Get(i);
    seen.peaks[i] = {peak.magnitude(), flatbuffers::GetString(peak.sample())};
  }
  if (record.probes() != nullptr) {
    for (const stored::Interval* probe : *record.probes())
      seen.probes.push_back({probe->lo(), probe->hi()});
  }
  for (size_t i = 0; i < bins.size(); ++i) {
    TFLQ_ENSURE(bins[i] < Histogram::kBins, kDamagedStatistics);
    seen.histogram.AddToBin(bins[i], counts[i]);
  }
  TFLQ_ENSURE(IsPlausible(seen), kDamagedStatistics);
  return seen;
}

flatbuffers::Offset<stored::ProvenanceRecord> WriteProvenance(
    flatbuffers::FlatBufferBuilder& builder, const Provenance& from) {
  std::vector<flatbuffers::Offset<stored::PreparationRecord>> preparations;
  for (const Preparation& one : from.preparations) {
    preparations.push_back(stored::CreatePreparationRecordDirect(
        builder, one.input.c_str(), one.aspect.c_str(), one.value.c_str()));
  }
  return stored::CreateProvenanceRecordDirect(builder, from.shard, from.shard_count, from.data_key,
                                              &preparations);
}

struct UnsealedFile {
  uint32_t version = 0;
  std::span<const uint8_t> body;
};

absl::StatusOr<UnsealedFile> Unseal(std::span<const uint8_t> content) {
  TFLQ_ENSURE(content.size() >= kMagic.size() &&
                  std::memcmp(content.data(), kMagic.data(), kMagic.size()) == 0,
              "this is not a statistics file; `quantize_model calibrate` writes those");
  TFLQ_ENSURE(content.size() >= kHeaderBytes + sizeof(uint64_t), kDamagedStatistics);
  const auto version = NumberAt<uint32_t>(content, kMagic.size());
  if (version < 1 || version > kVersion) {
    return Unsupported("the statistics have format version ", version,
                       ", which this release does not know; use a newer tflq");
  }
  const std::span<const uint8_t> sealed = content.first(content.size() - sizeof(uint64_t));
  TFLQ_ENSURE(NumberAt<uint64_t>(content, sealed.size()) == Checksum(version, sealed),
              kDamagedStatistics);
  return UnsealedFile{version, sealed.subspan(kHeaderBytes)};
}

// The copy is aligned, as FlatBuffers needs.
absl::StatusOr<std::vector<uint8_t>> VerifiedCopy(std::span<const uint8_t> body) {
  std::vector<uint8_t> buffer(body.begin(), body.end());
  TFLQ_ENSURE(buffer.size() < FLATBUFFERS_MAX_BUFFER_SIZE, kDamagedStatistics);
  flatbuffers::Verifier verifier(buffer.data(), buffer.size(), /*max_depth=*/8,
                                 /*max_tables=*/buffer.size() / 4);
  TFLQ_ENSURE(stored::VerifyStatisticsRecordBuffer(verifier), kDamagedStatistics);
  return buffer;
}

absl::StatusOr<StoredStatistics> ReadBody(std::span<const uint8_t> body, const Model& original) {
  TFLQ_ASSIGN_OR_RETURN(const std::vector<uint8_t> buffer, VerifiedCopy(body));
  const stored::StatisticsRecord& record = *stored::GetStatisticsRecord(buffer.data());
  TFLQ_ENSURE(record.fingerprint() == Fingerprint<Xxh3>(original), kForeignStatistics);
  TFLQ_ENSURE(record.samples() <= kMostStoredSamples, kDamagedStatistics);

  StoredStatistics statistics = {.samples = static_cast<int64_t>(record.samples()),
                                 .entered = {record.entered()->begin(), record.entered()->end()}};
  for (const stored::TensorRecord* tensor : *record.tensors()) {
    const Origin origin = {tensor->subgraph(), tensor->index(),
                           flatbuffers::GetString(tensor->step())};
    TFLQ_ENSURE(origin.known(), kDamagedStatistics);
    TFLQ_ASSIGN_OR_RETURN(statistics.tensors[origin], ReadTensor(*tensor));
  }
  return statistics;
}

}  // namespace

std::string SealStatistics(uint32_t version, std::span<const uint8_t> body) {
  std::string file(kMagic);
  file.append(reinterpret_cast<const char*>(&version), sizeof(version));
  file.append(body.begin(), body.end());
  const uint64_t checksum =
      Checksum(version, {reinterpret_cast<const uint8_t*>(file.data()), file.size()});
  return file.append(reinterpret_cast<const char*>(&checksum), sizeof(checksum));
}

std::string WriteStatistics(const StoredStatistics& statistics, const Model& original,
                            const Provenance& provenance) {
  flatbuffers::FlatBufferBuilder builder;
  std::vector<flatbuffers::Offset<stored::TensorRecord>> tensors;
  for (const auto& [origin, seen] : statistics.tensors)
    tensors.push_back(WriteTensor(builder, origin, seen));
  const std::vector<int32_t> entered(statistics.entered.begin(), statistics.entered.end());
  const auto from = WriteProvenance(builder, provenance);
  builder.Finish(stored::CreateStatisticsRecordDirect(
      builder, Fingerprint<Xxh3>(original), statistics.samples, &entered, &tensors, from));
  return SealStatistics(kVersion, {builder.GetBufferPointer(), builder.GetSize()});
}

absl::StatusOr<StoredStatistics> ReadStatistics(
    std::span<const uint8_t> content, const Model& original,
    const std::function<absl::StatusOr<Model>()>& version_1_graph) {
  TFLQ_ASSIGN_OR_RETURN(const UnsealedFile file, Unseal(content));
  return file.version == 1 ? ReadVersion1Body(file.body, original, version_1_graph)
                           : ReadBody(file.body, original);
}

absl::StatusOr<std::optional<Provenance>> ReadProvenance(std::span<const uint8_t> content) {
  TFLQ_ASSIGN_OR_RETURN(const UnsealedFile file, Unseal(content));
  if (file.version == 1) return std::nullopt;
  TFLQ_ASSIGN_OR_RETURN(const std::vector<uint8_t> buffer, VerifiedCopy(file.body));
  const stored::ProvenanceRecord* record = stored::GetStatisticsRecord(buffer.data())->provenance();
  if (record == nullptr) return std::nullopt;
  TFLQ_ENSURE(record->shard() >= 1 && record->shard() <= record->shard_count(), kDamagedStatistics);
  Provenance from = {record->shard(), record->shard_count(), record->data_key()};
  for (const stored::PreparationRecord* one : *record->preparations()) {
    from.preparations.push_back({flatbuffers::GetString(one->input()),
                                 flatbuffers::GetString(one->aspect()),
                                 flatbuffers::GetString(one->value())});
  }
  return from;
}

uint64_t DataKey(std::string_view description) {
  return XXH3_64bits(description.data(), description.size());
}

}  // namespace tflq
