#ifndef TFLQ_API_FEEDS_H_
#define TFLQ_API_FEEDS_H_

#include "api/bridge.h"
#include "data/open.h"

namespace tflq::api {

// The data of one purpose, calibration or evaluation, with one feed for each signature.
struct Feeds {
  std::vector<Feed> feeds;
  // What each feed is joined from.
  std::vector<std::vector<DataDescription>> parts;
  // For reports.
  std::vector<std::string> lines;
  std::vector<std::string> warnings;
  bool normalized = false;

  bool empty() const { return feeds.empty(); }
};

// `primary` is as in FeedRequest.
DataOptions DataOptionsOf(const Options& options, const Limits& limits, bool primary);

struct FeedRequest {
  std::span<const Data> data;
  // "calibration"
  std::string_view purpose;
  // Whether --max-samples, --shard and --dump-inputs are about this data.
  bool primary = true;
};

absl::StatusOr<Feeds> OpenFeeds(const FeedRequest& request, const Model& model,
                                const Options& options, const RunSettings& settings);

// The same for a command that reads one set of data, with every check of the options.
absl::StatusOr<Feeds> OpenOnlyFeeds(const FeedRequest& request, const Model& model,
                                    const Options& options, const RunSettings& settings);

// For the commands that have no more to say than what they read.
Report ReportOnData(const Feeds& feeds);

// Looks at all the data of a command together. Fails if an option was given that no data took, and
// warns where the data disagrees with itself in its columns or sample rates.
absl::Status ReviewFeeds(std::initializer_list<Feeds*> all, const Options& options);

// Adds a warning for each sign that the calibration data cannot be right.
absl::Status CheckCalibrationData(Feeds& calibration, const Feeds& evaluation, const Model& model,
                                  const Options& options, const RunSettings& settings);

// The class of each sample of the first feed, or none. With `guess`, class folders are taken for
// labels unasked, provided that there is one for each class of the model. Adds a line on how they
// were read.
absl::StatusOr<std::vector<int64_t>> LabelsOf(Feeds& feeds, const Model& model,
                                              const Options& options, const Limits& limits,
                                              bool guess);

}  // namespace tflq::api

#endif  // TFLQ_API_FEEDS_H_
