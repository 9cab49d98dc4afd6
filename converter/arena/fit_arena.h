#ifndef TFLQ_CONVERTER_ARENA_FIT_ARENA_H_
#define TFLQ_CONVERTER_ARENA_FIT_ARENA_H_

#include "converter/plan/plan.h"
#include "verification/conversion_record.h"

// Rearranges a quantized model to fit into TFLite Micro's arena. Its outputs stay the same, bit for
// bit. The limit is on the arena with CMSIS-NN's scratch buffers, which is the larger one.

namespace tflq {

// The finished model in the form that meets the limit with the least added work, or else in that
// with the least arena. Says in `record` what it did and what that costs.
Model FitArena(const Model& finished, int64_t limit, const RuntimeOptions& runtime,
               ConversionRecord& record);

// Whether a candidate's model can meet the limit. If so, it becomes what would be written, so that
// other limits can be held against that.
bool ShrinkToArena(Model& candidate, int64_t limit, const PlanOptions& options);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_ARENA_FIT_ARENA_H_
