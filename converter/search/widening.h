#ifndef TFLQ_CONVERTER_SEARCH_WIDENING_H_
#define TFLQ_CONVERTER_SEARCH_WIDENING_H_

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "converter/search/scorer.h"
#include "converter/search/sensitivity.h"
#include "converter/targets/target.h"
#include "converter/workbench.h"

namespace tflq {

// Mixed-precision search: what the rescue and the search for a goal have in common. Both rank
// operators by sensitivity, put the first few in float, and then take back what they can.

// The operators that are widened, and to what.
using Widening = std::map<NodeId, Choice>;

// A model that was built with one widening, and what it gains and costs.
struct WideningTrial {
  Widening widening;
  Draft draft;
  Score score;
  // Of the time and the size that it adds. Widening one small operator costs 1.
  double cost = 0;
};

class WideningSearch {
 public:
  using Better = std::function<bool(const WideningTrial& next, const WideningTrial& now)>;

  // `draft` is what `asked` gave. Widened operators get `reason` as theirs.
  WideningSearch(const Workbench& bench, const Scorer& scorer, const Choices& asked,
                 const Draft& draft, std::string reason);

  const Choices& planned() const { return planned_; }
  // An estimate, for ranking.
  double FloatCost(NodeId id, bool narrow_weights = false) const;

  // The first `count` operators of the ranking and the rest of their regions, in float. With
  // `narrow_weights`, large weights keep 8 bits.
  Widening First(const std::vector<Sensitivity>& ranking, size_t count,
                 bool narrow_weights = false) const;
  // With the int8 operators that read only from widened ones, and that only those read.
  Widening WithEnclosed(const WideningTrial& trial) const;
  Choices Applied(const Widening& widening) const;
  absl::StatusOr<WideningTrial> Try(Widening widening) const;

  // Takes every cheaper widening for which `better` holds. First whole islands take a cheaper form,
  // or go back altogether. Then single operators or regions go back, the least sensitive first.
  absl::Status Economize(const std::vector<Sensitivity>& ranking, int most_trials,
                         const Better& better, WideningTrial& best) const;

  // "3 operators (1 to float)"
  std::string Summary(const Plan& plan) const;

 private:
  double WeightCount(NodeId id) const;
  bool HasLargeWeights(NodeId id) const;
  std::vector<NodeId> RegionOf(NodeId id) const;
  // The next form on the way from `wide` back to the planned one; `wide` itself if there is none.
  Choice Cheaper(NodeId id, const Choice& wide) const;

  const Workbench& bench_;
  const Scorer& scorer_;
  const Choices& asked_;
  Choices planned_;
  std::string reason_;
  const TargetDescription& target_;
  double all_weights_ = 1;
  double planned_time_ = 1;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_SEARCH_WIDENING_H_
