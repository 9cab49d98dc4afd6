#ifndef TFLQ_CONVERTER_ACCURACY_WIDEN_H_
#define TFLQ_CONVERTER_ACCURACY_WIDEN_H_

#include <string>
#include <vector>

#include "converter/sample_sets.h"
#include "converter/workbench.h"

// Both change `choices` and rebuild `draft` to match, and say in `record` what they did.

namespace tflq {

// Where an output, or a part of one, is ruined and a few operators are to blame, widens those.
absl::Status Rescue(const Workbench& bench, const SampleSets& samples, Choices& choices,
                    Draft& draft, ConversionRecord& record);

// Widens the cheapest set of operators that meets the goal, or that comes nearest to it.
absl::Status WidenToGoal(const Workbench& bench, const SampleSets& samples,
                         const PrecisionGoal& goal, Choices& choices, Draft& draft,
                         ConversionRecord& record);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_ACCURACY_WIDEN_H_
