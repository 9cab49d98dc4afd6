#ifndef TFLQ_VERIFICATION_LAYERS_BATCHES_H_
#define TFLQ_VERIFICATION_LAYERS_BATCHES_H_

#include <span>
#include <vector>

#include "verification/layers.h"
#include "verification/layers/probe.h"

namespace tflq {

// Consecutive layers that are measured on the same runs of the two models. All tensors of a model
// with long attention can take gigabytes for one sample, so it is run once for each batch.
struct LayerBatch {
  std::span<Layer> layers;
  TracedTensors traced;
  // What the traces of one sample take.
  int64_t trace_bytes = 0;
  // What a Probe comes to hold while it reads them.
  int64_t probe_bytes = 0;
};

// Each batch has at least one layer, and otherwise traces of at most `most_bytes`.
absl::StatusOr<std::vector<LayerBatch>> SplitIntoBatches(const Correspondence& models,
                                                         std::span<Layer> layers,
                                                         std::span<const Feed> feeds,
                                                         const RunSettings& settings,
                                                         int64_t most_bytes);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_LAYERS_BATCHES_H_
