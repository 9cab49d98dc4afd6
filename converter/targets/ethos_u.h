#ifndef TFLQ_CONVERTER_TARGETS_ETHOS_U_H_
#define TFLQ_CONVERTER_TARGETS_ETHOS_U_H_

#include <string>

#include "graph/model.h"

// What Vela puts on an Ethos-U55 or U65. Each function gives a reason, or "" for the NPU.

namespace tflq {

// From its shapes and options, for a float or quantized node with activations of this type.
std::string NpuObstacle(const Subgraph& graph, const Node& node, DType activation);

// Also from the types and values of a quantized node.
std::string CpuFallbackReason(const Subgraph& graph, const Node& node);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TARGETS_ETHOS_U_H_
