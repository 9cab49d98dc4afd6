#ifndef TFLQ_CONVERTER_RANGES_RANGES_H_
#define TFLQ_CONVERTER_RANGES_RANGES_H_

#include <map>
#include <set>
#include <vector>

#include "calibration/statistics.h"
#include "converter/core/options.h"

// Which values each tensor's integers should cover. Working from the outputs back, each consumer
// says which window of its input it can tell apart, and a tensor needs no more than those windows.
// That is what keeps a mask of -1e9 from setting a scale.

namespace tflq {

struct GraphRanges {
  // Empty where nothing is known; infinite where infinities matter to a consumer.
  std::vector<Range> tensors;
  // For each node, for each input: clamping the input to this changes nothing that is kept.
  std::vector<std::vector<Range>> windows;
  // The range was estimated from the tensor's own values, and not handed back by its consumers.
  std::vector<bool> estimated;
  // For those: all that was seen of them within their windows.
  std::vector<Range> unclipped;

  Range OfInput(const Subgraph& graph, size_t node, size_t operand) const {
    return ClampTo(tensors[graph.nodes[node].inputs[operand]], windows[node][operand]);
  }
};

struct Ranges {
  std::vector<GraphRanges> int8;
  // Never clipped: at 16 bits, clipping is the only error that counts.
  std::vector<GraphRanges> int16;

  const GraphRanges& For(DType type, size_t subgraph) const {
    return (type == DType::kInt16 ? int16 : int8)[subgraph];
  }
};

struct RangeOptions {
  RangeMethod method = RangeMethod::kMinMax;
  // Leave out where a consumer is only nearly flat, even if that gains little.
  bool use_saturation = false;
  // For inputs on a grid; they take the place of the estimate.
  std::map<TensorId, Range> overrides;
  // Nodes that are not int8. They tell apart values for which an int8 result would be the same.
  std::set<NodeId> widened;
  // Real data is known to go this many times as far as the calibration data; see trained_reach.h.
  std::map<TensorId, float> stretches;
  // Tensors for which the method lost to the whole range in cross-validation.
  std::set<TensorId> unselected;
  // Outputs whose values mean nothing beyond a range.
  std::map<TensorId, Range> output_windows;
  // The share of a tensor's values on which the outputs depend; see MseRange.
  double heeded_share = 1;
};

// The part of `whole` that a method keeps.
Range EstimateRange(const RangeOptions& options, const Histogram& histogram, Range whole);

Ranges ChooseRanges(const Model& model, const Statistics& statistics, const RangeOptions& options,
                    const RuntimeOptions& runtime);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_RANGES_RANGES_H_
