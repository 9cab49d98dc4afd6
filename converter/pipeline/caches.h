#ifndef TFLQ_CONVERTER_PIPELINE_CACHES_H_
#define TFLQ_CONVERTER_PIPELINE_CACHES_H_

#include "converter/pipeline/state.h"

namespace tflq {

// What integer activations need of a decoder, whose engine copies bytes between its signatures.
//
// A state has one type and one scale wherever it appears, and so have the slices that update it and
// what the encoder hands on. Masks, embeddings and rotations stay float. So does all that depends
// on positions alone, since calibration sees only the first of those.
absl::Status PlanCaches(PipelineState& state);

// For an integer cache beside float activations: makes integers of the nodes that update it and of
// the products that read it, since widening it for float products is slower than a float cache.
// It comes after the rewrites, which are to treat the model as one with float activations.
absl::Status QuantizeAttention(PipelineState& state);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PIPELINE_CACHES_H_
