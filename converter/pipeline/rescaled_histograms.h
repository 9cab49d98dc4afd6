#ifndef TFLQ_CONVERTER_PIPELINE_RESCALED_HISTOGRAMS_H_
#define TFLQ_CONVERTER_PIPELINE_RESCALED_HISTOGRAMS_H_

#include "converter/pipeline/state.h"

// Equalization drops the histograms of the tensors that it rescales, and range selection needs
// them.

namespace tflq {

// What calibration should keep of each half of the samples, to save a pass over them. Empty
// if that is of no use, or too much for the memory budget.
std::deque<ChannelValues> ValuesToKeep(const PipelineState& state);

// Makes those histograms anew, for the workbench and for the halves. Where no values were kept, it
// runs the model again.
absl::Status RestoreHistograms(const PipelineState& state, Workbench& bench,
                               std::vector<Statistics>& halves);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PIPELINE_RESCALED_HISTOGRAMS_H_
