#ifndef TFLQ_CALIBRATION_STATISTICS_FILE_H_
#define TFLQ_CALIBRATION_STATISTICS_FILE_H_

#include <functional>
#include <span>
#include <string>

#include "base/status.h"
#include "calibration/provenance.h"
#include "calibration/stored_statistics.h"

namespace tflq {

// The file that `calibrate` writes; docs/statistics.md describes its layout. A file is bound to the
// model as it was read: to its operators, options, shapes and constants, but not its metadata.

std::string WriteStatistics(const StoredStatistics& statistics, const Model& original,
                            const Provenance& provenance = {});

// Format version 1 names the tensors of the normalized model with all lowerings, which
// `version_1_graph` makes if the file needs it.
absl::StatusOr<StoredStatistics> ReadStatistics(
    std::span<const uint8_t> content, const Model& original,
    const std::function<absl::StatusOr<Model>()>& version_1_graph);

// Empty for a file of a release that did not record it.
absl::StatusOr<std::optional<Provenance>> ReadProvenance(std::span<const uint8_t> content);

// A hash for Provenance::data_key that is the same on every machine.
uint64_t DataKey(std::string_view description);

// Puts the header of a format version around a body, with the right checksum.
std::string SealStatistics(uint32_t version, std::span<const uint8_t> body);

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_STATISTICS_FILE_H_
