#ifndef TFLQ_CONVERTER_TARGETS_MICRO_H_
#define TFLQ_CONVERTER_TARGETS_MICRO_H_

#include <cstdint>
#include <string>

#include "runtime/op_def.h"

namespace tflq {

// Whether TFLite Micro can load a converted model, and run the nodes for which `runs_on_cpu` holds.
absl::Status CheckForMicro(const Model& quantized, const RuntimeOptions& options,
                           bool (*runs_on_cpu)(const Subgraph&, const Node&));

// Why TFLite Micro cannot run this node with the types that it has, or "".
std::string MicroProblem(const Subgraph& graph, const Node& node, const OpDef& def);

// The method of MicroMutableOpResolver that registers this node's operator.
std::string ResolverCall(const Node& node);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TARGETS_MICRO_H_
