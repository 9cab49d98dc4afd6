#ifndef TFLQ_VERIFICATION_SPREAD_H_
#define TFLQ_VERIFICATION_SPREAD_H_

#include <span>
#include <vector>

#include "graph/model.h"
#include "verification/metrics.h"

namespace tflq {

// Two ways in which an output can be ruined while its SQNR looks healthy. A few samples can be lost
// among many good ones. And where an output is a large constant plus a small signal, the constant
// alone gives a high SQNR.
struct SpreadSums {
  int64_t samples = 0;
  double worst_noise = 0;
  // Of the wanted values, in double, since the variation can be a tiny share of it.
  double squares = 0;
  // For each element, the sum over the samples of the wanted value. Empty if the size varies.
  std::vector<double> totals;

  // Of one sample. Without `want`, the variation is not judged.
  static SpreadSums Of(const ErrorSums& error, std::span<const float> want);
  void Merge(const SpreadSums& other);
};

struct Spread {
  // The power of the average sample over the noise of the worst one.
  double worst_sample_db = kSqnrLimit;
  // How much the output varies from sample to sample, over the noise.
  double variation_db = kSqnrLimit;

  Spread() = default;
  Spread(const SpreadSums& sums, const ErrorSums& error);
};

// Whether an output's variation says anything. A probability is rightly almost constant on samples
// of one class, and a very large output would cost too much to follow.
bool JudgesVariation(const Subgraph& graph, int32_t output);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_SPREAD_H_
