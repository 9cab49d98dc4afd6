#ifndef TFLQ_API_STATISTICS_PARTS_H_
#define TFLQ_API_STATISTICS_PARTS_H_

#include "api/feeds.h"
#include "calibration/provenance.h"

namespace tflq::api {

// What a statistics file records of this data.
Provenance ProvenanceOf(const Feeds& data, const Model& model, const Options& options,
                        const RunSettings& settings);

// Fails unless the options' statistics are complete, and agree with each other and with the
// calibration data beside them, if any.
absl::Status CheckStatisticsFiles(const Feeds& calibration, const Model& model,
                                  const Options& options, const RunSettings& settings);

}  // namespace tflq::api

#endif  // TFLQ_API_STATISTICS_PARTS_H_
