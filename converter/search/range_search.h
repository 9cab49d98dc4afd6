#ifndef TFLQ_CONVERTER_SEARCH_RANGE_SEARCH_H_
#define TFLQ_CONVERTER_SEARCH_RANGE_SEARCH_H_

#include <map>

#include "converter/candidates/workbench.h"
#include "verification/comparison.h"

namespace tflq {

// The ranges that give clearly less error at the model's outputs than those that int8 tensors have.
// Each is tried alone in the float network, and only what follows it is run again. `measured` is
// that of `candidate`, and says how much each output's error counts. Graphs with state or control
// flow are left out.
absl::StatusOr<std::map<TensorId, Range>> SearchRanges(const Workbench& bench,
                                                       const Candidate& candidate,
                                                       const Comparison& measured);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_SEARCH_RANGE_SEARCH_H_
