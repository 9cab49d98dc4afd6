#ifndef TFLQ_VERIFICATION_METRICS_H_
#define TFLQ_VERIFICATION_METRICS_H_

#include <cstdint>
#include <span>

namespace tflq {

// SQNR is kept within this many dB of zero, so that it is always a number.
inline constexpr double kSqnrLimit = 99;

// How far values lie from those that were wanted. Sums over separate stretches add up.
struct ErrorSums {
  int64_t count = 0;
  int64_t equal = 0;
  // Pairs that differ and hold a NaN or an infinity. They are in none of the sums below.
  int64_t broken = 0;
  double signal = 0;     // want^2
  double got_power = 0;  // got^2
  double noise = 0;      // (got - want)^2
  double error = 0;      // got - want
  double max_error = 0;

  void Add(double want, double got);
  // The spans have the same size.
  void Add(std::span<const float> want, std::span<const float> got);
  void Merge(const ErrorSums& other);

  // 10 log10(signal / noise). The upper limit means no error, the lower one a broken pair.
  double SqnrDb() const;
  double Cosine() const;
  double MeanError() const;
  double MeanSquaredError() const;
  double ErrorDeviation() const;
};

// `hits` out of `total`.
struct Share {
  int64_t hits = 0;
  int64_t total = 0;

  void Add(bool hit) { Merge({hit, 1}); }
  void Merge(Share other) {
    hits += other.hits;
    total += other.total;
  }
  double Percent() const { return total == 0 ? 0 : 100.0 * hits / total; }
};

// 95% confidence, in percentage points.
struct Interval {
  double lo = 0;
  double hi = 0;
};

// Wilson's score interval.
Interval ConfidenceInterval(Share share);

// Which of two models were right, on the same samples.
struct PairedScore {
  int64_t both = 0;
  int64_t only_reference = 0;
  int64_t only_candidate = 0;
  int64_t neither = 0;

  void Add(bool reference_right, bool candidate_right);
  void Merge(const PairedScore& other);

  int64_t total() const { return both + only_reference + only_candidate + neither; }
  Share reference() const { return {both + only_reference, total()}; }
  Share candidate() const { return {both + only_candidate, total()}; }
  // In points; negative where the candidate is better.
  double Drop() const;
  Interval DropInterval() const;
};

// Of equal scores the first wins, here and in RankOf. A NaN ranks last.
int64_t TopClass(std::span<const float> scores);
// The same, but a single score is the probability of class 1.
int64_t PredictedClass(std::span<const float> scores);
// The number of classes that come before `label`.
int64_t RankOf(std::span<const float> scores, int64_t label);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_METRICS_H_
