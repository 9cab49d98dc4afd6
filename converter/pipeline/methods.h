#ifndef TFLQ_CONVERTER_PIPELINE_METHODS_H_
#define TFLQ_CONVERTER_PIPELINE_METHODS_H_

#include "converter/pipeline/state.h"

namespace tflq {

// The accuracy methods, as the driver calls them. Each says when its method applies and hands it
// what it needs; the methods themselves are in transforms/, ranges/, fitting/ and search/.

// A step, since held-out samples are no more like real data than the fitted ones, and cannot judge
// it.
absl::Status ReachAsFarAsTraining(PipelineState& state);

using Applied = absl::StatusOr<bool>;

Applied UseEqualization(const PipelineState& state, Workbench& bench);
Applied UseRangeSelection(const PipelineState& state, Workbench& bench);
Applied UseScaleSearch(const PipelineState& state, Workbench& bench);
Applied UseWeightRounding(const PipelineState& state, Workbench& bench);
Applied UseBiasCorrection(const PipelineState& state, Workbench& bench);
Applied UseLongerFitting(const PipelineState& state, Workbench& bench);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PIPELINE_METHODS_H_
