#ifndef TFLQ_CONVERTER_SEARCH_WIDEN_TRANSFORMER_H_
#define TFLQ_CONVERTER_SEARCH_WIDEN_TRANSFORMER_H_

#include "converter/search/rescue.h"

namespace tflq {

// Widens whole regions of a transformer that integers still cannot hold. Its errors add up over
// hundreds of operators, so ranking those one by one takes long and finds little. The candidates
// here are few: each kind of region, and each sixth of the model's depth. They are measured alone,
// and then widened in the order of their gain for their cost until the output is usable. Weights
// stay as narrow as they were.
//
// It changes `choices`, rebuilds `draft` to match, and says in `record` what it did.
absl::Status WidenTransformer(const Workbench& bench, const SampleSets& samples,
                              const RescueLimits& limits, Choices& choices, Draft& draft,
                              ConversionRecord& record);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_SEARCH_WIDEN_TRANSFORMER_H_
