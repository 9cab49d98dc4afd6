#ifndef TFLQ_RUNTIME_OPS_CONTROL_CONTROL_H_
#define TFLQ_RUNTIME_OPS_CONTROL_CONTROL_H_

#include <string>

#include "runtime/ops/families.h"

namespace tflq {

void AddCallOps(OpList& ops);
void AddHashTableOps(OpList& ops);
void AddVariableOps(OpList& ops);

// What makes two VAR_HANDLE nodes name the same variable.
std::string VariableName(const Node& var_handle);

}  // namespace tflq

#endif  // TFLQ_RUNTIME_OPS_CONTROL_CONTROL_H_
