#include "converter/allocate/frontier_search.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tflq {
namespace {

// Another build has to promise a tenth less of the price, or as much as half a decibel is worth.
constexpr double kLeastSaving = 0.1;
constexpr double kLeastPromiseDb = 0.5;
// After so many results on one side of a goal, predictions give way to bisection.
constexpr int kTrustedMisses = 3;

}  // namespace

FrontierSearch::FrontierSearch(std::vector<Allocation> frontier, const Prices& prices,
                               double first_db)
    : frontier_(std::move(frontier)),
      prices_(prices),
      end_(frontier_.size()),
      measured_{{0, first_db}} {}

double FrontierSearch::PriceAt(size_t point) const {
  const Costs &first = frontier_[0].costs, &own = frontier_[point].costs;
  // Where a wider form may be taken for its speed, time counts from the fastest allocation.
  const auto time = [](const Allocation& allocation) { return allocation.costs.nanoseconds; };
  const double least_time = prices_.rewards_speed
                                ? time(*std::ranges::min_element(frontier_, {}, time))
                                : first.nanoseconds;
  const double operators = prices_.widened * std::max(own.widened - first.widened, 0.0);
  return std::min(operators, prices_.most_for_operators) +
         prices_.Of({.nanoseconds = std::max(own.nanoseconds - least_time, 0.0),
                     .bytes = std::max(own.bytes - first.bytes, 0.0),
                     .live_bytes = own.live_bytes});
}

// The error of the predictions, in decibels, is taken to change evenly between the nearest
// measurements, and to stay as it is past the last of them.
double FrontierSearch::PredictedDb(size_t point) const {
  const auto predicted = [&](size_t of) {
    return -10 * std::log10(frontier_[of].costs.loss + 1e-10 * frontier_[0].costs.loss);
  };
  const auto above = measured_.upper_bound(point), below = std::prev(above);
  const double rise = predicted(point) - predicted(below->first);
  if (above == measured_.end() || rise == 0) return below->second + rise;
  return std::lerp(below->second, above->second,
                   rise / (predicted(above->first) - predicted(below->first)));
}

std::optional<size_t> FrontierSearch::NextToReachZero() const {
  const auto met =
      std::ranges::find_if(measured_, [](const auto& result) { return result.second >= 0; });
  const size_t enough = met != measured_.end() ? met->first : end_;
  if (enough == 0) return std::nullopt;
  const size_t too_few = std::prev(measured_.lower_bound(enough))->first;
  if (too_few + 1 >= enough) return std::nullopt;
  size_t next = too_few + 1;
  while (next + 1 < enough && PredictedDb(next) < 0) ++next;
  const size_t middle = (too_few + enough) / 2;
  if (std::distance(measured_.begin(), met) > kTrustedMisses) next = std::max(next, middle);
  if (std::distance(met, measured_.end()) >= kTrustedMisses - 1) next = std::min(next, middle);
  const bool saves = met == measured_.end() || PriceAt(next) < (1 - kLeastSaving) * PriceAt(enough);
  return saves ? std::optional(next) : std::nullopt;
}

std::optional<size_t> FrontierSearch::NextWorthwhile(Merit merit) const {
  double to_beat = -kInfinity;
  for (const auto& [point, db] : measured_) {
    if (point < end_) to_beat = std::max(to_beat, merit(db + kLeastPromiseDb, PriceAt(point)));
  }
  // The first allocation's error comes partly from the very operators that the others widen, so it
  // may stay or go. Where it was better than predicted, most is due to fitting, which stays.
  constexpr double kMostLostGainDb = 3;
  const double error = measured_.at(0) + 10 * std::log10(frontier_[0].costs.loss + 1e-10);
  const double in_doubt = measured_.size() > 1 ? 0 : std::min(error, kMostLostGainDb);
  std::optional<size_t> next;
  for (size_t point = 1; point < end_; ++point) {
    // A decibel that is lost costs more than one that is gained, so the merits are averaged.
    const double db = PredictedDb(point), price = PriceAt(point);
    const double promise = std::midpoint(merit(db, price), merit(db - in_doubt, price));
    if (!measured_.contains(point) && promise > to_beat)
      std::tie(to_beat, next) = std::pair(promise, point);
  }
  return next;
}

}  // namespace tflq
