#ifndef TFLQ_VERIFICATION_OUTPUT_ERROR_H_
#define TFLQ_VERIFICATION_OUTPUT_ERROR_H_

#include <span>
#include <vector>

#include "runtime/kernel.h"
#include "verification/metrics.h"
#include "verification/output_kind.h"
#include "verification/spread.h"

// How far one output of a model is from the reference's, in the terms of its kind.

namespace tflq {

// The error of one part of an output. Its loss is the noise over the yardstick.
struct PartError {
  // As reports give it. For logits, it is that of their probabilities.
  ErrorSums error;
  // What the part's ErrorScale holds the noise against.
  double yardstick = 0;
  std::vector<double> noise_by_sample;

  void Merge(const PartError& other);
};

// Of one sample, or of many.
struct OutputError {
  ErrorSums error;
  Share agreement;
  int64_t shape_mismatches = 0;
  std::vector<PartError> parts;
  SpreadSums spread;
  // Of a waveform's levels in decibels, for each frequency and stretch of time.
  ErrorSums spectrum;

  void Merge(const OutputError& other);
};

// Memory that one thread reuses.
struct RealValuePair {
  std::vector<float> want;
  std::vector<float> got;
};

// Rows of detections are compared with those that `row_order` names, unless it is empty.
OutputError MeasureOutput(const OutputMeaning& meaning, const TensorView& want,
                          const TensorView& got, std::span<const int32_t> row_order,
                          RealValuePair& values);

// For each of the reference's boxes, the nearest of the candidate's that no better box has taken.
std::vector<int32_t> MatchRows(const TensorView& want, const TensorView& got);

// Takes a direction among the values that the noise is measured on to the direction among the
// output's own values that leads there, and scales each part by its factor.
void PullBack(const OutputMeaning& meaning, const TensorView& output,
              std::span<const float> part_factors, std::span<float> direction);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_OUTPUT_ERROR_H_
