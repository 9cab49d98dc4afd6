#ifndef TFLQ_VERIFICATION_METRIC_EDIT_RATE_H_
#define TFLQ_VERIFICATION_METRIC_EDIT_RATE_H_

#include <functional>

#include "verification/metric/metric.h"

namespace tflq {

using TokenLists = std::vector<std::vector<int32_t>>;

// Levenshtein's: the fewest insertions, deletions and replacements that make one of the other.
int64_t EditDistance(std::span<const int32_t> first, std::span<const int32_t> second);

// How much of the decoded sequences changes: the edits for each 100 of the reference's tokens.
// Its main figure is 100 less that, so that a drop counts in edits. `decode` gives what a model's
// file decodes for the same samples.
MetricPtr MakeEditRate(TokenLists reference,
                       std::function<absl::StatusOr<TokenLists>(const Bytes&)> decode);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_METRIC_EDIT_RATE_H_
