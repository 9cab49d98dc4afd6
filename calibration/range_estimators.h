#ifndef TFLQ_CALIBRATION_RANGE_ESTIMATORS_H_
#define TFLQ_CALIBRATION_RANGE_ESTIMATORS_H_

#include "calibration/histogram.h"

// Each chooses the part of `whole`, a finite range, that 8 bits should cover. Values outside
// `whole` count as lying at its ends.

namespace tflq {

// Leaves out one value in ten thousand at each end.
Range PercentileRange(const Histogram& histogram, Range whole);

// Least rounding plus clipping error. Where only a share of the values reach the result, those are
// taken to include the extremes.
Range MseRange(const Histogram& histogram, Range whole, double heeded_share = 1);

// The same for the error in a smooth function of the values, where nothing else reads them.
Range MseRangeThrough(double (*function)(double), const Histogram& histogram, Range whole,
                      double heeded_share = 1);

// Least Kullback-Leibler divergence between the values' distribution and their quantized one.
Range KlRange(const Histogram& histogram, Range whole);

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_RANGE_ESTIMATORS_H_
