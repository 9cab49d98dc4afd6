#ifndef TFLQ_CONVERTER_SEARCH_AUTO_PRECISION_H_
#define TFLQ_CONVERTER_SEARCH_AUTO_PRECISION_H_

#include "converter/options.h"
#include "converter/sample_sets.h"
#include "converter/workbench.h"
#include "verification/conversion_record.h"

namespace tflq {

// Widens the cheapest set of operators that meets the goal, or that comes nearest to it.
// It changes `choices`, rebuilds `draft` to match, and says in `record` what it did.
absl::Status WidenToGoal(const Workbench& bench, const SampleSets& samples,
                         const PrecisionGoal& goal, Choices& choices, Draft& draft,
                         ConversionRecord& record);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_SEARCH_AUTO_PRECISION_H_
