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
  // Whether --max-samples and --shard are about this data.
  bool primary = true;
};

absl::StatusOr<Feeds> OpenFeeds(const FeedRequest& request, const Model& model,
                                const Options& options, const RunSettings& settings);

// Writes the file of --dump-inputs, if any. Call it once all data has been opened, since only then
// is that file known to be no sample.
absl::Status DumpInputs(const Feeds& feeds, const Model& model, const Options& options,
                        const Job& job);

// Both for a command that reads one set of data, with every check of the options.
absl::StatusOr<Feeds> OpenOnlyFeeds(const FeedRequest& request, const Model& model,
                                    const Options& options, const RunSettings& settings);

// For the commands that have no more to say than what they read.
Report ReportOnData(const Feeds& feeds);

// Looks at all the data of a command together. Fails if an option was given that no data took or
// if tables differ in their columns, and warns where clips differ in their sample rates.
absl::Status ReviewFeeds(std::initializer_list<Feeds*> all, const Options& options);

// Adds a warning for each sign that the calibration data cannot be right.
absl::Status CheckCalibrationData(Feeds& calibration, const Feeds& evaluation, const Model& model,
                                  const Options& options, const RunSettings& settings);

}  // namespace tflq::api

#endif  // TFLQ_API_FEEDS_H_
