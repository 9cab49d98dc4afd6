#ifndef TFLQ_RUNTIME_OPS_FAMILIES_H_
#define TFLQ_RUNTIME_OPS_FAMILIES_H_

#include <vector>

#include "runtime/op_def.h"

// Registration is explicit, since static registrars vanish from static libraries. Each function
// here adds one folder of operators.

namespace tflq {

using OpList = std::vector<OpDef>;

void AddWeightedOps(OpList& ops);
void AddMathOps(OpList& ops);
void AddMovementOps(OpList& ops);
void AddSpecialOps(OpList& ops);
void AddControlOps(OpList& ops);

}  // namespace tflq

#endif  // TFLQ_RUNTIME_OPS_FAMILIES_H_
