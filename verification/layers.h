#ifndef TFLQ_VERIFICATION_LAYERS_H_
#define TFLQ_VERIFICATION_LAYERS_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "calibration/sample_loop.h"
#include "verification/conversion_record.h"
#include "verification/metrics.h"

namespace tflq {

// One tensor that the candidate computes, held against its counterpart in the reference.
struct Layer {
  // Where it is in the candidate.
  int32_t subgraph = 0;
  int32_t node = 0;
  int32_t tensor = 0;
  std::string tensor_name;
  // The name in the reference.
  std::string name;
  std::string type;
  Precision precision = Precision::kFloat;
  // At the shape that the file declares.
  int64_t elements = 0;
  // Zeros for a float tensor.
  Affine params;

  // As the whole candidate computes it.
  ErrorSums accumulated;
  // As this operator alone computes it from the reference's values. Absent for operators with
  // state or subgraphs.
  std::optional<ErrorSums> isolated;
  // The operator only moves values, as RESHAPE does. Its isolated error is then only the rounding
  // of its input.
  bool only_copies = false;
  // The candidate holds each channel scaled or shifted, and is measured after allowing for that.
  bool rescaled = false;

  // The reference's values: their range, those outside `representable`, and equal bins over
  // `histogram_range`, whose end bins take all that lies beyond. Float tensors have only the first.
  Range observed;
  Range representable;
  Share clipped;
  Range histogram_range;
  std::vector<uint64_t> histogram;
};

struct LayerAnalysis {
  int64_t samples = 0;
  // In the order of execution.
  std::vector<Layer> layers;
  // Computed tensors of the candidate for which the reference has no counterpart.
  int64_t unmatched = 0;
};

struct LayerOptions {
  RunSettings run;
  // For each feed. They are spread evenly, or the first ones where state carries over.
  int64_t max_samples = 32;
  // Look for channels that equalization scaled or shifted. Needless where the reference is
  // Conversion::prepared.
  bool undo_equalization = true;
};

// Tensors are matched by name, looking through QUANTIZE and DEQUANTIZE, or else by the operators
// that make them. A sample costs about three times as much as in Compare.
absl::StatusOr<LayerAnalysis> AnalyzeLayers(const Model& reference, const Model& candidate,
                                            std::span<const Feed> feeds,
                                            const LayerOptions& options);

// Up to `count` layers with an error of their own, the lowest SQNR in isolation first.
std::vector<const Layer*> WorstLayers(const LayerAnalysis& analysis, size_t count);

// The columns of TensorFlow's quantization debugger: each quantized layer in isolation.
std::string RenderDebuggerCsv(const LayerAnalysis& analysis);
// Node data for Model Explorer, to lay over the candidate: SQNR in isolation.
std::string RenderExplorerJson(const LayerAnalysis& analysis);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_LAYERS_H_
