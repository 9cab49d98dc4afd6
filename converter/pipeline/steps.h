#ifndef TFLQ_CONVERTER_PIPELINE_STEPS_H_
#define TFLQ_CONVERTER_PIPELINE_STEPS_H_

#include "converter/pipeline/state.h"

namespace tflq {

// The steps of a conversion, in their order.

// Works out the request and the planner's options from the mode, the recipe and the target.
absl::Status ReadRequest(PipelineState& state);

// Finds what the outputs mean, and leaves out of their ranges what means nothing.
absl::Status FindMeanings(PipelineState& state);

// Lets the passes that only look at real tokens leave out the work for the padding.
absl::Status SkipInertPadding(PipelineState& state);

// Takes the statistics from the files, or else from a pass over the samples. A sample that alone
// stretches a range is named, and left out if it is the input itself that is out of scale.
absl::Status GatherStatistics(PipelineState& state);

// Quantizes with the ranges as they were seen, and weights rounded to nearest. This is the result
// at the least effort, and otherwise what the accuracy methods have to beat.
absl::Status BuildPlainCandidate(PipelineState& state);

// Makes the candidate ready to be written, checks it against the target, and records what was
// decided.
absl::Status FinishCandidate(PipelineState& state);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PIPELINE_STEPS_H_
