#ifndef TFLQ_CALIBRATION_STATISTICS_FILE_H_
#define TFLQ_CALIBRATION_STATISTICS_FILE_H_

#include <cstdint>
#include <span>
#include <string>

#include "base/status.h"
#include "calibration/statistics.h"

// The file that `calibrate` writes; docs/statistics.md describes its layout. Tensors are keyed by
// name rather than by index, so that a file outlives changes in how models are normalized.

namespace tflq {

// Of the model as it was read: its operators, options, shapes and constants, but not its metadata.
uint64_t Fingerprint(const Model& model);

// What a file ends with, of all the bytes before.
uint64_t StatisticsChecksum(std::span<const uint8_t> bytes);

std::string WriteStatistics(const Statistics& statistics, const Model& normalized,
                            uint64_t fingerprint);

absl::StatusOr<Statistics> ReadStatistics(std::span<const uint8_t> content, const Model& normalized,
                                          uint64_t fingerprint);

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_STATISTICS_FILE_H_
