#ifndef TFLQ_RUNTIME_REGISTRY_H_
#define TFLQ_RUNTIME_REGISTRY_H_

#include <span>

#include "runtime/op_def.h"

namespace tflq {

// Every operator that tflq knows, in a fixed order.
std::span<const OpDef> AllOps();

// Null for an operator that neither the caller nor the registry has.
const OpDef* FindOp(const Node& node, const RuntimeOptions& options);

// Fails, naming all of them, if the model has operators without a definition, or nodes with the
// wrong number of operands. After it, FindOp gives a definition for every node.
absl::Status CheckOps(const Model& model, const RuntimeOptions& options);

// Whether one sample can affect the next. For a model that passed CheckOps.
bool IsStateful(const Model& model, const RuntimeOptions& options);

}  // namespace tflq

#endif  // TFLQ_RUNTIME_REGISTRY_H_
