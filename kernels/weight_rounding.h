#ifndef TFLQ_KERNELS_WEIGHT_ROUNDING_H_
#define TFLQ_KERNELS_WEIGHT_ROUNDING_H_

#include <cstdint>
#include <span>

#include "base/range.h"
#include "kernels/matrix.h"

namespace tflq {

// The inner loops of rounding weights to few bits. A weight becomes a step times a whole number,
// its level, and `levels` holds the least and the largest of those.

// For each step, adds the sum of importance * (rounded - value)^2 to its entry of `errors`. Without
// `importance`, all values count once.
void AddRoundingErrors(std::span<const float> values, std::span<const float> importance,
                       std::span<const float> steps, Range levels, std::span<double> errors);

// A few columns of GPTQ, whose derivation is in converter/fitting/gptq.h. The matrices have a row
// for each of these columns, and a column for each output. With U the factor, d the rounded weights
// minus the real ones, and c what the columns that were rounded before carry over, it goes from the
// last column to the first, and makes each of these terms as small as it can:
//
//   c[j] + sum over k >= j of U[j,k] d[k].
struct RoundingPanel {
  static constexpr int64_t kOutputMultiple = 16;

  // Upper triangular, with a positive diagonal.
  ConstMatrix factor;
  // Their columns are adjacent, and their number is a multiple of kOutputMultiple.
  ConstMatrix weights;
  ConstMatrix carried;
  // For each output.
  std::span<const float> steps;
  Range levels;
};

// Writes the levels, and for each output the sum of its squared terms.
void RoundPanel(const RoundingPanel& panel, MutableMatrix levels, std::span<float> losses);

namespace reference {

void AddRoundingErrors(std::span<const float> values, std::span<const float> importance,
                       std::span<const float> steps, Range levels, std::span<double> errors);
void RoundPanel(const RoundingPanel& panel, MutableMatrix levels, std::span<float> losses);

}  // namespace reference

}  // namespace tflq

#endif  // TFLQ_KERNELS_WEIGHT_ROUNDING_H_
