#ifndef TFLQ_CONVERTER_SEARCH_LAYER_TRIALS_H_
#define TFLQ_CONVERTER_SEARCH_LAYER_TRIALS_H_

#include <set>
#include <span>

#include "converter/candidates/workbench.h"

namespace tflq {

// The layers of a candidate whose fitted weights and bias do worse on these samples than rounding
// to nearest, by more than chance explains. A fit to few samples can be that bad on new ones.
//
// Each layer gets a twin with the unfitted constants, which reads the same input. One run then
// gives the errors of both against the float layer's output.
absl::StatusOr<std::set<NodeId>> FindLosingFits(const Workbench& bench, const Candidate& candidate,
                                                std::span<const Feed> feeds);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_SEARCH_LAYER_TRIALS_H_
