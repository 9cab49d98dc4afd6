#ifndef TFLQ_API_CHOOSE_METRIC_H_
#define TFLQ_API_CHOOSE_METRIC_H_

#include "api/feeds.h"
#include "verification/metric/metric.h"

namespace tflq::api {

struct MetricRequest {
  // The float model, and its file.
  const Model& model;
  const Blob& file;
  // The data that is verified on; the metric is for its first feed. It may be empty. It
  // gets a line on how class labels were read.
  Feeds& feeds;
  // Take class folders for labels unasked, provided that there is one for each class of the model.
  bool guess_labels = false;
};

bool HasOwnMetric(const Options& options);

// The metric that the options ask for, with its labels. If they name none, that is top-1 where
// there are labels, and null where there are none.
absl::StatusOr<MetricPtr> ChooseMetric(const MetricRequest& request, const Options& options,
                                       const RunSettings& settings);

// What the HTML report ranks and draws samples by: `chosen` if it looks at samples, and else a
// metric without labels that the model is plainly made for. It may be null.
MetricPtr MetricForGallery(MetricPtr chosen, const Model& model, const Feed& feed);

}  // namespace tflq::api

#endif  // TFLQ_API_CHOOSE_METRIC_H_
