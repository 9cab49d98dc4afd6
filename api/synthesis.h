#ifndef TFLQ_API_SYNTHESIS_H_
#define TFLQ_API_SYNTHESIS_H_

#include "api/feeds.h"
#include "api/opened_model.h"
#include "verification/report.h"

namespace tflq::api {

// The images of --synthesize. Each signature gets some, unless `real` has enough for it.
absl::StatusOr<Feeds> GenerateFeeds(const OpenedModel& opened, const Blob& file, const Feeds& real,
                                    const Options& options, const RunSettings& settings);

// The samples of both, with one feed for each signature.
Feeds JoinFeeds(const Feeds& real, const Feeds& generated);

// Counts them for the report, and keeps some for its page.
absl::Status AddGenerated(const Feeds& generated, const Options& options, tflq::Report& findings);

}  // namespace tflq::api

#endif  // TFLQ_API_SYNTHESIS_H_
