#ifndef TFLQ_VERIFICATION_METRIC_USER_METRIC_H_
#define TFLQ_VERIFICATION_METRIC_USER_METRIC_H_

#include <functional>

#include "base/job.h"
#include "verification/metric/metric.h"

// The user's own metric. It is given a model's file, and runs it however it likes.

namespace tflq {

// Gives one score, where higher is better. Or it gives one for each of its samples, in the same
// order for every model: then their mean is the metric, and the drop has a confidence interval.
using FileScorer = std::function<absl::StatusOr<std::vector<double>>(const Bytes& model)>;

// Scores the reference at once, so that a scorer which fails does so before any long work. `name`
// is for messages and reports.
absl::StatusOr<MetricPtr> MakeUserMetric(FileScorer scorer, std::string name,
                                         const Bytes& reference);

// Runs a program with the path of a copy of the model as its last argument, and reads the scores
// from the last line that it prints.
FileScorer ProgramScorer(std::vector<std::string> command, Job job);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_METRIC_USER_METRIC_H_
