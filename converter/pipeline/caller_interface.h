#ifndef TFLQ_CONVERTER_PIPELINE_CALLER_INTERFACE_H_
#define TFLQ_CONVERTER_PIPELINE_CALLER_INTERFACE_H_

#include "converter/pipeline/state.h"

// Steps that mind how an app calls the model. They come after the request is read.

namespace tflq {

// Gives a uint8 image input the scale under which raw pixels mean what the metadata says.
absl::Status PinPixelInputs(PipelineState& state);

absl::Status WarnOfLostMetadata(PipelineState& state);
absl::Status WarnOfTrainedWeights(PipelineState& state);

// Notes an output that looks like state for an input, where none was declared.
absl::Status SuggestState(PipelineState& state);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PIPELINE_CALLER_INTERFACE_H_
