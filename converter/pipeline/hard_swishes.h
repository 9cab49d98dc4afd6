#ifndef TFLQ_CONVERTER_PIPELINE_HARD_SWISHES_H_
#define TFLQ_CONVERTER_PIPELINE_HARD_SWISHES_H_

#include "converter/pipeline/state.h"

namespace tflq {

// An accelerator runs HARD_SWISH several times as fast as the product with a ramp that it equals,
// but equalization can only rescale channels through the product. So only the few hard swishes
// are lowered whose rounding alone would leave the model's result poorest.
absl::Status LowerSensitiveHardSwishes(PipelineState& state);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PIPELINE_HARD_SWISHES_H_
