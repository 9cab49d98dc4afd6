#ifndef TFLQ_VERIFICATION_METRIC_BOOTSTRAP_H_
#define TFLQ_VERIFICATION_METRIC_BOOTSTRAP_H_

#include <functional>
#include <span>

#include "verification/metric/metric.h"

// Confidence intervals by the paired percentile bootstrap (Efron, 1979). The n samples are drawn n
// times with replacement, both models are scored on that same draw, and the difference is noted.
// The middle 95% of many such differences is the interval. Because the draw is shared, the
// variation between easy and hard samples cancels. Whole samples are drawn, since the boxes, pixels
// or tokens of one sample are not independent.

namespace tflq {

// A metric's value where sample i counts `weights[i]` times. It is NaN where the samples that count
// do not define one.
using Statistic = std::function<double(std::span<const int32_t> weights)>;
// Prepares the statistic of one model. It may refer to the observations.
using Pooling = std::function<Statistic(std::span<const Observation>)>;

// Fills in the numbers of a figure that has its names and its scale.
PairedFigure MeasureFigure(PairedFigure figure, const Observations& observations,
                           const Pooling& pooling, Intervals intervals);

// The pooling for a metric that is the mean of Observation::quality.
Statistic MeanQuality(std::span<const Observation> observations);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_METRIC_BOOTSTRAP_H_
