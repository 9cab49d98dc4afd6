#ifndef TFLQ_CONVERTER_PIPELINE_INTEGER_ONLY_H_
#define TFLQ_CONVERTER_PIPELINE_INTEGER_ONLY_H_

#include "converter/pipeline/state.h"

namespace tflq {

// Whether the target, in the release that was asked for, has an operator in this precision.
bool TargetHas(const PipelineState& state, OpCode code, Precision precision);
// And none of its accelerators leaves it to the CPU.
bool TargetAccelerates(const PipelineState& state, OpCode code, Precision precision);

// If nothing may stay in float, gives an integer form to the operators of `model` that have none.
// A model that has such operators is run over the samples once more.
absl::Status LowerForIntegerOnly(const PipelineState& state, Model& model,
                                 std::vector<std::string>& notes);
absl::Status LowerForIntegerOnly(PipelineState& state);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PIPELINE_INTEGER_ONLY_H_
