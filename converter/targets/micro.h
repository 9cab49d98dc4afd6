#ifndef TFLQ_CONVERTER_TARGETS_MICRO_H_
#define TFLQ_CONVERTER_TARGETS_MICRO_H_

#include <cstdint>
#include <string>

#include "runtime/op_def.h"

namespace tflq {

// Whether TFLite Micro can load a converted model, and run the nodes for which `runs_on_cpu` holds.
absl::Status CheckForMicro(const Model& quantized, const RuntimeOptions& options,
                           bool (*runs_on_cpu)(const Subgraph&, const Node&));

// The method of MicroMutableOpResolver that registers this node's operator.
std::string ResolverCall(const Node& node);

// With 64-bit pointers; 32-bit ones need a little less.
int64_t EstimateArena(const Model& model, const RuntimeOptions& options, bool with_cmsis);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TARGETS_MICRO_H_
