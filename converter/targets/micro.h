#ifndef TFLQ_CONVERTER_TARGETS_MICRO_H_
#define TFLQ_CONVERTER_TARGETS_MICRO_H_

#include <cstdint>
#include <string>

#include "runtime/op_def.h"

namespace tflq {

// Why TFLite Micro cannot run this node with the types that it has, or "".
std::string MicroProblem(const Subgraph& graph, const Node& node, const OpDef& def);

// TFLite Micro plans its memory from the shapes in the file, so those must be the real ones.
absl::Status CheckStaticShapes(const Model& model, const RuntimeOptions& options);

// The method of MicroMutableOpResolver that registers this node's operator.
std::string ResolverCall(const Node& node);

// For the reference kernels with 64-bit pointers; 32-bit ones need a little less.
int64_t EstimateArena(const Model& model, const RuntimeOptions& options);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TARGETS_MICRO_H_
