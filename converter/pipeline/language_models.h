#ifndef TFLQ_CONVERTER_PIPELINE_LANGUAGE_MODELS_H_
#define TFLQ_CONVERTER_PIPELINE_LANGUAGE_MODELS_H_

#include <span>

#include "converter/pipeline/state.h"

namespace tflq {

// Whether composite operators can stay, for accelerators to fuse. They cannot where an activation
// is to be an integer, where the runtime lacks them, or where an option names their inner tensors.
bool KeepsComposites(const Model& original, const ConverterOptions& options);

// Whether the result would be worse without samples, or could not be made at all.
bool NeedsSamples(const Model& original, const ConverterOptions& options, bool has_statistics);

// Adds the entry of runtime/decoder.h to a model, if one of the feeds is for that.
absl::Status AddEntryForSequences(std::span<const Feed> feeds, Model& model);
// The step that does so for the calibration data, and its reverse for when all is decided.
absl::Status AdmitSequences(PipelineState& state);
absl::Status DismissSequences(PipelineState& state);

// The rewrites for weights under 8 bits. They need no data.
absl::Status PrepareNarrowWeights(PipelineState& state);

// SQNR says little about such a model: logits that are 10 dB apart can give the same tokens.
bool IsNarrowLanguageModel(const PipelineState& state);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PIPELINE_LANGUAGE_MODELS_H_
