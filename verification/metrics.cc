#include "verification/metrics.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/statistics.h"

namespace tflq {
namespace {

constexpr double kNormal95 = 1.959963984540054;

float Orderable(float score) {
  return std::isnan(score) ? -std::numeric_limits<float>::infinity() : score;
}

}  // namespace

void ErrorSums::Add(double want, double got) {
  ++count;
  if (std::isfinite(want) && std::isfinite(got)) {
    const double difference = got - want;
    Merge({0, difference == 0, 0, want * want, got * got, difference * difference, difference,
           std::abs(difference)});
  } else if (want == got) {
    ++equal;
  } else {
    ++broken;
  }
}

void ErrorSums::Add(std::span<const float> want, std::span<const float> got) {
  // Values that are not finite are rare, and show in the sums, so the loop need not test for them.
  const PairSums sums = SumPairs(want, got.data());
  if (std::isfinite(sums.first_power + sums.second_power)) {
    return Merge({std::ssize(want), sums.equal, 0, sums.first_power, sums.second_power,
                  sums.difference_power, sums.difference, sums.largest_difference});
  }
  for (size_t i = 0; i < want.size(); ++i) Add(want[i], got[i]);
}

void ErrorSums::Merge(const ErrorSums& other) {
  count += other.count;
  equal += other.equal;
  broken += other.broken;
  signal += other.signal;
  got_power += other.got_power;
  noise += other.noise;
  error += other.error;
  max_error = std::max(max_error, other.max_error);
}

double ErrorSums::SqnrDb() const {
  if (broken > 0) return -kSqnrLimit;
  if (noise == 0) return kSqnrLimit;
  return std::clamp(10 * std::log10(std::max(signal, 1e-12) / noise), -kSqnrLimit, kSqnrLimit);
}

double ErrorSums::Cosine() const {
  if (broken > 0) return 0;
  if (noise == 0) return 1;
  if (signal == 0 || got_power == 0) return 0;
  const double product = (signal + got_power - noise) / 2;
  return std::clamp(product / std::sqrt(signal * got_power), -1.0, 1.0);
}

double ErrorSums::MeanError() const { return count == 0 ? 0 : error / count; }
double ErrorSums::MeanSquaredError() const { return count == 0 ? 0 : noise / count; }
double ErrorSums::ErrorDeviation() const {
  return std::sqrt(std::max(0.0, MeanSquaredError() - MeanError() * MeanError()));
}

Interval ConfidenceInterval(Share share) {
  const double z2 = kNormal95 * kNormal95;
  const double n = share.total;
  const double spread = share.total == 0 ? 0 : share.hits * (n - share.hits) / n;
  const double centre = (share.hits + z2 / 2) / (n + z2);
  const double half = kNormal95 * std::sqrt(spread + z2 / 4) / (n + z2);
  return {100 * std::max(0.0, centre - half), 100 * std::min(1.0, centre + half)};
}

void PairedScore::Add(bool reference_right, bool candidate_right) {
  ++(reference_right ? (candidate_right ? both : only_reference)
                     : (candidate_right ? only_candidate : neither));
}

void PairedScore::Merge(const PairedScore& other) {
  both += other.both;
  only_reference += other.only_reference;
  only_candidate += other.only_candidate;
  neither += other.neither;
}

double PairedScore::Drop() const {
  return total() == 0 ? 0 : 100.0 * (only_reference - only_candidate) / total();
}

Interval PairedScore::DropInterval() const {
  // Wald's interval after adding one sample of each discordant kind (Bonett and Price's
  // adjustment). Without those two, the interval would have no width where the models never
  // disagreed.
  const double n = total() + 2.0;
  const double lost = (only_reference + 1) / n;
  const double won = (only_candidate + 1) / n;
  const double drop = lost - won;
  const double half = kNormal95 * std::sqrt((lost + won - drop * drop) / n);
  return {100 * std::max(-1.0, drop - half), 100 * std::min(1.0, drop + half)};
}

int64_t TopClass(std::span<const float> scores) {
  int64_t top = 0;
  float highest = -kInfinity;
  for (int64_t i = 0; i < std::ssize(scores); ++i) {
    if (scores[i] > highest) [[unlikely]]
      std::tie(top, highest) = std::pair(i, scores[i]);
  }
  return top;
}

int64_t PredictedClass(std::span<const float> scores) {
  return scores.size() == 1 ? scores[0] > 0.5f : TopClass(scores);
}

int64_t RankOf(std::span<const float> scores, int64_t label) {
  const float own = Orderable(scores[label]);
  int64_t rank = 0;
  for (int64_t i = 0; i < scores.size(); ++i) {
    const float score = Orderable(scores[i]);
    rank += score > own || (score == own && i < label);
  }
  return rank;
}

}  // namespace tflq
