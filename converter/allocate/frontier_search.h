#ifndef TFLQ_CONVERTER_ALLOCATE_FRONTIER_SEARCH_H_
#define TFLQ_CONVERTER_ALLOCATE_FRONTIER_SEARCH_H_

#include <map>
#include <optional>
#include <vector>

#include "converter/allocate/allocator.h"

namespace tflq {

// Says which allocation of a frontier to build next. Predicted losses are good at ranking and can
// be several decibels off, so each result that is measured corrects those of its neighbours.
class FrontierSearch {
 public:
  // `first_db` was measured for the first allocation. Figures may be on any scale in decibels, on
  // which more is better.
  FrontierSearch(std::vector<Allocation> frontier, const Prices& prices, double first_db);

  const Allocation& at(size_t point) const { return frontier_[point]; }
  // Beyond the first allocation's.
  double PriceAt(size_t point) const;

  void Record(size_t point, double db) { measured_[point] = db; }
  // This allocation passes a limit, and so will the later ones.
  void RuleOutFrom(size_t point) { end_ = point; }
  bool is_limited() const { return end_ < frontier_.size(); }

  // The cheapest that promises to reach 0 dB, while that could save something.
  std::optional<size_t> NextToReachZero() const;

  // The one that promises most for its price, if that is clearly more than any measured one has.
  // For this, figures have to be qualities.
  using Merit = double (*)(double db, double price);
  std::optional<size_t> NextWorthwhile(Merit merit) const;

 private:
  double PredictedDb(size_t point) const;

  std::vector<Allocation> frontier_;
  Prices prices_;
  size_t end_;
  std::map<size_t, double> measured_;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_ALLOCATE_FRONTIER_SEARCH_H_
