#ifndef TFLQ_CONVERTER_RANGES_HEADROOM_H_
#define TFLQ_CONVERTER_RANGES_HEADROOM_H_

#include "calibration/statistics.h"

namespace tflq {

// How far beyond its observed range a tensor should reach, so that new data is not clipped.
//
// After N values, a new one passes the largest with a probability of about 1/N, and by an amount
// that is about exponential with some mean b. Reaching t further than a range of width R then gives
// a squared error of
//
//   (R + t)^2 / (12 * 255^2)  +  (2 b^2 / N) exp(-t / b),
//
// which is least at about t = b ln(12 * 255^2 * b / (N R)). For a normal distribution b is the
// largest value over 2 ln N, and the gap between the two largest samples is a second estimate of
// it; their mean is used. A feature map gets no headroom, while a scalar that was seen 24 times
// gets about as much again.
Range WithHeadroom(Range observed, const TensorStatistics& seen, double values);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_RANGES_HEADROOM_H_
