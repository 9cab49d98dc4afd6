#ifndef TFLQ_CALIBRATION_PROVENANCE_H_
#define TFLQ_CALIBRATION_PROVENANCE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"

// Where statistics come from, so that parts which do not belong together are not merged.

namespace tflq {

// One respect in which the samples of an input were prepared. Statistics files hold the three
// texts, so each keeps its spelling once it has been released.
struct Preparation {
  std::string input;
  // "normalization"
  std::string aspect;
  // "(pixel - 0) / 255"
  std::string value;
  // For messages: a file whose samples were prepared so. It is not stored.
  std::string file = {};

  bool IsAbout(const Preparation& other) const {
    return input == other.input && aspect == other.aspect;
  }
};

inline constexpr char kColumnsAspect[] = "columns";
inline constexpr char kSampleRateAspect[] = "sample rate";

struct Provenance {
  // From 1.
  int64_t shard = 1;
  int64_t shard_count = 1;
  // The same in all shards of the same data.
  uint64_t data_key = 0;
  std::vector<Preparation> preparations;
};

// A statistics file, or samples that are given beside those.
struct StatisticsPart {
  std::string name;
  // Absent for a file that does not tell.
  std::optional<Provenance> provenance;
};

// Fails if a shard is missing or given twice, or if two parts prepared an input differently. A part
// that does not tell may be any shard.
absl::Status CheckPartsBelongTogether(std::span<const StatisticsPart> parts);

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_PROVENANCE_H_
