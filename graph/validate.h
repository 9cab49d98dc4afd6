#ifndef TFLQ_GRAPH_VALIDATE_H_
#define TFLQ_GRAPH_VALIDATE_H_

#include "base/limits.h"
#include "base/status.h"
#include "graph/model.h"

namespace tflq {

// Checks everything that does not depend on an operator's meaning. In a model that passes:
//   - every tensor and subgraph index is in range, and only a node's input may be kNoTensor;
//   - shapes are within the limits, and constants have the bytes that their shapes need;
//   - scales are finite and not negative, with one zero point each, and fit their axis or blocks;
//   - a tensor with elements is an input, a constant, state, or written once before it is read;
//   - a signature names each input of its subgraph once, and only outputs of it;
//   - subgraphs do not call themselves, and calls nest no deeper than the limit.
absl::Status Validate(const Model& model, const Limits& limits = {});

}  // namespace tflq

#endif  // TFLQ_GRAPH_VALIDATE_H_
