#ifndef TFLQ_API_REPORTING_H_
#define TFLQ_API_REPORTING_H_

#include "api/feeds.h"
#include "verification/report.h"

// What Quantize and Verify share: from two models and data to a report.

namespace tflq::api {

Gates GatesOf(const Options& options);

struct Trial {
  const Model& reference;
  const Model& candidate;
  const Blob& candidate_file;
  // The float model whose inner tensors match the candidate's, where that is known.
  const Model* prepared = nullptr;
  // May be empty.
  std::span<const Feed> feeds;
  // May be null.
  MetricPtr metric;
  // Analyze the layers even if all is well, and no option asks for it.
  bool always_layers = false;
  // Where the candidate was fitted to the feeds: the same conversion without them, whose figures
  // are reported in its place.
  const Model* stand_in = nullptr;
  OutputMeanings meanings = {};
  // As the user gave it.
  const Blob* reference_file = nullptr;
  // Where the candidate may compute in bands: the same with whole layers, to measure those.
  const Model* unbanded = nullptr;
};

absl::StatusOr<std::map<std::string, OutputKind>> OutputKindsOf(const Options& options);

// A labelled sample is a whole recording or text, so a recurrent layer starts anew for each.
void SeparateLabelledSamples(const Model& model, const MetricPtr& metric, RunSettings& settings,
                             Feeds& judged);

// Adds the census, the comparison, the gates and the layers to `findings`.
absl::Status Judge(const Trial& trial, const Options& options, const RunSettings& settings,
                   tflq::Report& findings);

void AddData(const Feeds& feeds, tflq::Report& findings);

// Renders the summary, the JSON, and those documents that follow from `findings` alone.
Report Publish(tflq::Report findings, const Options& options);

}  // namespace tflq::api

#endif  // TFLQ_API_REPORTING_H_
