#ifndef TFLQ_CONVERTER_QUANTIZE_NEAREST_ROUNDING_H_
#define TFLQ_CONVERTER_QUANTIZE_NEAREST_ROUNDING_H_

#include <map>
#include <memory>
#include <vector>

#include "converter/plan/weight_sets.h"

namespace tflq {

// For each node of a subgraph: its integer weights, or null.
using NodeWeights = std::vector<std::shared_ptr<const StoredWeights>>;

// Rounds weights to nearest, and remembers the results. The candidates of a search differ in a few
// operators, so those that come from one of these share all their other weights. It is for one
// thread at a time.
class NearestRounding {
 public:
  // For all subgraphs at once, so that weights stay shared among them.
  std::vector<NodeWeights> Round(const Model& model, const Plan& plan,
                                 const RuntimeOptions& runtime);

 private:
  // The last rounding of one constant in one grouping.
  struct Known {
    // Held so that no other constant can come to have its address.
    Bytes source;
    WeightGrouping grouping;
    std::vector<float> min_max_scales = {};
    std::vector<float> scales = {};
    std::shared_ptr<const StoredWeights> stored = nullptr;
  };

  Known& KnownOf(const WeightSet& set);

  std::multimap<const uint8_t*, Known> known_;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_QUANTIZE_NEAREST_ROUNDING_H_
