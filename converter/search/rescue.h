#ifndef TFLQ_CONVERTER_SEARCH_RESCUE_H_
#define TFLQ_CONVERTER_SEARCH_RESCUE_H_

#include "converter/sample_sets.h"
#include "converter/workbench.h"
#include "verification/conversion_record.h"

namespace tflq {

// If an output or a part of one is ruined, and widening a few operators mends it, widens those.
// It changes `choices`, rebuilds `draft` to match, and says in `record` what it did.
absl::Status Rescue(const Workbench& bench, const SampleSets& samples, Choices& choices,
                    Draft& draft, ConversionRecord& record);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_SEARCH_RESCUE_H_
