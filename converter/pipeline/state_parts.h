#ifndef TFLQ_CONVERTER_PIPELINE_STATE_PARTS_H_
#define TFLQ_CONVERTER_PIPELINE_STATE_PARTS_H_

#include "converter/pipeline/state.h"

// A streaming model often packs all its state into one tensor, such as an LSTM's output, which
// stays within 1, and its cell, which can reach 100. With one 8-bit scale the small parts come back
// as zeros at every step. No single operator is to blame for that, so a search does not find it.

namespace tflq {

// Where the parts of a declared state differ that much, widens the copies that split and join it,
// so that each part is rounded with its own scale. Where they have to stay in int8, warns.
absl::Status WidenStateCopies(PipelineState& state);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PIPELINE_STATE_PARTS_H_
