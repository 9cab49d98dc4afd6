#ifndef TFLQ_API_CLASS_LABELS_H_
#define TFLQ_API_CLASS_LABELS_H_

#include "api/feeds.h"

namespace tflq::api {

// The class of each sample of the first feed, or none. With `guess`, class folders are taken for
// labels unasked, provided that there is one for each class of the model. Adds a line on how they
// were read.
absl::StatusOr<std::vector<int64_t>> LabelsOf(Feeds& feeds, const Model& model,
                                              const Options& options, const Limits& limits,
                                              bool guess);

}  // namespace tflq::api

#endif  // TFLQ_API_CLASS_LABELS_H_
