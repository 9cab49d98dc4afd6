#ifndef TFLQ_CALIBRATION_STATISTICS_V1_H_
#define TFLQ_CALIBRATION_STATISTICS_V1_H_

#include "calibration/statistics_file.h"

namespace tflq {

// Format version 1, which is only read. The body is what follows the version's number.

inline constexpr std::string_view kDamagedStatistics =
    "the statistics are damaged or cut short; run `calibrate` again";
inline constexpr std::string_view kForeignStatistics =
    "the statistics were gathered on another model; run `calibrate` on this one";
// So that merging any number of files that fit in memory cannot overflow.
inline constexpr uint64_t kMostStoredSamples = uint64_t{1} << 40;

// Whether calibration could have given these values.
bool IsPlausible(const TensorStatistics& seen);

// In statistics and recipes of version 1, the name of a reciprocal root ends in its position.
std::string WithoutRootNumber(const std::string& name);

uint64_t Version1Fingerprint(const Model& model);
uint64_t Version1Checksum(std::span<const uint8_t> bytes);

absl::StatusOr<StoredStatistics> ReadVersion1Body(
    std::span<const uint8_t> body, const Model& original,
    const std::function<absl::StatusOr<Model>()>& graph);

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_STATISTICS_V1_H_
