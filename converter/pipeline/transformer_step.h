#ifndef TFLQ_CONVERTER_PIPELINE_TRANSFORMER_STEP_H_
#define TFLQ_CONVERTER_PIPELINE_TRANSFORMER_STEP_H_

#include "converter/pipeline/state.h"

namespace tflq {

// Recognizes the parts of a transformer and applies the rewrites of converter/transformer/. A
// rewrite that changes the float outputs on a sample is left out. All are undone if a quick trial
// on a few samples shows no gain. The summary says what was recognized, what was done and what it
// costs.
//
// Where activations stay float and weights have under 8 bits, it only rotates the residual stream,
// which needs no samples.
absl::Status RewriteTransformer(PipelineState& state);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PIPELINE_TRANSFORMER_STEP_H_
